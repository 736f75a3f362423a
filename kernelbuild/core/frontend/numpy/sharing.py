"""Where it could show that a new array is not stored in the order that NumPy would give it.

A result is copied into that order, if it has another. What no copy can mend is whether two arrays share memory, which
for `reshape` and its kin depends on the order. If a later write or the caller could tell, translation starts again,
with the arrays concerned stored exactly as NumPy would store them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import FOREIGN, Memory
from kernelbuild.core.analysis.routines import map_code
from kernelbuild.core.frontend.builder import Nest, Region
from kernelbuild.core.frontend.context import Context, Restart
from kernelbuild.core.frontend.numpy import arrays, orders
from kernelbuild.core.frontend.values import Array, Shape
from kernelbuild.core.ir import walk
from kernelbuild.core.rewrite import simplify

_Loops = tuple[ir.Stmt, ...]


@dataclass(frozen=True)
class Doubt:
    """A point where the order that some buffers are stored in may matter."""

    kind: Literal["always", "shared", "returned", "returned as stored"]
    buffers: tuple[ir.Buffer, ...]


class _Doubts(dict[ir.Var, Doubt]):
    """By the variable that marks its place."""


def _note(ctx: Context, doubt: Doubt) -> None:
    if not ctx.pure:
        ctx[_Doubts][ctx.bind("sharing", ir.ZERO)] = doubt


def may_share(ctx: Context, source: Array, made: Array) -> None:
    """Note that `made` is a view of `source` or a copy, where NumPy might have chosen the other."""
    if source.numpy_strides is not None:
        _note(ctx, Doubt("shared" if source.writable is not ir.FALSE else "always", (source.buffer, made.buffer)))


def needs_exact(ctx: Context, array: Array) -> None:
    """Note a use that depends on where each element lies."""
    if array.numpy_strides is not None:
        _note(ctx, Doubt("always", (array.buffer,)))


def returned_together(ctx: Context, results: Sequence[Array]) -> None:
    if len(results) > 1:
        uncertain = any(array.numpy_strides is not None for array in results)
        _note(ctx, Doubt("returned" if uncertain else "returned as stored", tuple(array.buffer for array in results)))


def in_numpy_order(ctx: Context, array: Array, use: Callable[[Array], None]) -> None:
    """Use an array itself, or a copy with NumPy's strides where its own are others."""
    if array.numpy_strides is None:
        return use(array)
    wanted = orders.strides_of(ctx, array)
    axes = zip(array.shape, wanted, arrays.strides_of(ctx, array), strict=True)
    alike = [(extent <= 1) | ir.op("eq", theirs, ours) for extent, theirs, ours in axes]
    if (usual := arrays.all_of(*alike)) is ir.TRUE:
        return use(array)
    if array.writable is ir.FALSE:
        needs_exact(ctx, array)
    with ctx.inside(Region()) as then:
        use(array)
    with ctx.inside(Region()) as otherwise:
        copy = _allocate_strided(ctx, array, wanted)
        arrays.fill(ctx, [copy], lambda index: [arrays.load(array, index)])
        use(replace(copy, writable=array.writable))
    empty = [ir.op("eq", extent, 0) for extent in array.shape]
    usual, at = simplify(ir.fold("or", [usual, array.argument >= 0, *empty], ir.FALSE)), ctx.at
    # As a general body, the copy is compiled once and not for each instruction set.
    ctx.emit(Nest(lambda a, b: (ir.If(usual, a, b, versioned=True, at=at),), (then, otherwise)))


def _allocate_strided(ctx: Context, like: Array, strides: Shape) -> Array:
    """A new array with these strides, gaps included. It is not empty."""
    reaches = [(extent - 1) * stride for extent, stride in zip(like.shape, strides, strict=True)]
    low, high = (sum((ir.op(side, reach, 0) for reach in reaches), ir.ZERO) for side in ("min", "max"))
    count = (high - low) // arrays.width_of(like.dtype) + 1
    memory = arrays.allocate(ctx, like.dtype, (ctx.let("span", simplify(count)),)).buffer
    return arrays.view(ctx, memory, simplify(-low), like.dtype, like.shape, strides)


def _located(body: ir.Body, loops: _Loops = ()) -> Iterator[tuple[ir.Stmt, _Loops]]:
    for stmt in body:
        if not walk.bodies(stmt):
            yield stmt, loops
        for inner in walk.bodies(stmt):
            yield from _located(inner, (*loops, stmt) if isinstance(stmt, ir.For | ir.While) else loops)


def _common(a: _Loops, b: _Loops) -> int:
    return sum(x is y for x, y in zip(a, b, strict=False))


def settle(ctx: Context, function: ir.Function) -> ir.Function:
    """The function without the notes of doubts. Translation starts again if one of them matters."""
    if not ctx[_Doubts]:
        return function
    memory, located = Memory.of_function(function), list(_located(function.body))
    doubts = [(at, ctx[_Doubts][s.var], loops) for at, (s, loops) in enumerate(located) if _is_note(ctx, s)]  # type: ignore[attr-defined]
    homes = {stmt.buffer: loops for stmt, loops in located if isinstance(stmt, ir.Allocate)}
    writes: dict[ir.Buffer, list[tuple[int, ir.Buffer, _Loops]]] = {}
    for at, (stmt, loops) in enumerate(located):
        for buffer in effects(stmt).writes:
            for root in memory.roots(buffer):
                writes.setdefault(root, []).append((at, buffer, loops))
    returned = [[*map(memory.roots, doubt.buffers)] for _, doubt, _ in doubts if doubt.kind.startswith("returned")]

    def is_seen(at: int, roots: frozenset[ir.Buffer], loops: _Loops) -> bool:
        for place, buffer, around in (write for root in roots for write in writes.get(root, ())):
            # An earlier statement writes afterwards too if a loop holds both, unless each trip has new memory.
            again = _common(around, loops)
            if place > at or (again and _common(homes.get(buffer, ()), loops) < again):
                return True
        return any(sum(not roots.isdisjoint(one) for one in results) > 1 for results in returned)

    exposed: set[ir.Buffer] = set()
    for at, doubt, loops in doubts:
        each = [memory.roots(buffer) for buffer in doubt.buffers]
        if doubt.kind == "returned":
            exposed.update(*(a & b for a, b in combinations(each, 2)))
        elif doubt.kind == "always" or (doubt.kind == "shared" and is_seen(at, each[0] | each[1], loops)):
            exposed |= each[0]
    for routine in function.routines:
        # What its callers do afterwards is out of sight, so every doubt matters.
        own = Memory.of_routine(routine)
        notes = (ctx[_Doubts][s.var] for s in walk.statements(routine.body) if _is_note(ctx, s))  # type: ignore[attr-defined]
        exposed.update(root for doubt in notes for root in own.roots(doubt.buffers[0]))
    noted = ctx[orders.NewArrays].sites
    sites = {site for buffer in (noted if FOREIGN in exposed else exposed) for site in noted.get(buffer, ())}
    if not sites <= ctx.decisions[orders.ExactSites]:
        ctx.decisions[orders.ExactSites].update(sites)
        raise Restart
    return map_code(function, lambda body: walk.rewrite_statements(body, lambda s: () if _is_note(ctx, s) else (s,)))


def _is_note(ctx: Context, stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Let) and stmt.var in ctx[_Doubts]
