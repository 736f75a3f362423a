"""The layout of each buffer, and which buffers may share memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from kernelbuild.core.analysis.effects import KEPT
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import (
    ONE,
    TRUE,
    ZERO,
    Allocate,
    ArrayInput,
    Body,
    Buffer,
    Call,
    Const,
    Expr,
    Fetch,
    Function,
    Keep,
    Kernel,
    Layout,
    Point,
    Routine,
    Table,
    View,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.rewrite import simplify

FOREIGN = Buffer("<foreign>", KEPT.dtype)
"""The root of what other routines have kept, which may be any argument's memory."""


def dense(buffer: Buffer, shape: Sequence[Expr]) -> Layout:
    """The layout of a C-ordered buffer."""
    strides = tuple(simplify(fold("mul", shape[axis + 1 :], ONE)) for axis in range(len(shape)))
    return Layout(buffer, tuple(shape), strides)


def table_layout(table: Table) -> Layout:
    return dense(table.buffer, [Const(extent) for extent in table.shape])


def overlaps_itself(shape: Sequence[Expr], strides: Sequence[Expr]) -> Expr:
    """False if each axis steps over all those whose steps are no longer, as in any view of an ordinary array."""
    axes = [(extent, op("abs", stride)) for extent, stride in zip(shape, strides, strict=True)]

    def is_clear(at: int, extent: Expr, step: Expr) -> Expr:
        spans = (select(other <= step, other * (n - 1), 0) for k, (n, other) in enumerate(axes) if k != at)
        return (extent <= 1) | (fold("add", spans, ZERO) < step)

    return ~fold("and", (is_clear(at, *axis) for at, axis in enumerate(axes)), TRUE)


class Memory:
    """The buffers of one body. A buffer that it has not been told of is taken to be newly allocated."""

    def __init__(
        self, body: Body, layouts: Iterable[Layout] = (), shared: Iterable[Buffer] = (), lent: Collection[Buffer] = ()
    ) -> None:
        """The views of `lent` buffers take their place, as an argument's layout is known from its view alone."""
        self.layouts = {layout.buffer: layout for layout in layouts}
        self.shared = frozenset(shared)
        """Buffers that come from outside, and may overlap each other or themselves."""
        self.views: set[Buffer] = set()
        self._order: dict[Buffer, int] = {}
        self._sources: dict[Buffer, set[Buffer]] = defaultdict(set)
        self._roots: dict[Buffer, frozenset[Buffer]] = {}
        self._offsets: dict[tuple[Expr, ...], Expr] = {}
        kept: set[Buffer] = set()
        for stmt in statements(body):
            match stmt:
                case Allocate(buffer, shape):
                    self.layouts[buffer] = dense(buffer, shape)
                    self._order[buffer] = len(self._order)
                case View(buffer, source, _, shape, strides) if source in lent:
                    self.layouts[buffer] = Layout(buffer, shape, strides)
                    self.shared |= {buffer}
                case View(buffer, source, _, shape, strides):
                    self.layouts[buffer] = Layout(buffer, shape, strides)
                    self._order[buffer] = len(self._order)
                    self._sources[buffer].add(source)
                    self.views.add(buffer)
                case Point(buffer, source):
                    self._sources[buffer].add(source)
                case Keep(source=source):
                    kept.add(source)
                case Call():
                    self._note_call(stmt, kept)
        if KEPT in kept or lent:
            self._sources[KEPT] = (kept - {KEPT}) | {FOREIGN}
            self.shared |= {FOREIGN}
            kept.add(KEPT)
        for stmt in statements(body):
            if isinstance(stmt, Fetch):
                self._sources[stmt.buffer] |= kept

    def _note_call(self, call: Call, kept: set[Buffer]) -> None:
        results = [result for result in call.results if isinstance(result, Buffer)]
        for result in results:
            # The results of one call may show the same new memory.
            self._sources[result] |= {*call.chosen(call.may.returns), Buffer(f"<{results[0].name}>", FOREIGN.dtype)}
        if call.may.keeps:
            kept.update((KEPT, *call.buffers))
            for result in results:
                self._sources[result].add(KEPT)

    @classmethod
    def of_function(cls, function: Function) -> Memory:
        arrays = [item for item in function.inputs if isinstance(item, ArrayInput)]
        layouts = [Layout(array.buffer, array.shape, array.strides) for array in arrays]
        layouts += map(table_layout, function.tables)
        return cls(function.body, layouts, (array.buffer for array in arrays))

    @classmethod
    def of_kernel(cls, kernel: Kernel) -> Memory:
        buffers = [parameter for parameter in kernel.parameters if isinstance(parameter, Buffer)]
        return cls(kernel.body, kernel.layouts, (buffer for buffer in buffers if buffer not in kernel.exclusive))

    @classmethod
    def of_routine(cls, routine: Routine) -> Memory:
        lent = {parameter for parameter in routine.parameters if isinstance(parameter, Buffer)}
        memory = cls(routine.body, (), lent, lent)
        memory.shared = frozenset() if routine.shared else memory.shared
        return memory

    def sources(self, buffer: Buffer) -> set[Buffer]:
        """A buffer, and all that it may be a view of, directly or not."""
        seen, pending = {buffer}, [buffer]
        while pending:
            fresh = self._sources.get(pending.pop(), set()) - seen
            seen |= fresh
            pending += fresh
        return seen

    def roots(self, buffer: Buffer) -> frozenset[Buffer]:
        """The inputs, tables and allocations whose memory a buffer may show."""
        if buffer not in self._roots:
            self._roots[buffer] = frozenset(item for item in self.sources(buffer) if item not in self._sources)
        return self._roots[buffer]

    def may_alias(self, a: Buffer, b: Buffer, facts: Facts) -> bool:
        if a is b or KEPT in (a, b):
            return True
        earlier, later = sorted((a, b), key=lambda buffer: self._order.get(buffer, -1))
        if later in self._order and later not in self.views:
            # Nothing that was defined before an allocation can show its memory.
            return False
        pairs = [(x, y) for x in self.roots(earlier) for y in self.roots(later) if x is y or {x, y} <= self.shared]
        if all(x is not y and facts.apart(x, y) for x, y in pairs):
            return False
        return not facts.apart(a, b)

    def may_overlap_itself(self, buffer: Buffer, facts: Facts) -> bool:
        """Whether different indices may name one element, as they do where an argument has a stride of 0."""
        distinct = all(facts.apart(root, root) for root in self.roots(buffer) & self.shared)
        return not distinct and not facts.apart(buffer, buffer)

    def any_alias(self, these: Iterable[Buffer], those: Iterable[Buffer], facts: Facts) -> bool:
        return any(self.may_alias(a, b, facts) for a in these for b in those)

    def offset(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        """The flat position of an element."""
        if (key := (buffer, *indices)) not in self._offsets:
            pairs = zip(indices, self.layouts[buffer].strides, strict=True)
            terms = (index if stride is ONE else index * stride for index, stride in pairs if index is not ZERO)
            self._offsets[key] = simplify(fold("add", terms, ZERO))
        return self._offsets[key]

    def holds(self, buffer: Buffer, indices: Sequence[Expr], facts: Facts) -> bool:
        """Whether an element is certain to be in range."""
        return buffer in self.layouts and all(
            index.stable and facts.at_most(ZERO, index) and facts.at_most(index, facts.simplify(extent), 1)
            for index, extent in zip(indices, self.layouts[buffer].shape, strict=True)
        )
