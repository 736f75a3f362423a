"""Reorders a pair of loops that runs in order, to bring out a loop that need not."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.passes.bounds import length
from kernelbuild.codegen.gpu.passes.nests import inner_loop, may_overlap, parallelism, why_on_host
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost, rewrite_outermost
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.ir import Body, For, Stmt, op
from kernelbuild.core.ir.walk import free_symbols, rewrite_expressions, statements, substituter
from kernelbuild.core.transform import BodyPass, Unit


def scatters(loop: For, found: Sharing) -> bool:
    """Whether a loop accumulates into elements that its data chooses."""
    values = local_symbols(loop.body) - {stmt.var for stmt in statements(loop.body) if isinstance(stmt, For)}
    targets = [access for access in accesses(loop.body) if access.buffer in found.buffers]
    return any(not values.isdisjoint(index.free) for access in targets for index in access.indices)


def _pair(stmt: Stmt, facts: Facts, unit: Unit) -> tuple[For, For] | None:
    """Two loops, one the whole body of the other, whose order matters only through memory."""
    if not isinstance(stmt, For) or facts.general or not unit.context.options.parallel:
        return None
    done = effects(stmt)
    if done.raises or done.exits or done.assigns & free_symbols([stmt]) or may_overlap(stmt, facts, unit):
        return None
    inner = inner_loop(stmt, set(), facts, unit)
    return None if inner is None or why_on_host(stmt) else (stmt, inner)


@dataclass(frozen=True)
class LiftParallelLoops(BodyPass):
    """Move a loop that must run in order inside one that need not, so that one launch does for all its steps.

    for t in range(0, n):                       for j in independent(0, m):
        for j in range(0, m):           =>          for t in range(0, n):
            h[t + 1, j] = f(h[t, j])                    h[t + 1, j] = f(h[t, j])
    """

    owners = (ir.Function,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_innermost(body, unit.facts, lambda stmt, facts: self.lift(stmt, facts, unit))

    def lift(self, stmt: Stmt, facts: Facts, unit: Unit) -> Body:
        if (pair := _pair(stmt, facts, unit)) is None:
            return (stmt,)
        outer, inner = pair
        found = sharing(outer, facts, unit.memory)
        if isinstance(found, Sharing) and (not found.buffers or scatters(outer, found)):
            return (stmt,)
        sunk = replace(outer, body=inner.body, kind="serial")
        if sharing(replace(inner, body=(sunk,), kind="serial"), facts, unit.memory) != Sharing():
            return (stmt,)
        unit.remark(outer.at, "moved inside the loop within it, which is parallel")
        within = facts.within(inner.var, inner.start, inner.stop)
        return (replace(inner, body=self.lift(sunk, within, unit), kind="independent"),)


@dataclass(frozen=True)
class SweepDiagonals(BodyPass):
    """Fill a table whose cells need those above and to the left one diagonal at a time, with a thread for each cell.

    for i in range(0, n):                           for diagonal in range(0, n + m - 1):
        for j in range(0, m):               =>          for i in threaded(...):
            t[i + 1, j + 1] = f(t[i, j + 1], ...)           j = diagonal - i; ...
    """

    owners = (ir.Function,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if isinstance(stmt, For) and not facts.general and isinstance(parallelism(stmt, facts, unit), Sharing):
                return (stmt,)
            if (pair := _pair(stmt, facts, unit)) is None or effects(*pair[1].body).loops:
                return None
            outer, inner = pair
            serial = isinstance(sharing(inner, facts.within(outer.var, outer.start, outer.stop), unit.memory), str)
            return self.sweep(outer, inner, facts, unit) if serial and self.legal(outer, inner, facts, unit) else None

        return rewrite_outermost(body, unit.facts, visit)

    def legal(self, outer: For, inner: For, facts: Facts, unit: Unit) -> bool:
        """No cell may have to do with one that is below it and to its left."""
        if effects(inner).assigns & free_symbols([inner]):
            return False
        return unit.nest(outer, facts).crossing(inner) is None

    def sweep(self, outer: For, inner: For, facts: Facts, unit: Unit) -> Body:
        height, width = length(outer, facts), length(inner, facts)
        diagonal, row = unit.names.var("diagonal"), unit.names.var("row")
        place = {outer.var: facts.simplify(outer.start + row), inner.var: facts.simplify(inner.start + diagonal - row)}
        first, end = facts.simplify(op("max", diagonal - width + 1, 0)), facts.simplify(op("min", diagonal + 1, height))
        cells = For(row, first, end, rewrite_expressions(inner.body, substituter(place)), "threaded", at=inner.at)
        unit.remark(outer.at, "swept by diagonals, whose cells are independent")
        return (For(diagonal, ir.ZERO, facts.simplify(height + width - 1), (cells,), at=outer.at),)
