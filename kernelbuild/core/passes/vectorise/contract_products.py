"""Decides which products become fused multiply-adds."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import (
    Body,
    Expr,
    Kernel,
    Op,
    op,
)
from kernelbuild.core.ir.walk import (
    nodes,
    rewrite_expressions,
    transformer,
)
from kernelbuild.core.transform import BodyPass, Unit


def _is_product(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "mul"


@dataclass(frozen=True)
class ContractProducts(BodyPass):
    """Turn `a * b + c` into one fused multiply-add. A difference of two products is left alone, so that it can be 0."""

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def contract(node: Expr) -> Expr:
            match node:
                case Op("add" | "accumulate", (a, b)) if node.dtype.is_float and (_is_product(a) or _is_product(b)):
                    return op("fma", *b.args, a) if _is_product(b) else op("fma", *a.args, b)
                case Op("sub", (a, b)) if node.dtype.is_float and _is_product(a) != _is_product(b):
                    # What is left of a product when its own whole part is taken away must not be negative.
                    if _is_product(a) and a in nodes(b, enter=lambda part: a.free <= part.free):
                        return node
                    return op("fma", *a.args, -b) if _is_product(a) else op("fma", -b.args[0], b.args[1], a)
            return node

        wanted = unit.instruction_set.fma and unit.math != "strict"
        return rewrite_expressions(body, transformer(contract)) if wanted else body
