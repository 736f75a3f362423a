"""Tells which accesses of a loop stream through memory."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    ONE,
    For,
    Load,
    Store,
)
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.transform import Unit


def walks_along(place: Store | Load, loop: For, unit: Unit) -> bool:
    offset = unit.memory.offset(place.buffer, place.indices)
    if not offset.stable or not local_symbols(loop.body).isdisjoint(offset.free):
        return False
    *others, last = place.indices or (offset,)
    return slope(last, loop.var) is ONE and not any(loop.var in index.free for index in others)
