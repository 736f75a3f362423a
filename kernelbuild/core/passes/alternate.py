"""Lets the steps of an in-place stencil alternate between two arrays, which is the form that can be tiled in time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import (
    ONE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Expr,
    For,
    Function,
    If,
    Load,
    Map,
    Stmt,
    Store,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.walk import clone, reductions
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.rolling import reach_of


@dataclass(frozen=True)
class AlternateBuffers(BodyPass):
    """Do the steps of an in-place stencil in pairs: from the array to a spare one, and back.

    for t in range(0, steps):                   v = allocate(...); copy the edges of u to v
        u[1:-1] = f(u[:-2], u[2:])      =>      for t in range(0, steps // 2):
                                                    v[1:-1] = f(u[:-2], u[2:])
                                                    u[1:-1] = f(v[:-2], v[2:])

    That trades the spare array for one trip through memory in many steps, and for not copying each row back.
    """

    owners = (Function,)
    tunable = cpu_only = True

    steps: int = 4
    """The fewest steps that pay for the spare array."""
    megabytes: int = 1000
    """The largest spare array."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            match stmt:
                case For(var, start, stop, (Map(axes, extents, (store,)) as step,)) if not facts.general:
                    if len(axes) < 2 or len(axes) != len(store.indices) or reductions(store.value):
                        return None
                    corner = [
                        (polynomial(i) - polynomial(axis)).expression()
                        for i, axis in zip(store.indices, axes, strict=True)
                    ]
                    if any(not item.stable or not item.free.isdisjoint({var, *axes}) for item in (*corner, *extents)):
                        return None
                    if reach_of(step, facts.within(var, start, stop), unit) in range(1, 5):
                        return self.in_pairs(stmt, step, corner, unit)
            return None

        return rewrite_outermost(body, unit.facts, visit)

    def in_pairs(self, loop: For, step: Map, corner: list[Expr], unit: Unit) -> Body:
        names, (store,), at = unit.names, step.stores, loop.at
        array, pair = store.buffer, names.like(loop.var)
        spare, shape = names.buffer("spare", array.dtype), unit.memory.layouts[array].shape
        steps, elements = op("max", distance(loop.start, loop.stop), 0), fold("mul", shape, ONE)
        # An empty box may lie anywhere, and one that is small beside the array is not worth the edges.
        pays = (steps >= self.steps) & (elements // 2 < fold("mul", step.extents, ONE))
        pays &= elements <= self.megabytes * 1_000_000 // array.dtype.itemsize

        def sweep(source: Buffer, target: Buffer, time: Expr) -> Body:
            (moved,) = redirect((step,), [array], lambda _, indices: Load(source, indices))
            assert isinstance(moved, Map)
            return clone([replace(moved, stores=(replace(moved.stores[0], buffer=target),))], names, {loop.var: time})

        def edge(axis: int, start: Expr, stop: Expr) -> Map:
            axes = tuple(names.var("i") for _ in shape)
            indices = (*axes[:axis], start + axes[axis], *axes[axis + 1 :])
            copy = Store(spare, indices, Load(array, indices), at=at)
            return Map(axes, (*shape[:axis], stop - start, *shape[axis + 1 :]), (copy,), at=at)

        body: list[Stmt] = [Allocate(spare, shape, at=at)]
        for axis, (start, extent) in enumerate(zip(corner, step.extents, strict=True)):
            body += [edge(axis, ZERO, start), edge(axis, start + extent, shape[axis])]
        time = loop.start + pair * 2
        body.append(For(pair, ZERO, steps // 2, (*sweep(array, spare, time), *sweep(spare, array, time + 1)), at=at))
        unit.remark(at, "alternates with a spare array, when there are enough steps")
        return If(pays, tuple(body), at=at), replace(loop, start=loop.start + select(pays, steps // 2 * 2, 0))
