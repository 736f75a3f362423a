"""Spells out math functions, so that they vectorise."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from kernelbuild.core.ir import (
    Body,
    Const,
    Expr,
    Kernel,
    Op,
    op,
    select,
)
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import (
    rewrite_expressions,
    transformer,
)
from kernelbuild.core.library import vector_math
from kernelbuild.core.transform import BodyPass, Unit


def _without_root(node: Expr) -> Expr:
    """`abs(z) ** 2` is a sum of squares. An infinite part makes it infinite, even beside NaN."""
    match node:
        case Op("mul", (Op("hypot", (x, y)) as length, other)) if other is length and node.dtype.bits > 16:
            return select(op("eq", op("abs", x), inf) | op("eq", op("abs", y), inf), Const(inf, x.dtype), x * x + y * y)
    return node


@dataclass(frozen=True)
class ExpandMath(BodyPass):
    """Replace calls such as `exp` by the math library's straight-line code, which vectorises."""

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def expand(node: Expr) -> Expr:
            if isinstance(node, Op) and node.name in MATH:
                found = vector_math.expand(node.name, node.args, unit.instruction_set.fma)
                return node if found is None else found
            return node

        if unit.math != "strict":
            body = rewrite_expressions(body, transformer(_without_root))
        return rewrite_expressions(body, transformer(expand)) if unit.instruction_set.vector_bits else body
