"""Gives matrix products, and nests of the same form, packed operands and a register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import has_pairwise_sum
from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reductions import Reduction
from kernelbuild.core.ir import (
    F64,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Assign,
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
    op,
    select,
)
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    nodes,
    replacer,
    rewrite_expressions,
    rewrite_statements,
    substitute,
    substituter,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit

_TERMS = 4
"""How many rows of an operand that is not packed are read side by side."""

NOT_A_PRODUCT = "it is not three loops that combine each row of one operand with each column of another"


def packed_values(nest: LoopNest) -> list[Expr]:
    """A product's largest subexpressions that vary with the column, but not with the row or the running result."""
    product = nest.product
    assert product
    column, others = product.loop.var, {nest.var, *product.cells, *local_symbols(product.steps)}
    found: list[Expr] = []

    def enter(node: Expr) -> bool:
        if column in node.free and others.isdisjoint(node.free) and node not in found:
            found.append(node)
        return column in node.free and node not in found

    nodes(*expressions(product.steps), enter=enter)
    return found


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
    few: int = 8
    """Up to so many rows are multiplied with no packing, in one pass over the other operand."""
    tiny: int = 600
    """A product of at most this many terms is quicker with no tile. The limit for thin ones follows from it."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.product else NOT_A_PRODUCT

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if not unit.machine.vector_bits or (product := nest.product) is None:
            return None
        packs = packed_values(nest)
        steps = rewrite_expressions(product.steps, replacer({x: Var(f"x{k}", x.dtype) for k, x in enumerate(packs)}))
        arithmetic = cost(*expressions(steps)) - sum(nest.var in load.free for load in product.loads)
        vectors = _vectors(unit.machine)
        spare = unit.machine.registers - vectors * len(packs) - (2 if arithmetic <= 2 else 4)
        return 1 if arithmetic > 40 else max(min(self.rows, spare // (vectors * len(product.cells))), 1)

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        if not unit.machine.vector_bits:
            return (nest.loop,)
        tiling = _Tiling(self, nest, size, unit)
        rows, columns, terms = (cast(length, F64) for length in (nest.trips, tiling.columns, tiling.depth))
        # Fitted to timings: short rows win untiled up to 4 columns of 4 terms, or 2 of 27.
        thin = columns * columns * (terms + 3) <= self.tiny // 5
        tiny = nest.facts.simplify((rows * columns * terms <= self.tiny) | thin)
        plain = rewrite_statements((nest.loop,), _scalar)
        if tiny is TRUE:
            return plain
        body = tiling.build()
        if (few := self.has_few_rows(nest)) is not FALSE:
            body = (If(few, _streamed(nest, unit), body, at=nest.at),)
        return body if tiny is FALSE else (If(tiny, clone(plain, unit.names), body, at=nest.at),)

    def has_few_rows(self, nest: LoopNest) -> Expr:
        """Whether packing would cost more than the sums do, and the operand can be read along its rows without it."""
        product = nest.product
        assert product
        if has_pairwise_sum(product.steps) or not product.down_columns or not nest.keeps_range(product.loop):
            return FALSE
        for value in packed_values(nest):
            if (
                not isinstance(value, Load)
                or nest.facts.simplify(nest.memory.layouts[value.buffer].strides[-1]) is not ONE
            ):
                return FALSE
        return nest.facts.simplify((nest.trips <= self.few) & (distance(product.loop.start, product.loop.stop) >= 256))

    def is_deep(self, product: Reduction) -> Expr:
        # A pairwise sum is blocked later, and must be whole for its error not to grow.
        return FALSE if has_pairwise_sum(product.steps) else simplify(_depth(product) > 4 * max(self.slab, 1))

    def slab_terms(self, product: Reduction) -> Expr:
        return simplify(select(self.is_deep(product), max(self.slab, 1), _depth(product)))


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
    groups = _depth(product) // _TERMS
    return (
        *(Allocate(total, (nest.trips, distance(columns.start, columns.stop)), at=at) for total in totals.values()),
        *on_all(*(Store(totals[cell], place, start, at=at) for cell, start in product.cells.items())),
        For(group, ZERO, groups, adding([terms.start + group * _TERMS + k for k in range(_TERMS)]), at=at),
        For(rest, terms.start + groups * _TERMS, terms.stop, adding([rest]), at=at),
        *on_all(*fetch, *product.finish),
    )


def _depth(product: Reduction) -> Expr:
    return op("max", distance(product.inner[0].start, product.inner[0].stop), 0)


def _vectors(machine: Machine) -> int:
    """How many vectors wide a tile is."""
    return max(machine.registers // 8, 1)


def _scalar(stmt: Stmt) -> Body:
    return (replace(stmt, hints=replace(stmt.hints, vectors=0)) if isinstance(stmt, For) else stmt,)


def _blocks(extent: Expr, length: Expr | int) -> Expr:
    return (extent + length - 1) // length


class _Tiling:
    def __init__(self, options: TileContractions, rows: LoopNest, height: int, unit: Unit) -> None:
        nest = rows.product
        hull = nest and rows.hull(nest.loop)
        assert nest and hull
        self.rows, self.outer, self.nest, self.unit, self.names = rows, rows.loop, nest, unit, unit.names
        self.i, self.j, self.k = rows.var, nest.loop.var, nest.inner[0].var
        self.at, self.height = nest.inner[0].at, height
        self.packs = {value: self.names.buffer("panel", value.dtype) for value in packed_values(rows)}
        self.width = _vectors(unit.machine) * unit.machine.lanes([*nest.cells, *self.packs])
        self.first_column, self.columns = simplify(hull[0]), simplify(op("max", distance(*hull), 0))
        self.depth, self.deep, self.length = _depth(nest), options.is_deep(nest), options.slab_terms(nest)
        self.slabs = simplify(select(self.deep, _blocks(self.depth, max(options.slab, 1)), 1))
        self.slab = self.names.var("slab")
        self.first_term = nest.inner[0].start + self.slab * self.length
        self.terms = op("min", self.depth - self.slab * self.length, self.length)
        self.tiles = {cell: self.names.buffer("tile", cell.dtype) for cell in nest.cells}

    def build(self) -> Body:
        outer, loop, names = self.outer, self.nest.loop, self.names
        band, row, column = names.var("band"), names.var("row"), names.var("column")
        first_row = outer.start + band * self.height
        rows = op("min", outer.stop - first_row, self.height)
        kept = simplify(select(self.deep, band * self.height, 0))

        def on_tile(body: Body) -> Body:
            own = loop.start - self.first_column, loop.stop - self.first_column
            body = rewrite_expressions(body, substituter({self.j: self.first_column + column}))
            inner = For(column, simplify(own[0]), simplify(own[1]), body, "independent", at=self.at)
            body = rewrite_expressions((inner,), substituter({self.i: first_row + row}))
            return clone([For(row, ZERO, rows, body, "independent", at=self.at)], names)

        varying = {cell: start for cell, start in self.nest.cells.items() if not self.is_invariant(start)}
        begin = tuple(
            Store(self.tiles[cell], (kept + row, column), start, at=self.at) for cell, start in varying.items()
        )
        fetch = tuple(Let(cell, Load(tile, (kept + row, column)), at=self.at) for cell, tile in self.tiles.items())
        touched = self.rows.hull(loop, first_row, first_row + rows)
        assert touched
        band_body = (
            *([If(self.slab < 1, on_tile(begin), at=self.at)] if begin else ()),
            *self.multiply(first_row, kept, *(simplify(edge - self.first_column) for edge in touched)),
            If(self.slab + 1 >= self.slabs, on_tile((*fetch, *self.nest.finish)), at=self.at),
        )
        bands = For(band, ZERO, _blocks(distance(outer.start, outer.stop), self.height), band_body, at=self.at)
        panels = _blocks(self.columns, self.width)
        tile_shape = (simplify(select(self.deep, bands.stop, 1) * self.height), panels * self.width)
        self.unit.remark(
            self.at, f"tiled {self.height} by {self.width} in registers ({self.unit.instruction_set.name})"
        )
        work = (
            *(Allocate(panel, (panels, self.length, Const(self.width)), at=self.at) for panel in self.packs.values()),
            *(Allocate(tile, tile_shape, at=self.at) for tile in self.tiles.values()),
            For(self.slab, ZERO, self.slabs, (self.pack(self.first_column, self.columns), bands), at=self.at),
        )
        # With no rows, nothing has vouched for the loads that packing makes.
        return (If((outer.start < outer.stop) & (self.columns > 0), work, at=self.at),)

    def is_invariant(self, start: Expr) -> bool:
        return start.stable and start.free.isdisjoint({self.i, self.j})

    def pack(self, first_column: Expr, columns: Expr) -> Stmt:
        k, panel, lane, padding = (self.names.var(hint) for hint in ("k", "panel", "lane", "lane"))
        filled = op("min", columns - panel * self.width, self.width)
        place = {self.k: self.first_term + k, self.j: first_column + panel * self.width + lane}
        copy = [
            Store(buffer, (panel, k, lane), substitute(value, place), at=self.at)
            for value, buffer in self.packs.items()
        ]
        clear = [
            Store(buffer, (panel, k, padding), Const(0, buffer.dtype), at=self.at) for buffer in self.packs.values()
        ]
        row = (
            For(lane, ZERO, filled, tuple(copy), "independent"),
            For(padding, filled, Const(self.width), tuple(clear), "independent"),
        )
        return For(k, ZERO, self.terms, (For(panel, ZERO, _blocks(columns, self.width), row),))

    def multiply(self, first_row: Expr, kept: Expr, start: Expr, stop: Expr) -> Body:
        """Whole tiles. Where the columns fill at most half of the last, it is done one vector at a time."""
        panel, vector, lanes = (
            self.names.var("panel"),
            self.names.var("vector"),
            self.width // _vectors(self.unit.machine),
        )
        whole = _blocks(stop - self.width // 2, self.width) if lanes < self.width else _blocks(stop, self.width)
        first = simplify(start // self.width)
        wide = For(panel, first, whole, (self.tile(first_row, kept, panel, ZERO, self.width),))
        if lanes == self.width:
            return (wide,)
        last = op("max", whole, first)
        narrow = self.tile(first_row, kept, last, vector * lanes, lanes)
        return wide, For(vector, ZERO, _blocks(stop - last * self.width, lanes), (narrow,))

    def tile(self, first_row: Expr, kept: Expr, panel: Expr, offset: Expr, width: int) -> For:
        k, lane = self.names.var("k"), self.names.var("lane")
        packed = replacer({value: Load(buffer, (panel, k, offset + lane)) for value, buffer in self.packs.items()})
        shared = rewrite_expressions(self.nest.steps, packed)
        starts: list[Stmt] = []
        steps: list[Stmt] = []
        resumes: list[Stmt] = []
        ends: list[Stmt] = []
        for row in range(self.height):
            cells = {cell: self.names.like(cell) for cell in self.nest.cells}
            # Rows past the end repeat the last one, and their results are not used.
            place = {self.i: op("min", first_row + row, self.outer.stop - 1), self.k: self.first_term + k}
            steps += clone(shared, self.names, {**place, **cells})
            for cell, first in self.nest.cells.items():
                slot = Load(self.tiles[cell], (kept + row, panel * self.width + offset + lane))
                starts.append(Let(cells[cell], first if self.is_invariant(first) else slot, at=self.at))
                if self.is_invariant(first):
                    resumes.append(Assign(cells[cell], slot, at=self.at))
                ends.append(Store(slot.buffer, slot.indices, cells[cell], at=self.at))
        if resumes and self.deep is not FALSE:
            starts.append(If(self.slab > 0, tuple(resumes), at=self.at))
        body = (*starts, For(k, ZERO, self.terms, tuple(steps), at=self.at), *ends)
        return For(lane, ZERO, Const(width), body, "vector")
