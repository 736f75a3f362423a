"""Vectorises the part of a recurrence's loop that only uses its results."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells, cell_accumulator
from kernelbuild.core.analysis.cost import size, slow_cost
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Body, Const, Expr, For, Kernel, Let, Op, Stmt, Symbol, Var, cast
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import (
    clone,
    exported,
    expressions,
    free_symbols,
    in_order,
    nodes,
)
from kernelbuild.core.passes.staging import Staging
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.lanes import lanes_of
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import stays_scalar
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class DeferResults(Tactic):
    """Run a recurrence over a strip of iterations, and then compute with vectors what nothing in it waits for.

    for i in range(0, n):                       for each strip:
        v = w + b * v                   =>          for i in strip: v = w + b * v; t[i] = v
        total = total + log(v)                      for i in strip: total = total + log(t[i])
    """

    owners = (Kernel,)
    for_long_loops, takes_inner_loops = True, False
    verb, participle = "defer", "partly vectorised"

    strip: int = 64
    gain: int = 12
    """The least cost of divisions, roots and functions that is worth the staging of four values."""
    budget: int = 300
    """The most code in the loop."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return _why_not_parted(nest) or _Parts(nest).why_not_deferred()

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if nest.loop.hints != NO_HINTS or not unit.machine.vector_bits or not nest.is_innermost:
            return None
        slow = slow_cost(*expressions(nest.loop.body), varying=nest.varying)
        if slow < self.gain or size(nest.loop.body) > self.budget:
            return None
        if nest.facts.interval(nest.trips)[1] < 32 or not stays_scalar(nest, unit) or _why_not_parted(nest):
            return None
        parts = _Parts(nest)
        if parts.why_not_deferred():
            return None
        saved = slow - slow_cost(*expressions(parts.front), varying=nest.varying)
        return self.strip if saved >= self.gain * max(len(parts.values) / 4, 1) else None

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        parts, names, at = _Parts(nest), unit.names, nest.at
        strips = actions.split(nest.loop, size, names)
        (loop,) = strips.body
        assert isinstance(loop, For)
        place = (nest.facts.simplify(loop.var - loop.start),)
        staging = Staging(parts.values, place, "staged", names, at)
        first = (*parts.front, *staging.stores())
        second = (*staging.reads(), *staging.replaced(parts.back))
        both = replace(loop, body=first, hints=Hints(vectors=0)), replace(loop, body=second, hints=Hints(vectors=1))
        unit.remark(at, "what the recurrence does not wait for is worked on by vectors, a strip at a time")
        return (
            *staging.allocations((Const(size),)),
            replace(strips, body=(both[0], *clone(both[1:], names)), kind="serial"),
        )


def _why_not_parted(nest: LoopNest) -> str | None:
    if not nest.is_innermost or nest.effects.exits or nest.effects.host_only:
        return "it holds a loop, or may end early"
    return None


class _Parts:
    """The `front` of a body holds its recurrences and all that they need. The `back` is given `values` by it."""

    def __init__(self, nest: LoopNest) -> None:
        self.nest, body = nest, nest.loop.body
        chains = [cell for cell in carried_cells(nest.loop) if not self.is_total(cell)]
        read_back = (x for x in nest.effects.writes if nest.memory.any_alias([x], nest.effects.reads, nest.facts))
        needed: set[Symbol] = {*chains, *read_back}
        early, count = set[int](), -1
        while count < len(early):
            count = len(early)
            for at, stmt in enumerate(body):
                if at not in early and self.is_tied(stmt, needed):
                    early.add(at)
                    needed |= free_symbols([stmt]) | effects(stmt).assigns
        self.front: Body = tuple(stmt for at, stmt in enumerate(body) if at in early)
        back = tuple(stmt for at, stmt in enumerate(body) if at not in early)
        self.back: Body = back if self.front and self.may_wait(back) else ()
        self.own, self.values = local_symbols(self.front), list[Expr]()
        self.shared = set(nodes(*expressions(self.front)))
        nodes(*expressions(self.back), enter=self.enter)

    def why_not_deferred(self) -> str | None:
        if not self.back:
            return "its next iteration waits for all that it does"
        nest = self.nest
        lanes = lanes_of(nest.with_loop(replace(nest.loop, body=self.trial)))
        return lanes if isinstance(lanes, str) else actions.why_not_count(nest.loop, nest.facts)

    def is_total(self, cell: Symbol) -> bool:
        return cell_accumulator(self.nest.loop, cell, self.nest.facts.math) is not None

    def is_tied(self, stmt: Stmt, needed: set[Symbol]) -> bool:
        """Whether it makes what the front needs, or touches a cell or an array that changes there."""
        done, changing = effects(stmt), self.nest.effects
        if not needed.isdisjoint([*exported(stmt), *done.assigns]):
            return True
        if any(symbol.role == "cell" for symbol in needed & free_symbols([stmt])):
            return True
        return self.nest.memory.any_alias(done.reads | done.writes, changing.writes & needed, self.nest.facts)

    def may_wait(self, back: Body) -> bool:
        """The front runs on past a check that is put off, so it must neither rely on one nor have any of its own."""
        if not effects(*back).raises:
            return True
        nest, places = self.nest, accesses(self.front)
        in_range = all(nest.is_in_range(use.buffer, use.indices, back) for use in places)
        return in_range and not effects(*self.front).raises

    def enter(self, node: Expr) -> bool:
        if self.own.isdisjoint(node.free) or node in self.values:
            return False
        # A product stays with the sums that it may be contracted into.
        is_product = isinstance(node, Op) and node.name == "mul" and node.dtype.is_float
        is_known = node in self.own or (node in self.shared and node.free & self.nest.varying <= self.own)
        if is_known and node.stable and not is_product:
            self.values.append(node)
            return False
        return True

    @property
    def trial(self) -> Body:
        """The back, with stand-ins for what it is given."""
        given = (x for x in in_order(self.own & free_symbols(self.back)) if isinstance(x, Var))
        return (*(Let(x, cast(self.nest.var, x.dtype)) for x in given), *self.back)
