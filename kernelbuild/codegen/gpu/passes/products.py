"""Schedules matrix products, and nests of the same form, with tiles in local memory and in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from kernelbuild.codegen.gpu.passes.bounds import blocks, length
from kernelbuild.codegen.gpu.passes.indexing import along_axes
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, over, walks_along
from kernelbuild.core import ir
from kernelbuild.core.analysis.accumulators import cell_accumulator, has_pairwise_sum
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.reductions import Reduction
from kernelbuild.core.ir import Allocate, Body, Buffer, Const, Expr, For, If, Let, Load, Op, Stmt, Store, Var, op
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    loads,
    nodes,
    replacer,
    rewrite_expressions,
    substitute,
    transformer,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.sums import add_compensated
from kernelbuild.core.transform import Unit

_SIDE = _DEPTH = 16
"""The threads along each side of a group, and the terms that a tile of each operand holds."""
_PADDING = 4
"""Elements after each row of a tile, so that a column is spread over the banks of local memory."""


class Product:
    """A nest whose last two loops run over the rows and the columns of a contraction."""

    def __init__(self, nest: Nest, reduction: Reduction, unit: Unit) -> None:
        self.nest, self.reduction, self.unit, self.facts = nest, reduction, unit, nest.outside
        self.rows, self.columns = nest.loops[-2:]
        self.terms = reduction.inner[0]
        self.depth = length(self.terms, self.facts)
        self.groups = unit.names.var("group"), unit.names.var("group")
        self.operands: dict[Expr, For] = {}
        """The largest subexpressions that vary with the term and with either the row or the column."""
        others = {*reduction.cells, *local_symbols(reduction.steps)}

        def enter(node: Expr) -> bool:
            sides = [loop for loop in (self.rows, self.columns) if loop.var in node.free]
            if len(sides) == 1 and self.terms.var in node.free and node.loads and others.isdisjoint(node.free):
                self.operands[node] = sides[0]
            return node not in self.operands

        nodes(*expressions(reduction.steps), enter=enter)

    @classmethod
    def of(cls, nest: Nest, unit: Unit) -> Product | None:
        if len(nest.loops) < 2:
            return None
        (pair,) = nest.only(nest.loops[-2:]).rebuilt(nest.body)
        assert isinstance(pair, For)
        found = unit.nest(pair, nest.only(nest.loops[:-2]).inside).product
        outer = {loop.var for loop in nest.loops[:-2]}
        if found is None or len(found.inner) > 1:
            return None
        if not outer.isdisjoint(found.inner[0].start.free | found.inner[0].stop.free):
            return None
        return cls(nest, found, unit)

    def position(self, loop: For, side: int, within: Expr) -> Expr:
        """A row or a column, given its place in this group's tile."""
        across, down = self.groups
        group = down if loop is self.rows else across
        return simplify(loop.start + group * side + within)

    def padded(self, loop: For, position: Expr) -> Expr:
        """Past the edge, a tile repeats the last row, column or term. What comes of those is never used."""
        return simplify(op("min", position, loop.stop - 1))

    def runs_along_terms(self, operand: Expr) -> bool:
        return any(walks_along(load.indices, {self.terms.var}) for load in loads(operand))

    def finish(self, row: Expr, column: Expr, values: dict[Var, Expr]) -> Stmt:
        body = (*(Let(cell, value) for cell, value in values.items()), *self.reduction.finish)
        placed = clone(body, self.unit.names, {self.rows.var: row, self.columns.var: column})
        return If((row < self.rows.stop) & (column < self.columns.stop), placed)

    def launch(self, side: int, body: Sequence[Stmt]) -> Body | None:
        """The tiled kernel, where the shapes turn out to fill its tiles and the device; elsewhere the nest as it is."""
        nest, (height, width) = self.nest, self.nest.lengths[-2:]
        batch, sheet = nest.only(nest.loops[:-2]), self.unit.names.var("group")
        groups = [(self.groups[0], blocks(width, side)), (self.groups[1], blocks(height, side))]
        many = groups[0][1] * groups[1][1] * batch.total >= 16
        pays = self.facts.simplify((height >= 12) & (width >= 12) & (many | (self.depth <= 4096)))
        if pays is ir.FALSE:
            return None
        if batch.loops:
            groups.append((sheet, batch.total))
        tiled = along_axes("groups", groups, replace(batch, body=tuple(body)).at_place(sheet), nest.loops[0])
        tiled = clone(tiled, self.unit.names)
        return tiled if pays is ir.TRUE else (If(pays, tiled, nest.rebuilt(nest.body), at=nest.at),)


