"""Vectorises the part of a loop that does not hold it back."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import cost, size, slow_cost
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reductions import is_read
from kernelbuild.core.ir import (
    BOOL,
    INT,
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Op,
    Stmt,
    Store,
    Symbol,
    Var,
    cast,
    fold,
)
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import clone, expressions, free_symbols, nodes
from kernelbuild.core.passes.staging import Staging
from kernelbuild.core.rewrite.polynomial import is_ring
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.lanes import all_needed, lane_step
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import VectorPlan, choose_vector_loops, stays_scalar
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class StageOperands(Tactic):
    """Compute with vectors, for a strip of iterations, what a scalar loop needs but has no influence on.

    for i in range(0, n):                       for each strip:
        k = int(a[i] / w)               =>          for i in strip: t[i] = int(a[i] / w)
        counts[k] += 1                              for i in strip: counts[t[i]] += 1

    The checks on those values are made with them. A strip in which one fails runs as the loop was written. If the
    rest is one branch on a costly value, the iterations that take it are listed first.
    """

    owners = (Kernel,)
    for_long_loops, takes_inner_loops = True, False
    verb, participle = "stage", "partly vectorised"

    strip: int = 256
    gain: int = 6
    """The least cost of divisions, roots and functions that is worth the staging of two values."""
    budget: int = 300
    """The most code in the loop."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return actions.why_not_count(nest.loop, nest.facts)

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if nest.loop.hints != NO_HINTS or not unit.machine.vector_bits or self.why_not(nest, unit):
            return None
        if not any(map(is_read, nest.loop.body)) or size(nest.loop.body) > self.budget:
            return None
        front = _Front(nest)
        # Cheap operations hide behind the loop's own waits, and staging would part its loads from those.
        if front.slow < self.gain * max(len(front.values) // 2, 1) or nest.facts.interval(nest.trips)[1] < 32:
            return None
        if not stays_scalar(nest, unit):
            return None
        sums = tuple(Let(Var(f"staged {at}", value.dtype), value) for at, value in enumerate(front.values))
        trial = replace(nest.loop, body=(*front.reads, *sums), kind="independent")
        return (
            self.strip
            if isinstance(choose_vector_loops((trial,), unit, nest.facts).get(nest.var), VectorPlan)
            else None
        )

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        front, names, at = _Front(nest), unit.names, nest.at
        strips = actions.split(nest.loop, size, names)
        (loop,) = strips.body
        assert isinstance(loop, For)
        place = (nest.facts.simplify(loop.var - loop.start),)
        staging = Staging(front.values, place, "staged", names, at)
        passed, old, every = names.var("passed", BOOL, "cell"), names.var("old", BOOL), names.var("every", BOOL)
        first: Body = (*front.reads, *staging.stores())
        if front.checks:
            tests = (check.condition for check in all_needed(front.checks))
            first += (Let(old, passed), Assign(passed, old & fold("and", tests, TRUE)))
        rest = staging.replaced(front.rest)
        unread = [read for read in front.reads if read.var not in free_symbols([x for x in rest if x is not read])]
        rest = (*staging.reads(), *(x for x in rest if x not in unread))
        second, rooms = clone([replace(loop, body=rest)], names), staging.allocations((Const(size),))
        match rest:
            case [*reads, If(test, then, (), versioned=False)] if all(isinstance(stmt, Let) for stmt in reads):
                chosen = staging.slot_behind(test)
                if chosen is not None and front.slow >= 2 * self.gain:
                    listed = names.buffer("chosen", INT)
                    rooms += (Allocate(listed, (Const(size),), at=at),)
                    second = _where(replace(loop, body=(*reads, *then)), chosen, listed, unit)
        if front.checks:
            second = (Let(every, passed), If(every, second, (loop,), versioned=True, at=at))
        wide = clone([replace(loop, body=first, kind="independent", hints=Hints(vectors=1))], names)
        unit.remark(at, "what it only reads is worked on by vectors, a strip at a time")
        return (
            *rooms,
            replace(strips, body=(*([Let(passed, TRUE)] if front.checks else []), *wide, *second), kind="serial"),
        )


def _where(loop: For, chosen: Load, listed: Buffer, unit: Unit) -> Body:
    """The iterations that are `chosen`, from a list of them, so that there is no branch to predict."""
    names, at = unit.names, loop.at
    count, old, flag = names.var("count", INT, "cell"), names.var("old"), names.var("flag", BOOL)
    total, turn, place = names.var("total"), names.var("turn"), names.like(loop.var)
    noting = Let(old, count), Let(flag, chosen), Store(listed, (old,), loop.var), Assign(count, old + cast(flag, INT))
    body = Let(place, Load(listed, (turn,))), *clone(loop.body, names, {loop.var: place})
    noted = clone([replace(loop, body=noting, kind="serial")], names)
    return Let(count, ZERO), *noted, Let(total, count), For(turn, ZERO, total, body, at=at)


class _Front:
    """The reads along arrays that a loop never writes, the checks on those alone, and the values made of them."""

    def __init__(self, nest: LoopNest) -> None:
        self.nest, self.reads, self.checks = nest, list[Let](), list[Check]()
        self.known: set[Symbol] = {nest.var}
        rest = list[Stmt]()
        for at, stmt in enumerate(nest.loop.body):
            if isinstance(stmt, Let) and is_read(stmt) and self.can_read(stmt.value, nest.loop.body[:at]):
                self.reads.append(stmt)
                self.known.add(stmt.var)
            if isinstance(stmt, Check) and self.has(stmt.condition):
                self.checks.append(stmt)
            else:
                rest.append(stmt)
        self.rest, self.values = tuple(rest), list[Expr]()
        nodes(*expressions(self.rest), enter=self.enter)

    @property
    def slow(self) -> int:
        """The cost of the divisions, roots and functions in the values."""
        return slow_cost(*self.values, varying=self.known)

    def has(self, value: Expr) -> bool:
        return value.stable and (value.free & self.nest.varying) <= self.known

    def can_read(self, load: Expr, earlier: Body) -> bool:
        assert isinstance(load, Load)
        nest, varying = self.nest, frozenset(self.known)
        if not all(self.has(index) and lane_step(index, nest.var, varying) is not None for index in load.indices):
            return False
        apart = not nest.memory.any_alias([load.buffer], nest.effects.writes, nest.facts)
        return apart and nest.is_in_range(load.buffer, load.indices, earlier)

    def enter(self, node: Expr) -> bool:
        if self.known.isdisjoint(node.free) or node in self.values:
            return False
        # A product stays with the sum that it may be contracted into, and an offset with its access.
        whole = isinstance(node, Op) and not is_ring(node) and not (node.name == "mul" and node.dtype.is_float)
        if whole and self.has(node) and cost(node, varying=self.known) > 2:
            self.values.append(node)
            return False
        return True
