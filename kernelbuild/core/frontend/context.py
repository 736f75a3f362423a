"""The state of one translation: the frames of inlined calls, their variables, and what has been decided so far."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError, BuildWarning, Position
from kernelbuild.core.frontend.builder import Builder
from kernelbuild.core.frontend.numba.decorators import Prototype
from kernelbuild.core.frontend.source.reads import Reads
from kernelbuild.core.frontend.source.sources import SourceFile, SourceFunction
from kernelbuild.core.frontend.values import Mutable, Value
from kernelbuild.core.options import Options

if TYPE_CHECKING:
    from kernelbuild.core.frontend.flow.control import Join
    from kernelbuild.core.frontend.source.liveness import Liveness

T = TypeVar("T")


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
    arguments: tuple[Value, ...] = ()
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


class Notes:
    """What each part of the frontend remembers: one instance of a class of its own, which is made on first use.

    `notes[Guesses]` has the type `Guesses`, so a new part needs no field anywhere else.
    """

    def __init__(self, *given: object) -> None:
        self._notes: dict[type, Any] = {type(note): note for note in given}

    def __getitem__(self, part: type[T]) -> T:
        if part not in self._notes:
            self._notes[part] = part()
        found: T = self._notes[part]
        return found


@dataclass(frozen=True)
class Checkpoint:
    state: State
    errors: int
    arrivals: int


class Context(Builder, Notes):
    """Where the walk over the source stands. All else is in its notes, or in `decisions` if it outlives a restart."""

    def __init__(self, options: Options, plugins: Mapping[str, Callable[..., Any]], decisions: Notes) -> None:
        Builder.__init__(self, options)
        Notes.__init__(self)
        self.plugins, self.decisions = plugins, decisions
        self.state: State = {}
        self.frames: list[Frame] = []
        self.frame_count = 0
        self.site: tuple[SourceFile, ast.AST] | None = None
        """The user's code that is being translated. Library code leaves it alone."""
        self.node: ast.AST | None = None
        """The code that is being translated, wherever it is."""
        self.path: tuple[ast.AST | None, ...] = ()
        """The calls that lead here."""
        self.counters: dict[ir.Var, tuple[ast.AST | None, ...]] = {}
        """For each loop variable, the calls that lead to the user's code that it was made for, and that code."""
        self.errors: list[BuildError] = []
        self.stale_since: int | None = None
        """How many steps had been taken when a decision changed, after which this translation is of no use."""
        self.arrivals: list[Join] = []
        """The join of each jump so far, so that those of a discarded attempt can be taken back."""
        self.steps = [0, 0]
        """Statements interpreted so far: the user's, and the library's."""
        self.loop_depth = 0
        self.unrolled = 1
        """How many copies of this code the enclosing unrolled loops make."""
        self.short_loops: list[ir.Var] = []
        """The variables of enclosing loops that would rather be unrolled than index a constant at run time."""
        self.warnings: dict[object, BuildWarning] = {}
        self.reads: list[Reads] = []
        """Those of the kernel, and of the functions that its signature names. The library's globals never change."""

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def at(self) -> Position | None:
        return None if self.site is None else self.site[0].position(self.site[1])

    def counter(self, hint: str) -> ir.Var:
        made, site = self.var(hint), self.site[1] if self.site else None
        # In the library, the path already holds the user's call.
        calls = self.path[: self.path.index(site)] if site and site in self.path else self.path
        self.counters[made] = (*calls, site)
        return made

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
        found = self.state.get(container, container.frozen)
        if not isinstance(found, tuple):
            raise BuildError("this list or dict was made in a loop or branch that has ended")
        return found

    def prefer_constant(self, *indices: ir.Expr) -> None:
        """Unroll the outermost short loop that these indices depend on, if that makes them constants."""
        free = frozenset().union(*(index.free for index in indices))
        if free and free <= set(self.short_loops):
            raise Unroll(next(variable for variable in self.short_loops if variable in free), for_index=True)

    def restart_soon(self) -> None:
        """Go on for about as long again before starting anew, as the next decisions are mostly close behind."""
        if self.stale_since is None:
            self.stale_since = sum(self.steps)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(dict(self.state), len(self.errors), len(self.arrivals))

    def roll_back(self, point: Checkpoint) -> None:
        self.state = dict(point.state)
        del self.errors[point.errors :]
        while len(self.arrivals) > point.arrivals:
            self.arrivals.pop().paths.pop()
