"""Turns whole-array statements into loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, accesses, may_meet
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    BOOL,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Body,
    Expr,
    If,
    Let,
    Load,
    Map,
    Names,
    Stmt,
    Store,
    Var,
    fold,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    clone,
    loads,
    map_operands,
    operands,
    reductions,
    replacer,
)
from kernelbuild.core.transform import BodyPass, Unit


def memory_order(axes: Sequence[Var], places: Sequence[tuple[Expr, ...]]) -> list[int]:
    """The positions of the axes, with those that walk through memory fastest last."""

    def distance(axis: Var) -> float:
        found = [len(indices) - at for indices in places for at, index in enumerate(indices) if axis in index.free]
        return sum(found) / len(found) if found else float("inf")

    return sorted(range(len(axes)), key=lambda at: -distance(axes[at]))


def _assignments(
    axes: Sequence[Var], extents: Sequence[Expr], stores: Sequence[Store], at: Position | None, names: Names
) -> Body:
    """Loops in which each iteration reads before it writes. A mask that all stores share is tested far out."""
    shared, *others = dict.fromkeys(store.mask for store in stores)
    shared = None if others else shared
    reads: list[Stmt] = []
    writes: list[Stmt] = []
    for store in stores:
        reads.append(value := Let(names.var(store.buffer.name, store.value.dtype), store.value, at=at))
        writes.append(replace(store, value=value.var, mask=None, at=at))
        if store.mask is not None and shared is None:
            reads.append(marked := Let(names.var("marked", BOOL), store.mask, at=at))
            writes.append(If(marked.var, (writes.pop(),), at=at))
    if shared is None:
        return nest(axes, extents, (*reads, *writes), "independent", at)
    depth = max((depth for depth, axis in enumerate(axes, 1) if axis in shared.free), default=0)
    chosen = If(shared, nest(axes[depth:], extents[depth:], (*reads, *writes), "independent", at), at=at)
    return nest(axes[:depth], extents[:depth], (chosen,), "independent", at)


@dataclass(frozen=True)
class LowerMaps(BodyPass):
    """Make loops of whole-array statements, through a temporary where a write could reach a later read.

    for [i] in each(n):                 for i in independent(0, n): t[i] = a[i] + a[i + 1]
        a[i + 1] = a[i] + a[i + 1]  =>  for i in independent(0, n): a[i + 1] = t[i]

    If those reads are of one row or column, as in `x -= x[0]`, only that is copied.
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return self.block(body, unit.facts, unit)

    def block(self, body: Body, facts: Facts, unit: Unit) -> Body:
        return rewrite_outermost(
            body, facts, lambda stmt, held: self.lower(stmt, held, unit) if isinstance(stmt, Map) else None
        )

    def lower(self, stmt: Map, facts: Facts, unit: Unit) -> Body:
        order = memory_order(stmt.axes, [store.indices for store in stmt.stores])
        axes, extents = tuple(stmt.axes[at] for at in order), tuple(stmt.extents[at] for at in order)

        def loops(stores: Sequence[Store]) -> Body:
            return clone(_assignments(axes, extents, stores, stmt.at, unit.names), unit.names)

        if not axes or not (endangered := _endangered(stmt, facts, unit)):
            return loops(stmt.stores)
        if not facts.general and all(_is_slice(load, stmt) for load in endangered):
            unit.remark(stmt.at, "copies first the row or column of its target that it reads")
            return self.block(_with_copies(stmt, endangered, facts, unit.names), facts, unit)
        if not facts.general:
            unit.remark(stmt.at, "goes through a temporary, as it may overwrite what it has yet to read", applied=False)
        copies: list[Store] = []

        def staged(value: Expr) -> Load:
            copies.append(Store(unit.names.buffer("staged", value.dtype), axes, value))
            return Load(copies[-1].buffer, axes)

        masks = {mask: None if mask is None else staged(mask) for mask in dict.fromkeys(s.mask for s in stmt.stores)}
        stores = [replace(store, value=staged(store.value), mask=masks[store.mask]) for store in stmt.stores]
        return (*(Allocate(copy.buffer, extents, at=stmt.at) for copy in copies), *loops(copies), *loops(stores))


def _endangered(stmt: Map, facts: Facts, unit: Unit) -> list[Load]:
    """The reads that a write to another element could reach first."""
    found, memory = accesses([stmt]), unit.memory
    written = [access for access in found if access.writes]
    own = {(write.buffer, write.indices) for write in written}

    def reaches(write: Access, read: Access) -> bool:
        if read.buffer is not write.buffer:
            return memory.may_alias(read.buffer, write.buffer, facts)
        if facts.general and not memory.roots(read.buffer).isdisjoint(memory.shared):
            return True
        return (read.buffer, read.indices) not in own and may_meet(read, write, facts)

    reads = (read for read in found if not read.writes and any(reaches(write, read) for write in written))
    return list(dict.fromkeys(Load(read.buffer, read.indices) for read in reads))


def _is_slice(load: Load, stmt: Map) -> bool:
    """Whether a read stays the same along some axis of a statement, and lies in none of its reductions."""
    pairs = zip(stmt.axes, stmt.extents, strict=True)
    repeated = any(axis not in load.free and extent is not ONE for axis, extent in pairs)
    return repeated and not any(load in loads(node) for node in reductions(*operands(stmt)))


def _with_copies(stmt: Map, slices: Sequence[Load], facts: Facts, names: Names) -> Body:
    copies: list[Stmt] = []
    saved: dict[Expr, Expr] = {}
    # Where the statement is empty, its reads need not be in range.
    runs = facts.simplify(fold("and", (extent > 0 for extent in stmt.extents), TRUE))
    for load in slices:
        ranges = {axis: extent for axis, extent in zip(stmt.axes, stmt.extents, strict=True) if axis in load.free}
        axes, extents = tuple(ranges), tuple(ranges.values())
        copy = Store(names.buffer("saved", load.dtype), axes or (ZERO,), load, at=stmt.at)
        copies += Allocate(copy.buffer, extents or (ONE,), at=stmt.at), Map(axes, extents, (copy,), at=stmt.at)
        saved[load] = Load(copy.buffer, copy.indices)
    body = (*copies, map_operands(stmt, replacer(saved)))
    return body if runs is TRUE else (If(runs, body, at=stmt.at),)
