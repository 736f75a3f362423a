"""Gives the loops that walk down the columns of an array a copy in which those columns are rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.cost import estimate
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.scopes import each, rewrite_outermost
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.analysis.walks import Walk, depth, paths, walks
from kernelbuild.core.ir import (
    F64,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Block,
    Body,
    Buffer,
    Const,
    Expr,
    ExternCall,
    For,
    Function,
    If,
    Let,
    Load,
    Point,
    Pointer,
    Stmt,
    Store,
    View,
    While,
    cast,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.walk import clone, free_symbols, rewrite_statements, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

Place = tuple[Expr, ...]


@dataclass(frozen=True)
class TransposeColumns(BodyPass):
    """Work on a transposed copy of an array whose columns the deepest loops of a nest walk many times.

    for sweep in range(0, sweeps):                  for j, i: t[j, i] = a[i, j]
        for j in range(0, m):               =>      for sweep in range(0, sweeps):
            for i in range(0, n): a[i, j]               for j in range(0, m):
                                                            for i in range(0, n): t[j, i]

    If the nest writes the array now and then, it writes both. If its deepest loops write columns, it uses the copy
    alone, which is copied back. A guard tests that the copy is neither too large nor more work than the walks.
    """

    owners = (Function,)
    tunable = cpu_only = True

    megabytes: int = 1024
    """The most that one copy may take."""
    trivial: int = 16384
    """How many elements may be copied however few are read."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general or not effects(stmt).loops:
                return (stmt,)
            if isinstance(stmt, If) and stmt.versioned:
                guarded = self.under_guard(stmt, facts, unit)
                return (replace(guarded, then=rewrite_outermost(guarded.then, facts.assume(guarded.condition), visit)),)
            if not _is_loop(stmt):
                return None
            guarded = self.under_guard(If(TRUE, (stmt,), versioned=True, at=stmt.at), facts, unit)
            if guarded.condition is TRUE:
                return guarded.then
            return (replace(guarded, otherwise=clone((stmt,), unit.names)),)

        return rewrite_outermost(body, unit.facts, visit)

    def under_guard(self, guard: If, facts: Facts, unit: Unit) -> If:
        """With each copy that its loops gain by, and whose tests the guard can make."""
        settled = set[Buffer]()
        while copy := _next_copy(guard.then, facts.assume(guard.condition), settled, unit):
            settled |= {copy.source, copy.target}
            elements = fold("mul", (cast(extent, F64) for extent in copy.shape), Const(1.0, F64))
            pays = elements <= copy.reads(guard.then) + self.trivial
            pays = simplify(pays & (elements * copy.source.dtype.itemsize <= self.megabytes << 20))
            if not local_symbols(guard.then).isdisjoint(pays.free):
                continue
            unit.remark(copy.walk.nest.at, f"walks a transposed copy of `{stem(copy.source.name)}`")
            guard = copy.applied(replace(guard, condition=pays if guard.condition is TRUE else guard.condition & pays))
        return guard


def _is_loop(stmt: Stmt) -> bool:
    while isinstance(stmt, Block) and len(stmt.body) == 1:
        stmt = stmt.body[0]
    return isinstance(stmt, For | While)


def _next_copy(body: Body, facts: Facts, settled: set[Buffer], unit: Unit) -> _Copy | None:
    for at, (stmt, known) in enumerate(each(body, facts)):
        found = list(paths((stmt,), known, unit.memory)) if _is_loop(stmt) else []
        deepest = max(map(depth, found), default=0)
        for walk in (walk for path in found if depth(path) == deepest > 1 for walk in walks(path)):
            source = walk.access.buffer
            if source in settled or source not in unit.memory.layouts or source not in free_symbols([stmt]):
                continue
            if walk.is_repeated and (walk.suits_vectors or not walk.is_field) and not walk.is_served:
                hot = [use for path in found if depth(path) == deepest and path[-1] for use in path[-1].accesses]
                copy = _Copy(walk, at, stmt, known, [use for use in hot if use.buffer is source], unit)
                if copy.is_possible:
                    return copy
    return None


