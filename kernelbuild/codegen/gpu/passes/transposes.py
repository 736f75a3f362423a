"""Turns reads across rows round in local memory, so that both reads and writes are coalesced."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.options import THREADS
from kernelbuild.codegen.gpu.passes.bounds import blocks, count
from kernelbuild.codegen.gpu.passes.indexing import along_axes
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, over, walks_along
from kernelbuild.codegen.gpu.passes.upcasts import is_straight
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Const, Expr, For, If, Load, Store, Var
from kernelbuild.core.ir.walk import clone, expressions, loads, replacer, rewrite_expressions
from kernelbuild.core.transform import Unit

_SIDE = 32


@dataclass(frozen=True)
class StageTransposes(KernelPass):
    """Fetch a square of each array that is read across its rows into local memory, walking along them.

    for i in independent(0, n):                 tile[y, x] = a[j0 + y, i0 + x]
        for j in independent(0, m):     =>      b[i0 + y, j0 + x] = tile[x, y]
            b[i, j] = a[j, i]

    A tile has one more column than it needs, so that a column of it is spread over the banks.
    """

    tunable = True

    arrays: int = 3
    """The most tiles."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        if not is_straight(nest.body):
            return None
        columns, hidden, written = nest.loops[-1], local_symbols(nest.body), effects(*nest.body).writes
        crossing = [
            load
            for load in loads(*expressions(nest.body))
            if columns.var in load.free
            and hidden.isdisjoint(load.free)
            and not walks_along(load.indices, {columns.var})
            and not unit.memory.any_alias([load.buffer], written, nest.outside)
        ]
        for rows in nest.loops[-2::-1]:
            staged = [load for load in crossing if walks_along(load.indices, {rows.var})]
            pair = nest.only((rows, columns))
            if 0 < len(staged) <= self.arrays and min(map(count, pair.lengths)) >= _SIDE // 2:
                unit.remark(rows.at, f"tiled {_SIDE} by {_SIDE} in local memory, as it reads across rows")
                pays = nest.outside.simplify(ir.op("min", *pair.lengths) >= _SIDE // 2)
                tiled = clone(self.tile(nest, rows, staged, unit), unit.names)
                return (If(pays, tiled, nest.rebuilt(nest.body), at=nest.at),)
        return None

    def tile(self, nest: Nest, rows: For, staged: list[Load], unit: Unit) -> Body:
        names, columns = unit.names, nest.loops[-1]
        tiles = {load: names.buffer("tile", load.dtype) for load in staged}
        across, down, sheet = (names.var("group") for _ in range(3))

        def square(body: Callable[[Expr, Expr], tuple[Expr, Expr, Body]]) -> For:
            def element(y: Expr, x: Expr) -> Body:
                i, j, inner = body(y, x)
                row, column = rows.start + down * _SIDE + i, columns.start + across * _SIDE + j
                placed = clone(inner, names, {rows.var: row, columns.var: column})
                return (If((row < rows.stop) & (column < columns.stop), placed),)

            def turns(t: Var) -> Body:
                height = THREADS // _SIDE
                return (over("serial", _SIDE // height, unit, lambda k: element(t // _SIDE + k * height, t % _SIDE)),)

            return over("threads_x", THREADS, unit, turns)

        def compute(y: Expr, x: Expr) -> tuple[Expr, Expr, Body]:
            held = replacer({load: Load(tile, (x, y)) for load, tile in tiles.items()})
            return y, x, rewrite_expressions(nest.body, held)

        body = (
            *(ir.Allocate(tile, (Const(_SIDE), Const(_SIDE + 1)), "local") for tile in tiles.values()),
            square(lambda y, x: (x, y, tuple(Store(tile, (y, x), load) for load, tile in tiles.items()))),
            square(compute),
        )
        batch = replace(nest.only([loop for loop in nest.loops[:-1] if loop is not rows]), body=body)
        height, width = nest.only((rows, columns)).lengths
        groups = [(across, blocks(width, _SIDE)), (down, blocks(height, _SIDE))]
        if batch.loops:
            groups.append((sheet, batch.total))
        return along_axes("groups", groups, batch.at_place(sheet), nest.loops[0])
