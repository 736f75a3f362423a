"""Moves reads ahead of the loops that they stand in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.certainty import certain, if_it_runs, undisturbed
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Body, For, Kernel, Let, Load, Stmt
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class HoistLoads(BodyPass):
    """Hoist out of a loop the loads of elements that it reads in every iteration and never writes.

    for j in range(0, n):               if 0 < n:
        m = mean[i]             =>          m = mean[i]
        b[j] = a[j] - m                     for j in range(0, n): b[j] = a[j] - m
    """

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For):
                return (stmt,)
            varying = {stmt.var, *local_symbols(stmt.body)}
            writes = [use for use in accesses(stmt.body) if use.writes]
            hoisted: list[Stmt] = []
            for item in certain(stmt):
                if not (isinstance(item, Let) and isinstance(load := item.value, Load) and item.var.role != "cell"):
                    continue
                invariant = varying.isdisjoint(load.free) and all(index.stable for index in load.indices)
                place = Access(load.buffer, load.indices, False)
                if invariant and (_is_vouched_for(item, stmt) or undisturbed(place, writes, stmt, facts, unit.memory)):
                    hoisted.append(item)
                    varying.remove(item.var)
            if not hoisted:
                return (stmt,)
            rest = replace(stmt, body=tuple(item for item in stmt.body if item not in hoisted))
            return if_it_runs(stmt, (*hoisted, rest), False, facts)

        return body if unit.facts.general else rewrite_innermost(body, unit.facts, visit)


def _is_vouched_for(read: Let, loop: For) -> bool:
    """If every iteration of an independent loop reads an element first, then only a lone iteration can write it."""
    if loop.kind != "independent" or effects(*loop.body[: loop.body.index(read)]).writes:
        return False
    return not any(buffer_accumulator(loop, buffer, "fast", restarts=True) for buffer in effects(loop).writes)
