"""Checks the elements of an index array in the loop that uses them, so that they need no pass of their own."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import (
    Body,
)
from kernelbuild.core.passes.rangeify.index_checks import with_checks_rewritten
from kernelbuild.core.passes.rangeify.rangeify import Rangeify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class FuseIndexChecks(BodyPass):
    """Test each index where it is used, if what is done before the error cannot be seen. Its array can then be fused.

        high = max(k[i] for i in range(n))              for i in independent(0, n):
        check(high < m)                         =>          check(k[i] < m)
        for [i] in each(n): t[i] = a[k[i]]                  t[i] = a[k[i]]

    A check that must come first is skipped where the indices' type keeps them in range.
    """

    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        fused, inline = with_checks_rewritten(body, unit, fuses=True), unit.context.chosen(Rangeify())
        return inline.rewrite(fused, unit) if inline and fused is not body else fused
