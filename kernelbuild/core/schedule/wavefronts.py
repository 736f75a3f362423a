"""Overlaps the rows of a two-dimensional recurrence."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import only_loop
from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import MAX_SIZE, ZERO, Body, For, Function, If, Stmt, op
from kernelbuild.core.ir.walk import clone, free_symbols
from kernelbuild.core.passes.base import BodyPass, Unit


@dataclass(frozen=True)
class SkewRecurrences(BodyPass):
    """Run a few rows at once, each a step behind the last, where an element waits for its neighbours in both axes.

        for i: for j:                           for i in steps of 2: for w:
            t[i, j] = f(t[i - 1, j],    =>          t[i, w] = f(...)
                        t[i, j - 1])                t[i + 1, w - 1] = f(...)

    The rows' chains of operations then overlap in the processor. Dynamic programming and Gauss-Seidel have this form.
    """

    owners = (Function,)
    tunable = True

    rows: int = 8
    """The most rows at once."""
    budget: int = 48
    """The most code in an iteration. A longer one has enough to do while it waits."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For) or (inner := only_loop(stmt, facts)) is None or size(inner.body) > self.budget:
                return None
            lag = _lag(stmt, inner, facts, unit)
            rows = min(self.rows, max(4 * self.budget // size(inner.body) // 4 * 4, 4))
            return None if lag is None else self.skew(stmt, inner, lag, rows, unit)

        return rewrite_outermost(body, unit.facts, visit)

    def skew(self, outer: For, inner: For, lag: int, rows: int, unit: Unit) -> Body:
        band, front = unit.names.var("band"), unit.names.var("front")
        bands = op("max", outer.stop - outer.start, 0) // rows
        steps = []
        for row in range(rows):
            column = front - row * lag
            body = clone(inner.body, unit.names, {outer.var: outer.start + band * rows + row, inner.var: column})
            steps.append(If((inner.start <= column) & (column < inner.stop), body, at=inner.at))
        fronts = For(front, inner.start, inner.stop + (rows - 1) * lag, tuple(steps), at=inner.at)
        unit.remark(outer.at, f"skewed, {rows} rows at a time")
        return For(band, ZERO, bands, (fronts,), at=outer.at), replace(outer, start=outer.start + bands * rows)


def _lag(outer: For, inner: For, facts: Facts, unit: Unit) -> int | None:
    """How far each row must stay behind the last, if the loops are a recurrence in both axes at fixed distances."""
    done, moving = effects(outer), {outer.var, inner.var, *local_symbols(inner.body)}
    if (
        done.raises
        or done.exits
        or done.host_only
        or done.assigns & free_symbols([outer])
        or effects(*inner.body).loops
    ):
        return None
    bounds = [facts.interval(bound) for loop in (outer, inner) for bound in (loop.start, loop.stop)]
    if any(max(-low, high) > 4 * MAX_SIZE for low, high in bounds):
        return None
    places = []
    for access in accesses(inner.body):
        buffer, indices = access.buffer, access.indices
        if buffer in moving or unit.memory.any_alias([buffer], done.writes - {buffer}, facts):
            return None
        if buffer in done.writes:
            if len(indices) < 2 or any(not moving.isdisjoint(index.free) for index in indices[:-2]):
                return None
            row = (polynomial(indices[-2]) - polynomial(outer.var)).constant
            column = (polynomial(indices[-1]) - polynomial(inner.var)).constant
            if row is None or column is None:
                return None
            places.append((access, row, column))
    distances = {
        max((row - other_row, column - other_column), (other_row - row, other_column - column))
        for write, row, column in places
        for other, other_row, other_column in places
        if write.writes and other.buffer is write.buffer
    }
    lags = [-(across // down) for down, across in distances if down]
    along = any(across and not down for down, across in distances)
    return max(*lags, 0) + 1 if lags and along and max(lags) < 4 else None
