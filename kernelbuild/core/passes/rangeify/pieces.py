"""Gives one formula to an array that is filled in pieces: an interior, and thin borders."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import TRUE, ZERO, Allocate, Expr, Load, Map, Stmt, Store, Var, op, select
from kernelbuild.core.ir.walk import free_symbols, operands, reductions, substitute, transformer
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import Unit

_THIN = 16
"""The most elements across a border."""


def joined(allocation: Allocate, pieces: Sequence[Stmt], facts: Facts, unit: Unit) -> Map | None:
    """One assignment that does what the pieces do. It reads out of range if an array that they read is empty.

    for [i] in each(n): t[i + 1] = a[i]         for [i] in each(n + 1):
    t[0] = 0.0                          =>          t[i] = select(i == 0, 0.0, a[max(i - 1, 0)])
    """
    axes = tuple(unit.names.var("i") for _ in allocation.shape)
    inside = facts.over(axes, allocation.shape)
    value: Expr | None = None
    interiors = 0
    for stmt in pieces:
        if not isinstance(stmt, Map | Store) or reductions(*operands(stmt)):
            return None
        if any(symbol.role == "cell" for symbol in free_symbols([stmt])):
            return None
        ranges = dict(zip(stmt.axes, stmt.extents, strict=True)) if isinstance(stmt, Map) else {}
        for store in stmt.stores if isinstance(stmt, Map) else (stmt,):
            box = _box(store, ranges)
            if box is None or store.buffer is not allocation.buffer or store.mask is not None:
                return None
            own = {axis: at - start for at, (axis, start, _) in zip(axes, box, strict=True) if axis is not None}
            if (term := _clamped(substitute(store.value, dict.fromkeys(ranges, ZERO) | own), unit)) is None:
                return None
            within: Expr = TRUE
            for at, (_, start, stop) in zip(axes, box, strict=True):
                within = within & (start <= at) & (at < stop)
            is_border = any(facts.at_most(stop, start + _THIN) for _, start, stop in box)
            is_ground = value is None and not term.loads and inside.proves(within)
            if not (is_border or is_ground):
                interiors += 1
            # What no piece writes may have any value.
            value = term if value is None else select(within, term, value)
    if value is None or interiors != 1:
        return None
    return Map(axes, allocation.shape, (Store(allocation.buffer, axes, inside.simplify(value)),), at=pieces[0].at)


def _box(store: Store, ranges: dict[Var, Expr]) -> list[tuple[Var | None, Expr, Expr]] | None:
    """For each index, the axis that it follows, if any, and where it starts and stops."""
    box: list[tuple[Var | None, Expr, Expr]] = []
    for index in store.indices:
        moving = [axis for axis in ranges if axis in index.free]
        start = (polynomial(index) - polynomial(moving[0])).expression() if moving else index
        if not start.stable or not start.free.isdisjoint(ranges):
            return None
        box.append((moving[0], start, start + ranges[moving[0]]) if moving else (None, start, start + 1))
    followed = [axis for axis, _, _ in box if axis is not None]
    return box if sorted(followed, key=list(ranges).index) == list(ranges) else None


def _clamped(term: Expr, unit: Unit) -> Expr | None:
    """A piece's value, which can be computed outside the piece too."""
    layouts = unit.memory.layouts

    def clamp(node: Expr) -> Expr:
        if not isinstance(node, Load):
            return node
        pairs = zip(node.indices, layouts[node.buffer].shape, strict=True)
        return Load(node.buffer, [op("max", op("min", index, extent - 1), 0) for index, extent in pairs])

    known = all(symbol in layouts for symbol in term.free if not isinstance(symbol, Var))
    return transformer(clamp, enter=lambda node: node.loads)(term) if known else None
