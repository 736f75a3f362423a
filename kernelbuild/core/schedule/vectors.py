"""Runs loops on explicit vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.ir import (
    ONE,
    ZERO,
    Assign,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Op,
    Prefetch,
    Stmt,
    Store,
    Var,
    op,
    select,
    splat,
)
from kernelbuild.core.ir.walk import clone, rewrite_statements
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.schedule.widen import Widener
from kernelbuild.core.schedule.widths import VectorPlan, first_address, lane_step, vector_loops

_WORTH_ALIGNING = 8
"""The fewest vectors in a loop for which one more is a fair price for alignment."""


@dataclass(frozen=True)
class VectoriseLoops(BodyPass):
    """Vectorise, in each nest, the loop that gains most by it. What is left over runs as it was.

    for i in range(0, n):               for i in range(0, n // 4 * 4, 4): b[ramp(i, 1)] = a[ramp(i, 1)]
        b[i] = a[i]             =>      for i in range(n // 4 * 4, n): b[i] = a[i]

    A loop that reads nothing that it writes has no scalar tail: its last vector overlaps the one before. Its first
    overlaps the second, by as much as aligns the most accesses.
    """

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        decisions = unit.analysis(vector_loops)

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
        body = Widener(plan, copies, names, totals).iteration(loop.body)
        return clone([For(loop.var, start, stop, body, step=lanes * copies, at=loop.at)], names)

    body: list[Stmt] = []
    for cell, name in plan.accumulators.items():
        body += [Let(total, splat(empty_total(name, cell.dtype), lanes), at=loop.at) for total in totals[cell]]
    if plan.repeatable and edge(lanes) is not loop.stop:
        enough = simplify(distance(loop.start, loop.stop) >= lanes)
        if plan.copies == 1:
            body += _cover(plan, loop.start, _misalignment(plan, unit), unit)
        else:
            body += (*vector_loop(loop.start, plan.copies), *_cover(plan, edge(lanes * plan.copies), ZERO, unit))
        return (If(enough, tuple(body), (_unhinted(loop),), at=loop.at),)
    body += vector_loop(loop.start, plan.copies)
    body += vector_loop(edge(lanes * plan.copies), 1)
    for cell, name in plan.accumulators.items():
        body.append(Assign(cell, op(name, cell, _across(name, totals[cell])), at=loop.at))
    if totals:
        body = [If(loop.start < edge(lanes), tuple(body), at=loop.at)]
    return (*body, *([] if edge(lanes) is loop.stop else [replace(_unhinted(loop), start=edge(lanes))]))


def _unhinted(loop: For) -> For:
    """For less than a vector's worth of elements, hints to the caches would only make more code."""

    def plain(stmt: Stmt) -> Body:
        if isinstance(stmt, Prefetch) or (isinstance(stmt, If) and not stmt.then and not stmt.otherwise):
            return ()
        return (replace(stmt, streaming=None) if isinstance(stmt, Store) else stmt,)

    return replace(loop, body=rewrite_statements(loop.body, plain))


def _misalignment(plan: VectorPlan, unit: Unit) -> Expr:
    """How many iterations to skip so that most accesses are aligned, where the loop is long enough to care."""
    loop, local = plan.loop, local_symbols(plan.loop.body)

    def skip(place: Store | Access) -> Expr | None:
        offset = unit.memory.offset(place.buffer, place.indices)
        if place.buffer in local or not offset.stable or not local.isdisjoint(offset.free):
            return None
        if lane_step(offset, loop.var, plan.varying) is not ONE:
            return None
        return -first_address(place.buffer, offset, loop) % plan.lanes

    # Rows of one array that are read at the same column are often aligned together.
    columns: dict[tuple[Buffer, Expr], list[Expr]] = {}
    for access in sorted(accesses(loop.body), key=lambda access: not access.writes):
        if (found := skip(access)) is not None:
            columns.setdefault((access.buffer, access.indices[-1]), []).append(found)
    best = max(columns.values(), key=len, default=[ZERO])[0]
    for store in loop.body:
        if isinstance(store, Store) and store.streaming is not None and (found := skip(store)) is not None:
            best = select(store.streaming, found, best)
            break
    return select(distance(loop.start, loop.stop) >= _WORTH_ALIGNING * plan.lanes, best, 0)


def _cover(plan: VectorPlan, start: Expr, skip: Expr, unit: Unit) -> Body:
    """One vector at the start, a run of them from `skip` further on, and one that ends where the loop does."""
    loop, lanes, part = plan.loop, plan.lanes, unit.names.var("part")
    edge = start + skip + (loop.stop - start - skip) // lanes * lanes
    middle = op("eq", part, 1)
    first = select(middle, start + skip, select(part < 1, start, loop.stop - lanes))

    def narrow(stmt: Stmt) -> Body:
        # A part of a line that is streamed costs as much as a whole one, and the rest must be read.
        if isinstance(stmt, Store) and stmt.streaming is not None:
            return (replace(stmt, streaming=stmt.streaming & middle),)
        return (stmt,)

    body = Widener(plan, 1, unit.names, {}).iteration(rewrite_statements(loop.body, narrow))
    run = For(loop.var, simplify(first), simplify(select(middle, edge, first + 1)), body, step=lanes, at=loop.at)
    parts = simplify(select(skip > 0, ZERO, 1)), simplify(select(edge < loop.stop, Const(3), 2))
    return clone([For(part, *parts, (run,), at=loop.at)], unit.names)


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
