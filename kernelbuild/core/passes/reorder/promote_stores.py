"""Keeps what loops and branches store in cells, so that it need not go through memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.certainty import certain, if_it_runs, undisturbed
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import Body, Const, For, Let, Load, Stmt, Store
from kernelbuild.core.ir.walk import (
    statements,
)
from kernelbuild.core.transform import BodyPass, Unit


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
            if not undisturbed(place, others, loop, facts, unit.memory):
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
