"""Splits the columns of a matrix product in blocks that fit the cache once they are packed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import ONE, ZERO, Body, For, Function, op, select
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.passes.tile.register_tiles import packed_values
from kernelbuild.core.passes.tile.tile_contractions import NOT_A_PRODUCT, TileContractions
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class BlockProducts(Tactic):
    """Run all the rows of a product over one block of columns, and then over the next.

    for i in range(0, n):                       for block in threaded(0, blocks):
        for j in range(0, m):           =>          for i in independent(0, n):
            for k in range(0, terms): ...               for j in the block: for k in range(0, terms): ...

    Threads share the blocks before the rows, so each packs only the columns that it multiplies.
    """

    owners = (Function,)
    verb, participle = "pack", "packed"

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.product and nest.is_bounded else NOT_A_PRODUCT

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        tiles = unit.context.chosen(TileContractions())
        if tiles is None or self.why_not(nest, unit) or nest.product is None:
            return None
        if nest.facts.general and any(unit.memory.may_overlap_itself(x, nest.facts) for x in nest.effects.writes):
            return None
        columns, tile = nest.product.loop, self.tile_columns(nest, unit)
        few = nest.keeps_range(columns) and nest.facts.at_most(columns.stop, columns.start + 2 * tile)
        return None if few else max(tiles.panels, 1) * tile

    def tile_columns(self, nest: LoopNest, unit: Unit) -> int:
        assert nest.product
        values = (*nest.product.cells, *packed_values(nest))
        return unit.machine.widest_tile_bytes // max(value.dtype.itemsize for value in values)

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        hull = nest.product and nest.hull(nest.product.loop)
        assert nest.product and hull
        loop, columns, machine, tile = nest.loop, nest.product.loop, unit.machine, self.tile_columns(nest, unit)
        low, high = map(nest.facts.simplify, hull)
        tiles = unit.context.chosen(TileContractions()) or TileContractions()
        terms = nest.facts.simplify(select(tiles.is_streamed(nest), ONE, tiles.slabs(nest).terms))
        column_bytes = sum(value.dtype.itemsize for value in packed_values(nest))
        fitting = machine.level2_bytes // (2 * column_bytes * tile) // op("max", terms, 1)
        # Lengths count whole tiles. The last block takes the columns that are left over.
        length = op("max", distance(low, high) // tile, 1)
        count = (length - 1) // op("max", op("min", fitting, size // tile), 1) + 1
        threaded = loop.hints.threads in ("static", "dynamic")
        if threaded:
            # With few rows, packing is much of the work, and threads should not repeat it.
            count = select(nest.trips < distance(low, high), op("max", count, machine.cores), count)
        width = (length - 1) // count + 1
        count = select(loop.start < loop.stop, (length - 1) // width + 1, 0)
        width = op("min", width * tile, op("max", distance(low, high), 0))
        block = unit.names.var("block")
        start = low + block * width
        stop = select(block + 1 < count, start + width, high)
        if not nest.keeps_range(columns):
            start, stop = op("max", columns.start, start), op("min", columns.stop, stop)
        rows = replace(loop, body=(replace(columns, start=start, stop=stop, kind="independent"),), kind="independent")
        openmp = unit.context.options.cpu.openmp
        if threaded and (openmp.collapse == 1 or openmp.threads):
            return (For(block, ZERO, count, (rows,), at=loop.at),)
        rows = replace(rows, hints=replace(loop.hints, threads=None))
        return (For(block, ZERO, count, (rows,), "independent", hints=Hints(loop.hints.threads), at=loop.at),)
