"""Gives a loop that only works in a triangle or a band those bounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts, slack
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    INT,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Expr,
    For,
    If,
    Let,
    Load,
    Map,
    Names,
    Nonzero,
    Op,
    Stmt,
    Store,
    Var,
    identity,
    op,
)
from kernelbuild.core.ir.ops import REDUCTIONS
from kernelbuild.core.ir.walk import rewrite_statements, substitute, transformer
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import fits, span
from kernelbuild.core.transform import BodyPass, Unit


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
    tests = [test for test in _needed(loop.body, {}) if not test.free.isdisjoint(facts.depths)]
    varying = local_symbols(loop.body) if tests else set()
    start, stop, held = narrowed(
        loop.var, loop.start, loop.stop, [x for x in tests if varying.isdisjoint(x.free)], facts
    )
    if not held:
        return loop
    unit.remark(loop.at, "runs only over the part of its range where it has work")
    body = Simplify().under(loop.body, facts.within(loop.var, loop.start, loop.stop).assume(*held))
    return replace(loop, start=start, stop=stop, body=body)


def narrowed(var: Var, start: Expr, stop: Expr, tests: list[Expr], facts: Facts) -> tuple[Expr, Expr, list[Expr]]:
    """The part of a range in which some of the tests hold, and which tests those are."""
    held: list[Expr] = []
    for test in tests:
        if not test.stable or (room := slack(test)) is None:
            continue
        step, rest = room.split(var)
        fixed = all(var not in atom.free for atom in rest.atoms)
        if step.constant in (1, -1) and fixed and fits(span(rest * 2, facts.interval)):
            held.append(test)
            if step.constant == 1:
                start = facts.simplify(op("max", start, (-rest).expression()))
            else:
                stop = facts.simplify(op("min", stop, (rest + 1).expression()))
    return start, stop, held


@dataclass(frozen=True)
class Triangle:
    """A mask that is true from one column to another in each row."""

    axes: tuple[Var, ...]
    rows: Expr
    marked: Expr
    start: Expr
    stop: Expr
    offsets: Buffer
    """For each row, the position among the true elements that its column 0 would have."""

    def counted(self, count: Let, names: Names) -> Body:
        """Statements that fill `offsets`, and count the true elements."""
        row, at = self.axes[0], count.at
        filled, before = names.var("filled", INT, "cell"), names.var("position")
        step = (
            Let(before, filled, at=at),
            Store(self.offsets, (row,), before - self.start, at=at),
            Assign(filled, before + op("max", self.stop - self.start, 0), at=at),
        )
        # A branch ends a region, so all that follows can share one guard that knows the count.
        loop = If(self.rows > 0, (For(row, ZERO, self.rows, step, at=at),), at=at)
        return Allocate(self.offsets, (self.rows,), at=at), Let(filled, ZERO, at=at), loop, replace(count, value=filled)


def triangle(marks: Buffer, shape: Sequence[Expr], body: Body, facts: Facts, names: Names) -> Triangle | None:
    """What the statements make a mask, if that is a triangle or a band."""
    if len(shape) != 2:
        return None
    private = temporaries(rewrite_statements(body, lambda stmt: () if isinstance(stmt, Nonzero) else (stmt,)))

    def formula(node: Expr) -> Expr:
        if not isinstance(node, Load) or node.buffer not in private:
            return node
        match [stmt for stmt in body if node.buffer in effects(stmt).writes]:
            case [Map(own, extents, (Store(_, indices, value, None),))] if node.buffer not in value.free:
                if (indices, extents) == (own, private[node.buffer]):
                    return expand(substitute(value, dict(zip(own, node.indices, strict=True))))
        return node

    axes, expand = (names.var("i"), names.var("i")), transformer(formula)
    tests = list(conjuncts(marked := facts.over(axes, shape).simplify(expand(Load(marks, axes)))))
    start, stop, held = narrowed(axes[1], ZERO, shape[1], tests, facts.within(axes[0], ZERO, shape[0]))
    return Triangle(axes, shape[0], marked, start, stop, names.buffer("offsets", INT)) if held == tests else None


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
