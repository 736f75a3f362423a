"""Finds the views that reshape a temporary."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import Allocate, Body, Buffer, Expr, Load, Stmt, View
from kernelbuild.core.ir.walk import rewrite_statements, statements

Indices = tuple[Expr, ...]


def read_views(body: Body, wanted: Callable[[Indices], bool]) -> dict[Buffer, View]:
    """The views that are only read, of allocations of some shapes."""
    sources = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate) and wanted(stmt.shape)}
    views = {
        stmt.buffer: stmt
        for stmt in statements(body)
        if isinstance(stmt, View) and stmt.source in sources and stmt.source.dtype is stmt.buffer.dtype
    }
    read = only_accessed(body, views) if views else []
    return {buffer: views[buffer] for buffer in read if buffer not in effects(*body).writes}


def without_views(body: Body, views: dict[Buffer, View], place: Callable[[View, Indices], Sequence[Expr]]) -> Body:
    def drop(stmt: Stmt) -> Body:
        return () if isinstance(stmt, View) and stmt.buffer in views else (stmt,)

    body = redirect(body, views, lambda buffer, indices: Load(views[buffer].source, place(views[buffer], indices)))
    return rewrite_statements(body, drop) if views else body
