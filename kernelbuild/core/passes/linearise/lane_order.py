"""Tells where it does not matter which lane holds which element."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import Body, Const, Let, Load, Op, Prefetch, Store, Var
from kernelbuild.core.ir.ops import VECTOR
from kernelbuild.core.ir.walk import expressions, loads, nodes


def vector_places(block: Body) -> list[Load | Store]:
    found: list[Load | Store] = [*loads(*expressions(block)), *(stmt for stmt in block if isinstance(stmt, Store))]
    return [place for place in found if any(index.dtype.lanes > 1 for index in place.indices)]


def common_step(block: Body) -> int | None:
    """The constant step of all the accesses, in a block whose lanes do nothing but compute stores from loads."""
    if not all(isinstance(stmt, Let | Store | Prefetch) for stmt in block):
        return None
    steps = set[tuple[int, int]]()
    for place in vector_places(block):
        match place.indices:
            case (Op("ramp", (_, Const(step))) as index,) if place.mask is None:
                steps.add((step, index.dtype.lanes))
            case _:
                return None
    if len(steps) != 1:
        return None
    own, values = local_symbols(block), (stmt.value for stmt in block if isinstance(stmt, Let | Store))
    for node in nodes(*values, enter=lambda node: not isinstance(node, Load)):
        if isinstance(node, Op) and node.name in VECTOR and node.name != "splat":
            return None
        if isinstance(node, Var) and node.dtype.lanes > 1 and node not in own:
            return None
    return steps.pop()[0]
