"""Finds and removes the axes of a reduction along which nothing varies."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import (
    ONE,
    Body,
    Expr,
    Map,
    Reduce,
    Stmt,
    Var,
    identity,
    select,
)
from kernelbuild.core.ir.walk import (
    map_operands,
    operands,
    reductions,
    transformer,
)


def rewrite_reductions(body: Body, facts: Facts, change: Callable[[Reduce, Facts, Stmt], Expr]) -> Body:
    """Replace each reduction, innermost first. `change` is also given the statement that holds it."""

    def visit(stmt: Stmt, known: Facts) -> Body:
        if not reductions(*operands(stmt)):
            return (stmt,)
        known = known.over(stmt.axes, stmt.extents) if isinstance(stmt, Map) else known
        each = transformer(lambda node: change(node, known, stmt) if isinstance(node, Reduce) else node)
        return (map_operands(stmt, each),)

    return rewrite_innermost(body, facts, visit) if effects(*body).loops else body


def without_axis(node: Reduce, axis: Var, body: Expr, facts: Facts) -> Expr:
    """The reduction with `body` for the whole of one axis. As before, nothing is read if that axis is empty."""
    ranges = dict(zip(node.axes, node.extents, strict=True))
    extent = ranges.pop(axis)
    if not facts.proves(extent > 0):
        other = next(iter(ranges), axis)
        ranges[other] = facts.simplify(select(extent > 0, ranges.get(other, ONE), 0))
    if ranges:
        return Reduce(node.name, list(ranges), list(ranges.values()), facts.simplify(body), node.order)
    # A sum starts from +0, which matters if its term is -0.
    return facts.simplify(body + identity("add", node.dtype) if node.name == "add" else body)


def dead_axes(node: Reduce, facts: Facts) -> Iterator[tuple[Var, Expr]]:
    """The axes that a reduction's terms do not vary along, other than those that `without_axis` has left."""
    for axis, extent in zip(node.axes, node.extents, strict=True):
        if axis not in node.body.free and facts.interval(extent)[1] > 1:
            yield axis, extent
