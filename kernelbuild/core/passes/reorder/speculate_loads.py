"""Moves reads ahead of the branches and checks that they stand in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Block, Body, For, Function, If, Let, Load, Stmt, While
from kernelbuild.core.ir.walk import (
    bodies,
    defined,
    free_symbols,
    map_bodies,
)
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SpeculateLoads(BodyPass):
    """Move loads that are known to be in range ahead of a branch, a loop with an exit or a check, so they need no mask.

    if c:                       x = a[i]
        x = a[i]        =>      if c:
        s = x                       s = x
    """

    owners = (Function,)

    most: int = 8
    """The most loads to take out of a statement that might have skipped them."""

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
            if len(early) > self.most:
                return (stmt,)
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
        return early
