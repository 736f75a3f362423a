"""Runs many searches side by side, so that none waits for its last read or for a branch that cannot be predicted."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import takewhile

from kernelbuild.core.analysis.accumulators import carriers
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    INT,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    DType,
    Exit,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    cast,
    op,
)
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import clone, exported, free_symbols, in_order, rewrite_statements, statements
from kernelbuild.core.passes.tile.branchless import Straightener, can_straighten
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import stays_scalar
from kernelbuild.core.transform import Unit

_SCALAR = Hints(vectors=0)
_FEWEST = 4
"""Fewer searches than this gain nothing by taking turns."""


@dataclass(frozen=True)
class InterleaveSearches(Tactic):
    """Take one step of each unfinished search of a strip in turn, with no branch, until all have ended.

    for i in range(0, n):                       for each strip:
        node = 0                                    for i in strip: nodes[i] = 0; list i, unless its search is over
        while left[node] >= 0: ...      =>          while the list is not empty:
        b[i] = value[node]                              for i in the list: one step; keep i, unless its search is over
                                                    for i in strip: b[i] = value[nodes[i]]

    Where each iteration makes a series of searches in different tables, as in a forest, the strip goes through the
    series together. The searches write nothing, so a strip in which a check fails or an index is negative runs as it
    was written.
    """

    owners = (Kernel,)
    for_long_loops = True
    verb, participle = "interleave", "interleaved"

    strip: int = 256
    budget: int = 120
    """The most code in a step."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        if (search := _search(nest)) is None and not _holds_series(nest):
            return "it holds no search that is independent of the other iterations"
        return (search and search.why_not(nest)) or actions.why_not_count(nest.loop, nest.facts)

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if nest.loop.hints != NO_HINTS or nest.facts.interval(nest.trips)[1] < 8:
            return None
        holder = nest.around.inner if nest.around and _holds_series(nest) else nest
        search = _search(holder)
        if search is None or not search.follows_data or size(search.step) > self.budget:
            return None
        if holder is not nest and holder.var not in search.tables:
            return None
        return (self.why_not(nest, unit) or self.strip) if stays_scalar(holder, unit) else None

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        unit.remark(nest.at, "its searches take turns, a strip at a time")
        return _Strips(nest, size, unit).body()


@dataclass(frozen=True)
class _Search:
    """A loop's body as `before`, a `step` that is repeated until it leaves `label`, and `after`."""

    before: Body
    label: str
    step: Body
    after: Body

    @property
    def cells(self) -> list[Var]:
        return [x for x in in_order(effects(*self.step).assigns & free_symbols(self.step)) if isinstance(x, Var)]

    @property
    def start(self) -> Body:
        """As much of `before` as the steps rely on."""
        needed, kept = free_symbols(self.step), list[Stmt]()
        for stmt in reversed(self.before):
            done = effects(stmt)
            if done.raises or not needed.isdisjoint(done.assigns.union(exported(stmt))):
                needed |= free_symbols([stmt])
                kept.append(stmt)
        return tuple(reversed(kept))

    @property
    def tables(self) -> set[Symbol]:
        """What decides, with the cells, where a step reads."""
        places = (Load(use.buffer, use.indices).free for use in accesses(self.step))
        return set[Symbol]().union(*places)

    @property
    def head(self) -> int:
        """How many statements a step begins with that only decide whether to stop."""
        for at, stmt in enumerate(self.step):
            if isinstance(stmt, If) and stmt.then == (Exit(self.label),) and not stmt.otherwise:
                return at + 1
            if not isinstance(stmt, Let | Check):
                break
        return 0

    @property
    def follows_data(self) -> bool:
        """Whether what one step reads decides where the next one does."""
        reads = [x for x in statements(self.step) if isinstance(x, Let) and isinstance(x.value, Load)]
        loop = For(Var("step"), ZERO, ZERO, self.step)
        placed = {x.var for cell in self.cells for x in reads if not carriers(loop, cell).isdisjoint(x.value.free)}
        data = set[Symbol]().union(*(carriers(loop, var) for var in placed))
        for stmt in statements(self.step):
            if isinstance(stmt, If) and not data.isdisjoint(stmt.condition.free) and not effects(stmt).exits:
                data = data.union(*(carriers(loop, cell) for cell in effects(stmt).assigns))
        steered = (carriers(loop, cell) for cell in self.cells if cell in data)
        return any(not own.isdisjoint(read.value.free) for own in steered for read in reads)

    def why_not(self, nest: LoopNest) -> str | None:
        early = (*self.start, Block(self.label, self.step))
        done = effects(*early)
        if not can_straighten(early) or done.exits or nest.effects.exits or nest.effects.host_only:
            return "its searches do more than read and compare"
        outside = free_symbols(early)
        if outside & nest.effects.assigns or nest.memory.any_alias(done.reads, nest.effects.writes, nest.facts):
            return "a search may need what an earlier iteration has left"
        if not done.reads <= nest.memory.layouts.keys() or not done.reads.isdisjoint(nest.varying):
            return "it searches an array that it makes"
        return None


