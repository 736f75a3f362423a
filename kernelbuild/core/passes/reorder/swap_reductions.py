"""Reorders loops so that the innermost walks along memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import has_pairwise_sum
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.reductions import Reduction
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import ONE, Allocate, Body, For, If, Let, Load, Stmt, Store, op
from kernelbuild.core.ir.walk import clone
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SwapReductions(BodyPass):
    """Reduce down columns a row at a time. Each element still meets its terms in the same order.

    for j in range(0, m):                       for j in range(0, m): s[j] = 0.0
        s: cell = 0.0                   =>      for k in range(0, n):
        for k in range(0, n): s = s + a[k, j]       for j in range(0, m): s[j] = s[j] + a[k, j]
    """

    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For):
                return None
            if facts.general or unit.nest(stmt, facts).product:
                return (stmt,)
            nest = unit.nest(stmt, facts).reduction
            return self.swap(nest, unit) if nest and nest.down_columns and not _slides(nest, facts) else None

        return rewrite_outermost(body, unit.facts, visit)

    def swap(self, nest: Reduction, unit: Unit) -> Body:
        loop = nest.loop
        length, at = op("max", distance(loop.start, loop.stop), 0), (loop.var - loop.start,)
        rows = {cell: unit.names.buffer(cell.name, cell.dtype) for cell in nest.cells}
        fetch = [Let(cell, Load(row, at), at=loop.at) for cell, row in rows.items()]

        def across(*body: Stmt) -> Body:
            return clone([replace(loop, body=body, kind="independent")], unit.names)

        reducing = across(*fetch, *nest.steps, *(Store(row, at, cell, at=loop.at) for cell, row in rows.items()))
        for inner in reversed(nest.inner):
            reducing = (replace(inner, body=reducing),)
        swapped = (
            *(Allocate(row, (length,), at=loop.at) for row in rows.values()),
            *across(*(Store(rows[cell], at, start, at=loop.at) for cell, start in nest.cells.items())),
            *clone(reducing, unit.names),
            *across(*fetch, *nest.finish),
        )
        unit.remark(loop.at, "reduced a row at a time")
        if has_pairwise_sum(nest.steps):
            # NumPy also adds rows one by one, but it sums a lone column pairwise.
            return (If(length > 1, swapped, (loop,), versioned=True, at=loop.at),)
        return swapped


def _slides(nest: Reduction, facts: Facts) -> bool:
    """Whether its rows are a window that an outer loop moves on by one. They stay in the cache."""
    term = nest.inner[0].var
    rows = [
        index for load in nest.loads for index in load.indices if term in index.free and load.indices[-1] is not index
    ]
    return bool(rows) and all(any(slope(row, outer) is ONE for outer in facts.depths) for row in rows)
