"""Passes what one iteration stores to the next in a register."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.certainty import certain, if_it_runs
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols, may_meet
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Assign, Body, For, Kernel, Let, Load, Stmt, Store
from kernelbuild.core.ir.walk import (
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class CarryStores(BodyPass):
    """Hand the next iteration the element that this one stored, without reloading it from memory.

    for j in range(1, n):               last: cell = a[0]
        a[j] = a[j - 1] * x     =>      for j in range(1, n): last = last * x; a[j] = last
    """

    owners = (Kernel,)

    most: int = 16
    """The most elements that an iteration may write for it to be looked at."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            plain = isinstance(stmt, For) and stmt.kind == "serial" and not effects(*stmt.body).loops
            return self.carry(stmt, facts, unit) if plain and isinstance(stmt, For) and not facts.general else (stmt,)

        return rewrite_innermost(body, unit.facts, visit)

    def carry(self, loop: For, facts: Facts, unit: Unit) -> Body:
        # The first value is read as though an iteration before the first had stored it.
        local, inside = local_symbols(loop.body), facts.within(loop.var, loop.start - 1, loop.stop)
        writes = [use for use in accesses(loop.body) if use.writes]
        stores = {simplify(Load(s.buffer, s.indices)): s for s in loop.body if isinstance(s, Store) and s.value.stable}
        step = substituter({loop.var: loop.var + 1})

        def lasts(store: Store) -> bool:
            """Whether nothing else in this iteration or the next writes the element."""
            place = Access(store.buffer, store.indices, True)
            now = [use for use in writes if use != place]
            is_fixed = not any(loop.var in index.free for index in store.indices)
            later = [replace(use, indices=tuple(map(step, use.indices))) for use in (now if is_fixed else writes)]
            again = [s for s in statements(loop.body) if isinstance(s, Store) and s.buffer is store.buffer]
            return sum(s.indices == store.indices for s in again) == 1 and not any(
                may_meet(place, use, inside, local)
                if use.buffer is store.buffer
                else unit.memory.may_alias(store.buffer, use.buffer, facts)
                for use in (*now, *later)
            )

        firsts: list[Stmt] = []
        reads: list[Stmt] = []
        body = list(loop.body)
        sure = len(certain(loop))
        for at, read in enumerate(loop.body) if len(writes) <= self.most else ():
            if not (isinstance(read, Let) and isinstance(load := read.value, Load) and local.isdisjoint(load.free)):
                continue
            store = stores.get(simplify(step(load)))
            is_safe = at < sure
            if loop.var not in load.free:
                # Other reads may meet an element that stays put, so it is still stored each time.
                is_safe = store in loop.body[at:] and (is_safe or unit.memory.holds(load.buffer, load.indices, facts))
            if not is_safe:
                continue
            if store and read.var.role != "cell" and all(index.stable for index in load.indices) and lasts(store):
                cell = unit.names.var(load.buffer.name, load.dtype, "cell")
                firsts.append(Let(cell, simplify(substitute(load, {loop.var: loop.start})), at=read.at))
                reads.append(replace(read, value=cell))
                body.remove(read)
                body.append(Assign(cell, store.value, at=store.at))
        return if_it_runs(loop, (*firsts, replace(loop, body=(*reads, *body))), False, facts) if firsts else (loop,)