def _as_steps(block: Block) -> tuple[Body, Body] | None:
    """A block round one loop as what it names first, and a step that is repeated until it leaves the block."""
    named = tuple(takewhile(lambda stmt: isinstance(stmt, Let), block.body))
    loop, *rest = block.body[len(named) :] or (None,)
    ending = (*rest, Exit(block.label))
    if effects(*rest).loops:
        return None
    if isinstance(loop, Block) and (inner := _as_steps(loop)):
        leave = Exit(loop.label)
        if sum(stmt == leave for stmt in statements(inner[1])) != 1:
            return None
        return (*named, *inner[0]), rewrite_statements(inner[1], lambda stmt: ending if stmt == leave else (stmt,))
    if not isinstance(loop, For | While) or effects(*loop.body).loops:
        return None
    if isinstance(loop, While):
        return named, loop.body
    counter = Var(f"{loop.var.name}_next", INT, "cell")
    first = Let(loop.var, counter), If(loop.stop <= loop.var, ending), Assign(counter, loop.var + 1)
    return (*named, Let(counter, loop.start)), (*first, *loop.body)


def _search(nest: LoopNest) -> _Search | None:
    body = nest.loop.body
    places = [at for at, stmt in enumerate(body) if effects(stmt).loops]
    block = body[places[0]] if places else None
    if not isinstance(block, Block) or (found := _as_steps(block)) is None:
        return None
    named, step = found
    after, at = body[places[0] + 1 :], next((at for at, x in enumerate(step) if not isinstance(x, Let | Check)), 0)
    match step[at : at + 1]:
        case [If(_, [*last, Exit(label)], ()) as test] if last and label == block.label:
            # What is done on the only way out may as well come afterwards.
            if not effects(*last, *step[at + 1 :]).exits:
                after = (*step[:at], *last, *after)
                step = (*step[:at], replace(test, then=(Exit(label),)), *step[at + 1 :])
    return _Search((*body[: places[0]], *named), block.label, step, after)


def _holds_series(nest: LoopNest) -> bool:
    """Whether each iteration runs a loop of searches, and has no effect on anything outside until that has ended."""
    if nest.around is None or nest.effects.exits or nest.effects.host_only:
        return False
    before, inner, _ = nest.around
    search, early = _search(inner), (*before, inner.loop)
    if search is None or not nest.keeps_range(inner.loop) or search.why_not(inner) or effects(*search.after).loops:
        return False
    if not all(isinstance(stmt, Let | Assign | Check | If | Block | Exit | For | While) for stmt in statements(early)):
        return False
    aliased = nest.memory.any_alias(effects(*early).reads, nest.effects.writes, nest.facts)
    return not aliased and free_symbols(early).isdisjoint(nest.effects.assigns)


class _Strips:
    def __init__(self, nest: LoopNest, length: int, unit: Unit) -> None:
        self.nest, self.length, self.unit, self.names = nest, length, unit, unit.names
        self.strips = actions.split(nest.loop, length, self.names)
        (loop,) = self.strips.body
        assert isinstance(loop, For)
        self.loop = replace(loop, kind="serial", hints=_SCALAR)
        self.retry, self.rooms = self.names.fresh("again"), list[Stmt]()

    def room(self, hint: str, dtype: DType) -> Buffer:
        """An array with an element for each iteration of a strip."""
        buffer = self.names.buffer(hint, dtype)
        self.rooms.append(Allocate(buffer, (Const(self.length),), at=self.nest.at))
        return buffer

    def body(self) -> Body:
        done, loop = self.names.fresh("done"), self.loop
        attempt = self.series() if _search(self.nest) is None else _Turns(self, self.nest, self.nest.facts).body()
        enough = If(simplify(loop.stop - loop.start >= _FEWEST), (), (Exit(self.retry),), versioned=True)
        strip = Block(done, (Block(self.retry, (enough, *attempt, Exit(done))), *clone([loop], self.names)))
        return *self.rooms, replace(self.strips, body=(strip,), kind="serial", hints=_SCALAR)

    def each(self, body: Body) -> Body:
        return clone([replace(self.loop, body=body, hints=NO_HINTS)], self.names)

    def giving_up(self, stmt: Stmt) -> Body:
        return (If(stmt.condition, (), (Exit(self.retry),), versioned=True) if isinstance(stmt, Check) else stmt,)

    def series(self) -> Body:
        """The loop of searches, around the strip. What an iteration takes through it is kept in arrays."""
        assert self.nest.around
        before, inner, after = self.nest.around
        slot = (simplify(self.nest.var - self.loop.start),)
        own = in_order(free_symbols([inner.loop, *after]) & local_symbols(before))
        kept = {var: self.room(var.name, var.dtype) for var in own if isinstance(var, Var)}

        def fetched(body: Body) -> Body:
            return (*(Let(var, Load(room, slot)) for var, room in kept.items() if var in free_symbols(body)), *body)

        def stored(variables: Container[Symbol]) -> Body:
            return tuple(Store(room, slot, var) for var, room in kept.items() if var in variables)

        one = self.nest.with_loop(replace(self.loop, body=(*fetched(inner.loop.body), *stored(inner.effects.assigns))))
        turns = _Turns(self, one, self.nest.facts.within(inner.var, inner.loop.start, inner.loop.stop))
        early = (*self.each((*before, *stored(kept))), replace(inner.loop, body=turns.body(), hints=_SCALAR))
        return *rewrite_statements(early, self.giving_up), *self.each(fetched(after))


