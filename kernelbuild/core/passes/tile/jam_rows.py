"""Schedules matrix-vector products, and nests of the same form."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import ONE, ZERO, Body, For, Kernel, Load, Stmt
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import VectorPlan, choose_vector_loops
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class JamRows(Tactic):
    """Reduce several rows at once. They share what does not vary with the row, and memory serves them side by side.

    for i in range(0, n):                           for i in steps of 2:
        for j in range(0, m):               =>          for j in range(0, m):
            y[j] = y[j] + a[i, j] * x[i]                    y[j] = y[j] + a[i, j] * x[i] + a[i + 1, j] * x[i + 1]
    """

    owners = (Kernel,)
    verb, participle = "upcast", "done several rows at a time"

    rows: int = 4
    budget: int = 40
    """The most code in one row's loops. Longer ones are not limited by their loads."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return actions.why_not_jam(nest)

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        loops = [stmt for stmt in nest.loop.body if effects(stmt).loops]
        if not loops or not unit.machine.vector_bits or nest.loop.hints != NO_HINTS or len(loops) != len(nest.children):
            return None
        if size(nest.loop.body) > self.budget or not all(_shares_loads(nest, child) for child in nest.children):
            return None
        plans = choose_vector_loops((nest.loop,), unit, nest.facts)
        dense = (plans.get(child.var) for child in nest.children)
        if not all(isinstance(plan, VectorPlan) and plan.steps <= {ZERO, ONE} for plan in dense):
            return None
        return self.why_not(nest, unit) or min(self.rows, 16)

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        plans = choose_vector_loops((nest.loop,), unit, nest.facts)

        def settled(stmt: Stmt) -> Stmt:
            """A row must meet its terms in one order, whether or not it falls among those that are left over."""
            if isinstance(stmt, For) and isinstance(plan := plans.get(stmt.var), VectorPlan):
                return replace(stmt, hints=replace(stmt.hints, vectors=min(plan.copies, 2)))
            return stmt

        unit.remark(nest.at, f"{size} rows at a time")
        return actions.unroll(replace(nest.loop, body=tuple(map(settled, nest.loop.body))), size, unit.names, jam=True)


def _shares_loads(rows: LoopNest, inner: LoopNest) -> bool:
    """Whether an inner loop reads a row of its own, and something that all rows have in common."""
    if not inner.is_innermost or inner.loop.hints != NO_HINTS or not rows.keeps_range(inner.loop):
        return False
    moving = [(use, Load(use.buffer, use.indices).free) for use in inner.accesses]
    own = [use for use, free in moving if {rows.var, inner.var} <= free]
    shared = [use for use, free in moving if free & rows.varying == {inner.var}]
    return bool(own and shared) and not any(use.writes for use in own)
