"""Takes boundary tests out of the interior of loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import INT, Body, Check, Expr, For, Function, Op, Stmt, Store, fold, op
from kernelbuild.core.ir.walk import clone, nodes, operands, statements
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import Polynomial, polynomial
from kernelbuild.core.rewrite.ranges import fits, span
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PeelBoundaries(BodyPass):
    """Peel the first and last iterations off a loop, where only they clamp, wrap or take a branch.

    for j in range(0, m):                   for j in range(0, 1): b[j] = a[max(j - 1, 0)]
        b[j] = a[max(j - 1, 0)]     =>      for j in range(1, m): b[j] = a[j - 1]
    """

    owners = (Function,)

    budget: int = 400
    """The most code that a loop may hold and still be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or facts.general or size([stmt]) > self.budget:
                return (stmt,)
            inner = list(statements(stmt.body))
            if not effects(*stmt.body).loops:
                return self.peel(stmt, [x for s in inner if not isinstance(s, Check) for x in operands(s)], facts, unit)
            # A loop along a row can have vectors where the windows of its inner loops are not cut short.
            ends = [end for s in inner if isinstance(s, For) for end in (s.start, s.stop) if stmt.var in end.free]
            along = any(isinstance(s, Store) and s.indices[-1:] == (stmt.var,) for s in stmt.body)
            if ends and along and not stmt.hints.actions and unit.nest(stmt, facts).is_independent:
                return self.peel(stmt, ends, facts, unit)
            return (stmt,)

        return rewrite_innermost(body, unit.facts, visit)

    def peel(self, loop: For, tests: list[Expr], facts: Facts, unit: Unit) -> Body:
        start, stop = polynomial(loop.start), polynomial(loop.stop)
        lows: dict[Expr, None] = {}
        highs: dict[Expr, None] = {}
        lengths: set[Expr] = {x for x in stop.atoms if any(symbol.role == "size" for symbol in x.free)} or {*stop.atoms}
        for point in _turning_points(loop, tests, facts):
            shared = any(not lengths.isdisjoint((x, *x.free)) for x in point.atoms)
            near_end = shared or (stop - point).constant is not None
            at_start = (point - start).constant is not None or not near_end
            (lows if at_start else highs)[point.expression()] = None
        if not lows and not highs:
            return (loop,)
        first, last = fold("max", (loop.start, *lows), loop.start), fold("min", (loop.stop, *highs), loop.stop)
        first, last = facts.simplify(first), facts.simplify(last)
        inside = facts.within(loop.var, first, last)
        inside = inside.assume(*(low <= loop.var for low in (loop.start, *lows)))
        inside = inside.assume(*(loop.var < high for high in (loop.stop, *highs)))
        interior = replace(loop, start=first, stop=last, body=Simplify().under(loop.body, inside))
        unit.remark(loop.at, "boundary tests taken out of the interior")

        def edge(start: Expr, stop: Expr) -> Body:
            brief = facts.at_most(stop, start + 64)
            hints = replace(loop.hints, threads=None) if brief else loop.hints
            return clone([replace(loop, start=start, stop=stop, hints=hints)], unit.names)

        head = edge(loop.start, op("min", first, loop.stop)) if lows else ()
        return (*head, interior, *(edge(op("max", first, last), loop.stop) if highs else ()))


def _turning_points(loop: For, roots: list[Expr], facts: Facts) -> Iterator[Polynomial]:
    """The values of a loop's variable at which a test in it first gives another answer than just before."""
    moving = {loop.var, *local_symbols(loop.body), *facts.depths}
    for node in nodes(*roots, enter=lambda node: loop.var in node.free):
        if not isinstance(node, Op) or len(node.args) != 2 or node.args[0].dtype is not INT or not node.stable:
            continue
        for a, b in product(*map(_unclamped, node.args)):
            for test in _signs(node.name, a, b):
                step, rest = test.split(loop.var)
                fixed = all(moving.isdisjoint(atom.free) for atom in rest.atoms)
                if step.constant in (1, -1) and fixed and fits(span(rest * 2, facts.interval)):
                    yield -rest if step.constant == 1 else rest + 1


def _unclamped(value: Expr) -> list[Polynomial]:
    """What a value may be in the interior, once a clamp within it has been peeled."""
    is_clamp = isinstance(value, Op) and value.name in ("min", "max")
    return [polynomial(one) for one in (value.args if is_clamp else (value,))]


def _signs(name: str, a: Polynomial, b: Polynomial) -> tuple[Polynomial, ...]:
    """Each of these is negative on one side of a point at which an operation turns."""
    match name:
        case "lt" | "min" | "max":
            return (a - b,)
        case "le":
            return (b - a,)
        case "eq" | "ne":
            return a - b, b - a
        case "wrap":
            return (a,)
        case "mod" if b.constant is None:
            return a, a - b
    return ()
