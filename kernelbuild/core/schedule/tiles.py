"""Schedules matrix products, and nests of the same form, with packing, cache blocks and a register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import has_pairwise_sum
from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import ReductionNest, contraction
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    F64,
    FALSE,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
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
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.widths import lanes_for


@dataclass(frozen=True)
class TileContractions(BodyPass):
    """Compute `for i: for j: for k` a tile of rows and columns at a time, with the tile in vector registers.

    What varies with `j` is first packed into panels, as many as fit in the second-level cache, so its layout in memory
    does not matter. Each element still meets its terms in order, and what follows the reduction runs on the tile.
    A long reduction runs a slab of terms at a time, and every row's tile waits in memory for the next.
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    rows: int = 6
    """The most rows in a tile."""
    panels: int = 32
    """The most panels in a cache block."""
    slab: int = 256
    """The terms in a slab. A reduction of up to four times as many is left whole."""
    tiny: int = 600
    """A product of at most this many terms is quicker with no tile. The limit for thin ones follows from it."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            nest = contraction(stmt, facts, unit.memory) if isinstance(stmt, For) and not facts.general else None
            if not nest or not isinstance(stmt, For):
                return None
            tiled = _Tiling(self, stmt, nest, unit).build()
            rows, columns, terms = (cast(distance(it.start, it.stop), F64) for it in (stmt, nest.loop, *nest.inner))
            # The rows of a product that is not one of many are a thread's share, on which no result may depend.
            whole = rows * columns * terms <= self.tiny if facts.depths else FALSE
            # Fitted to timings: short rows win untiled up to 4 columns of 4 terms, or 2 of 27.
            thin = columns * columns * (terms + 3) <= self.tiny // 5
            tiny = simplify(whole | thin)
            if tiny is FALSE:
                return tiled
            return (If(tiny, clone(rewrite_statements((stmt,), _scalar), unit.names), tiled, at=stmt.at),)

        return rewrite_outermost(body, unit.facts, visit) if unit.instruction_set.vector_bits else body


def _scalar(stmt: Stmt) -> Body:
    return (replace(stmt, hints=replace(stmt.hints, vectors=0)) if isinstance(stmt, For) else stmt,)


def _blocks(extent: Expr, length: Expr | int) -> Expr:
    return (extent + length - 1) // length


class _Tiling:
    def __init__(self, options: TileContractions, outer: For, nest: ReductionNest, unit: Unit) -> None:
        self.outer, self.nest, self.unit, self.names = outer, nest, unit, unit.names
        self.i, self.j, self.k = outer.var, nest.loop.var, nest.inner[0].var
        self.at = nest.inner[0].at
        self.packs = self.find_packs()
        steps = rewrite_expressions(
            nest.steps, replacer({value: self.names.var("x", value.dtype) for value in self.packs})
        )
        machine = unit.instruction_set
        arithmetic = cost(*expressions(steps)) - sum(self.i in load.free for load in nest.loads)
        vectors = max(machine.registers // 8, 1)
        spare = machine.registers - vectors * len(self.packs) - (2 if arithmetic <= 2 else 4)
        self.height = 1 if arithmetic > 40 else max(min(options.rows, spare // (vectors * len(nest.cells))), 1)
        self.width = vectors * lanes_for([*nest.cells, *self.packs], machine)
        self.depth = op("max", distance(nest.inner[0].start, nest.inner[0].stop), 0)
        slab_terms = max(options.slab, 1)
        # A pairwise sum is blocked later, and must be whole for its error not to grow.
        self.deep = FALSE if has_pairwise_sum(steps) else simplify(self.depth > 4 * slab_terms)
        self.length = simplify(select(self.deep, slab_terms, self.depth))
        self.slabs = simplify(select(self.deep, _blocks(self.depth, slab_terms), 1))
        self.slab = self.names.var("slab")
        self.first_term = nest.inner[0].start + self.slab * self.length
        self.terms = op("min", self.depth - self.slab * self.length, self.length)
        column_bytes = sum(value.dtype.itemsize for value in self.packs) * self.width
        fitting = Const(unit.context.capabilities.level2_bytes // 2 // column_bytes) // op("max", self.length, 1)
        self.panels = op("max", op("min", fitting, options.panels), 1)
        self.tiles = {cell: self.names.buffer("tile", cell.dtype) for cell in nest.cells}

    def find_packs(self) -> dict[Expr, Buffer]:
        """The largest subexpressions that vary with the column, but not with the row or the running result."""
        others = {self.i, *self.nest.cells, *local_symbols(self.nest.steps)}
        packs: dict[Expr, Buffer] = {}

        def enter(node: Expr) -> bool:
            if self.j in node.free and others.isdisjoint(node.free):
                packs[node] = self.names.buffer("panel", node.dtype)
            return node not in packs and self.j in node.free

        nodes(*expressions(self.nest.steps), enter=enter)
        return packs

    def build(self) -> Body:
        outer, loop, names = self.outer, self.nest.loop, self.names
        block, band = names.var("block"), names.var("band")
        first_column = loop.start + block * self.panels * self.width
        columns = op("min", loop.stop - first_column, self.panels * self.width)
        first_row = outer.start + band * self.height
        rows = op("min", outer.stop - first_row, self.height)
        kept = simplify(select(self.deep, band * self.height, 0))

        def on_tile(body: Body, row: Var, column: Var) -> Body:
            place = {self.i: first_row + row, self.j: first_column + column}
            inner = For(column, ZERO, columns, rewrite_expressions(body, substituter(place)), "independent", at=self.at)
            return clone([For(row, ZERO, rows, (inner,), "independent", at=self.at)], names)

        row, column = names.var("row"), names.var("column")
        varying = {cell: start for cell, start in self.nest.cells.items() if not self.is_invariant(start)}
        begin = tuple(
            Store(self.tiles[cell], (kept + row, column), start, at=self.at) for cell, start in varying.items()
        )
        fetch = tuple(Let(cell, Load(tile, (kept + row, column)), at=self.at) for cell, tile in self.tiles.items())
        band_body = (
            *([If(self.slab < 1, on_tile(begin, row, column), at=self.at)] if begin else ()),
            self.multiply(first_row, kept, columns),
            If(self.slab + 1 >= self.slabs, on_tile((*fetch, *self.nest.finish), row, column), at=self.at),
        )
        bands = For(band, ZERO, _blocks(distance(outer.start, outer.stop), self.height), band_body, at=self.at)
        slabs = For(self.slab, ZERO, self.slabs, (self.pack(first_column, columns), bands), at=self.at)
        blocks = _blocks(distance(loop.start, loop.stop), self.panels * self.width)
        used = op("max", op("min", self.panels, _blocks(distance(loop.start, loop.stop), self.width)), 1)
        tile_shape = (simplify(select(self.deep, bands.stop, 1) * self.height), used * self.width)
        self.unit.remark(
            self.at, f"tiled {self.height} by {self.width} in registers ({self.unit.instruction_set.name})"
        )
        panel_shape = (used, self.length, Const(self.width))
        work = (
            *(Allocate(panel, panel_shape, at=self.at) for panel in self.packs.values()),
            *(Allocate(tile, tile_shape, at=self.at) for tile in self.tiles.values()),
            For(block, ZERO, blocks, (slabs,), at=self.at),
        )
        # With no rows, nothing has vouched for the loads that packing makes.
        return (If(outer.start < outer.stop, work, at=self.at),)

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

    def multiply(self, first_row: Expr, kept: Expr, columns: Expr) -> Stmt:
        k, panel, lane = (self.names.var(hint) for hint in ("k", "panel", "lane"))
        packed = replacer({value: Load(buffer, (panel, k, lane)) for value, buffer in self.packs.items()})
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
            for cell, start in self.nest.cells.items():
                slot = Load(self.tiles[cell], (kept + row, panel * self.width + lane))
                starts.append(Let(cells[cell], start if self.is_invariant(start) else slot, at=self.at))
                if self.is_invariant(start):
                    resumes.append(Assign(cells[cell], slot, at=self.at))
                ends.append(Store(slot.buffer, slot.indices, cells[cell], at=self.at))
        if resumes and self.deep is not FALSE:
            starts.append(If(self.slab > 0, tuple(resumes), at=self.at))
        body = (*starts, For(k, ZERO, self.terms, tuple(steps), at=self.at), *ends)
        return For(panel, ZERO, _blocks(columns, self.width), (For(lane, ZERO, Const(self.width), body, "vector"),))
