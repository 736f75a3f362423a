"""Runs loops on explicit vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.ir import Assign, Body, Const, Expr, For, If, Kernel, Let, Op, Stmt, Var, op, splat
from kernelbuild.core.ir.walk import clone, rewrite_statements
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.threads import empty_total
from kernelbuild.core.schedule.widen import Widener
from kernelbuild.core.schedule.widths import VectorPlan, choose_vector_loops


@dataclass(frozen=True)
class VectoriseLoops(BodyPass):
    """Vectorise, in each nest, the loop that gains most by it. What is left over runs as it was.

    for i in range(0, n):               for i in range(0, n // 4 * 4, 4): b[ramp(i, 1)] = a[ramp(i, 1)]
        b[i] = a[i]             =>      for i in range(n // 4 * 4, n): b[i] = a[i]
    """

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        decisions = choose_vector_loops(body, unit)

        def visit(stmt: Stmt) -> Body:
            decision = decisions.get(stmt.var) if isinstance(stmt, For) else None
            if isinstance(decision, VectorPlan):
                unit.remark(stmt.at, f"vectorised, {decision.lanes} lanes ({unit.instruction_set.name})")
                return _vectorise(decision, unit)
            if decision:
                unit.remark(stmt.at, f"not vectorised: {decision}", applied=False)
            return (stmt,)

        return rewrite_statements(body, visit)


def _vectorise(plan: VectorPlan, unit: Unit) -> Body:
    loop, lanes, names = plan.loop, plan.lanes, unit.names
    totals = {
        cell: [names.var(cell.name, cell.dtype.vector(lanes), "cell") for _ in range(plan.copies)]
        for cell in plan.accumulators
    }

    def edge(step: int) -> Expr:
        return simplify(loop.start + op("max", distance(loop.start, loop.stop), 0) // step * step)

    def vector_loop(start: Expr, copies: int) -> Body:
        stop = edge(lanes * copies)
        if stop is start:
            return ()
        body = Widener(plan, copies, names, totals).block(loop.body)
        return clone([For(loop.var, start, stop, body, step=lanes * copies, at=loop.at)], names)

    body: list[Stmt] = []
    for cell, name in plan.accumulators.items():
        body += [Let(total, splat(empty_total(name, cell.dtype), lanes), at=loop.at) for total in totals[cell]]
    body += vector_loop(loop.start, plan.copies)
    body += vector_loop(edge(lanes * plan.copies), 1)
    for cell, name in plan.accumulators.items():
        body.append(Assign(cell, op(name, cell, _across(name, totals[cell])), at=loop.at))
    if totals:
        body = [If(loop.start < edge(lanes), tuple(body), at=loop.at)]
    return (*body, *([] if edge(lanes) is loop.stop else [replace(loop, start=edge(lanes))]))


def _across(name: str, vectors: list[Var]) -> Expr:
    """All the lanes of all the vectors, combined pairwise."""
    parts: list[Expr] = list(vectors)
    while len(parts) > 1:
        parts = [op(name, a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    total, lanes = parts[0], parts[0].dtype.lanes
    for gap in (lanes >> shift for shift in range(1, lanes.bit_length())):
        picks = [Const(lane ^ gap) for lane in range(lanes)]
        total = op(name, total, Op("shuffle", (total, total, *picks), total.dtype))
    return op("lane", total, 0)
