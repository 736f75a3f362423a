"""Multiplies a few rows by a transposed matrix without packing it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import has_pairwise_sum
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import FALSE, TRUE, ZERO, Body, Expr, For, Function, If, Names, Stmt, op
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import bodies, clone, statements
from kernelbuild.core.passes.tile.jam_rows import JamRows
from kernelbuild.core.passes.tile.register_tiles import step_along
from kernelbuild.core.schedule.lanes import lanes_of
from kernelbuild.core.transform import BodyPass, Unit

_ROWS, _COLUMNS = 3, 4
"""Their sums and operands just fit in 16 registers."""


@dataclass(frozen=True)
class DotFewRows(BodyPass):
    """Where both operands of a product lie along its terms, and the rows turn out few, put the vectors along the terms.

        for i in range(0, n):                           if n <= 16 and ...:
            for j in range(0, m):               =>          for j in range(0, m): for i in range(0, n): for k in vectors
                for k ...: a[i, k] * b[j, k]            else: ...

    That changes the order of each sum, so it is decided by the whole shapes, before threads get their shares.
    """

    owners = (Function,)
    tunable = cpu_only = True

    rows: int = 16
    """The most rows."""
    terms: int = 16
    """The fewest terms for each row. With fewer, adding up each vector's lanes costs more than packing would."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general:
                return (stmt,)
            if not isinstance(stmt, For) or not (nest := unit.nest(stmt, facts)).is_stack_of_products:
                return None
            stack = [nest]
            while not stack[-1].product and (inner := stack[-1].inner):
                stack.append(inner)
            few = self.has_few_rows(stack[-1])
            planned = any(isinstance(one, For) and one.hints != NO_HINTS for one in statements([stmt]))
            if few is FALSE or planned or not nest.varying.isdisjoint(few.free):
                return (stmt,)
            dots = _as_dots(stack[-1], unit.names)
            for outer in reversed(stack[:-1]):
                dots = replace(outer.loop, body=(dots,))
            return (dots,) if few is TRUE else (If(few, clone([dots], unit.names), (stmt,), at=stmt.at),)

        return rewrite_outermost(body, unit.facts, visit)

    def has_few_rows(self, nest: LoopNest) -> Expr:
        product, columns = nest.product, nest.rectangle
        if not (product and columns and columns.around) or len(product.inner) > 1 or has_pairwise_sum(product.steps):
            return FALSE
        terms = columns.around.inner
        if any(step_along(load, terms.var, nest) not in (0, 1) for load in product.loads):
            return FALSE
        if isinstance(lanes_of(terms), str):
            return FALSE
        few = op("min", nest.trips, self.rows)
        return nest.facts.simplify((nest.trips <= self.rows) & (terms.trips >= (few + 2) * self.terms))


def _as_dots(nest: LoopNest, names: Names) -> For:
    """Some columns and rows at a time, which share their loads. Columns past the end repeat the last one."""
    columns = nest.rectangle
    assert columns and columns.around
    loop, terms, group = columns.loop, columns.around.inner.loop, names.like(columns.var)
    place, k = len(columns.around.before), names.like(terms.var)
    before, steps, after = list[Stmt](), list[Stmt](), list[Stmt]()
    for offset in range(_COLUMNS):
        column = loop.start + group * _COLUMNS + offset
        copy = clone(loop.body, names, {loop.var: op("min", column, loop.stop - 1)}, {terms.var: k})
        before += copy[:place]
        steps += bodies(copy[place])[0]
        after.append(If(column < loop.stop, copy[place + 1 :], at=loop.at))
    dots = replace(terms, var=k, body=tuple(steps), hints=Hints(vectors=1))
    rows = replace(nest.loop, body=(*before, dots, *after), kind="independent")
    rows = replace(rows, hints=NO_HINTS.planning(JamRows.verb, _ROWS))
    return For(group, ZERO, (columns.trips + _COLUMNS - 1) // _COLUMNS, (rows,), "independent", at=loop.at)
