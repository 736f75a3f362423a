"""Rewrites the statements of the loops that vectors have left scalar."""

from __future__ import annotations

from collections.abc import Callable

from kernelbuild.core.ir import (
    Body,
    Expr,
    For,
    Stmt,
    While,
)
from kernelbuild.core.ir.walk import expressions, map_bodies, map_operands, nodes, transformer

Change = Callable[[Expr], Expr]


def in_loops(body: Body, is_wanted: Callable[[Expr], bool], change_for: Callable[[For | While], Change]) -> Body:
    """Changes each node as its innermost loop would have it changed."""

    def visit(stmt: Stmt, change: Change | None) -> Stmt:
        stmt = map_operands(stmt, change) if change else stmt
        inner = transformer(change_for(stmt)) if isinstance(stmt, For | While) else change
        return map_bodies(stmt, lambda inside: (visit(item, inner) for item in inside))

    return tuple(visit(stmt, None) for stmt in body) if any(map(is_wanted, nodes(*expressions(body)))) else body
