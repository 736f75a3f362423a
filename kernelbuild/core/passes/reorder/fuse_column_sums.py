"""Merges reductions down the same columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import For, Stmt
from kernelbuild.core.passes.fuse.fuse_loops import FuseLoops, Merged
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class FuseColumnSums(FuseLoops):
    """Make one nest of reductions down the same columns, so that swapping it leaves one pass over the rows."""

    cpu_only = True

    def merge(self, earlier: list[Stmt], second: Stmt, facts: Facts, unit: Unit) -> Merged | None:
        both = (earlier[0], second)
        wanted = all(isinstance(loop, For) and _down_columns(loop, facts, unit) for loop in both)
        return super().merge(earlier, second, facts, unit) if wanted else None

    def joined(self, first: For, second: For, facts: Facts, unit: Unit) -> For | None:
        if (fused := super().joined(first, second, facts, unit)) is None:
            return None
        inside = FuseLoops().block(fused.body, facts.within(fused.var, fused.start, fused.stop), unit)
        return replace(fused, body=inside) if _down_columns(replace(fused, body=inside), facts, unit) else None


def _down_columns(loop: For, facts: Facts, unit: Unit) -> bool:
    nest = unit.nest(loop, facts).reduction
    return nest is not None and nest.down_columns
