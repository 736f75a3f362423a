"""Fuses the updates of different slices of the rows of an array."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import Body, For
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.passes.reorder.shrink_buffers import ShrinkBuffers
from kernelbuild.core.passes.schedule.row_fusion import FURTHEST, FuseRows, overlaid
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class FuseSlices(FuseRows):
    """Make one threaded loop of several that update different slices of the rows of an array.

    for i in range(0, n): t[i] = 4.0 * u[i]                 for i in range(0, n):
    for i in range(0, n - 1): t[i + 1] -= u[i]      =>          t[i] = 4.0 * u[i]
                                                                if 1 <= i: t[i] -= u[i - 1]
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        fused = super().rewrite(body, unit)
        return body if fused == body else ShrinkBuffers().rewrite(Simplify().rewrite(fused, unit), unit)

    def spans(self, first: For, second: For) -> bool:
        threaded = all(loop.hints == Hints(threads="static") for loop in (first, second))
        return threaded and super().spans(first, second)

    def joined(self, first: For, second: For, facts: Facts, unit: Unit) -> For | None:
        nests = [unit.nest(loop, facts) for loop in (first, second)]
        if any(nest.product or isinstance(nest.sharing, str) or nest.sharing.buffers for nest in nests):
            return None
        shifts = {
            (polynomial(a.indices[0] - first.var) - polynomial(b.indices[0] - second.var)).constant
            for a, b in product(nests[0].accesses, nests[1].accesses)
            if a.buffer is b.buffer and (a.writes or b.writes) and a.indices
        }
        shift, *others = shifts or {0}
        if others or shift is None or abs(shift) > FURTHEST:
            return None
        fused, head, tail = overlaid(first, second, shift, facts)
        nest = unit.nest(fused, facts)
        if nest.carries(tail, head) or nest.carries(head, tail):
            return None
        return replace(fused, kind="independent")
