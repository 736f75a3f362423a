"""Gives a loop that only works in a triangle or a band those bounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.facts import Facts, conjuncts, slack
from kernelbuild.core.analysis.ranges import fits, span
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import Assign, Body, Expr, For, If, Let, Op, Stmt, identity, op
from kernelbuild.core.ir.ops import REDUCTIONS
from kernelbuild.core.ir.walk import substitute
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.simplify import Simplify
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True)
class TightenLoops(BodyPass):
    """Leave out the iterations that do nothing, where a test against an outer loop's counter tells which they are.

    for j in range(0, n):
        if i < j: s = s + a[i, j]       =>      for j in range(i + 1, n): s = s + a[i, j]
    """

    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            return (_tightened(stmt, facts, unit) if isinstance(stmt, For) and not facts.general else stmt,)

        return rewrite_innermost(body, unit.facts, visit)


def _tightened(loop: For, facts: Facts, unit: Unit) -> For:
    start, stop = loop.start, loop.stop
    held: list[Expr] = []
    for condition in _needed(loop.body, {}):
        room = slack(condition)
        if room is None or not condition.stable or condition.free.isdisjoint(facts.depths):
            continue
        step, rest = room.split(loop.var)
        varying = local_symbols([loop])
        fixed = all(varying.isdisjoint(atom.free) for atom in rest.atoms)
        if step.constant in (1, -1) and fixed and fits(span(rest * 2, facts.interval)):
            held.append(condition)
            if step.constant == 1:
                start = op("max", start, (-rest).expression())
            else:
                stop = op("min", stop, (rest + 1).expression())
    if not held:
        return loop
    unit.remark(loop.at, "runs only over the part of its range where it has work")
    body = Simplify().under(loop.body, facts.within(loop.var, loop.start, loop.stop).assume(*held))
    return replace(loop, start=facts.simplify(start), stop=facts.simplify(stop), body=body)


def _needed(body: Body, values: dict[Expr, Expr]) -> Iterator[Expr]:
    """Conditions without which a loop's body does nothing."""
    match [stmt for stmt in body if not isinstance(stmt, Let)]:
        case [If(condition, then, otherwise, versioned=False)] if not (then and otherwise):
            for stmt in body:
                if isinstance(stmt, Let) and stmt.var.stable and stmt.value.stable:
                    values[stmt.var] = substitute(stmt.value, values)
            yield from conjuncts(simplify(substitute(condition if then else ~condition, values)))
            yield from _needed(then or otherwise, values)
        case [Assign(cell, Op(name, (total, term)))] if total is cell and name in (*REDUCTIONS, "accumulate"):
            nothing = identity(name, cell.dtype)
            while isinstance(term, Op) and term.name == "select" and term.args[2] is nothing:
                yield from conjuncts(term.args[0])
                term = term.args[1]
