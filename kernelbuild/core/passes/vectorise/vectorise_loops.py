"""Runs loops on explicit vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import (
    BOOL,
    F64,
    ONE,
    ZERO,
    Assign,
    Block,
    Body,
    Buffer,
    Const,
    Exit,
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
    cast,
    fold,
    op,
    ramp,
    select,
    splat,
)
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.walk import clone, rewrite_statements
from kernelbuild.core.passes.vectorise.widen import Widener
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.lanes import lane_step
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.schedule.widths import VectorPlan, first_address, vector_loops
from kernelbuild.core.transform import BodyPass, Unit

_WORTH_ALIGNING = 8
"""The fewest vectors in a loop for which one more is a fair price for alignment."""
_SCRATCH_BYTES = 4 << 20
"""The most that the lanes' own arrays may take together."""


@dataclass(frozen=True)
class VectoriseLoops(BodyPass):
    """Vectorise, in each nest, the loop that gains most by it. What is left over runs as it was.

    for i in range(0, n):               for i in range(0, n // 4 * 4, 4): b[ramp(i, 1)] = a[ramp(i, 1)]
        b[i] = a[i]             =>      for i in range(n // 4 * 4, n): b[i] = a[i]

    A loop that reads nothing that it writes has no scalar tail: its last vector overlaps the one before. Its first
    overlaps the second, by as much as aligns the most accesses. Where an iteration is costly, the tail is one masked
    vector. An array that each iteration makes gets a last axis for the lanes.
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
    loop, lanes, names, form = plan.loop, plan.lanes, unit.names, plan.form
    totals = {
        cell: [names.var(cell.name, cell.dtype.vector(lanes), "cell") for _ in range(plan.copies)]
        for cell in form.totals
    }

    def edge(step: int) -> Expr:
        return simplify(loop.start + op("max", distance(loop.start, loop.stop), 0) // step * step)

    def vector_loop(start: Expr, stop: Expr, copies: int, ragged: bool = False) -> Body:
        """A `ragged` one may end within a vector."""
        if stop is start:
            return ()
        body = _iteration(plan, form.body, copies, unit, totals, ragged)
        if loop.kind == "vector" and simplify(stop - start) is Const(lanes * copies):
            # A C compiler would take a loop of one trip for the hottest, and then allocate its registers badly.
            return clone(body, names, {loop.var: start})
        return clone([For(loop.var, start, stop, body, step=lanes * copies, at=loop.at)], names)

    many = edge(lanes * plan.copies)
    if form.repeatable and not totals and not effects(*loop.body).loops and edge(lanes) is not loop.stop:
        if plan.copies == 1:
            covered = _cover(plan, loop.start, _misalignment(plan, unit), unit)
        else:
            covered = (*vector_loop(loop.start, many, plan.copies), *_cover(plan, many, ZERO, unit))
        few = vector_loop(loop.start, loop.stop, 1, ragged=True) if plan.masked_tail else (_unhinted(loop),)
        return (If(simplify(distance(loop.start, loop.stop) >= lanes), covered, few, at=loop.at),)
    body = [*vector_loop(loop.start, many, plan.copies)]
    body += vector_loop(many, loop.stop, 1, ragged=True) if plan.masked_tail else vector_loop(many, edge(lanes), 1)
    if totals:
        starts = (
            Let(total, splat(empty_total(name, cell.dtype), lanes), at=loop.at)
            for cell, name in form.totals.items()
            for total in totals[cell]
        )
        ends = (Assign(x, op(name, x, _across(name, totals[x])), at=loop.at) for x, name in form.totals.items())
        body = [If(loop.start < (loop.stop if plan.masked_tail else edge(lanes)), (*starts, *body, *ends), at=loop.at)]
    if not plan.masked_tail and edge(lanes) is not loop.stop:
        body.append(replace(_unhinted(loop), start=edge(lanes)))
    return tuple(body)


def _iteration(
    plan: VectorPlan, body: Body, copies: int, unit: Unit, totals: dict[Var, list[Var]], ragged: bool = False
) -> Body:
    """One iteration on vectors, and the same iterations one by one for when that is given up."""
    loop, form, names, width = plan.loop, plan.form, unit.names, plan.lanes * copies
    again, done, lane = names.fresh("again"), names.fresh("done"), names.like(loop.var)
    tail = names.var("tail", BOOL.vector(plan.lanes)) if ragged else None
    wide = Widener(plan, copies, unit, totals, tail).iteration(body, again)
    if tail is not None:
        # The narrowest lanes that can count give the cheapest comparison.
        counter = integer("i", min(max(unit.machine.vector_bits // plan.lanes, 8), 64))
        left = cast(op("min", loop.stop - loop.var, plan.lanes), counter)
        wide = (Let(tail, ramp(Const(0, counter), Const(1, counter), plan.lanes) < splat(left, plan.lanes)), *wide)
    if form.scratch:
        sizes = (
            fold("mul", (cast(n, F64) for n in x.shape), Const(1.0, F64)) * x.buffer.dtype.itemsize
            for x in form.scratch
        )
        fits = fold("add", sizes, Const(0.0, F64)) * width <= _SCRATCH_BYTES
        wide = (If(fits & (loop.var + 1 < loop.stop), (), (Exit(again),), versioned=True), *wide)
    elif not form.retried:
        return wide
    stop = op("min", loop.var + width, loop.stop) if ragged else loop.var + width
    one_by_one = For(lane, loop.var, stop, clone(_unhinted(loop).body, names, {loop.var: lane}))
    return (Block(done, (Block(again, (*wide, Exit(done))), one_by_one)),)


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
        if lane_step(offset, loop.var, plan.form.varying) is not ONE:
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

    body = _iteration(plan, rewrite_statements(plan.form.body, narrow), 1, unit, {})
    run = For(loop.var, simplify(first), simplify(select(middle, edge, first + 1)), body, step=lanes, at=loop.at)
    parts = simplify(select(skip > 0, ZERO, 1)), simplify(select(edge < loop.stop, Const(3), 2))
    return clone([For(part, *parts, (run,), at=loop.at)], unit.names)


def _across(name: str, vectors: list[Var]) -> Expr:
    """All the lanes of all the vectors, combined pairwise."""
    parts: list[Expr] = list(vectors)
    while len(parts) > 1:
        parts = [op(name, a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    total, lanes = parts[0], parts[0].dtype.lanes
    if total.dtype.kind == "b" and name in ("or", "and"):
        return op("any", total) if name == "or" else ~op("any", ~total)
    for gap in (lanes >> shift for shift in range(1, lanes.bit_length())):
        picks = [Const(lane ^ gap) for lane in range(lanes)]
        total = op(name, total, Op("shuffle", (total, total, *picks), total.dtype))
    return op("lane", total, 0)
