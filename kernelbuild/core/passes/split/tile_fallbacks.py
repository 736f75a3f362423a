"""Lets a fallback path walk across the rows of an array without leaving the caches."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import FALSE, Body, Const, Expr, For, Kernel, Let, Store, fold, op, select
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule import actions
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class TileFallbacks(BodyPass):
    """Visit an elementwise nest in tiles, if the strides show that it reads or writes down the columns of an array.

    for i in independent(0, n):             width = 64 if abs(s0) < abs(s1) else m
        for j in independent(0, m):   =>    for each tile of 64 rows and `width` columns:
            b[i, j] = a[i, j]                   for i, j in tile: b[i, j] = a[i, j]
    """

    owners = (Kernel,)
    cpu_only = for_long_loops = True

    side: int = 64

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not (isinstance(unit.owner, Kernel) and unit.owner.general and is_elementwise(body)):
            return body
        (loop,) = body
        assert isinstance(loop, For)
        nest = unit.nest(loop, unit.facts)
        if nest.rectangle is None or (crosses := _crosses(nest, unit)) is FALSE:
            return body
        width = unit.names.var("width")
        chosen = Let(width, select(crosses, self.side, op("max", nest.rectangle.trips, 1)), at=loop.at)
        return chosen, actions.tile(loop, self.side, width, unit.names)


def is_elementwise(body: Body) -> bool:
    """Whether it is two independent loops, around statements that can neither fail nor leave."""
    match body:
        case (For(kind="independent", body=(For(kind="independent") as inner,)),):
            return all(isinstance(stmt, Let | Store) for stmt in inner.body)
    return False


def _crosses(nest: LoopNest, unit: Unit) -> Expr:
    own = local_symbols(nest.loop.body)
    layouts = (unit.memory.layouts[x] for x in dict.fromkeys(use.buffer for use in nest.accesses) if x not in own)
    pairs = (x.strides for x in layouts if len(x.strides) == 2 and not isinstance(x.strides[1], Const))
    tests = (op("ne", down, 0) & (op("abs", down) < op("abs", along)) for down, along in pairs)
    return simplify(fold("or", tests, FALSE))
