"""Tells how a pair of loops walks through memory, and whether they may change places."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.endings import why_order_hangs
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import For


def directions_of(outer: For, inner: For) -> tuple[int, int]:
    """How many accesses the outer loop moves along memory, and how many the inner does. A store counts twice."""
    counts = [0, 0]
    for access in accesses(inner.body):
        distances = [
            max((at for at, index in enumerate(access.indices) if loop.var in index.free), default=None)
            for loop in (outer, inner)
        ]
        if distances[0] is not None and distances[1] is not None and distances[0] != distances[1]:
            along = 1 if distances[1] > distances[0] else 0
            counts[along] += 2 if access.writes else 1
    return counts[0], counts[1]


def may_commute(nest: LoopNest, inner: LoopNest) -> bool:
    return not why_order_hangs(nest.loop) and nest.is_independent and inner.is_independent
