"""Turns a loop that divides its counter into a nest that counts the quotient and the remainder."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import ZERO, Body, Const, Expr, For, If, Op, Stmt, op
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.ir.walk import clone, expressions, nodes, replacer, rewrite_expressions
from kernelbuild.core.passes.simplify.unroll_short_axes import UnrollShortAxes
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SplitRanges(BodyPass):
    """Split a loop whose counter is used with `//` or `%` into nested loops, so that its indices are affine.

        for i in range(0, n * m):               for row in range(0, n):
            b[i] = a[i // m, i % m]     =>          for column in range(0, m): b[row * m + column] = a[row, column]

    The iterations keep their order. A constant divisor is cheap, so it is worth a nest only where it makes an index.
    """

    cpu_only = True

    tails: bool = True
    """Whether a range that may not be a multiple of the divisor is split, with a copy of the loop for what is left."""
    budget: int = 200
    """The most code that a loop may hold and still be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_innermost(body, unit.facts, lambda stmt, facts: self.visit(stmt, facts, unit))

    def visit(self, stmt: Stmt, facts: Facts, unit: Unit) -> Body:
        if not isinstance(stmt, For) or stmt.start is not ZERO or stmt.hints != NO_HINTS or facts.general:
            return (stmt,)
        for divisor in _divisors(stmt):
            if nest := self.split(stmt, divisor, facts, unit):
                unit.remark(stmt.at, "split into nested loops, which need no division")
                return nest
        return (stmt,)

    def split(self, loop: For, divisor: Expr, facts: Facts, unit: Unit) -> Body | None:
        rows = _exact_quotient(facts.simplify(loop.stop), divisor) if facts.at_most(ZERO, divisor) else None
        tail: Body = ()
        if effects(*loop.body).loops and (rows is None or isinstance(divisor, Const)):
            return None
        if rows is None:
            if not self.tails or size([loop]) > self.budget:
                return None
            # There are no rows unless the divisor is positive, and then the tail does everything.
            rows = op("max", loop.stop, 0) // op("max", divisor, 0)
            tail = clone([replace(loop, start=facts.simplify(rows * divisor))], unit.names)
        row, column = unit.names.var("row"), unit.names.var("column")
        unit.names.absorb(row, loop.var)
        unit.names.absorb(column, loop.var)
        parts = {loop.var // divisor: row, loop.var % divisor: column, loop.var: row * divisor + column}
        inner = replace(loop, var=column, stop=divisor, body=rewrite_expressions(loop.body, replacer(parts)))
        nest: Body = (If(divisor > 0, (replace(loop, var=row, stop=rows, body=(inner,)),), at=loop.at),)
        nest = Simplify().under(UnrollShortAxes().rewrite(nest, unit) if isinstance(divisor, Const) else nest, facts)

        def again(stmt: Stmt, known: Facts) -> Body:
            """A counter that stands for three axes is divided twice."""
            is_inner = isinstance(stmt, For) and stmt.var is column
            return replace(self, tails=False).visit(stmt, known, unit) if is_inner else (stmt,)

        return (*rewrite_innermost(nest, facts, again), *tail)


def _divisors(loop: For) -> list[Expr]:
    """What the counter is divided by that is worth a nest, the greater first."""

    def among(roots: list[Expr]) -> list[Expr]:
        found = nodes(*roots, enter=lambda node: loop.var in node.free)
        divisions = [node for node in found if isinstance(node, Op) and node.name in ("floordiv", "mod")]
        return list(dict.fromkeys(node.args[1] for node in divisions if node.args[0] is loop.var))

    if not (divisors := among(expressions(loop.body))):
        return []
    varying = local_symbols([loop])
    in_indices = among([index for access in accesses(loop.body) for index in access.indices])
    wanted = [
        one
        for one in divisors
        if (
            one.value > 1 and one in in_indices
            if isinstance(one, Const)
            else one.stable and varying.isdisjoint(one.free)
        )
    ]
    return sorted(wanted, key=lambda one: (polynomial(one).degree, *polynomial(one).terms.values()), reverse=True)


def _exact_quotient(dividend: Expr, divisor: Expr) -> Expr | None:
    terms = polynomial(divisor).terms
    if len(terms) != 1:
        return None
    ((atoms, factor),) = terms.items()
    quotient, rest = polynomial(dividend).divide(factor)
    for atom in atoms:
        if not rest.terms:
            quotient, rest = quotient.split(atom)
    return None if rest.terms else quotient.expression()
