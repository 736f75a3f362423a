"""The state of one translation: the frames of inlined calls, their variables, and what has been decided so far."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError, BuildWarning, Position
from kernelbuild.core.frontend.builder import Builder
from kernelbuild.core.frontend.numba.decorators import Prototype
from kernelbuild.core.frontend.source.reads import GlobalTable, Reads
from kernelbuild.core.frontend.source.sources import SourceFile, SourceFunction
from kernelbuild.core.frontend.values import Array, ListType, Mutable, ScalarType, Shape, Value
from kernelbuild.core.options import Options

if TYPE_CHECKING:
    from kernelbuild.core.frontend.flow.control import Join
    from kernelbuild.core.frontend.numbers.scalars import Parameter
    from kernelbuild.core.frontend.source.liveness import Liveness


class Restart(Exception):
    """A decision has changed, and what was translated under the old one is void."""


class Unroll(Exception):
    """Asks the loop over this variable to start again, unrolled."""

    def __init__(self, variable: ir.Var, for_index: bool = False) -> None:
        self.variable, self.for_index = variable, for_index


class Abandoned(Exception):
    """A statement depends on one that was refused, so there is nothing new to say about it."""


class Refused(Exception):
    """A limit was reached: translation stops here and now."""

    def __init__(self, error: BuildError) -> None:
        self.error = error


@dataclass(eq=False)
class Frame:
    """One inlined call, or one comprehension. Its variables are in the context's state, under (frame, name)."""

    function: SourceFunction
    liveness: Liveness
    parent: Frame | None
    """The frame that it can see into."""
    serial: int
    caller: tuple[SourceFile, ast.AST] | None = None
    returns: Callable[[Value], None] | None = None
    loops: list[tuple[Callable[[], None], Callable[[], None]]] = field(default_factory=list)
    """What `break` and `continue` do, in each enclosing loop."""
    assigned: dict[str, list[ast.AST]] = field(default_factory=dict)
    closures: dict[ast.AST, Closure] = field(default_factory=dict)
    """The latest function that each definition made."""
    prototypes: Sequence[Prototype] = ()
    """The declared signatures that this call fits."""


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that a kernel defines."""

    function: SourceFunction
    frame: Frame
    defaults: Mapping[str, Value]


Key = tuple[Frame, str] | Mutable
State = dict[Key, Value]
Live = Mapping[Frame, frozenset[str]]
"""The names that may still be read. All the names of a frame that is not listed may be."""


@dataclass
class Decisions:
    """What outlives a restart."""

    lists: dict[object, ListType] = field(default_factory=dict)
    results: dict[object, Any] = field(default_factory=dict)
    """The form of each recursive function's result."""
    rolled: set[object] = field(default_factory=set)
    """Short loops whose bodies proved too large to be worth copying."""
    may_roll: bool = True
    may_fold: bool = True
    """Whether elements of small global tables may become constants."""
    teams: set[object] = field(default_factory=set)
    """Parallel loops that ask which thread runs them."""
    left_out: dict[str, set[str]] = field(default_factory=dict)
    """For each parameter that is a Python number, the NumPy types that the main body does not take."""
    apart: set[tuple[str, str]] = field(default_factory=set)
    """Those of them that give arrays another dtype."""
    blames: int = 0
    takes_numpy_scalars: bool = True
    other_versions: bool = True
    exact_orders: set[object] = field(default_factory=set)
    """The sites whose new arrays must be stored in NumPy's order, whatever that turns out to be."""


@dataclass(frozen=True)
class Team:
    """The parallel loop that is being translated, and the number of the thread if it asks for that."""

    place: object
    member: ir.Expr | None = None


@dataclass(frozen=True)
class Doubt:
    """A point where the order that some buffers are stored in may matter. See `sharing.py`."""

    kind: Literal["always", "shared", "returned", "returned as stored"]
    buffers: tuple[ir.Buffer, ...]


@dataclass(frozen=True)
class Checkpoint:
    state: State
    errors: int
    arrivals: int