@dataclass(frozen=True)
class TileProducts(KernelPass):
    """Compute `for i: for j: for k` a tile for each group, from pieces of the operands in local memory.

    Each thread keeps a small square of results in registers. Each element still meets its terms in order.
    """

    upcast: int = 4
    """The rows and the columns that one thread computes."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        found, grid = Product.of(nest, unit), unit.context.capabilities.grid
        if found is None or grid is None:
            return None
        steps, cells = found.reduction.steps, found.reduction.cells
        sums = [c for c in cells if cell_accumulator(replace(found.terms, body=steps), c, unit.math) == "accumulate"]
        if not sums and has_pairwise_sum(steps):
            return None
        words = sum(max(cell.dtype.itemsize // 4, 1) * (3 if cell in sums else 1) for cell in cells)
        upcast = self.upcast
        while upcast > 1 and (words * upcast**2 > 96 or size(steps) * upcast**2 > 600):
            upcast //= 2
        room = sum(x.dtype.itemsize for x in found.operands) * _DEPTH * (_SIDE * upcast + _PADDING)
        if not found.operands or room > grid.local_bytes:
            return None
        if tiled := found.launch(_SIDE * upcast, _Tiling(found, upcast, sums).build()):
            side = _SIDE * upcast
            unit.remark(found.terms.at, f"tiled {side} by {side} in local memory, {upcast} by {upcast} in registers")
        return tiled


class _Tiling:
    def __init__(self, found: Product, upcast: int, sums: list[Var]) -> None:
        self.found, self.upcast, self.side, self.unit = found, upcast, _SIDE * upcast, found.unit
        self.names, self.cells = found.unit.names, found.reduction.cells
        self.spots = list(product(range(upcast), range(upcast)))
        self.tiles = {operand: self.names.buffer("tile", operand.dtype) for operand in found.operands}
        self.totals = {(c, spot): self.names.buffer(c.name, c.dtype) for c in self.cells for spot in self.spots}
        self.errors = {(c, spot): self.names.buffer("error", c.dtype) for c in sums for spot in self.spots}

    def threads(self, body: Callable[[Var], Sequence[Stmt]]) -> For:
        return over("threads_x", _SIDE * _SIDE, self.unit, body)

    def within(self, loop: For, thread: Var, spot: tuple[int, int]) -> Expr:
        if loop is self.found.rows:
            return thread // _SIDE * self.upcast + spot[0]
        return thread % _SIDE * self.upcast + spot[1]

    def element(self, thread: Var, spot: tuple[int, int]) -> list[Expr]:
        found = self.found
        return [found.position(x, self.side, self.within(x, thread, spot)) for x in (found.rows, found.columns)]

    def padded(self, thread: Var, spot: tuple[int, int]) -> dict[Var, Expr]:
        pairs = zip((self.found.rows, self.found.columns), self.element(thread, spot), strict=True)
        return {loop.var: self.found.padded(loop, position) for loop, position in pairs}

    def build(self) -> Body:
        def begin(thread: Var) -> list[Stmt]:
            starts = {key: substitute(self.cells[key[0]], self.padded(thread, key[1])) for key in self.totals}
            return [
                *(Store(self.totals[key], (thread,), start) for key, start in starts.items()),
                *(Store(error, (thread,), Const(0, error.dtype)) for error in self.errors.values()),
            ]

        def step(block: Var) -> Body:
            first = block * _DEPTH
            return self.threads(lambda t: self.stage(t, first)), self.threads(lambda t: self.multiply(t, first))

        def end(thread: Var) -> list[Stmt]:
            results = ({c: Load(self.totals[c, spot], (thread,)) for c in self.cells} for spot in self.spots)
            pairs = zip((self.element(thread, spot) for spot in self.spots), results, strict=True)
            return [self.found.finish(row, column, dict(values)) for (row, column), values in pairs]

        held = (*self.totals.values(), *self.errors.values())
        return (
            *(Allocate(tile, (Const(_DEPTH), Const(self.side + _PADDING)), "local") for tile in self.tiles.values()),
            *(Allocate(buffer, (Const(_SIDE * _SIDE),), "registers") for buffer in held),
            self.threads(begin),
            over("serial", blocks(self.found.depth, _DEPTH), self.unit, step),
            self.threads(end),
        )

    def stage(self, thread: Var, first: Expr) -> list[Stmt]:
        """Neighbouring threads fetch neighbouring elements, whichever way an operand lies."""
        found, stores = self.found, list[Stmt]()
        for (operand, loop), turn in product(found.operands.items(), range(self.upcast)):
            slow, fast = thread // _SIDE, thread % _SIDE
            k, at = (fast, slow + turn * _SIDE) if found.runs_along_terms(operand) else (slow, fast + turn * _SIDE)
            place = {
                found.terms.var: found.padded(found.terms, found.terms.start + first + k),
                loop.var: found.padded(loop, found.position(loop, self.side, at)),
            }
            stores.append(Store(self.tiles[operand], (k, simplify(at)), substitute(operand, place)))
        return stores

    def multiply(self, thread: Var, first: Expr) -> Body:
        found, k = self.found, self.names.var("k")
        plain = transformer(lambda x: op("add", *x.args) if isinstance(x, Op) and x.name == "accumulate" else x)
        reads: dict[Load, Var] = {}
        before, steps, after = list[Stmt](), list[Stmt](), list[Stmt]()
        for spot in self.spots:
            values = {}
            for operand, loop in found.operands.items():
                element = Load(self.tiles[operand], (k, simplify(self.within(loop, thread, spot))))
                if element not in reads:
                    reads[element] = self.names.var("x", operand.dtype)
                values[operand] = reads[element]
            cells = {cell: self.names.like(cell) for cell in self.cells}
            place = {**cells, **self.padded(thread, spot), found.terms.var: found.terms.start + first + k}
            fetched = rewrite_expressions(rewrite_expressions(found.reduction.steps, replacer(values)), plain)
            steps += clone(fetched, self.names, place)
            for cell, own in cells.items():
                total, error = self.totals[cell, spot], self.errors.get((cell, spot))
                before.append(Let(own, Load(total, (thread,)) if error is None else Const(0, cell.dtype)))
                after += (Store(total, (thread,), own),) if error is None else self.add(total, error, thread, own)
        body = (*(Let(var, element) for element, var in reads.items()), *steps)
        terms = simplify(op("min", found.depth - first, _DEPTH))
        return (*before, For(k, ir.ZERO, terms, body, at=found.terms.at), *after)

    def add(self, totals: Buffer, errors: Buffer, thread: Var, term: Var) -> Body:
        """An accurate sum takes each tile's terms as one block."""
        total, error = self.names.like(term), self.names.like(term)
        return (
            Let(total, Load(totals, (thread,))),
            Let(error, Load(errors, (thread,))),
            *add_compensated(total, error, term, self.names, None),
            Store(totals, (thread,), total),
            Store(errors, (thread,), error),
        )
