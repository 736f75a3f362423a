"""Frees a loop whose iterations all depend on one of them, as in elimination and shortest paths."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import (
    INT,
    MAX_SIZE,
    ONE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Load,
    Store,
    cast,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest as loops_over
from kernelbuild.core.ir.walk import clone, free_symbols
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit


class _Pivot(NamedTuple):
    iteration: Expr
    buffer: Buffer
    axis: int
    place: Expr
    """All iterations read the buffer here, along the axis, and that one alone writes there."""


@dataclass(frozen=True)
class SplitAtPivots(BodyPass):
    """Run the iterations before the one that writes what all others read, then that one, and then those after it.

    for i in range(0, n):               for part in range(0, 3):
        a[i] = a[i] - a[k]      =>          for i in independent(0..k, k..k + 1 or k + 1..n): a[i] = a[i] - a[k]

    Where that is a row, it is copied before and after its own iteration, which runs first. All the others then make one
    loop, so each thread has the same rows each time, and finds them in its cache.
    """

    tunable = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        pivots: dict[Expr, Expr] = {}

        def find(nest: LoopNest) -> None:
            if pivot := _pivot(nest):
                pivots[nest.var] = _within_reach(pivot, nest)

        def copy(nest: LoopNest) -> Body | None:
            pivot = _pivot(nest) if nest.var in pivots and not nest.is_innermost else None
            return pivot and _with_copies(nest, pivot, unit)

        def split(nest: LoopNest) -> Body | None:
            return _in_parts(nest.loop, pivots[nest.var], unit) if nest.var in pivots else None

        # All are found before any is split, while the bounds of the loops inside are still plain.
        unit.rewrite_nests(body, find)
        if not pivots:
            return body
        body = unit.rewrite_nests(body, copy)
        pivots.clear()
        unit.rewrite_nests(body, find)
        return unit.rewrite_nests(body, split, outwards=True)


def _pivot(nest: LoopNest) -> _Pivot | None:
    """The iteration without which the loop would be independent, if it needs there to be one."""
    loop, done = nest.loop, nest.effects
    if loop.kind != "serial" or done.exits or done.host_only or done.writes.isdisjoint(done.reads):
        return None
    if done.assigns & free_symbols([loop]) or not nest.is_bounded:
        return None
    fixed = {
        (use.buffer, axis): index
        for use in nest.accesses
        for axis, index in enumerate(use.indices)
        if not use.writes and use.buffer in done.writes and index.stable and nest.varying.isdisjoint(index.free)
    }
    for write in (use for use in nest.accesses if use.writes) if fixed else ():
        for axis, index in enumerate(write.indices):
            if (write.buffer, axis) in fixed and (offset := _offset(index, nest)) is not None:
                iteration = fixed[write.buffer, axis] - offset
                parts = (replace(loop, stop=iteration), replace(loop, start=iteration + 1))
                if not nest.is_independent and all(nest.with_loop(part).is_independent for part in parts):
                    return _Pivot(iteration, write.buffer, axis, fixed[write.buffer, axis])
    return None


def _within_reach(pivot: _Pivot, nest: LoopNest) -> Expr:
    """The iteration, or another that the loop does not have. An index that a branch keeps from use may be any int."""
    limit, (low, high) = 64 * MAX_SIZE, nest.facts.interval(pivot.place)
    if max(-low, high) <= limit:
        return pivot.iteration
    return op("max", op("min", pivot.place, limit), -limit) + simplify(pivot.iteration - pivot.place)


def _offset(index: Expr, nest: LoopNest) -> int | None:
    return (polynomial(index) - polynomial(nest.var)).constant if index.stable else None


def _in_parts(loop: For, pivot: Expr, unit: Unit) -> Body:
    part, stop = unit.names.var("part"), op("max", loop.stop, loop.start)
    before, after = (op("max", op("min", pivot + k, stop), loop.start) for k in (0, 1))
    start = op("max", select(part < 1, loop.start, select(part < 2, before, after)), loop.start)
    end = op("min", select(part < 1, before, select(part < 2, after, stop)), loop.stop)
    unit.remark(loop.at, "split round the one iteration that the others depend on")
    return (For(part, ZERO, Const(3), (replace(loop, start=start, stop=end, kind="independent"),), at=loop.at),)


def _with_copies(nest: LoopNest, pivot: _Pivot, unit: Unit) -> Body | None:
    loop, names, (iteration, buffer, axis, index) = nest.loop, unit.names, pivot
    own = [use for use in nest.accesses if use.buffer is buffer]
    shared, layout = [use for use in own if use.indices[axis] is index], nest.memory.layouts.get(buffer)
    offsets = {_offset(use.indices[axis], nest) for use in own if use not in shared}
    if layout is None or len(offsets) > 1 or any(use.writes for use in shared) or not only_accessed((loop,), [buffer]):
        return None
    # The copies must exist, and cost no more than an iteration does.
    if not (nest.facts.at_most(ZERO, index) and nest.facts.at_most(index, layout.shape[axis], 1)):
        return None
    if max(len(use.loops) for use in shared) < len(layout.shape) - 1:
        return None
    copies, shape = names.buffer("pivot", buffer.dtype), (*layout.shape[:axis], *layout.shape[axis + 1 :])

    def saved(which: Expr) -> Body:
        axes = tuple(names.var("i") for _ in shape)
        move = Store(copies, (which, *axes), Load(buffer, (*axes[:axis], index, *axes[axis:])), at=loop.at)
        return loops_over(axes, shape, (move,), "independent", loop.at)

    def place(_: Buffer, at: tuple[Expr, ...]) -> Load:
        later = cast(iteration < loop.var, INT)
        return Load(copies, (later, *at[:axis], *at[axis + 1 :])) if at[axis] is index else Load(buffer, at)

    others = nest.with_loop(replace(loop, body=redirect(loop.body, [buffer], place)))
    if not others.is_independent:
        return None
    unit.remark(loop.at, "the one iteration that the others depend on runs first")
    first = If((loop.start <= iteration) & (iteration < loop.stop), clone(loop.body, names, {loop.var: iteration}))
    rest = replace(loop, body=(If(op("ne", loop.var, iteration), others.loop.body, at=loop.at),), kind="independent")
    return Allocate(copies, (Const(2), *shape), at=loop.at), *saved(ZERO), first, *saved(ONE), rest
