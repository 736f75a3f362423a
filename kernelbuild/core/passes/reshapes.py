"""Turns reshapes of temporaries into index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import ONE, ZERO, Allocate, Body, Buffer, Expr, Let, Load, Map, Op, Stmt, Var, View, fold
from kernelbuild.core.ir.walk import bodies, free_symbols, operands, reductions, rewrite_statements, statements
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify

Indices = tuple[Expr, ...]


@dataclass(frozen=True)
class FoldReshapes(BodyPass):
    """Read a reshaped one-dimensional temporary through its own index, so that what fills it can be fused.

    v = view(f64, t, 0, [n, m], [m, 1])
    ... v[i, j] ...                         =>      ... t[i * m + j] ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        views = _read_views(body, lambda shape: len(shape) == 1)
        return _without(body, views, lambda view, indices: [view.offset + unit.memory.offset(view.buffer, indices)])


@dataclass(frozen=True)
class FoldRavels(BodyPass):
    """Read a temporary whose axes were merged through its own indices, in loops that `split-ranges` frees of division.

        v = view(f64, t, 0, [n * m], [1])
        for [i] in each(n * m): ... v[i] ...    =>      for [i] in each(n * m): ... t[i // m, i % m] ...

    So `np.repeat`, `np.tile` and a raveled grid need no memory.
    """

    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        layouts = unit.memory.layouts
        views = {
            buffer: view
            for buffer, view in _read_views(body, lambda shape: len(shape) > 1).items()
            if _merged(view, layouts[view.source].shape) and _is_read_in_order(buffer, body)
        }

        def place(view: View, indices: Indices) -> list[Expr]:
            groups = _merged(view, layouts[view.source].shape)
            return [part for index, group in zip(indices, groups, strict=True) for part in _unraveled(index, group)]

        return _without(body, views, place)


def _read_views(body: Body, wanted: Callable[[Indices], bool]) -> dict[Buffer, View]:
    """The views that are only read, of allocations of some shapes."""
    sources = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate) and wanted(stmt.shape)}
    views = {
        stmt.buffer: stmt
        for stmt in statements(body)
        if isinstance(stmt, View) and stmt.source in sources and stmt.source.dtype is stmt.buffer.dtype
    }
    read = only_accessed(body, views) if views else []
    return {buffer: views[buffer] for buffer in read if buffer not in effects(*body).writes}


def _without(body: Body, views: dict[Buffer, View], place: Callable[[View, Indices], Sequence[Expr]]) -> Body:
    def drop(stmt: Stmt) -> Body:
        return () if isinstance(stmt, View) and stmt.buffer in views else (stmt,)

    body = redirect(body, views, lambda buffer, indices: Load(views[buffer].source, place(views[buffer], indices)))
    return rewrite_statements(body, drop) if views else body


def _merged(view: View, shape: Indices) -> list[Indices]:
    """For each axis of a view, the neighbouring extents of its source that it stands for. Empty if there are none."""
    if view.offset is not ZERO or tuple(map(simplify, view.strides)) != dense(view.buffer, view.shape).strides:
        return []
    groups: list[Indices] = []
    for extent in map(simplify, view.shape):
        sizes = range(len(shape), 0, -1)
        if not (size := next((k for k in sizes if simplify(fold("mul", shape[:k], ONE)) is extent), 0)):
            return []
        groups.append(shape[:size])
        shape = shape[size:]
    return [] if shape else groups


def _unraveled(index: Expr, extents: Indices) -> list[Expr]:
    parts = []
    for at in range(1, len(extents)):
        step = simplify(fold("mul", extents[at:], ONE))
        parts.append(index // step)
        index = index % step
    return [*parts, index]


def _is_read_in_order(buffer: Buffer, body: Body) -> bool:
    """Whether each reader is an elementwise statement, or a reduction of everything, that runs along its axes."""
    for stmt in statements(body):
        if bodies(stmt) or isinstance(stmt, View) or buffer not in free_symbols([stmt]):
            continue
        if not isinstance(stmt, Map | Let) or len(reductions(*operands(stmt))) != isinstance(stmt, Let):
            return False
        for use in accesses([stmt]):
            if use.buffer is buffer and not {var for var, _, _ in use.loops}.issuperset(map(_counter, use.indices)):
                return False
    return True


def _counter(index: Expr) -> Var | None:
    match index:
        case Op("stretch", (inner, _)):
            return _counter(inner)
    return index if isinstance(index, Var) else None
