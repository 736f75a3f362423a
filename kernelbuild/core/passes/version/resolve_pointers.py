"""Names directly the arrays that were reached through a variable which no longer changes."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import INT, ZERO, Allocate, Assign, Body, Buffer, Expr, Fetch, Layout, Let, Point, Stmt, View
from kernelbuild.core.ir.walk import (
    rewrite_blocks,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class ResolvePointers(BodyPass):
    """Replace a view of all that a pointer shows by the allocation itself, where the pointer is aimed only once.

    point(p, t, 0)
    v = view(f64, p, 0, [n], [1])       =>      ... t[i] ...
    ... v[i] ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        aims = Counter(stmt.buffer for stmt in statements(body) if isinstance(stmt, Point | Fetch))
        if 1 not in aims.values():
            return body
        body = _with_steady_cells(body)
        made = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate)}

        def block(stmts: Body) -> Body:
            for at, aim in enumerate(stmts):
                if isinstance(aim, Point) and aims[aim.buffer] == 1 and aim.source in made and aim.offset is ZERO:
                    whole = _simplest(unit.memory.layouts[aim.source])
                    views = (x for x in statements(stmts[at + 1 :]) if isinstance(x, View) and x.source is aim.buffer)
                    same = {view.buffer: aim.source for view in views if _shows(view, whole)}
                    if same:
                        return (*stmts[: at + 1], *block(_without(same, stmts[at + 1 :])))
            return stmts

        resolved = rewrite_blocks(body, block)
        return body if resolved == body else RemoveDeadCode().rewrite(resolved, unit)


def _with_steady_cells(body: Body) -> Body:
    """The lengths and strides of such a pointer are cells that are only ever given one value."""
    values: dict[Expr, set[Expr]] = defaultdict(set)
    for stmt in statements(body):
        if isinstance(stmt, Let | Assign) and stmt.var.role == "cell" and stmt.var.dtype is INT:
            values[stmt.var].add(stmt.value)
    declared, found = local_symbols(body), dict[Expr, Expr]()
    for stmt in statements(body):
        if isinstance(stmt, Let) and stmt.var.stable and stmt.value in declared and len(values[stmt.value]) == 1:
            [value] = values[stmt.value]
            found |= {stmt.var: substitute(value, found)} if value.stable else {}
    kept = rewrite_statements(body, lambda stmt: () if isinstance(stmt, Let) and stmt.var in found else (stmt,))
    return rewrite_expressions(kept, substituter(found))


def _simplest(layout: Layout) -> Layout:
    return replace(layout, shape=tuple(map(simplify, layout.shape)), strides=tuple(map(simplify, layout.strides)))


def _shows(view: View, whole: Layout) -> bool:
    is_alike = view.offset is ZERO and view.buffer.dtype is whole.buffer.dtype
    return is_alike and _simplest(Layout(whole.buffer, view.shape, view.strides)) == whole


def _without(views: dict[Buffer, Buffer], body: Body) -> Body:
    def drop(stmt: Stmt) -> Body:
        return () if isinstance(stmt, View) and stmt.buffer in views else (stmt,)

    return rewrite_expressions(rewrite_statements(body, drop), substituter(views))