class _Copy:
    """A transposed copy for a walk in `loop`, which is statement `at` of its block. `hot` are the deepest accesses."""

    def __init__(self, walk: Walk, at: int, loop: Stmt, facts: Facts, hot: list[Access], unit: Unit) -> None:
        self.walk, self.at, self.loop, self.facts, self.hot, self.unit = walk, at, loop, facts, hot, unit
        self.source, self.memory = walk.access.buffer, unit.memory
        self.layout = self.memory.layouts[self.source]
        self.order = [*(axis for axis in range(len(self.layout.shape)) if axis != walk.axis), walk.axis]
        self.is_written = self.source in effects(loop).writes
        self.is_moved = any(use.writes for use in hot)
        """Whether the copy takes the array's place."""

    @cached_property
    def target(self) -> Buffer:
        return self.unit.names.like(self.source)

    def turned(self, place: Place) -> Place:
        return tuple(place[axis] for axis in self.order)

    def walked(self, stmt: Stmt) -> list[Walk]:
        found = (walk for path in paths((stmt,), self.facts, self.memory) for walk in walks(path))
        return [walk for walk in found if walk.access.buffer is self.source and walk.axis == self.walk.axis]

    def uses(self, *body: Stmt) -> list[Access]:
        return [use for use in accesses(body) if use.buffer is self.source]

    @cached_property
    def places(self) -> set[Place]:
        """The reads in the loop that go to the copy."""
        if self.is_moved:
            return {use.indices for use in self.uses(self.loop)}
        return {walk.access.indices for walk in self.walked(self.loop)}

    @cached_property
    def shape(self) -> Place:
        """The part of the array that is copied. Of each row, that may be the first few fields alone."""
        *others, width = self.layout.shape
        lasts = [use.indices[-1] for use in self.uses(self.loop) if use.writes or use.indices in self.places]
        if len(fields := [last.value for last in lasts if isinstance(last, Const)]) == len(lasts):
            width = self.facts.simplify(op("min", width, max(fields) + 1))
        return (*others, width)

    def is_alone(self, *body: Stmt) -> bool:
        """Whether nothing in the statements reaches the array's memory in a way that a copy would miss."""
        done, source = effects(*body), self.source
        others = (done.reads | done.writes if source in done.writes else done.writes) - {source}
        return bool(only_accessed(body, [source])) and not self.memory.any_alias([source], others, self.facts)

    @property
    def is_possible(self) -> bool:
        if not self.is_alone(self.loop):
            return False
        if not self.is_written:
            return True
        if self.source in self.memory.views or self.memory.may_overlap_itself(self.source, self.facts):
            return False
        if self.is_moved:
            # An error leaves the array as it was, which nobody may be able to see.
            is_lent = any(isinstance(stmt, ExternCall) for stmt in statements(self.unit.owner.body))
            is_own = self.source not in self.memory.shared and not is_lent
            downwards = {walk.access.indices for walk in self.walked(self.loop)}
            counters = {stmt.var for stmt in statements([self.loop]) if isinstance(stmt, For) and _is_innermost(stmt)}
            agree = all(x.indices in downwards or counters.isdisjoint(Load(x.buffer, x.indices).free) for x in self.hot)
            return is_own and agree and not effects(self.loop).exits
        loops = (stmt for stmt in statements([self.loop]) if isinstance(stmt, For))
        if any(self.source in effects(x).writes and buffer_accumulator(x, self.source, "fast") for x in loops):
            return False
        return all(index.stable for use in self.uses(self.loop) if use.writes for index in use.indices)

    def reads(self, body: Body) -> Expr:
        """About how often the walks are made, in terms of what is defined outside a block."""
        walking = {id(walk.nest.loop.body) for walk in self.walked(self.loop)}
        return estimate(body, lambda block: float(id(block) in walking))

    def fill(self, back: bool = False) -> Body:
        axes, at = tuple(self.unit.names.var("i") for _ in self.order), self.loop.at
        old, new = Load(self.source, axes), Load(self.target, self.turned(axes))
        source, target = (new, old) if back else (old, new)
        value = self.unit.names.var(self.source.name, self.source.dtype)
        move = (Let(value, source, at=at), Store(target.buffer, target.indices, value, at=at))
        if back and not self.walk.is_field:
            return nest(axes, self.shape, move, "independent", at)
        return nest([axes[axis] for axis in self.order], self.turned(self.shape), move, "independent", at)

    def made(self) -> Body:
        return Allocate(self.target, self.turned(self.shape), at=self.loop.at), *self.fill()

    def sent(self, body: Body, places: set[Place]) -> Body:
        def place(buffer: Buffer, indices: Place) -> Load:
            return Load(self.target, self.turned(indices)) if indices in places else Load(buffer, indices)

        return redirect(body, [self.source], place)

    def applied(self, guard: If) -> If:
        before, after = guard.then[: self.at], guard.then[self.at + 1 :]
        if (whole := self.throughout(guard)) is not None:
            return whole
        loop = self.sent((self.loop,), self.places)
        if self.is_moved:
            loop += self.fill(back=True)
        elif self.is_written:
            loop = rewrite_statements(loop, self.mirrored)
        return replace(guard, then=(*before, *self.made(), *loop, *after))

    def mirrored(self, stmt: Stmt) -> Body:
        """A store to the array or to its copy, as one to each."""
        if not (isinstance(stmt, Store) and stmt.buffer in (self.source, self.target)):
            return (stmt,)
        place = stmt.indices
        if stmt.buffer is self.target:
            place = tuple(place[self.order.index(axis)] for axis in range(len(place)))
        value = self.unit.names.var(self.source.name, stmt.value.dtype)
        return (
            Let(value, stmt.value, at=stmt.at),
            replace(stmt, buffer=self.source, indices=place, value=value),
            replace(stmt, buffer=self.target, indices=self.turned(place), value=value),
        )

    def throughout(self, guard: If) -> If | None:
        """If a guard's body only walks an argument, any strides will do, and one in Fortran's order needs no copy."""
        body, source, strides = guard.then, self.source, self.layout.strides
        wish, parts = op("eq", strides[-1], 1), list(conjuncts(guard.condition))
        if wish not in parts or source in self.memory.views or source in effects(*body).writes:
            return None
        if self.walk.is_field or self.shape != self.layout.shape:
            return None
        # What was simplified on the strength of the guard would be wrong without it.
        if not self.is_alone(*body) or strides[-1] in free_symbols(guard.otherwise):
            return None
        if any(source in self.memory.sources(x) - {x} for x in free_symbols(body) if isinstance(x, Buffer)):
            return None
        found = [walk for stmt in body for walk in self.walked(stmt)]
        if any(walk.lies_in_product or (walk.is_served and not walk.suits_vectors) for walk in found):
            return None
        innermost = [stmt for stmt in statements(body) if isinstance(stmt, For) and _is_innermost(stmt)]
        if any(loop.var in use.indices[-1].free for loop in innermost for use in self.uses(loop)):
            return None
        names, shape = self.unit.names, self.turned(self.shape)
        pointer, view = names.buffer(source.name, source.dtype, "cell"), names.like(source)
        as_it_is = op("eq", strides[self.walk.axis], 1)
        steps = [
            Let(names.var("stride"), select(as_it_is, own, fold("mul", shape[axis + 1 :], ONE)))
            for axis, own in enumerate(self.turned(strides)[:-1])
        ]
        start = (
            Pointer(pointer),
            If(as_it_is, (Point(pointer, source, ZERO),), (*self.made(), Point(pointer, self.target, ZERO))),
            *steps,
            View(view, pointer, ZERO, shape, (*(step.var for step in steps), ONE)),
        )
        body = redirect(body, [source], lambda _, place: Load(view, self.turned(place)))
        condition = fold("and", (part for part in parts if part is not wish), TRUE)
        return replace(guard, condition=condition, then=(*start, *body))


def _is_innermost(loop: For) -> bool:
    return not effects(*loop.body).loops
