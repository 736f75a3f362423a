"""Checks an index array by how it is computed, without reading its elements."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import (
    Body,
)
from kernelbuild.core.passes.rangeify.index_checks import with_checks_rewritten
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class BoundIndices(BodyPass):
    """Check by their bounds the indices that a clamp, a remainder or a mask of bits keeps in range.

    high = max(k[i] % p for i in range(n))              if guard((0 < p) & (p <= m)): pass
    check(high < m)                             =>      else: ...as it was
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return with_checks_rewritten(body, unit, fuses=False)
