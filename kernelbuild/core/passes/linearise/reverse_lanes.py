"""Spares a loop that runs backwards the shuffles of its vectors."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import ONE, Body, Expr, Kernel, Op, ramp
from kernelbuild.core.ir.walk import rewrite_blocks, rewrite_expressions, transformer
from kernelbuild.core.passes.linearise.lane_order import common_step
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class ReverseLanes(BodyPass):
    """Where every access runs backwards, hold the elements in the order that memory has them.

    b[ramp(i, -1)] = a[ramp(j, -1)]     =>      b[ramp(i - 3, 1)] = a[ramp(j - 3, 1)]
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(block: Body) -> Body:
            return rewrite_expressions(block, transformer(_forwards)) if common_step(block) == -1 else block

        return rewrite_blocks(body, visit) if unit.instruction_set.vector_bits else body


def _forwards(node: Expr) -> Expr:
    if isinstance(node, Op) and node.name == "ramp":
        return ramp(simplify(node.args[0] - (node.dtype.lanes - 1)), ONE, node.dtype.lanes)
    return node
