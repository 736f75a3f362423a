"""Gives matrix products, and nests of the same form, packed operands and a register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import has_pairwise_sum
from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import (
    F64,
    FALSE,
    TRUE,
    ZERO,
    Allocate,
    Body,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Stmt,
    Store,
    Var,
    cast,
    select,
)
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    replacer,
    rewrite_expressions,
    rewrite_statements,
)
from kernelbuild.core.passes.tile.long_sums import RUN, LongSums, term_count
from kernelbuild.core.passes.tile.register_tiles import Slabs, Tiling, packed_values, step_along, widest
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.actions import trips
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit

_TERMS = 4
"""How many rows of an operand that is not packed are read side by side."""

NOT_A_PRODUCT = "it is not three loops that combine each row of one operand with each column of another"


@dataclass(frozen=True)
class TileContractions(Tactic):
    """Compute `for i: for j: for k` a tile of rows and columns at a time, with the tile in vector registers.

    What varies with `j` is first packed into panels, so its layout in memory does not matter. Each element still meets
    its terms in order, and what follows the reduction runs on the tile. A long reduction runs a slab of terms at a
    time, and every row's tile waits in memory for the next. Of a triangle, only the tiles that touch it are computed.
    """

    owners = (Kernel,)
    for_long_loops = True
    verb, participle = "register-tile", "tiled in registers"

    rows: int = 6
    """The most rows in a tile."""
    panels: int = 32
    """The most panels in a cache block."""
    slab: int = 256
    """The terms in a slab. A reduction of up to four times as many is left whole."""
    few: int = 2
    """Up to so many rows are multiplied with no packing, in one pass over the other operand."""
    tiny: int = 120
    """A product of at most this many terms and results is quicker with no tile."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.product else NOT_A_PRODUCT

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if not unit.machine.vector_bits or (product := nest.product) is None:
            return None
        packs = packed_values(nest)
        steps = rewrite_expressions(product.steps, replacer({x: Var(f"x{k}", x.dtype) for k, x in enumerate(packs)}))
        arithmetic = cost(*expressions(steps)) - sum(nest.var in load.free for load in product.loads)
        vectors = widest(product, unit.machine)
        spare = unit.machine.registers - vectors * len(packs) - (2 if arithmetic <= 2 else 4)
        return 1 if arithmetic > 40 else max(min(self.rows, spare // (vectors * len(product.cells))), 1)

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        if not unit.machine.vector_bits:
            return (nest.loop,)
        assert nest.product
        tiling = Tiling(nest, size, self.slabs(nest), unit)
        terms = term_count(nest.product)
        tiny = nest.facts.simplify(cast(nest.trips, F64) * cast(tiling.columns, F64) * (terms + 1) <= self.tiny)
        plain = rewrite_statements((nest.loop,), _scalar)
        if tiny is TRUE:
            return plain
        body = tiling.build()
        if (streams := self.is_streamed(nest)) is not FALSE:
            body = (If(streams, _streamed(nest, unit), body, at=nest.at),)
        return body if tiny is FALSE else (If(tiny, clone(plain, unit.names), body, at=nest.at),)

    def is_streamed(self, nest: LoopNest) -> Expr:
        """Whether packing would cost more than the sums do, and the operand can be read along its rows without it."""
        product = nest.product
        assert product
        if len(product.inner) > 1 or not _reads_along_rows(nest) or not nest.keeps_range(product.loop):
            return FALSE
        return nest.facts.simplify((nest.trips <= self.few) & (distance(product.loop.start, product.loop.stop) >= 256))

    def slabs(self, nest: LoopNest) -> Slabs:
        product, slab = nest.product, max(self.slab, 1)
        assert product
        terms: Expr = Const(slab)
        in_long_sums: Expr = Const(RUN)
        if _reads_along_rows(nest):
            # Where a panel serves few bands, it matters more that the operand is read in long runs.
            few = nest.trips <= 4 * self.rows
            terms = nest.facts.simplify(select(few, max(slab // 8, 1), slab))
            if len(product.inner) == 1:
                in_long_sums = nest.facts.simplify(select(few, RUN // 8, RUN))
        if in_long_sums is not terms:
            terms = simplify(select(LongSums(nest).applies, in_long_sums, terms))
        # A pairwise sum is blocked later, and must be whole for its error not to grow.
        deep = FALSE if has_pairwise_sum(product.steps) else simplify(term_count(product) > cast(terms * 4, F64))
        return Slabs.of(product.inner, deep, terms)


def _reads_along_rows(nest: LoopNest) -> bool:
    product = nest.product
    assert product
    dense = all(step_along(value, product.loop.var, nest) in (1, 2) for value in packed_values(nest))
    return dense and not has_pairwise_sum(product.steps)


def _streamed(nest: LoopNest, unit: Unit) -> Body:
    """Add a few terms at a time to all the results. Each meets its terms in order, as it does in a tile."""
    product, names, at = nest.product, unit.names, nest.at
    assert product
    rows, columns = nest.loop, product.loop
    place = rows.var - rows.start, columns.var - columns.start
    totals = {cell: names.buffer(cell.name, cell.dtype) for cell in product.cells}
    fetch = [Let(cell, Load(total, place), at=at) for cell, total in totals.items()]

    def on_all(*body: Stmt) -> Body:
        row = For(columns.var, columns.start, columns.stop, body, "independent", at=at)
        return clone([For(rows.var, rows.start, rows.stop, (row,), "independent", at=at)], names)

    def adding(terms: list[Expr]) -> Body:
        steps = (step for term in terms for step in clone(product.steps, names, {product.inner[0].var: term}))
        return on_all(*fetch, *steps, *(Store(total, place, cell, at=at) for cell, total in totals.items()))

    terms, group, rest = product.inner[0], names.var("k"), names.var("k")
    groups, shape = trips(terms) // _TERMS, (nest.trips, distance(columns.start, columns.stop))
    steps = (trips(terms) + (_TERMS - 1)) // _TERMS
    before, moves = LongSums(nest).around(totals, shape, group + 1, steps, Const(RUN // _TERMS), names)
    return (
        *(Allocate(total, shape, at=at) for total in totals.values()),
        *before,
        *on_all(*(Store(totals[cell], place, start, at=at) for cell, start in product.cells.items())),
        For(group, ZERO, groups, (*adding([terms.start + group * _TERMS + k for k in range(_TERMS)]), *moves), at=at),
        For(rest, terms.start + groups * _TERMS, terms.stop, adding([rest]), at=at),
        *on_all(*fetch, *product.finish),
    )


def _scalar(stmt: Stmt) -> Body:
    return (replace(stmt, hints=replace(stmt.hints, vectors=0)) if isinstance(stmt, For) else stmt,)
