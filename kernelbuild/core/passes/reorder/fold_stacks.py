"""Makes one product of a stack of products that share their right operand."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import F64, INT, ONE, ZERO, Body, Expr, For, Stmt, cast, fold, op
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.ir.walk import rewrite_expressions, substituter
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class FoldStacks(BodyPass):
    """Count all the axes that a product's right operand lacks as its rows, so that the operand is packed once.

        for s in range(0, n):                       for r in range(0, n * m):
            for i in range(0, m):           =>          for j in range(0, p):
                for j in range(0, p):                       c[r // m, r % m, j] = sum(a[r // m, r % m, k] * b[k, j])
                    c[s, i, j] = sum(a[s, i, k] * b[k, j])

    A tile divides once for each of its rows, and so the strides of the stack do not matter. The axes that the right
    operand does have go outside.
    """

    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_outermost(body, unit.facts, lambda stmt, facts: _folded(stmt, facts, unit))


def _folded(stmt: Stmt, facts: Facts, unit: Unit) -> Body | None:
    nests = [unit.nest(stmt, facts)] if isinstance(stmt, For) and not facts.general else []
    while nests and (inner := nests[-1].rectangle):
        nests.append(inner)
    if len(nests) < 3 or (reduction := nests[-1].reduction) is None:
        return None
    *outer, columns = nests
    if not all(nest.loop.hints == NO_HINTS and nests[0].keeps_range(nest.loop) for nest in nests):
        return None
    right = {symbol for load in reduction.loads if columns.var in load.free for symbol in load.free}
    rows, stack = ([nest for nest in outer if (nest.var in right) == shared] for shared in (False, True))
    if not rows or rows == outer[-1:] or not all(nest.is_independent for nest in outer):
        return None
    for nest in stack:
        facts = facts.within(nest.var, nest.loop.start, nest.loop.stop)
    product = _as_one(rows, columns.loop, facts, unit)
    if unit.nest(product, facts).product is None:
        return None
    unit.remark(stmt.at, "the products that share an operand are computed as one")
    for nest in reversed(stack):
        product = replace(nest.loop, body=(product,), kind="independent")
    return (product,)


def _as_one(nests: list[LoopNest], columns: For, facts: Facts, unit: Unit) -> For:
    rows, lengths = [nest.loop for nest in nests], [facts.simplify(nest.trips) for nest in nests]
    row = rows[0].var if len(rows) == 1 else unit.names.like(rows[-1].var)
    places: dict[Expr, Expr] = {}
    rest: Expr = row
    for loop, length in reversed(list(zip(rows, lengths, strict=True))):
        unit.names.absorb(row, loop.var)
        quotient = ZERO if loop is rows[0] else _quotient(rest, length)
        places[loop.var], rest = facts.simplify(loop.start + rest - quotient * length), quotient
    body = rewrite_expressions((replace(columns, kind="independent"),), substituter(places))
    return For(row, ZERO, facts.simplify(fold("mul", lengths, ONE)), body, "independent", at=rows[-1].at)


def _quotient(row: Expr, length: Expr) -> Expr:
    """An integer division would cost more than a short row does. This is exact for as many rows as memory can hold."""
    return row if length is ONE else cast((cast(row, F64) + 0.5) * op("div", 1.0, cast(length, F64)), INT)
