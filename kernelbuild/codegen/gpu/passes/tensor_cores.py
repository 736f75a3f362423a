"""Runs matrix products on tensor cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from kernelbuild.codegen.gpu.passes.bounds import blocks
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, over
from kernelbuild.codegen.gpu.passes.products import Product
from kernelbuild.core import ir
from kernelbuild.core.ir import F16, F32, Allocate, Body, Buffer, Const, Expr, For, Load, Op, Stmt, Store, Var
from kernelbuild.core.ir.intrinsics import TILE
from kernelbuild.core.ir.walk import substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit

_WARPS, _SIDE, _DEPTH = 4, 4 * TILE, 32
"""Two by two warps each hold two by two tiles."""
_PADDING = 8
"""Elements after each row in local memory, which spread a column over the banks and keep the rows aligned."""


def _factors(found: Product) -> tuple[Expr, Expr] | None:
    """The row's operand and the column's, if all that the loop does is to add their product to one f32."""
    values: dict[Expr, Expr] = {}
    *definitions, last = found.reduction.steps
    for stmt in definitions:
        if not isinstance(stmt, ir.Let):
            return None
        values[stmt.var] = substitute(stmt.value, values)
    if not isinstance(last, ir.Assign) or list(found.reduction.cells) != [last.var] or last.var.dtype is not F32:
        return None
    match substitute(last.value, values):
        case Op("add", (total, Op("mul", pair))) | Op("add", (Op("mul", pair), total)) if total is last.var:
            for a, b in (pair, pair[::-1]):
                if found.operands.get(a) is found.rows and found.operands.get(b) is found.columns:
                    return a, b
    return None


def _half(operand: Expr) -> Expr | None:
    widened = isinstance(operand, Op) and operand.name == "cast" and operand.args[0].dtype is F16
    return operand.args[0] if widened else None


@dataclass(frozen=True)
class UseTensorCores(KernelPass):
    """Multiply 16 by 16 tiles with one instruction for each warp. Tiles at the edges are padded with zeros.

    Products of f16 are exact, and are summed in f32. An f32 operand is rounded to TF32, which only `fast` allows.
    """

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        grid = unit.context.capabilities.grid
        if not (grid and grid.tensor_cores) or unit.math == "strict" or (found := Product.of(nest, unit)) is None:
            return None
        if (factors := _factors(found)) is None:
            return None
        a, b = map(_half, factors)
        if a is None or b is None:
            if unit.math != "fast":
                unit.remark(found.terms.at, 'not on tensor cores: f32 needs math = "fast"', applied=False)
                return None
            a, b = factors
        if tiled := found.launch(_SIDE, _Warps(found, a, b, grid.warp).build()):
            unit.remark(found.terms.at, f"on tensor cores, as {'f16' if a.dtype is F16 else 'TF32'}")
        return tiled


class _Warps:
    def __init__(self, found: Product, a: Expr, b: Expr, lanes: int) -> None:
        self.found, self.a, self.b, self.lanes, self.unit = found, a, b, lanes, found.unit
        names = found.unit.names
        self.left, self.right = names.buffer("tile", a.dtype), names.buffer("tile", b.dtype)
        self.result = names.buffer("tile", F32)
        self.fragments = {spot: names.buffer("fragment", F32) for spot in product((0, TILE), repeat=2)}
        self.depth = _DEPTH if a.dtype is F16 else _DEPTH // 2

    def warps(self, body: Callable[[Var], Sequence[Stmt]]) -> For:
        return over("threads_y", _WARPS, self.unit, body)

    def elements(self, height: int, width: int, body: Callable[[Expr, Expr], Stmt]) -> For:
        """Every element of a tile, with neighbouring threads along its width."""
        threads = _WARPS * self.lanes

        def turns(thread: Expr) -> Body:
            def turn(k: Var) -> Body:
                return (body(simplify(thread // width + k * (threads // width)), simplify(thread % width)),)

            return (over("serial", height * width // threads, self.unit, turn),)

        return self.warps(lambda w: (over("threads_x", self.lanes, self.unit, lambda t: turns(w * self.lanes + t)),))

    def stage(self, tile: Buffer, operand: Expr, loop: For, first: Expr) -> For:
        found = self.found

        def copy(at: Expr, k: Expr) -> Stmt:
            position, term = found.position(loop, _SIDE, at), found.terms.start + first + k
            place = {loop.var: found.padded(loop, position), found.terms.var: found.padded(found.terms, term)}
            value = ir.select(term < found.terms.stop, substitute(operand, place), 0)
            return Store(tile, (at, k) if loop is found.rows else (k, at), value)

        if found.runs_along_terms(operand):
            return self.elements(_SIDE, self.depth, copy)
        return self.elements(self.depth, _SIDE, lambda k, at: copy(at, k))

    def each_tile(self, name: str, operands: Callable[[Buffer, Var, Expr, Expr], list[tuple[Expr, ...]]]) -> For:
        def calls(warp: Var) -> list[Stmt]:
            corner = warp // 2 * (2 * TILE), warp % 2 * (2 * TILE)
            return [
                ir.Intrinsic(name, tuple(map(simplify, given)))
                for (row, column), fragment in self.fragments.items()
                for given in operands(fragment, warp, corner[0] + row, corner[1] + column)
            ]

        return self.warps(calls)

    def build(self) -> Body:
        found = self.found
        narrow, wide = Const(self.depth + _PADDING), Const(_SIDE + _PADDING)

        def products(fragment: Buffer, warp: Var, row: Expr, column: Expr) -> list[tuple[Expr, ...]]:
            return [
                (fragment, warp, self.left, row * narrow + k, narrow, self.right, wide * k + column, wide)
                for k in (0, self.depth // 2)
            ]

        def step(block: Var) -> Body:
            return (
                self.stage(self.left, self.a, found.rows, block * self.depth),
                self.stage(self.right, self.b, found.columns, block * self.depth),
                self.each_tile("multiply_tiles", products),
            )

        def finish(i: Expr, j: Expr) -> Stmt:
            row, column = found.position(found.rows, _SIDE, i), found.position(found.columns, _SIDE, j)
            ((cell, start),) = found.reduction.cells.items()
            return found.finish(row, column, {cell: start + Load(self.result, (i, j))})

        return (
            Allocate(self.left, (Const(_SIDE), narrow), "local"),
            Allocate(self.right, (Const(self.depth), wide), "local"),
            Allocate(self.result, (Const(_SIDE), wide), "local"),
            *(Allocate(held, (Const(_WARPS), Const(TILE * TILE)), "fragments") for held in self.fragments.values()),
            self.each_tile("clear_tile", lambda fragment, warp, row, column: [(fragment, warp)]),
            over("serial", blocks(found.depth, self.depth), self.unit, step),
            self.each_tile("store_tile", lambda held, warp, i, j: [(self.result, i * wide + j, wide, held, warp)]),
            self.elements(_SIDE, _SIDE, finish),
        )
