"""Keeps the error of a product's f32 sums from growing with their length."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kernelbuild.core.analysis.accumulators import cell_accumulators, has_pairwise_sum
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reductions import Reduction
from kernelbuild.core.ir import (
    F32,
    F64,
    FALSE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Names,
    Store,
    Var,
    cast,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest as loops_over
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.actions import trips

RUN, RUNS = 256, 16
"""The terms of a long sum go in runs. After every so many runs, and before the last, it is moved to an f64 total."""


def term_count(product: Reduction) -> Expr:
    """As an f64, which cannot overflow."""
    return fold("mul", (cast(trips(loop), F64) for loop in product.inner), Const(1.0, F64))


class LongSums:
    """Where a sum is moved follows from the number of terms alone, so its bits do not depend on tiles or threads."""

    def __init__(self, rows: LoopNest) -> None:
        product = rows.product
        assert product
        steps = For(product.inner[-1].var, product.inner[-1].start, product.inner[-1].stop, product.steps)
        totals = {} if has_pairwise_sum(product.steps) else cell_accumulators(steps, rows.facts.math) or {}
        self.cells = [cell for cell in product.cells if cell.dtype is F32 and totals.get(cell) == "add"]
        self.applies = simplify(term_count(product) > RUN * RUNS) if self.cells else FALSE

    def around(
        self, waiting: Mapping[Var, Buffer], shape: Sequence[Expr], done: Expr, steps: Expr, per_run: Expr, names: Names
    ) -> tuple[Body, Body]:
        """What precedes a loop of `steps` steps, and what follows each, while its sums are `waiting` in memory."""
        if self.applies is FALSE:
            return (), ()
        totals = {waiting[cell]: names.buffer("total", F64) for cell in self.cells}
        shape = simplify(select(self.applies, shape[0], ZERO)), *shape[1:]
        is_last = op("eq", done, (steps - 1) // per_run * per_run)
        is_due = self.applies & (done < steps) & (is_last | op("eq", done % (per_run * RUNS), 0))

        def on_each(sums: Buffer, moves: bool) -> Body:
            place, new = tuple(names.var("i") for _ in shape), names.var("total", F64)
            body: Body = (Store(totals[sums], place, Const(-0.0, F64)),)
            if moves:
                body = (
                    Let(new, Load(totals[sums], place) + cast(Load(sums, place), F64)),
                    Store(totals[sums], place, new),
                    Store(sums, place, select(is_last, cast(new, F32), Const(-0.0, F32))),
                )
            return loops_over(place, shape, body, "independent", None)

        before = (stmt for sums, total in totals.items() for stmt in (Allocate(total, shape), *on_each(sums, False)))
        return tuple(before), (If(is_due, tuple(stmt for sums in totals for stmt in on_each(sums, True))),)
