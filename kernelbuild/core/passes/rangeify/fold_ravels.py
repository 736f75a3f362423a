"""Turns reshapes that merge the axes of a temporary into index arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.ir import ONE, ZERO, Body, Buffer, Expr, Let, Map, Op, Var, View, fold
from kernelbuild.core.ir.walk import bodies, free_symbols, operands, reductions, statements
from kernelbuild.core.passes.rangeify.views import Indices, read_views, without_views
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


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
            for buffer, view in read_views(body, lambda shape: len(shape) > 1).items()
            if _merged(view, layouts[view.source].shape) and _is_read_in_order(buffer, body)
        }

        def place(view: View, indices: Indices) -> list[Expr]:
            groups = _merged(view, layouts[view.source].shape)
            return [part for index, group in zip(indices, groups, strict=True) for part in _unraveled(index, group)]

        return without_views(body, views, place)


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
