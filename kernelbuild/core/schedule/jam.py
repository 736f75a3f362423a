"""Schedules matrix-vector products, and nests of the same form."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import ONE, ZERO, Body, For, Kernel, Load, Stmt
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.widths import VectorPlan, choose_vector_loops


@dataclass(frozen=True)
class JamRows(BodyPass):
    """Reduce several rows at once. They share what does not vary with the row, and memory serves them side by side.

    for i in range(0, n):                           for i in steps of 2:
        for j in range(0, m):               =>          for j in range(0, m):
            y[j] = y[j] + a[i, j] * x[i]                    y[j] = y[j] + a[i, j] * x[i] + a[i + 1, j] * x[i + 1]
    """

    owners = (Kernel,)
    tunable = True

    rows: int = 4
    budget: int = 40
    """The most code in one row's loops. Longer ones are not limited by their loads."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if unit.facts.general or not unit.instruction_set.vector_bits:
            return body

        def visit(stmt: Stmt, facts: Facts) -> Body:
            suits = isinstance(stmt, For) and not facts.general and stmt.hints == NO_HINTS and self.suits(stmt)
            return self.jam(stmt, facts, unit) if suits and isinstance(stmt, For) else (stmt,)

        return rewrite_innermost(body, unit.facts, visit)

    def suits(self, outer: For) -> bool:
        inner = [stmt for stmt in outer.body if effects(stmt).loops]
        varying = {outer.var, *local_symbols(outer.body)}

        def reduces(loop: Stmt) -> bool:
            if not isinstance(loop, For) or effects(*loop.body).loops or loop.hints != NO_HINTS:
                return False
            moving = [(use, Load(use.buffer, use.indices).free) for use in accesses(loop.body)]
            own = [use for use, free in moving if {outer.var, loop.var} <= free]
            shared = [use for use, free in moving if loop.var in free and free & varying == {loop.var}]
            fixed = varying.isdisjoint(loop.start.free | loop.stop.free)
            return bool(fixed and own and shared) and not any(use.writes for use in own)

        return bool(inner) and size(outer.body) <= self.budget and all(map(reduces, inner))

    def jam(self, outer: For, facts: Facts, unit: Unit) -> Body:
        plans = choose_vector_loops((outer,), unit, facts)
        body = list(outer.body)
        for at, loop in enumerate(body):
            if isinstance(loop, For):
                plan = plans.get(loop.var)
                if not isinstance(plan, VectorPlan) or not plan.steps <= {ZERO, ONE}:
                    return (outer,)
                # A row must meet its terms in one order, whether or not it falls among those that are left over.
                body[at] = replace(loop, hints=replace(loop.hints, vectors=min(plan.copies, 2)))
        if actions.why_not_jam(outer, facts, unit):
            return (outer,)
        unit.remark(outer.at, f"{self.rows} rows at a time")
        return actions.unroll(replace(outer, body=tuple(body)), min(self.rows, 16), unit.names, jam=True)
