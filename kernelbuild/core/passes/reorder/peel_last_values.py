"""Frees loops of the variables that only outlive them, and so seem to tie each iteration to the one before."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells, cell_accumulators
from kernelbuild.core.analysis.certainty import if_it_runs
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import Iterations
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.lifetimes import overwrites
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import INT, Body, Const, For, Let, Stmt, Var, op
from kernelbuild.core.ir.walk import (
    clone,
    rewrite_expressions,
    substituter,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PeelLastValues(BodyPass):
    """Run a loop's last iteration on its own, if the others are independent but for what that one overwrites.

    for i in range(0, n):               for i in range(0, n - 1): b[i] = f(a[i])
        x = f(a[i]); b[i] = x   =>      if 0 < n: x = f(a[n - 1]); b[n - 1] = x
    """

    budget: int = 300
    """The most code that a loop may hold and still be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general or not effects(stmt).assigns:
                return (stmt,)
            others = self.without_last_values(stmt, facts, unit) if isinstance(stmt, For) else None
            if others is None:
                return None
            assert isinstance(stmt, For)
            unit.remark(stmt.at, "its last iteration runs on its own, as it sets a variable that is read later")
            last = if_it_runs(stmt, clone(stmt.body, unit.names, {stmt.var: stmt.stop - 1}), False, facts)
            return others, *rewrite_outermost(last, facts, visit)

        return rewrite_outermost(body, unit.facts, visit)

    def without_last_values(self, loop: For, facts: Facts, unit: Unit) -> For | None:
        if effects(loop).exits or effects(loop).host_only:
            return None
        cells = [cell for cell in carried_cells(loop) if isinstance(cell, Var) and overwrites(loop, cell, facts)]
        if not cells or size(loop.body) > self.budget:
            return None
        own = {cell: unit.names.like(cell) for cell in cells}
        declarations = [Let(cell, Const(0, cell.dtype), at=loop.at) for cell in own.values()]
        body = (*declarations, *rewrite_expressions(loop.body, substituter(own)))
        others = replace(loop, stop=simplify(op("max", loop.stop, INT.limits[0] + 1) - 1), body=body)
        free = loop.kind != "serial" or next(Iterations(loop, facts, unit.memory).carried(), None) is None
        return others if free and cell_accumulators(others, unit.math) is not None else None
