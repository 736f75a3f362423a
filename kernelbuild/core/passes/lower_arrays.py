"""Turns whole-array statements and reductions into loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, may_meet
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    ZERO,
    Allocate,
    Assign,
    Body,
    Expr,
    For,
    Let,
    Load,
    Map,
    Stmt,
    Store,
    Var,
    identity,
    op,
)
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import (
    clone,
    loads,
    map_operands,
    operands,
    outside_reductions,
    replacer,
    rewrite_statements,
    substitute,
)
from kernelbuild.core.passes.base import BodyPass, Unit


def nest(axes: Sequence[Var], extents: Sequence[Expr], body: Body, kind: LoopKind, at: Position | None) -> Body:
    for axis, extent in reversed(list(zip(axes, extents, strict=True))):
        body = (For(axis, ZERO, extent, body, kind, at=at),)
    return body


def _memory_order(axes: Sequence[Var], places: Sequence[tuple[Expr, ...]]) -> list[int]:
    """The positions of the axes, with those that walk through memory fastest last."""

    def distance(axis: Var) -> float:
        found = [len(indices) - at for indices in places for at, index in enumerate(indices) if axis in index.free]
        return sum(found) / len(found) if found else float("inf")

    return sorted(range(len(axes)), key=lambda at: -distance(axes[at]))


@dataclass(frozen=True)
class LowerMaps(BodyPass):
    """Make loops of whole-array statements, through a temporary where a write could reach a later read.

    for [i] in each(n):                 for i in independent(0, n): t[i] = a[i] + a[i + 1]
        a[i + 1] = a[i] + a[i + 1]  =>  for i in independent(0, n): a[i + 1] = t[i]
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_outermost(
            body, unit.facts, lambda stmt, facts: self.lower(stmt, facts, unit) if isinstance(stmt, Map) else None
        )

    def lower(self, stmt: Map, facts: Facts, unit: Unit) -> Body:
        order = _memory_order(stmt.axes, [store.indices for store in stmt.stores])
        axes, extents = tuple(stmt.axes[at] for at in order), tuple(stmt.extents[at] for at in order)
        values = [unit.names.var(store.buffer.name, store.value.dtype) for store in stmt.stores]
        computed = [Let(var, store.value, at=stmt.at) for var, store in zip(values, stmt.stores, strict=True)]

        def loops(first: list[Let], stores: list[Store]) -> Body:
            written = [replace(store, value=var, at=stmt.at) for var, store in zip(values, stores, strict=True)]
            return clone(nest(axes, extents, (*first, *written), "independent", stmt.at), unit.names)

        if not axes or not self.overlaps(stmt, facts, unit):
            return loops(computed, list(stmt.stores))
        if not facts.general:
            unit.remark(stmt.at, "goes through a temporary, as it may overwrite what it has yet to read", applied=False)
        copies = [Store(unit.names.buffer("staged", store.buffer.dtype), axes, store.value) for store in stmt.stores]
        staged = [Let(var, Load(copy.buffer, axes), at=stmt.at) for var, copy in zip(values, copies, strict=True)]
        allocations = [Allocate(copy.buffer, extents, at=stmt.at) for copy in copies]
        return (*allocations, *loops(computed, copies), *loops(staged, list(stmt.stores)))

    def overlaps(self, stmt: Map, facts: Facts, unit: Unit) -> bool:
        found = accesses([stmt])
        written = [access for access in found if access.writes]
        own = {(write.buffer, write.indices) for write in written}
        for read in found:
            for write in written if not read.writes else ():
                if read.buffer is not write.buffer:
                    if unit.memory.may_alias(read.buffer, write.buffer, facts):
                        return True
                elif (facts.general and not unit.memory.roots(read.buffer).isdisjoint(unit.memory.shared)) or (
                    (read.buffer, read.indices) not in own and may_meet(read, write, facts)
                ):
                    return True
        return False


@dataclass(frozen=True)
class LowerReductions(BodyPass):
    """Lower each reduction to an accumulator and loops.

    s = reduce('add', 'accurate', (a[k] for k in range(n)))     s: cell = 0.0
                                                            =>  for k in range(0, n): s = accumulate(s, a[k])
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_statements(body, lambda stmt: self.lower(stmt, unit))

    def lower(self, stmt: Stmt, unit: Unit) -> Body:
        _, outermost = outside_reductions(*operands(stmt), enter=lambda node: not node.stable)
        result: list[Stmt] = []
        totals: dict[Expr, Expr] = {}
        for node in outermost:
            cell, totals[node] = unit.names.var("total", node.dtype, "cell"), unit.names.var("total", node.dtype)
            order = list(range(len(node.axes)))
            if node.order != "sequential":
                order = _memory_order(node.axes, [load.indices for load in loads(node.body)])
            axes = {node.axes[at]: unit.names.like(node.axes[at]) for at in order}
            exact = node.order == "accurate" or (node.order == "any" and unit.math == "strict")
            name = "accumulate" if node.name == "add" and node.dtype.is_float and exact else node.name
            step = self.lower(Assign(cell, op(name, cell, substitute(node.body, axes)), at=stmt.at), unit)
            loops = nest(list(axes.values()), [node.extents[at] for at in order], step, "serial", stmt.at)
            total = totals[node]
            assert isinstance(total, Var)
            result += [Let(cell, identity(node.name, node.dtype), at=stmt.at), *loops, Let(total, cell, at=stmt.at)]
        return (*result, map_operands(stmt, replacer(totals))) if totals else (stmt,)
