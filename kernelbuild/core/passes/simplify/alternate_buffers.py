"""Lets the steps of an in-place stencil alternate between two arrays, which is the form that can be tiled in time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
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
    Op,
    Stmt,
    Store,
    fold,
    select,
)
from kernelbuild.core.ir.walk import clone, expressions, loads, reductions
from kernelbuild.core.passes.loops.roll_overlaps import reach_of
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.schedule.actions import trips
from kernelbuild.core.transform import BodyPass, Unit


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
    tunable = True

    steps: int = 4
    """The fewest steps that pay for the spare array."""
    megabytes: int = 1000
    """The largest spare array."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            updates = _updates(stmt, facts, unit) if isinstance(stmt, For) and not facts.general else []
            return self.in_pairs(stmt, updates, unit) if updates and isinstance(stmt, For) else None

        return rewrite_outermost(body, unit.facts, visit)

    def in_pairs(self, loop: For, updates: list[Map], unit: Unit) -> Body:
        names, at, pair = unit.names, loop.at, unit.names.like(loop.var)
        pays = trips(loop) >= self.steps
        spares: dict[Buffer, Buffer] = {}
        body: list[Stmt] = []
        for update in updates:
            array = update.stores[0].buffer
            spares[array], shape = names.buffer("spare", array.dtype), unit.memory.layouts[array].shape
            elements = fold("mul", shape, ONE)
            # An empty box may lie anywhere, and one that is small beside the array is not worth the edges.
            pays &= elements // 2 < fold("mul", update.extents, ONE)
            pays &= elements <= self.megabytes * 1_000_000 // array.dtype.itemsize
            body.append(Allocate(spares[array], shape, at=at))
            for axis, (start, extent) in enumerate(zip(_corner(update), update.extents, strict=True)):
                for low, high in ((ZERO, start), (start + extent, shape[axis])):
                    axes = tuple(names.var("i") for _ in shape)
                    indices = (*axes[:axis], low + axes[axis], *axes[axis + 1 :])
                    copy = Store(spares[array], indices, Load(array, indices), at=at)
                    body.append(Map(axes, (*shape[:axis], high - low, *shape[axis + 1 :]), (copy,), at=at))
        latest = {array: array for array in spares}
        both: list[Stmt] = []
        for half in range(2):
            step = []
            for stmt in loop.body:
                (moved,) = redirect((stmt,), latest, lambda array, indices: Load(latest[array], indices))
                if isinstance(stmt, Map) and isinstance(moved, Map) and (array := stmt.stores[0].buffer) in spares:
                    latest[array] = array if half else spares[array]
                    moved = replace(moved, stores=(replace(moved.stores[0], buffer=latest[array]),))
                step.append(moved)
            both += clone(step, names, {loop.var: loop.start + pair * 2 + half})
        body.append(For(pair, ZERO, trips(loop) // 2, tuple(both), at=at))
        unit.remark(at, "alternates with a spare array, when there are enough steps")
        return If(pays, tuple(body), at=at), replace(loop, start=loop.start + select(pays, trips(loop) // 2 * 2, 0))


def _corner(update: Map) -> list[Expr]:
    pairs = zip(update.stores[0].indices, update.axes, strict=True)
    return [(polynomial(index) - polynomial(axis)).expression() for index, axis in pairs]


def _wraps_round(update: Map) -> bool:
    """Whether it fills all of a box from neighbours that may lie at its other edge, as a periodic stencil does."""
    store = update.stores[0]
    corner = (x for x in _corner(update) if not x.free.isdisjoint(update.axes))
    indices = (index for load in loads(store.value) if load.buffer is store.buffer for index in load.indices)
    wraps = any(isinstance(index, Op) and index.name in ("mod", "min", "max") for index in indices)
    return wraps and store.mask is None and next(corner, None) is None


def _updates(loop: For, facts: Facts, unit: Unit) -> list[Map]:
    """The in-place stencils of a time step, if each alone writes its array, and always the same box of it."""
    maps = [stmt for stmt in loop.body if isinstance(stmt, Map)]
    if not all(isinstance(stmt, Map | Allocate) for stmt in loop.body) or reductions(*expressions(loop.body)):
        return []
    if any(len(stmt.stores) > 1 or not 1 < len(stmt.axes) == len(stmt.stores[0].indices) for stmt in maps):
        return []
    within, done = facts.within(loop.var, loop.start, loop.stop), effects(loop)
    local = {loop.var, *local_symbols(loop.body)}
    updates = [stmt for stmt in maps if reach_of(stmt, within, unit) in range(1, 5) or _wraps_round(stmt)]
    for update in updates:
        array, box = update.stores[0].buffer, (*_corner(update), *update.extents)
        if array in local or not all(item.stable and local.isdisjoint(item.free) for item in box):
            return []
        if unit.memory.any_alias([array], (done.reads | done.writes) - {array}, facts):
            return []
        if sum(stmt.stores[0].buffer is array for stmt in maps) > 1:
            return []
    return updates
