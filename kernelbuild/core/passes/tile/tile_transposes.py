"""Tiles the pairs of loops that no order suits."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Body, Kernel
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.orders import directions_of, may_commute
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class TileTransposes(Tactic):
    """Visit in square tiles a pair of loops that walks along one array and across another."""

    owners = (Kernel,)
    for_long_loops = True
    verb, participle = "tile", "tiled"

    side: int = 32

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.rectangle and may_commute(nest, nest.rectangle) else "its iterations are not independent"

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        inner = nest.rectangle
        if not (inner and inner.is_innermost and directions_of(nest.loop, inner.loop)[0]):
            return None
        return self.why_not(nest, unit) or self.side

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        assert nest.rectangle
        unit.remark(nest.at, "tiled, as it reads across rows")
        both = replace(nest.loop, body=(replace(nest.rectangle.loop, kind="independent"),), kind="independent")
        return (actions.tile(both, size, size, unit.names),)
