"""Gives a matrix product a nest of its own."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Body
from kernelbuild.core.ir.walk import clone
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class DistributeProducts(BodyPass):
    """Part a product from what shares its loop over rows, since a register tile gains more than their fusion does.

    for i in range(0, n):                       for i in range(0, n): c[i, i] = 0.0
        c[i, i] = 0.0                   =>      for i in range(0, n):
        for j in range(0, i): for k ...             for j in range(0, i): for k ...
    """

    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(nest: LoopNest) -> Body | None:
            if len(nest.loop.body) == 1 or not any(child.around for child in nest.children) or nest.product:
                return None
            if not any(part.product for part in nest.parts):
                return None
            unit.remark(nest.at, "its matrix product gets a loop of its own")
            return tuple(copy for part in nest.parts for copy in clone([part.loop], unit.names))

        return unit.rewrite_nests(body, visit)
