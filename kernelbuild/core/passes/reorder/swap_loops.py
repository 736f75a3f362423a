"""Reorders pairs of independent loops to suit the cache."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Body, Const
from kernelbuild.core.schedule.orders import directions_of, may_commute
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SwapLoops(BodyPass):
    """Interchange two independent loops, so that the one with unit stride is innermost.

    for j in range(0, m):                       for i in range(0, n):
        for i in range(0, n): a[i, j] = 0   =>      for j in range(0, m): a[i, j] = 0
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(nest: LoopNest) -> Body | None:
            if (inner := nest.rectangle) is None:
                return None
            outward, inward = directions_of(nest.loop, inner.loop)
            short = isinstance(nest.loop.stop, Const) and nest.loop.stop.value < 8
            if outward <= inward or short or nest.product or not may_commute(nest, inner):
                return None
            unit.remark(nest.at, "swapped with the loop inside it")
            sunk = replace(nest.loop, body=inner.loop.body, kind="independent")
            below = visit(unit.nest(sunk, nest.facts.within(inner.var, inner.loop.start, inner.loop.stop)))
            return (replace(inner.loop, body=below or (sunk,), kind="independent"),)

        return unit.rewrite_nests(body, visit, outwards=True)
