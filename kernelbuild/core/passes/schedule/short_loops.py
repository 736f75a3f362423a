"""Runs a sequential loop as one kernel where the loops inside it turn out too short to be worth their launches.

    for t in range(0, steps):               for t in range(0, steps):
        for i in threaded(0, n): ...  =>        for i in threaded(0, n): ...
                                                if n is small: leave
                                            for t in range(where it left, steps):
                                                for i in range(0, n): ...

The choice depends on shapes alone, and no sum that is this short is ever split in parts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.cost import size, work
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    FALSE,
    INT,
    TRUE,
    ZERO,
    Assign,
    Block,
    Body,
    Call,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Names,
    Stmt,
    Symbol,
    Var,
    While,
    fold,
    op,
)
from kernelbuild.core.ir.walk import bodies, clone, map_bodies, rewrite_statements, statements, substitute
from kernelbuild.core.passes.schedule.carried import Steady, steady_state
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.transform import Unit

_FEW_TRIPS = 16


@dataclass
class ShortForms:
    """Is told what has been given to threads, and then adds the short forms."""

    unit: Unit
    cycles: float
    """The most work of a launch that counts as short."""
    launched: set[Var] = field(default_factory=set)
    """The counters of the loops that have been given to threads."""
    plain: dict[int, For | While] = field(default_factory=dict)
    """For the `id` of each sequential loop round those, the loop as it was before."""

    def added(self, body: Body, covered: frozenset[Symbol] | None = None) -> Body:
        """`covered` is what the test of an enclosing loop depends on. A loop that depends on less may pass alone."""
        return tuple(new for stmt in body for new in self.statement(stmt, covered)) if self.plain else body

    def statement(self, stmt: Stmt, covered: frozenset[Symbol] | None) -> Body:
        plain = self.plain.get(id(stmt))
        steady = steady_state(plain, self.unit.names) if plain and _may_gain(plain, self.launched) else None
        if plain and steady and isinstance(stmt, For | While):
            costs = _costs(replace(plain, body=steady.trip), self.launched, self.unit)
            short = simplify(fold("and", (FALSE if cost is None else cost <= self.cycles for cost in costs), TRUE))
            if short is not FALSE and (covered is None or short.free < covered):
                self.unit.remark(plain.at, "runs as one kernel if the loops inside it are short")
                scheduled = replace(stmt, body=self.added(stmt.body, short.free))
                return _handing_over(scheduled, plain, steady, simplify(short & steady.reached), self.unit.names)
        return (map_bodies(stmt, lambda inner: self.added(inner, covered)),)


def _handing_over(scheduled: For | While, plain: For | While, steady: Steady, ready: Expr, names: Names) -> Body:
    steady, label = replace(steady, trip=rewrite_statements(steady.trip, _marked)), names.fresh("short")
    if isinstance(plain, While):
        first = replace(scheduled, body=(*scheduled.body, If(ready, (Exit(label),))))
        return Block(label, (first,)), *clone(steady.around(plain, names), names)
    reached, resumed = names.var("reached", INT, "cell"), names.var("resumed")
    first = replace(scheduled, body=(*scheduled.body, If(ready, (Assign(reached, plain.var + 1), Exit(label)))))
    rest = clone(steady.around(replace(plain, start=op("max", resumed, plain.start)), names), names)
    return Let(reached, plain.stop), Block(label, (first,)), Let(resumed, reached), If(resumed < plain.stop, rest)


def _marked(stmt: Stmt) -> Body:
    if not isinstance(stmt, For):
        return (stmt,)
    return (replace(stmt, hints=replace(stmt.hints, threads="none", streams=False, short=True)),)


def _may_gain(loop: For | While, launched: Collection[Var]) -> bool:
    trips = simplify(distance(loop.start, loop.stop)) if isinstance(loop, For) else None
    if (isinstance(trips, Const) and trips.value < _FEW_TRIPS) or size(loop.body) > CAPS.short_form_size:
        return False
    if isinstance(loop, For) and loop.hints.short is False:
        return False
    for stmt in statements(loop.body):
        if isinstance(stmt, Call) and stmt.may.launches:
            return False
        if isinstance(stmt, For) and (stmt.is_threaded or stmt.hints.short is False):
            return False
        if isinstance(stmt, For) and stmt.var in launched and _sweeps_a_grid(stmt):
            return False
    return True


def _sweeps_a_grid(loop: For) -> bool:
    """Whether a nest reads the neighbours of a point along several axes. Nobody's grid is as small as a launch."""
    places = defaultdict(set)
    for use in accesses(loop.body) if effects(*loop.body).loops else ():
        counters = tuple(frozenset(x for x in index.free if x.role != "size") for index in use.indices)
        places[use.buffer, counters].add(use.indices)
    return any(sum(len(set(axis)) > 1 for axis in zip(*found, strict=True)) > 1 for found in places.values())


def _costs(outer: For | While, launched: Collection[Var], unit: Unit) -> Iterator[Expr | None]:
    """The work of each launch on a middling trip, where that can be told before the loop."""
    local = local_symbols([outer])

    def is_known(value: Expr) -> bool:
        return local.isdisjoint(value.free)

    def cost(loop: For, middles: dict[Expr, Expr]) -> Expr | None:
        if is_known(total := substitute(work((loop,)), middles)):
            return total
        # Data decides its length, which the array that it walks along bounds.
        layouts = unit.memory.layouts
        walked = (use for use in accesses(loop.body) if use.buffer in layouts)
        axes = (pair for use in walked for pair in zip(use.indices, layouts[use.buffer].shape, strict=True))
        extent = next((extent for index, extent in axes if loop.var in index.free and is_known(extent)), None)
        if extent is None:
            return None
        if isinstance(outer, For) and not is_known(substitute(loop.start, middles)):
            # The trips share it out, as the rows of a sparse matrix do.
            extent //= op("max", distance(outer.start, outer.stop), 1)
        total = substitute(work((replace(loop, start=ZERO, stop=extent),)), middles)
        return total if is_known(total) else None

    def visit(stmt: Stmt, middles: dict[Expr, Expr]) -> Iterator[Expr | None]:
        if isinstance(stmt, For) and stmt.var in launched:
            yield cost(stmt, middles)
            return
        if isinstance(stmt, For):
            middle = substitute(stmt.start + distance(stmt.start, stmt.stop) // 2, middles)
            middles = {**middles, stmt.var: middle}
        for body in bodies(stmt)[: 1 if isinstance(stmt, If) and stmt.versioned else 2]:
            for inner in body:
                yield from visit(inner, middles)

    return visit(outer, {})
