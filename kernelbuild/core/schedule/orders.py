"""Reorders and tiles pairs of independent loops to suit the cache."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.endings import why_order_hangs
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Body, Const, For, Kernel
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.tactic import Tactic


def _directions(outer: For, inner: For) -> tuple[int, int]:
    """How many accesses the outer loop moves along memory, and how many the inner does. A store counts twice."""
    counts = [0, 0]
    for access in accesses(inner.body):
        distances = [
            max((at for at, index in enumerate(access.indices) if loop.var in index.free), default=None)
            for loop in (outer, inner)
        ]
        if distances[0] is not None and distances[1] is not None and distances[0] != distances[1]:
            counts[distances[1] > distances[0]] += 1 + access.writes
    return counts[0], counts[1]


def _commute(nest: LoopNest, inner: LoopNest) -> bool:
    return not why_order_hangs(nest.loop) and nest.is_independent and inner.is_independent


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
            outward, inward = _directions(nest.loop, inner.loop)
            short = isinstance(nest.loop.stop, Const) and nest.loop.stop.value < 8
            if outward <= inward or short or nest.product or not _commute(nest, inner):
                return None
            unit.remark(nest.at, "swapped with the loop inside it")
            sunk = replace(nest.loop, body=inner.loop.body, kind="independent")
            below = visit(unit.nest(sunk, nest.facts.within(inner.var, inner.loop.start, inner.loop.stop)))
            return (replace(inner.loop, body=below or (sunk,), kind="independent"),)

        return unit.rewrite_nests(body, visit, outwards=True)


@dataclass(frozen=True)
class TileTransposes(Tactic):
    """Visit in square tiles a pair of loops that walks along one array and across another."""

    owners = (Kernel,)
    for_long_loops = True
    verb, participle = "tile", "tiled"

    side: int = 32

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.rectangle and _commute(nest, nest.rectangle) else "its iterations are not independent"

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        inner = nest.rectangle
        if not (inner and inner.is_innermost and _directions(nest.loop, inner.loop)[0]):
            return None
        return self.why_not(nest, unit) or self.side

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        assert nest.rectangle
        unit.remark(nest.at, "tiled, as it reads across rows")
        both = replace(nest.loop, body=(replace(nest.rectangle.loop, kind="independent"),), kind="independent")
        return (actions.tile(both, size, size, unit.names),)
