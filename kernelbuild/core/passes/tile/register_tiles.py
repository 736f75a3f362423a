"""Writes the loops of a tiled product: slabs of terms, packed panels, and tiles of a few widths."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reductions import Reduction
from kernelbuild.core.ir import (
    FALSE,
    I32,
    INT,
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
    Let,
    Load,
    Stmt,
    Store,
    Var,
    cast,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    nodes,
    replacer,
    rewrite_expressions,
    substitute,
    substituter,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.passes.tile.long_sums import RUN, LongSums
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.actions import trips
from kernelbuild.core.transform import Unit

_LIGHT = 12
"""The most code, before and after a reduction, that is worth a copy for each register of a tile."""
_SHORT, _GROUP = 64, 16
"""Bands whose sums have at most so many terms go in groups of so many."""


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


def step_along(place: Expr, var: Var, nest: LoopNest) -> int | None:
    """How many elements a load moves on with each step of a counter, if that is a constant."""
    if not isinstance(place, Load) or not all(index.stable for index in place.indices):
        return None
    step = slope(nest.memory.offset(place.buffer, place.indices), var)
    step = step if step is None else nest.facts.simplify(step)
    return step.value if isinstance(step, Const) else None


def widest(product: Reduction, machine: Machine) -> int:
    """How many vectors wide a tile is, at most. Where each element has many sums, that leaves room for some rows."""
    return max(machine.registers // (8 if len(product.cells) < 4 else 16), 1)


def _blocks(extent: Expr, length: Expr | int) -> Expr:
    return (extent + length - 1) // length


@dataclass(frozen=True)
class Slabs:
    """How the terms of a reduction are cut. An axis is cut only if those outside it go singly, so their order stays."""

    deep: Expr
    """Whether they are cut at all."""
    lengths: tuple[Expr, ...]
    counts: tuple[Expr, ...]
    most: Expr
    """The terms that one may have."""

    @classmethod
    def of(cls, loops: tuple[For, ...], deep: Expr, terms: Expr) -> Slabs:
        lengths, counts, most = list[Expr](), list[Expr](), terms
        for extent in map(trips, reversed(loops)):
            lengths.insert(0, simplify(select(deep, op("min", terms, extent), extent)))
            counts.insert(0, simplify(select(deep, _blocks(extent, terms), 1)))
            terms = op("max", terms // op("max", extent, 1), 1)
        return cls(deep, tuple(lengths), tuple(counts), most)

    @property
    def terms(self) -> Expr:
        return simplify(fold("mul", self.lengths, ONE))


class _Section(NamedTuple):
    """Some tiles of one width, side by side."""

    width: int
    first_column: Expr
    tiles: Expr
    ragged: bool
    """Whether the last may pass the end of the columns."""


class Tiling:
    """The columns are covered by the widest tiles that they fill, and the rest by single vectors."""

    def __init__(self, rows: LoopNest, height: int, slabs: Slabs, unit: Unit) -> None:
        nest = rows.product
        hull = nest and rows.hull(nest.loop)
        assert nest and hull
        self.rows, self.nest, self.slabs, self.unit, self.names = rows, nest, slabs, unit, unit.names
        self.i, self.j, self.at, self.height = rows.var, nest.loop.var, nest.inner[0].at, height
        self.packs = {value: self.names.buffer("panel", value.dtype) for value in packed_values(rows)}
        self.tiles = {cell: self.names.buffer("tile", cell.dtype) for cell in nest.cells}
        self.lanes = unit.machine.lanes([*nest.cells, *self.packs])
        self.width = widest(nest, unit.machine) * self.lanes
        self.first_column, self.columns = simplify(hull[0]), simplify(op("max", distance(*hull), 0))
        self.padded = simplify(_blocks(self.columns, self.lanes) * self.lanes)
        self.slab = [self.names.var("slab") for _ in nest.inner]
        self.is_first = fold("and", (slab < 1 for slab in self.slab), TRUE)
        self.is_last = fold("and", (slab + 1 >= n for slab, n in zip(self.slab, slabs.counts, strict=True)), TRUE)
        self.varying = {cell: start for cell, start in nest.cells.items() if not self.is_invariant(start)}
        self.direct = self.suits_registers()

    def is_invariant(self, start: Expr) -> bool:
        return start.stable and start.free.isdisjoint({self.i, self.j})

    def suits_registers(self) -> bool:
        """Whether what precedes and follows the reduction can run on the tile's own vectors, with no trip to memory."""
        code = (*(Let(cell, start) for cell, start in self.varying.items()), *self.nest.finish)
        if not self.rows.keeps_range(self.nest.loop) or not all(isinstance(x, Let | Assign | Store) for x in code):
            return False
        own = local_symbols(code) | self.nest.cells.keys()
        values = [stmt.value for stmt in code if isinstance(stmt, Let | Assign | Store)]
        data = nodes(*values, enter=lambda node: bool(node.free & own) or self.j in node.free)
        if self.unit.machine.lanes([x for x in data if x.dtype is not INT]) < self.lanes:
            return False
        places = [Load(use.buffer, use.indices) for use in accesses(code)]
        dense = all(own.isdisjoint(x.free) and step_along(x, self.j, self.rows) in (0, 1, 2) for x in places)
        indices = {index: ZERO for place in places for index in place.indices}
        plain = rewrite_expressions(tuple(map(_cached, code)), replacer(indices))
        return dense and size(plain) <= _LIGHT * len(self.nest.cells)

    def sections(self) -> list[_Section]:
        found, vectors = list[_Section](), self.width // self.lanes
        done: Expr = ZERO
        while vectors > 1 or not found:
            width = vectors * self.lanes
            found.append(_Section(width, simplify(done), simplify((self.columns - done) // width), False))
            done, vectors = self.columns // width * width, vectors // 2
        found.append(_Section(self.lanes, simplify(done), simplify(_blocks(self.columns - done, self.lanes)), True))
        return [section for section in found if section.tiles is not ZERO]

    def build(self) -> Body:
        outer, sections = self.rows.loop, self.sections()
        bands = simplify(_blocks(distance(outer.start, outer.stop), self.height))
        multiply = self.in_groups(sections, bands) if self.direct else self.in_bands(sections, bands)
        waiting = simplify(select(self.slabs.deep, bands, 0 if self.direct else 1) * self.height)
        shape = (waiting * self.padded,) if self.direct else (waiting, self.padded)
        done, slabs = self.slabs_before() + 1, fold("mul", self.slabs.counts, ONE)
        per_run = op("max", Const(RUN) // self.slabs.most, 1)
        totals, moves = LongSums(self.rows).around(self.tiles, shape, done, slabs, per_run, self.names)
        work: Body = (*map(self.pack, sections), multiply, *moves)
        for slab, count in reversed(list(zip(self.slab, self.slabs.counts, strict=True))):
            work = (For(slab, ZERO, count, work, at=self.at),)
        tiles = self.tiles.values() if self.slabs.deep is not FALSE or not self.direct else ()
        self.unit.remark(
            self.at, f"tiled {self.height} by {self.width} in registers ({self.unit.instruction_set.name})"
        )
        work = (
            *(Allocate(panel, (self.padded * self.slabs.terms,), at=self.at) for panel in self.packs.values()),
            *(Allocate(tile, shape, at=self.at) for tile in tiles),
            *totals,
            *work,
        )
        # With no rows, nothing has vouched for the loads that packing makes.
        return (If((outer.start < outer.stop) & (self.columns > 0), work, at=self.at),)

    def slabs_before(self) -> Expr:
        position: Expr = ZERO
        for slab, count in zip(self.slab, self.slabs.counts, strict=True):
            position = position * count + slab
        return simplify(position)

    def in_groups(self, sections: list[_Section], bands: Expr) -> Stmt:
        """Short sums would be outweighed by going from width to width, so each width then takes several bands."""
        group, body = self.names.var("group"), list[Stmt]()
        count = simplify(select(self.slabs.terms <= _SHORT, Const(_GROUP), 1))
        for section in sections:
            band, tile = self.names.var("band"), self.names.var("panel")
            own = For(band, group * count, op("min", (group + 1) * count, bands), (self.tile(section, tile, band),))
            across = For(tile, ZERO, section.tiles, own.body, at=self.at)
            if section.width == self.width:
                # Results are best written along their rows, where those are long.
                body.append(If(section.tiles > 0, (replace(own, body=(across,)),), at=self.at))
            else:
                body.append(replace(across, body=(own,)))
        return For(group, ZERO, simplify(select(count > 1, _blocks(bands, _GROUP), bands)), tuple(body), at=self.at)

    def in_bands(self, sections: list[_Section], bands: Expr) -> Stmt:
        band = self.names.var("band")
        tiles = tuple(self.touched(section, band) for section in sections)
        return For(band, ZERO, bands, self.through_memory(tiles, self.first_row(band), self.kept(band)), at=self.at)

    def first_row(self, band: Expr) -> Expr:
        return self.rows.loop.start + band * self.height

    def kept(self, band: Expr) -> Expr:
        return simplify(select(self.slabs.deep, band * self.height, 0))

    def waiting(self, section: _Section, tile: Var, band: Var, row: int, lane: Var) -> tuple[Expr, ...]:
        """Where a sum lies between slabs. If only its tile looks there, one pointer serves for all the rows."""
        column = section.first_column + tile * section.width
        if self.direct:
            return ((band * self.padded + column) * self.height + row * section.width + lane,)
        return self.kept(band) + row, column + lane

    def through_memory(self, tiles: Body, first_row: Expr, kept: Expr) -> Body:
        """A band's tiles, between loops that start and finish their sums."""
        row, column, loop = self.names.var("row"), self.names.var("column"), self.nest.loop

        def on_band(*body: Stmt) -> Body:
            own = (simplify(edge - self.first_column) for edge in (loop.start, loop.stop))
            inner = For(column, next(own), next(own), body, "independent", at=self.at)
            placed = rewrite_expressions((inner,), substituter(self.element(first_row + row, column)))
            return clone([For(row, ZERO, self.rows_from(first_row), placed, "independent", at=self.at)], self.names)

        begin = [Store(self.tiles[x], (kept + row, column), start, at=self.at) for x, start in self.varying.items()]
        fetch = [Let(cell, Load(tile, (kept + row, column)), at=self.at) for cell, tile in self.tiles.items()]
        return (
            *([If(self.is_first, on_band(*begin), at=self.at)] if begin else ()),
            *tiles,
            If(self.is_last, on_band(*fetch, *self.nest.finish), at=self.at),
        )

    def element(self, row: Expr, column: Expr) -> dict[Expr, Expr]:
        return {self.i: row, self.j: self.first_column + column}

    def rows_from(self, first_row: Expr) -> Expr:
        return op("min", self.rows.loop.stop - first_row, self.height)

    def over_terms(self, term: Var, body: Body) -> Body:
        """Statements for each term of the slab, with `term` for its position there."""
        counters = [self.names.var("k") for _ in self.slab]
        position: Expr = ZERO
        places, loops = dict[Expr, Expr](), list[tuple[Var, Expr]]()
        for k, loop, slab, length in zip(counters, self.nest.inner, self.slab, self.slabs.lengths, strict=True):
            places[loop.var], position = loop.start + slab * length + k, position * length + k
            loops.append((k, op("min", trips(loop) - slab * length, length)))
        change = replacer({**places, term: simplify(position)})
        body = rewrite_expressions(body, change)
        for k, stop in reversed(loops):
            body = (For(k, ZERO, stop, body, at=self.at),)
        return body

    def slot(self, section: _Section, tile: Expr, term: Expr, lane: Expr) -> tuple[Expr]:
        """Where a packed value lies: the terms of each tile follow one another."""
        return ((section.first_column + tile * section.width) * self.slabs.terms + term * section.width + lane,)

    def filled(self, section: _Section, tile: Expr) -> Expr:
        return op("min", self.columns - section.first_column - tile * section.width, section.width)

    def in_columns(self, section: _Section, tile: Expr, lane: Var, body: Body) -> Body:
        """Statements for the lanes that have a column."""
        if not section.ragged or not body:
            return body
        return (If(cast(lane, I32) < cast(self.filled(section, tile), I32), body, at=self.at),)

    def pack(self, section: _Section) -> Stmt:
        term, tile, lane = (self.names.var(hint) for hint in ("term", "panel", "lane"))
        column = {self.j: self.first_column + section.first_column + tile * section.width + lane}
        slot, width = self.slot(section, tile, term, lane), Const(section.width)
        values = {buffer: substitute(value, column) for value, buffer in self.packs.items()}
        if all(step_along(value, self.j, self.rows) in (1, 2) for value in self.packs):
            cells = {buffer: self.names.var("packed", buffer.dtype, "cell") for buffer in values}
            body = (
                *(Let(cell, Const(0, cell.dtype), at=self.at) for cell in cells.values()),
                *self.in_columns(section, tile, lane, tuple(Assign(cells[x], values[x], at=self.at) for x in cells)),
                *(Store(buffer, slot, cell, at=self.at) for buffer, cell in cells.items()),
            )
            row: Body = (For(lane, ZERO, width, body, "vector"),)
        else:
            copy = tuple(Store(buffer, slot, value, at=self.at) for buffer, value in values.items())
            row = (For(lane, ZERO, self.filled(section, tile) if section.ragged else width, copy, "independent"),)
            if section.ragged:
                clear = tuple(Store(buffer, slot, Const(0, buffer.dtype), at=self.at) for buffer in values)
                row = (*clone([For(lane, ZERO, width, clear, "vector")], self.names), *row)
        if self.nest.down_columns and section.width == self.width:
            return self.over_terms(term, (For(tile, ZERO, section.tiles, row),))[0]
        return For(tile, ZERO, section.tiles, self.over_terms(term, row))

    def touched(self, section: _Section, band: Var) -> Stmt:
        """The tiles that a band has columns in."""
        tile, stop, first_row = self.names.var("panel"), section.tiles, self.first_row(band)
        first: Expr = ZERO
        if not self.rows.keeps_range(self.nest.loop):
            touched = self.rows.hull(self.nest.loop, first_row, first_row + self.rows_from(first_row))
            assert touched
            low, high = (simplify(edge - self.first_column - section.first_column) for edge in touched)
            first, stop = op("max", low // section.width, 0), op("min", _blocks(high, section.width), stop)
        return For(tile, first, stop, (self.tile(section, tile, band),))

    def tile(self, section: _Section, tile: Var, band: Var) -> For:
        term, lane, first_row, at = self.names.var("term"), self.names.var("lane"), self.first_row(band), self.at
        column, slot = section.first_column + tile * section.width + lane, self.slot(section, tile, term, lane)
        shared = rewrite_expressions(self.nest.steps, replacer({x: Load(y, slot) for x, y in self.packs.items()}))
        declare, begin, resume, steps, finish, keep = (list[Stmt]() for _ in range(6))
        for row in range(self.height):
            cells = {cell: self.names.like(cell) for cell in self.nest.cells}
            # Rows past the end repeat the last one, and their results are not used.
            place = self.element(op("min", first_row + row, self.rows.loop.stop - 1), column)
            place.update(cells.items())
            steps += clone(shared, self.names, place)
            for cell, start in self.nest.cells.items():
                waiting = Load(self.tiles[cell], self.waiting(section, tile, band, row, lane))
                keep.append(Store(waiting.buffer, waiting.indices, cells[cell], at=at))
                if cell in self.varying and not self.direct:
                    declare.append(Let(cells[cell], waiting, at=at))
                    continue
                declare.append(Let(cells[cell], Const(0, cell.dtype) if cell in self.varying else start, at=at))
                resume.append(Assign(cells[cell], waiting, at=at))
                if cell in self.varying:
                    begin.append(Assign(cells[cell], substitute(start, place), at=at))
            if self.direct:
                place[self.i] = first_row + row
                own = self.in_columns(section, tile, lane, clone(map(_cached, self.nest.finish), self.names, place))
                finish += (If(first_row + row < self.rows.loop.stop, own, at=at),) if row else own
        before = self.in_columns(section, tile, lane, tuple(begin))
        after = tuple(finish if self.direct else keep)
        if self.slabs.deep is not FALSE:
            before = (If(self.is_first, before, tuple(resume), at=at),) if resume else ()
            after = (If(self.is_last, after, tuple(keep), at=at),) if self.direct else after
        body = (*declare, *before, *self.over_terms(term, tuple(steps)), *after)
        return For(lane, ZERO, Const(section.width), body, "vector")


def _cached(stmt: Stmt) -> Stmt:
    """A tile's rows are too short to bypass the caches."""
    return replace(stmt, streaming=None) if isinstance(stmt, Store) else stmt
