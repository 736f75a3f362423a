"""Overlaps the rows of a recurrence."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import cell_accumulators
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.nests import Around, LoopNest
from kernelbuild.core.ir import ZERO, Assign, Body, Const, Expr, For, Function, Let, Stmt, fold, op
from kernelbuild.core.ir.walk import clone, exported, substitute
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.transform import Unit

_STEEPEST = 3


@dataclass(frozen=True)
class SkewRecurrences(Tactic):
    """Run a few rows at once, each a step behind the last, where an element waits for its neighbours in both axes.

        for i: for j:                           for i in steps of 2: for w:
            t[i, j] = f(t[i - 1, j],    =>          t[i, w] = f(...)
                        t[i, j - 1])                t[i + 1, w - 1] = f(...)

    The rows' chains of operations then overlap in the processor. Dynamic programming and Gauss-Seidel have this form.
    Each row runs by itself up to where all have begun, and from where the first has ended, so it may have any range.
    """

    owners = (Function,)
    verb, participle = "skew", "skewed"

    rows: int = 8
    """The most rows at once."""
    budget: int = 48
    """The most code in an iteration. A longer one has enough to do while it waits."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        lag = _lag(nest, unit)
        return lag if isinstance(lag, str) else None

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        inner = nest.around.inner if nest.around else None
        if not (inner and inner.is_innermost and inner.effects.writes):
            return None
        if not (isinstance(inner.sharing, str) and isinstance(nest.sharing, str)):
            return None
        code = size(_parts(nest).inner.loop.body)
        if code > self.budget or inner.facts.interval(inner.trips)[1] < 4 * self.rows:
            return None
        return self.why_not(nest, unit) or min(self.rows, max(4 * self.budget // code // 4 * 4, 4))

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        outer, names, lag = nest.loop, unit.names, _lag(nest, unit)
        before, columns, after = _parts(nest)
        inner, totals = columns.loop, cell_accumulators(outer, unit.math) or {}
        assert isinstance(lag, int)
        band, front, bands = names.var("band"), names.var("front"), nest.trips // size
        top = outer.start + band * size

        def edge(bound: Expr, name: str) -> Expr:
            rows = (substitute(bound, {outer.var: top + row}) + row * lag for row in range(size))
            return nest.facts.simplify(fold(name, rows, ZERO))

        first = edge(inner.start, "max")
        last = op("max", edge(inner.stop, "min"), first)

        def pieces(row: Expr) -> tuple[Body, Body, Body]:
            """A row's start, one iteration of its middle, and its end."""
            own = {cell: names.like(cell) for cell in totals}
            head = replace(inner, stop=op("min", inner.stop, first - row * lag))
            tail = replace(inner, start=op("max", inner.start, last - row * lag))
            kept = {symbol: names.like(symbol) for stmt in before for symbol in exported(stmt)}
            values = {outer.var: top + row, **own}
            start = clone((*before, head), names, values, kept)
            middle = clone(inner.body, names, {**values, **kept, inner.var: front - row * lag})
            end = clone((tail, *after), names, {**values, **kept})
            empty = (Let(own[cell], empty_total(name, cell.dtype), at=outer.at) for cell, name in totals.items())
            merged = (Assign(cell, op(name, cell, own[cell]), at=outer.at) for cell, name in totals.items())
            return (*empty, *start), middle, (*end, *merged)

        starts, middles, ends = (
            _joined(part) for part in zip(*(pieces(Const(row)) for row in range(size)), strict=True)
        )
        if not totals and not any(map(exported, before)):
            # With nothing to keep for each row, one copy of the code does for all their starts, and one for their ends.
            row, again = names.var("row"), names.var("row")
            starts = (For(row, ZERO, Const(size), pieces(row)[0], at=outer.at),)
            ends = (For(again, ZERO, Const(size), pieces(again)[2], at=outer.at),)
        unit.remark(outer.at, f"skewed, {size} rows at a time")
        body = (*starts, For(front, first, last, middles, at=inner.at), *ends)
        return For(band, ZERO, bands, body, at=outer.at), replace(outer, start=outer.start + bands * size)


def _joined(parts: tuple[Body, ...]) -> tuple[Stmt, ...]:
    return tuple(stmt for part in parts for stmt in part)


def _parts(nest: LoopNest) -> Around:
    assert nest.around
    return Around((), nest.inner, ()) if nest.inner else nest.around


def _lag(nest: LoopNest, unit: Unit) -> int | str:
    """How far each row must stay behind the last, or the reason that no distance will do."""
    if nest.around is None or not nest.around.inner.is_innermost:
        return "its body does not hold just one loop"
    before, inner, after = _parts(nest)
    if nest.effects.exits or nest.effects.host_only:
        return "it may end early, or has side effects whose order matters"
    if not (nest.is_bounded and inner.is_bounded):
        return "its range has no known limit"
    if not (nest.varying - {nest.var}).isdisjoint(inner.loop.start.free | inner.loop.stop.free):
        return "the range of a row depends on data"
    totals = cell_accumulators(nest.loop, unit.math)
    if totals is None or "accumulate" in totals.values():
        return "each row needs a value from the previous one"
    # A row has done its first column by the time that the next begins.
    rest = replace(inner.loop, start=inner.loop.start + int(nest.var not in inner.loop.start.free))
    array = nest.carries((rest, *after), before) or nest.carries(after, (inner.loop,))
    for slope in range(_STEEPEST + 1) if array is None else ():
        if (array := nest.crossing(inner.loop, slope)) is None:
            return slope + 1
    return f"a row may need any element of `{array}` from those before it"
