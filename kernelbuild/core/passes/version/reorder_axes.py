"""Gives the passes arrays whose last axis is the one that lies along memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import ONE, ZERO, ArrayInput, Buffer, Function, Load, View
from kernelbuild.core.transform import Context, Pass


@dataclass(frozen=True)
class ReorderAxes(Pass):
    """Access an argument through a transposed view if its signature says that an earlier axis is contiguous.

    def f(a: f64[::1, :]):                  t = view(a, [m, n], [stride, 1])
        ... a[i, j] ...             =>      ... t[j, i] ...
    """

    def run(self, function: Function, context: Context) -> Function:
        views: dict[Buffer, tuple[View, list[int]]] = {}
        for item in function.inputs:
            if isinstance(item, ArrayInput) and ONE in item.strides[:-1] and item.strides[-1] is not ONE:
                inner, rank = item.strides.index(ONE), len(item.shape)
                # The first axis is contiguous in Fortran's order. Any other has the blocks of components after it.
                order = [*range(rank)][::-1] if inner == 0 else [*range(inner + 1, rank), *range(inner + 1)]
                shape, strides = (tuple(part[axis] for axis in order) for part in (item.shape, item.strides))
                views[item.buffer] = View(context.names.like(item.buffer), item.buffer, ZERO, shape, strides), order
        body = redirect(function.body, views, lambda a, at: Load(views[a][0].buffer, [at[k] for k in views[a][1]]))
        return replace(function, body=(*(view for view, _ in views.values()), *body))
