"""Keeps memory busy while a loop goes over a row again."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import (
    Body,
    For,
    Kernel,
    Load,
    Prefetch,
    Stmt,
)
from kernelbuild.core.ir.walk import rewrite_statements, statements, substitute, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.streams import walks_along
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PrefetchRows(BodyPass):
    """While a row that is in the cache is worked on again, fetch the next, so that memory is never idle.

    for i in range(0, n):                           for i in range(0, n):
        for j in range(0, m): s = s + a[i, j]           for j in range(0, m): s = s + a[i, j]
        for j in range(0, m):               =>          for j in range(0, m):
            b[i, j] = a[i, j] / s                           prefetch(a[i + 1, j]); b[i, j] = a[i, j] / s
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    most: int = 8
    """The most rows to fetch at once."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            return (self.rows(stmt, unit) if isinstance(stmt, For) and not facts.general else stmt,)

        return rewrite_innermost(body, unit.facts, visit) if unit.instruction_set.vector_bits else body

    def rows(self, outer: For, unit: Unit) -> For:
        passes = [loop for loop in statements(outer.body) if isinstance(loop, For) and not effects(*loop.body).loops]
        if len(passes) < 2 or any(isinstance(stmt, Prefetch) for stmt in statements(outer.body)):
            return outer
        first, local = passes[0], local_symbols(outer.body) - {passes[0].var}
        fresh = [
            load
            for access in accesses(first.body)
            if outer.var in (load := Load(access.buffer, access.indices)).free
            and not access.writes
            and local.isdisjoint(load.free)
            and walks_along(load, first, unit)
        ]

        def is_idle(loop: For) -> bool:
            """Whether a pass reads nothing that the first has not brought in."""
            again = {substitute(load, {first.var: loop.var}) for load in fresh}
            found = [Load(use.buffer, use.indices) for use in accesses(loop.body) if not use.writes]
            moving = [load for load in found if {outer.var, loop.var} <= load.free]
            return (loop.start, loop.stop) == (first.start, first.stop) and again.issuperset(moving)

        idle = max(filter(is_idle, passes[1:]), key=lambda loop: size(loop.body), default=None)
        if idle is None or not 0 < len(fresh) <= self.most:
            return outer
        ahead = substituter({first.var: idle.var, outer.var: outer.var + 1})
        hints = [Prefetch(load.buffer, tuple(simplify(ahead(i)) for i in load.indices), at=idle.at) for load in fresh]
        unit.remark(idle.at, "prefetches the next row")

        def insert(stmt: Stmt) -> Body:
            return (replace(idle, body=(*hints, *idle.body)) if stmt is idle else stmt,)

        return replace(outer, body=rewrite_statements(outer.body, insert))
