"""Keeps what loops and branches store in cells, so that it need not go through memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols, may_meet
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import Assign, Body, Const, For, If, Kernel, Let, Load, Stmt, Store
from kernelbuild.core.ir.walk import (
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify


def undisturbed(place: Access, others: list[Access], loop: For, facts: Facts, unit: Unit) -> bool:
    """Whether none of the other accesses in a loop can touch an element that is the same in every iteration."""
    inside = facts.within(loop.var, loop.start, loop.stop)
    return not any(
        may_meet(place, other, inside)
        if other.buffer is place.buffer and not facts.general
        else unit.memory.may_alias(place.buffer, other.buffer, facts)
        for other in others
    )


def if_it_runs(loop: For, body: Body, safe: bool, facts: Facts) -> Body:
    return body if safe or facts.at_most(loop.start, loop.stop, 1) else (If(loop.start < loop.stop, body, at=loop.at),)


def certain(loop: For) -> list[Stmt]:
    """The statements that are sure to run in a loop's first iteration."""
    done = [effects(stmt) for stmt in loop.body]
    return list(loop.body[: next((at for at, each in enumerate(done) if each.raises or each.exits), len(done))])


@dataclass(frozen=True)
class PromoteStores(BodyPass):
    """Keep an element that a loop updates repeatedly in a variable.

    for k in range(0, n):               y_i: cell = y[i]
        y[i] = y[i] + a[k]      =>      for k in range(0, n): y_i = y_i + a[k]
                                        y[i] = y_i
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            done = effects(stmt)
            plain = isinstance(stmt, For) and not (done.exits or done.host_only or facts.general)
            return self.promote(stmt, facts, unit) if plain and isinstance(stmt, For) else (stmt,)

        return rewrite_innermost(body, unit.facts, visit)

    def promote(self, loop: For, facts: Facts, unit: Unit) -> Body:
        varying = {loop.var, *local_symbols(loop.body)}
        found = accesses(loop.body)
        for store in statements(loop.body):
            if not isinstance(store, Store) or not varying.isdisjoint((load := Load(store.buffer, store.indices)).free):
                continue
            place = Access(store.buffer, store.indices, True)
            others = [use for use in found if (use.buffer, use.indices) != (store.buffer, store.indices)]
            safe = unit.memory.holds(store.buffer, store.indices, facts)
            if not all(index.stable for index in store.indices) or not (safe or store in certain(loop)):
                continue
            # An element that is only sometimes stored is written back always, which no one else may be able to see.
            private = (
                unit.memory.roots(store.buffer).isdisjoint(unit.memory.shared) and facts.depths.keys() <= load.free
            )
            if not (private or any(stmt is store for stmt in loop.body)):
                continue
            if any(use.buffer is store.buffer for use in others) and (part := self.apart(loop, store, facts, unit)):
                return if_it_runs(loop, part, safe, facts)
            if not undisturbed(place, others, loop, facts, unit):
                continue
            cell = unit.names.var(store.buffer.name, store.buffer.dtype, "cell")
            body = redirect(loop.body, [store.buffer], lambda b, i: cell if Load(b, i) is load else Load(b, i))  # noqa: B023
            rest = self.promote(replace(loop, body=body), facts, unit)
            return if_it_runs(loop, (Let(cell, load, at=store.at), *rest, replace(store, value=cell)), safe, facts)
        return (loop,)

    def apart(self, loop: For, store: Store, facts: Facts, unit: Unit) -> Body | None:
        """Sum an element's terms by themselves, where the loop only adds to its array, as one over pairs does.

        Other additions may then meet the element, and the loops around still only add.
        """
        buffer, load, done = store.buffer, Load(store.buffer, store.indices), effects(loop)
        if buffer_accumulator(loop, buffer, facts.math) != "add":
            return None
        if unit.memory.any_alias([buffer], (done.reads | done.writes) - {buffer}, facts):
            return None
        cell, old = unit.names.var(buffer.name, buffer.dtype, "cell"), unit.names.var(buffer.name, buffer.dtype)
        body = redirect(loop.body, [buffer], lambda b, i: cell if Load(b, i) is load else Load(b, i))
        nothing, part = Const(-0.0 if buffer.dtype.is_float else 0, buffer.dtype), unit.names.like(old)
        rest = self.promote(replace(loop, body=body), facts, unit)
        ends = Let(part, cell, at=store.at), Let(old, load, at=store.at), replace(store, value=old + part)
        return Let(cell, nothing, at=store.at), *rest, *ends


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
