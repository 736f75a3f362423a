"""Spells out short axes whose extent is a constant."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

from kernelbuild.core.analysis.cost import cost, size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Const, Expr, For, Map, Reduce, Stmt, fold, identity, op
from kernelbuild.core.ir.walk import (
    clone,
    map_operands,
    operands,
    reductions,
    rewrite_statements,
    substituter,
    transformer,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class UnrollShortAxes(BodyPass):
    """Unroll short constant loops, reductions and array axes, so that the long axis beside them is innermost.

    for [i, k] in each(n, 2):           for [i] in each(n):
        d[i, k] = p[i, k] - q[k]    =>      d[i, 0] = p[i, 0] - q[0]
                                            d[i, 1] = p[i, 1] - q[1]
    """

    axis: int = 4
    """The longest axis of a whole-array statement to unroll."""
    loop: int = 32
    """The longest loop or reduction to unroll."""
    budget: int = 400
    """The most code that one unrolling may make."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        change = transformer(self.reduction, enter=lambda node: not node.stable)

        def visit(stmt: Stmt) -> Body:
            stmt = map_operands(stmt, change)
            if isinstance(stmt, Map):
                return (self.whole_array(stmt),)
            if isinstance(stmt, For) and not stmt.hints.vectors and not effects(*stmt.body).loops:
                trips = simplify(stmt.stop - stmt.start)
                if (
                    isinstance(trips, Const)
                    and trips.value <= self.loop
                    and trips.value * size(stmt.body) <= self.budget
                ):
                    copies = (clone(stmt.body, unit.names, {stmt.var: stmt.start + k}) for k in range(trips.value))
                    return tuple(item for copy in copies for item in copy)
            return (stmt,)

        return rewrite_statements(body, visit)

    def reduction(self, node: Expr) -> Expr:
        if not isinstance(node, Reduce) or reductions(node.body):
            return node
        axes, extents, body = list(node.axes), list(node.extents), node.body
        while extents and isinstance(last := extents[-1], Const):
            regroups = len(axes) > 1 and node.order == "sequential" and node.dtype.is_float
            if regroups or last.value > self.loop or last.value * cost(body) > self.budget:
                break
            axis, _ = axes.pop(), extents.pop()
            terms = [substituter({axis: Const(k)})(body) for k in range(last.value)]
            body = _pairwise(node, terms)
        if axes:
            return Reduce(node.name, axes, extents, body, node.order)
        # A sum starts from +0, which matters when every term is -0.
        return body + 0.0 if node.name == "add" and node.dtype.is_float else body

    def whole_array(self, stmt: Map) -> Map:
        short: dict[Expr, int] = {}
        code = cost(*operands(stmt)) + len(stmt.stores)
        # The shapes that matrix products are tiled by must stay whole, unless at most one of their axes is long.
        if reductions(*operands(stmt)) and sum(not isinstance(extent, Const) for extent in stmt.extents) > 1:
            return stmt
        for axis, extent in reversed(list(zip(stmt.axes, stmt.extents, strict=True))):
            if isinstance(extent, Const) and 0 < extent.value <= self.axis and code * extent.value <= self.budget:
                short[axis] = extent.value
                code *= extent.value
        if not short:
            return stmt
        stores = []
        for point in product(*(range(extent) for extent in reversed(short.values()))):
            change = substituter(dict(zip(reversed(short), map(Const, point), strict=True)))
            stores += [map_operands(store, change) for store in stmt.stores]
        kept = [at for at, axis in enumerate(stmt.axes) if axis not in short]
        axes, extents = tuple(stmt.axes[at] for at in kept), tuple(stmt.extents[at] for at in kept)
        return replace(stmt, axes=axes, extents=extents, stores=tuple(stores))


def _pairwise(node: Reduce, terms: list[Expr]) -> Expr:
    if len(terms) < 8 or node.order == "sequential":
        return fold(node.name, terms, identity(node.name, node.dtype))
    middle = len(terms) // 2
    return op(node.name, _pairwise(node, terms[:middle]), _pairwise(node, terms[middle:]))