class _Turns:
    """The searches of one strip of a loop."""

    def __init__(self, strips: _Strips, nest: LoopNest, facts: Facts) -> None:
        search = _search(nest)
        assert search
        self.strips, self.search, self.facts = strips, search, facts
        self.nest, self.loop, self.retry, self.names = strips.nest, strips.loop, strips.retry, strips.names
        own = in_order(free_symbols(search.step) & local_symbols(search.before))
        self.states = {symbol: strips.room("state", symbol.dtype) for symbol in own}
        self.listed, self.count = strips.room("unfinished", INT), self.names.var("count", INT, "cell")

    def body(self) -> Body:
        return Let(self.count, ZERO), self.starts(), *self.rounds(), *self.ends()

    def straightener(self, position: Expr, values: dict[Expr, Expr]) -> Straightener:
        """For the iteration at a position, which is one of the loop's."""
        facts = self.facts.assume(self.nest.loop.start <= position, position < self.nest.loop.stop)
        return Straightener({**values, self.nest.var: position}, self.retry, facts, self.strips.unit)

    def saved(self, code: Straightener, symbols: list[Symbol], slot: Expr, going: Expr) -> Body:
        """Keep a search's state, and list it if it is `going` and the start of its next step would not end it."""
        stores = [Store(self.states[symbol], (slot,), code.values[symbol]) for symbol in symbols]
        going, old = code.run(self.search.step[: self.search.head], going), self.names.var("old")
        listing = Let(old, self.count), Store(self.listed, (old,), slot), Assign(self.count, old + cast(going, INT))
        return *code.body, *stores, *listing

    def starts(self) -> For:
        var = self.names.like(self.nest.var)
        code = self.straightener(var, {})
        going = code.run(self.search.start)
        body = self.saved(code, list(self.states), simplify(var - self.loop.start), going)
        return replace(self.loop, var=var, body=body)

    def rounds(self) -> Body:
        names, search = self.names, self.search
        turn, slot, waiting, label = names.var("turn"), names.var("slot"), names.var("waiting"), names.fresh("searched")
        values = {symbol: names.var(symbol.name, symbol.dtype) for symbol in self.states}
        code = self.straightener(simplify(self.loop.start + slot), dict(values.items()))
        # The head of this step has been run before, with all its tests, and has let the search go on.
        code.run(search.step[: max(search.head - 1, 0)])
        code.trust()
        going = code.run(search.step[search.head :])
        reads = (Let(values[symbol], Load(state, (slot,))) for symbol, state in self.states.items())
        step = Let(slot, Load(self.listed, (turn,))), *reads, *self.saved(code, list(search.cells), slot, going)
        own = local_symbols(step)
        fixed = [stmt for stmt in step if isinstance(stmt, If) and own.isdisjoint(stmt.condition.free)]
        start, tests = list[Stmt](), list[Stmt]([If(op("eq", waiting, 0), (Exit(label),))])
        if self.nest.effects.raises:
            # Python would never begin a search that comes after an error, and this one may never end.
            patience, left = names.var("patience", INT, "cell"), names.var("left")
            start += [Let(patience, Const(CAPS.patient_trips))]
            giving_up = If(left > 0, (), (Exit(self.retry),), versioned=True)
            tests += [Let(left, patience), giving_up, Assign(patience, left - 1)]
        tests += fixed
        turns = For(turn, ZERO, waiting, tuple(x for x in step if x not in fixed), hints=_SCALAR, at=self.nest.at)
        return *start, Block(label, (While((Let(waiting, self.count), *tests, Assign(self.count, ZERO), turns)),))

    def ends(self) -> Body:
        search, slot = self.search, simplify(self.nest.var - self.loop.start)
        used = free_symbols(search.after)
        found = list[Stmt]()
        for cell in (cell for cell in search.cells if cell in used):
            last = self.names.var(cell.name, cell.dtype)
            found += Let(last, Load(self.states[cell], (slot,))), Assign(cell, last)
        return self.strips.each((*search.before, *found, *search.after))
