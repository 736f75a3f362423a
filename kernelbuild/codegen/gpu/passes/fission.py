"""Undoes the fusion that would hide parallelism from a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, is_rowwise
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import Allocate, Body, Buffer, For, Let, Load, Stmt, Store, Var
from kernelbuild.core.ir.walk import clone, exported, free_symbols, in_order
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit


def _pieces(body: Body) -> list[Body]:
    """One for each loop, with the cells that are declared just before it."""
    cuts = []
    for at in [at for at, stmt in enumerate(body) if effects(stmt).loops][1:]:
        while isinstance(before := body[at - 1], Allocate) or (isinstance(before, Let) and not before.var.stable):
            at -= 1
        cuts.append(at)
    return [body[first:end] for first, end in pairwise([0, *cuts, len(body)])]


@dataclass(frozen=True)
class SeparateKernels(KernelPass):
    """Give each inner loop a kernel, where some are matrix products, or reductions down columns that could be cut.

    for j in independent(0, m):                 for j in threaded(0, m): ...; sums[j] = s
        for k in range(0, n): s = ...   =>      for j in threaded(0, m): s = sums[j]; ...
        for k in range(0, n): t = ...
    """

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        loops = [stmt for stmt in nest.body if effects(stmt).loops]
        if len(loops) < 2 or effects(*nest.body).raises:
            return None
        products = any(isinstance(loop, For) and unit.nest(loop, nest.inside).product for loop in loops)
        if not products and (is_rowwise(nest) or not any(self.reduces(loop, nest) for loop in loops)):
            return None
        pieces = _pieces(nest.body)
        crossing = {symbol for piece in pieces for symbol in free_symbols(piece)} & local_symbols(nest.body)
        arrays = {
            stmt.buffer: stmt.shape for stmt in nest.body if isinstance(stmt, Allocate) and stmt.buffer in crossing
        }
        varying = nest.axes | local_symbols(nest.body)
        if not {symbol for symbol in crossing if isinstance(symbol, Buffer)} <= set(only_accessed(nest.body, arrays)):
            return None
        # A workspace for every iteration could be far more memory than the source asks for.
        if (arrays and not products) or any(not varying.isdisjoint(x.free) for shape in arrays.values() for x in shape):
            return None
        unit.remark(nest.at, f"separated into {len(pieces)} kernels")
        return self.separate(nest, pieces, arrays, {symbol for symbol in crossing if isinstance(symbol, Var)}, unit)

    def reduces(self, loop: Stmt, nest: Nest) -> bool:
        """Whether a loop reduces over an unbounded range that is the same in every iteration of the nest."""
        if not isinstance(loop, For) or effects(loop).writes or isinstance(loop.stop, ir.Const):
            return False
        return (loop.start.free | loop.stop.free).isdisjoint(nest.axes | local_symbols(nest.body))

    def separate(
        self, nest: Nest, pieces: list[Body], arrays: dict[Buffer, tuple[ir.Expr, ...]], scalars: set[Var], unit: Unit
    ) -> Body:
        """What passes from one piece to another gets an element, or a slice, for each iteration."""
        index = tuple(simplify(loop.var - loop.start) for loop in nest.loops)
        wide = {symbol: unit.names.buffer(symbol.name, symbol.dtype) for symbol in in_order([*arrays, *scalars])}
        shapes = {wide[buffer]: tuple(ir.op("max", x, 0) for x in shape) for buffer, shape in arrays.items()}
        result: list[Stmt] = [
            Allocate(buffer, tuple(map(nest.outside.simplify, (*nest.lengths, *shapes.get(buffer, ())))), at=nest.at)
            for buffer in wide.values()
        ]
        for piece in pieces:
            given = effects(*piece).assigns.union(*map(exported, piece))
            body = (
                *(Let(x, Load(wide[x], index)) for x in in_order(free_symbols(piece) & scalars) if isinstance(x, Var)),
                *(stmt for stmt in piece if not (isinstance(stmt, Allocate) and stmt.buffer in arrays)),
                *(Store(wide[x], index, x) for x in in_order(given & scalars)),
            )
            body = redirect(body, arrays, lambda buffer, at: Load(wide[buffer], (*index, *at)))
            result += clone(nest.rebuilt(body), unit.names)
        return tuple(result)
