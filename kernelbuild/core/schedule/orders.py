"""Reorders and tiles pairs of independent loops to suit the cache."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import why_order_hangs
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import contraction, is_independent, only_loop
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Body, Const, For, Kernel, Stmt
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule import actions


def _directions(outer: For, inner: For) -> tuple[int, int]:
    """How many accesses the outer loop moves along memory, and how many the inner does. A store counts twice."""
    counts = [0, 0]
    for access in accesses(inner.body):
        distances = [
            max((at for at, index in enumerate(access.indices) if loop.var in index.free), default=None)
            for loop in (outer, inner)
        ]
        if distances[0] is not None and distances[1] is not None and distances[0] != distances[1]:
            counts[distances[1] > distances[0]] += 1 + access.writes
    return counts[0], counts[1]


def _commute(outer: For, inner: For, facts: Facts, unit: Unit) -> bool:
    if why_order_hangs(outer):
        return False
    within = facts.within(outer.var, outer.start, outer.stop)
    return is_independent(outer, facts, unit.memory) and is_independent(inner, within, unit.memory)


@dataclass(frozen=True)
class SwapLoops(BodyPass):
    """Interchange two independent loops, so that the one with unit stride is innermost.

    for j in range(0, m):                       for i in range(0, n):
        for i in range(0, n): a[i, j] = 0   =>      for j in range(0, m): a[i, j] = 0
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or (inner := only_loop(stmt, facts)) is None:
                return (stmt,)
            outward, inward = _directions(stmt, inner)
            short = isinstance(stmt.stop, Const) and stmt.stop.value < 8
            if outward <= inward or short or contraction(stmt, facts, unit.memory):
                return (stmt,)
            if not _commute(stmt, inner, facts, unit):
                return (stmt,)
            unit.remark(stmt.at, "swapped with the loop inside it")
            sunk = replace(stmt, body=inner.body, kind="independent")
            return (
                replace(inner, body=visit(sunk, facts.within(inner.var, inner.start, inner.stop)), kind="independent"),
            )

        return rewrite_innermost(body, unit.facts, visit)


@dataclass(frozen=True)
class TileTransposes(BodyPass):
    """Visit in square tiles a pair of loops that walks along one array and across another."""

    owners = (Kernel,)
    tunable = for_long_loops = True

    side: int = 32

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or (inner := only_loop(stmt, facts)) is None or effects(*inner.body).loops:
                return (stmt,)
            if not _directions(stmt, inner)[0] or not _commute(stmt, inner, facts, unit):
                return (stmt,)
            unit.remark(stmt.at, "tiled, as it reads across rows")
            both = replace(stmt, body=(replace(inner, kind="independent"),), kind="independent")
            return (actions.tile(both, self.side, self.side, unit.names),)

        return rewrite_innermost(body, unit.facts, visit)
