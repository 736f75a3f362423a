"""Stores whole vectors where a branch would store some lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import each
from kernelbuild.core.ir import Allocate, Body, Call, Const, For, Function, If, Let, Load, Stmt, Store, select
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.schedule.lanes import lanes_of
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class BlendStores(BodyPass):
    """Write the old value back where data decides not to store. A masked store is slow, or lacking, before AVX-512.

    if x < y:                   old = a[i]
        a[i] = y        =>      a[i] = select(x < y, y, old)

    Only to an array that the function made, since another thread of the caller's may be writing to an argument.
    """

    owners = (Function,)
    tunable = cpu_only = for_long_loops = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        made = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate)}

        def visit(nest: LoopNest) -> Body | None:
            if not nest.is_innermost or not any(_only_stores(stmt, nest.loop) for stmt in nest.loop.body):
                return None
            if isinstance(lanes_of(nest), str):
                return None
            loops = (x for x in statements(body) if isinstance(x, For) and x.kind != "serial")
            unordered = [loop for loop in loops if any(stmt is nest.loop for stmt in statements([loop]))]

            def may_blend(store: Store, facts: Facts) -> bool:
                own = store.buffer in made and all(_has_one_writer(store, loop, facts, unit) for loop in unordered)
                return own and _is_dense(store, nest.loop) and unit.memory.holds(store.buffer, store.indices, facts)

            result: list[Stmt] = []
            for stmt, facts in each(nest.loop.body, nest.inside):
                stores = _only_stores(stmt, nest.loop)
                if isinstance(stmt, If) and stores and all(may_blend(store, facts) for store in stores):
                    result += _blended(stmt, stores, unit)
                else:
                    result.append(stmt)
            return None if len(result) == len(nest.loop.body) else (replace(nest.loop, body=tuple(result)),)

        return unit.rewrite_nests(body, visit)


def _only_stores(stmt: Stmt, loop: For) -> list[Store]:
    """The stores of a branch that tests what the loop has read, and does nothing else, each to an array of its own."""
    if not isinstance(stmt, If) or stmt.versioned or stmt.otherwise or not stmt.condition.stable:
        return []
    stores = [x for x in stmt.then if isinstance(x, Store) and x.mask is None and x.value.stable]
    is_plain = len({store.buffer for store in stores}) == len(stmt.then)
    return stores if is_plain and stmt.condition.free & local_symbols(loop.body) else []


def _is_dense(store: Store, loop: For) -> bool:
    place = Load(store.buffer, store.indices)
    if not store.indices or place.free & local_symbols(loop.body) or not all(x.stable for x in store.indices):
        return False
    *others, last = store.indices
    return slope(last, loop.var) in (Const(1), Const(-1)) and not any(loop.var in x.free for x in others)


def _has_one_writer(store: Store, loop: For, facts: Facts, unit: Unit) -> bool:
    """Whether no other iteration of a loop writes the element, whichever way the branches go."""
    inside, buffer = list(statements(loop.body)), store.buffer
    if any(isinstance(stmt, Allocate) and stmt.buffer is buffer for stmt in inside):
        return True
    if any(isinstance(stmt, Call) for stmt in inside):
        return False
    if unit.memory.any_alias(effects(loop).writes - {buffer}, [buffer], facts):
        return False
    places = [stmt.indices for stmt in inside if isinstance(stmt, Store) and stmt.buffer is buffer]
    axes = (set(indices) for indices in zip(*places, strict=True))
    local = local_symbols(loop.body)
    alike = (index for indices in axes if len(indices) == 1 for index in indices)
    return any(x.stable and not x.free & local and slope(x, loop.var) in (Const(1), Const(-1)) for x in alike)


def _blended(branch: If, stores: list[Store], unit: Unit) -> Iterator[Stmt]:
    olds = [unit.names.var("old", store.buffer.dtype) for store in stores]
    for old, store in zip(olds, stores, strict=True):
        yield Let(old, Load(store.buffer, store.indices), at=store.at)
    for old, store in zip(olds, stores, strict=True):
        yield replace(store, value=select(branch.condition, store.value, old))
