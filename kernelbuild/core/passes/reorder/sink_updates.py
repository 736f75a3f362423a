"""Moves a loop that updates whole arrays inside the loops over their elements."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.reductions import is_read
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Body, Const, For, Let, Load, Stmt, Store, Symbol
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.passes.fuse.fuse_loops import FuseLoops
from kernelbuild.core.passes.reorder.shrink_buffers import ShrinkBuffers
from kernelbuild.core.schedule.actions import why_not_swap
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SinkUpdates(BodyPass):
    """Finish with each element before going on to the next, so that it stays in a register, not in memory.

    for k in range(0, taps):                            for i in range(0, n):
        for i in range(0, n):                   =>          for k in range(0, taps):
            y[i] = y[i] + w[k] * x[i + k]                       y[i] = y[i] + w[k] * x[i + k]
    """

    tunable = True

    fuses: bool = False
    """Whether the loops that come outermost by it are then fused with their neighbours."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            return (_sink(stmt, facts, unit) if isinstance(stmt, For) and not facts.general else stmt,)

        sunk = rewrite_innermost(body, unit.facts, visit)
        if self.fuses and sunk != body and (fusion := unit.context.chosen(FuseLoops())):
            return ShrinkBuffers().rewrite(fusion.rewrite(sunk, unit), unit)
        return sunk


def _sink(loop: For, facts: Facts, unit: Unit) -> For:
    *reads, inner = loop.body or (loop,)
    done, moving = effects(loop), {loop.var, *local_symbols(reads)}
    if inner is loop or not isinstance(inner, For) or not all(map(is_read, reads)) or loop.kind != "serial":
        return loop
    if done.raises or not done.writes or not moving.isdisjoint(inner.start.free | inner.stop.free):
        return loop
    found = [(Load(use.buffer, use.indices), use.writes) for use in accesses(inner.body)]
    written = [place for place, writes in found if writes]
    if any(not moving.isdisjoint(place.free) or inner.var not in place.free for place in written):
        return loop
    if unit.memory.any_alias(done.writes, effects(*reads).reads, facts) or not _pays(loop, inner, found, facts):
        return loop
    perfect = replace(loop, body=(replace(inner, body=(*reads, *inner.body)),))
    within = facts.within(loop.var, loop.start, loop.stop)
    if not unit.nest(inner, within).is_independent or why_not_swap(unit.nest(perfect, facts)):
        return loop
    unit.remark(loop.at, "runs for one element at a time")
    sunk = _sink(replace(loop, body=(*reads, *inner.body)), facts.within(inner.var, inner.start, inner.stop), unit)
    return replace(inner, body=(sunk,), kind="serial")


def _pays(loop: For, inner: For, found: list[tuple[Load, bool]], facts: Facts) -> bool:
    """Not if the loop would then walk down columns, unless it is a matrix product's, whose operands are packed."""
    if isinstance(trips := facts.simplify(inner.stop - inner.start), Const) and trips.value < 8:
        return False
    # A look-up by what the last step wrote would leave one scalar chain, which waits for each load.
    own = {place for place, writes in found if writes}
    state = {stmt.var for stmt in inner.body if isinstance(stmt, Let) and stmt.value in own}
    if any(not state.isdisjoint(place.free) for place, _ in found):
        return False
    # A row that is picked by an array of indices changes with the loop too.
    moving: set[Symbol] = {loop.var}
    for stmt in statements(loop.body):
        if isinstance(stmt, Let) and not moving.isdisjoint(stmt.value.free):
            moving.add(stmt.var)
    both = [place for place, _ in found if inner.var in place.free and not moving.isdisjoint(place.free)]
    down = [place for place in both if moving.isdisjoint([index for index in place.indices if index.free][-1].free)]
    # The rows of a window are few, and the next element needs most of them again.
    counters = {stmt.var for stmt in statements([inner]) if isinstance(stmt, For)} | facts.depths.keys()
    down = [x for x in down if not any(loop.var in i.free and not counters.isdisjoint(i.free) for i in x.indices)]
    row = max(facts.depths, key=facts.depths.__getitem__, default=None)
    stores = sum(isinstance(stmt, Store) for stmt in inner.body)
    product = (
        row is not None and stores == 1 and all(row not in place.free and loop.var in place.free for place in down)
    )
    used = {symbol for stmt in loop.body[:-1] for place in accesses([stmt]) for i in place.indices for symbol in i.free}
    used.update(symbol for place, _ in found if inner.var not in place.free for symbol in place.free)
    return not down or (product and row in used)