class Context(Builder):
    def __init__(self, options: Options, plugins: Mapping[str, Callable[..., Any]], decisions: Decisions) -> None:
        super().__init__(options)
        self.plugins = plugins
        self.decisions = decisions
        self.state: State = {}
        self.frames: list[Frame] = []
        self.frame_count = 0
        self.site: tuple[SourceFile, ast.AST] | None = None
        """The user's code that is being translated. Library code leaves it alone."""
        self.node: ast.AST | None = None
        """The code that is being translated, wherever it is."""
        self.path: tuple[ast.AST | None, ...] = ()
        """The calls that lead here."""
        self.errors: list[BuildError] = []
        self.arrivals: list[Join] = []
        """The join of each jump so far, so that those of a discarded attempt can be taken back."""
        self.steps = [0, 0]
        """Statements interpreted so far: the user's, and the library's."""
        self.loop_depth = 0
        self.unrolled = 1
        """How many copies of this code the enclosing unrolled loops make."""
        self.short_loops: list[ir.Var] = []
        """The variables of enclosing loops that would rather be unrolled than index a constant at run time."""
        self.stray_axes: dict[ir.Expr, int] = {}
        """Run-time axes that are known to be out of range for any rank up to the one given."""
        self.guesses: dict[object, Any] = {}
        """What loops were found to carry, as a first guess for when an outer loop meets them again."""
        self.equalities: dict[ir.Expr, dict[frozenset[ir.Expr], dict[ir.Expr, ir.Expr]]] = {}
        """What mixed numbers' main alternatives equal where some flags hold, filed under one of those flags."""
        self.unranked: dict[object, Mapping[ScalarType, ir.Expr]] = {}
        """Simpler conditions than the flags of mixed floats: see `mixed_arithmetic.py`."""
        self.orders: dict[tuple[ir.Buffer, Shape | None], Mapping[tuple[int, int], ir.Expr]] = {}
        """For a new buffer and the strides that NumPy would give it, which pairs of axes are in Fortran's order."""
        self.kept_orders: dict[object, Any] = {}
        self.order_sites: dict[ir.Buffer, set[object]] = {}
        self.doubts: dict[ir.Var, Doubt] = {}
        self.parameters: list[Parameter] = []
        self.origins: dict[ir.Symbol, frozenset[str]] = {}
        """The parameters whose types each flag follows from. It and the fields below belong to `scalars.py`."""
        self.when_weak: dict[ir.Symbol, ir.Expr] = {}
        self.weak_flags: dict[ir.Expr, ir.Expr] = {}
        self.splitting: frozenset[str] = frozenset()
        self.preconditions: dict[ir.Expr, None] = {}
        self.input_count = self.alternatives = self.reporting = 0
        self.supposing: list[tuple[ir.Expr, ScalarType]] = []
        self.in_other_versions = False
        self.routines: dict[object, ir.Routine | str] = {}
        self.depth: ir.Expr = ir.ZERO
        """How deep recursive calls are at run time."""
        self.inputs: set[ir.Buffer] = set()
        self.threads: ir.Var | None = None
        """The number of threads, once it has been asked for."""
        self.team: Team | None = None
        self.warnings: dict[object, BuildWarning] = {}
        self.named: list[SourceFunction] = []
        """The functions that the signature names."""
        self.called: dict[SourceFunction, None] = {}
        self.records: dict[str, type] = {}
        self.reads: list[Reads] = []
        """Those of the kernel, and of these functions. The library's globals never change."""
        self.globals: dict[ir.Buffer, GlobalTable] = {}
        self.global_arrays: dict[GlobalTable, Array] = {}
        self.folded: set[ir.Buffer] = set()
        """The tables among `globals` of which an element has become a constant."""

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def at(self) -> Position | None:
        return None if self.site is None else self.site[0].position(self.site[1])

    def new_frame(self, function: SourceFunction, liveness: Liveness, parent: Frame | None) -> Frame:
        self.frame_count += 1
        return Frame(function, liveness, parent, self.frame_count, self.site)

    @contextmanager
    def entered(self, frame: Frame) -> Iterator[None]:
        self.frames.append(frame)
        try:
            yield
        finally:
            self.frames.pop()

    def visit(self, node: ast.AST) -> None:
        self.node = node
        if not self.frame.function.is_library:
            self.site = self.frame.function.file, node

    def contents(self, container: Mutable) -> tuple[Value, ...]:
        found: tuple[Value, ...] | None = self.state.get(container, container.frozen)
        if found is None:
            raise BuildError("this list or dict was made in a loop or branch that has ended")
        return found

    def element(self, buffer: ir.Buffer, place: Sequence[ir.Expr]) -> ir.Const | None:
        """An element of a table, if it is to be a constant."""
        table, index = self.tables.get(buffer), tuple(item.value for item in place if isinstance(item, ir.Const))
        if table is None or len(index) < len(place) or not all(map(lambda i, n: 0 <= i < n, index, table.shape)):
            return None
        if buffer in self.globals:
            if not (self.decisions.may_fold and self.globals[buffer].is_small):
                return None
            self.folded.add(buffer)
        return ir.Const(table[index].item(), buffer.dtype)

    def prefer_constant(self, *indices: ir.Expr) -> None:
        """Unroll the outermost short loop that these indices depend on, if that makes them constants."""
        free = frozenset().union(*(index.free for index in indices))
        if free and free <= set(self.short_loops):
            raise Unroll(next(variable for variable in self.short_loops if variable in free), for_index=True)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(dict(self.state), len(self.errors), len(self.arrivals))

    def roll_back(self, point: Checkpoint) -> None:
        self.state = dict(point.state)
        del self.errors[point.errors :]
        while len(self.arrivals) > point.arrivals:
            self.arrivals.pop().paths.pop()
