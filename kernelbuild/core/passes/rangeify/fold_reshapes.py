"""Turns reshapes that split the axis of a temporary into index arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import Body
from kernelbuild.core.passes.rangeify.views import read_views, without_views
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class FoldReshapes(BodyPass):
    """Read a reshaped one-dimensional temporary through its own index, so that what fills it can be fused.

    v = view(f64, t, 0, [n, m], [m, 1])
    ... v[i, j] ...                         =>      ... t[i * m + j] ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        views = read_views(body, lambda shape: len(shape) == 1)
        return without_views(body, views, lambda view, index: [view.offset + unit.memory.offset(view.buffer, index)])
