"""Moves reads ahead of the loops, branches and checks that they stand in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Block, Body, For, Function, If, Kernel, Let, Load, Stmt, While
from kernelbuild.core.ir.walk import (
    bodies,
    defined,
    free_symbols,
    map_bodies,
)
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.promote import certain, if_it_runs, undisturbed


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
                if invariant and (_is_vouched_for(item, stmt) or undisturbed(place, writes, stmt, facts, unit)):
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


@dataclass(frozen=True)
class SpeculateLoads(BodyPass):
    """Move loads that are known to be in range ahead of a branch, a loop with an exit or a check, so they need no mask.

    if c:                       x = a[i]
        x = a[i]        =>      if c:
        s = x                       s = x
    """

    owners = (Function,)

    most: int = 8
    """The most loads to take out of one statement."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if isinstance(stmt, For) and effects(stmt).raises and not effects(*stmt.body).loops and not facts.general:
                inside = facts.within(stmt.var, stmt.start, stmt.stop)
                early = self.safe(stmt.body, inside, unit)
                return (replace(stmt, body=(*early, *(item for item in stmt.body if item not in early))),)
            plain = isinstance(stmt, While | Block) or (isinstance(stmt, If) and not stmt.versioned)
            plain |= isinstance(stmt, For) and bool(effects(stmt).exits)
            if not plain or not facts.depths or facts.general or effects(stmt).host_only:
                return (stmt,)
            early = self.safe(tuple(item for inner in bodies(stmt) for item in inner), facts, unit)
            early = [item for item in early if free_symbols([item]).isdisjoint(defined(stmt))]
            return (*early, map_bodies(stmt, lambda inner: (item for item in inner if item not in early)))

        return rewrite_innermost(body, unit.facts, visit)

    def safe(self, body: Body, facts: Facts, unit: Unit) -> list[Stmt]:
        """The reads that could as well come first."""
        local, written = local_symbols(body), effects(*body).writes
        early: list[Stmt] = [
            item
            for item in body
            if isinstance(item, Let)
            and isinstance(load := item.value, Load)
            and item.var.role == "value"
            and local.isdisjoint(load.free)
            and not unit.memory.any_alias(written, [load.buffer], facts)
            and unit.memory.holds(load.buffer, load.indices, facts)
        ]
        return early if len(early) <= self.most else []
