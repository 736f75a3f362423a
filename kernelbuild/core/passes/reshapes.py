"""Turns reshapes of temporaries into index arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import Allocate, Body, Buffer, Expr, Load, Stmt, View
from kernelbuild.core.ir.walk import rewrite_statements, statements
from kernelbuild.core.passes.base import BodyPass, Unit


@dataclass(frozen=True)
class FoldReshapes(BodyPass):
    """Read a reshaped one-dimensional temporary through its own index, so that what fills it can be fused.

        v = view(f64, t, 0, [n, m], [m, 1])
        ... v[i, j] ...                         =>      ... t[i * m + j] ...

    A reshape that merges axes stays a view: dividing for each element would cost more than the temporary does.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        flat = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate) and len(stmt.shape) == 1}
        views = {
            stmt.buffer: stmt
            for stmt in statements(body)
            if isinstance(stmt, View) and stmt.source in flat and stmt.source.dtype is stmt.buffer.dtype
        }
        views = {buffer: views[buffer] for buffer in only_accessed(body, views) if buffer not in effects(*body).writes}

        def place(buffer: Buffer, indices: tuple[Expr, ...]) -> Load:
            return Load(views[buffer].source, [views[buffer].offset + unit.memory.offset(buffer, indices)])

        def drop(stmt: Stmt) -> Body:
            return () if isinstance(stmt, View) and stmt.buffer in views else (stmt,)

        return rewrite_statements(redirect(body, views, place), drop)
