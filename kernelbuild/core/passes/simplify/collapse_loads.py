"""Finds the sums and loops in which only one position counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import (
    FALSE,
    I64,
    INT,
    TRUE,
    Assign,
    Body,
    Const,
    Expr,
    For,
    Let,
    Op,
    Reduce,
    Stmt,
    Var,
    cast,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.walk import expressions, nodes, reductions, replacer, rewrite_expressions, substitute
from kernelbuild.core.passes.simplify.axes import rewrite_reductions, without_axis
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class CollapseLoads(BodyPass):
    """Read one element where a sum, or a loop, masks out all the others.

        reduce('add', (select(k == p, a[k], 0.0) for k in range(n)))    =>    select(0 <= p < n, a[p], 0.0) + 0.0

    The `+ 0.0` gives a zero the sign that the sum would. A mask that multiplies floats counts only if `math` is fast,
    since a NaN or an infinity anywhere would get through it.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            return (self.loop(stmt, facts, unit) if isinstance(stmt, For) and not effects(*stmt.body).loops else stmt,)

        body = rewrite_reductions(body, unit.facts, lambda node, facts, stmt: self.reduction(node, facts, stmt, unit))
        return rewrite_innermost(body, unit.facts, visit)

    def reduction(self, node: Reduce, facts: Facts, stmt: Stmt, unit: Unit) -> Expr:
        if reductions(node.body):
            return node
        nothing = identity(node.name, node.dtype)
        for axis, extent in zip(node.axes, node.extents, strict=True):
            for test, position in _tests([node.body], axis):
                elsewhere = replacer({test: FALSE})(node.body)
                if not _is_constant(simplify(elsewhere, unit.math), nothing):
                    if _is_constant(simplify(elsewhere, "fast"), nothing):
                        reason = "every element is read, as a NaN or infinity gets through a mask that multiplies"
                        unit.remark(stmt.at, f"{reason}; np.where would read one", applied=False)
                    continue
                unit.remark(stmt.at, "a masked reduction became one read")
                nearest = op("min", op("max", position, 0), extent - 1)
                term = substitute(replacer({test: TRUE})(node.body), {axis: nearest})
                return without_axis(node, axis, select((position >= 0) & (position < extent), term, nothing), facts)
        return node

    def loop(self, loop: For, facts: Facts, unit: Unit) -> For:
        for test, position in _tests(expressions(loop.body), loop.var):
            if not position.stable or not position.free.isdisjoint(local_symbols(loop.body)):
                continue
            inside = facts.within(loop.var, loop.start, loop.stop)
            elsewhere = Simplify().under(rewrite_expressions(loop.body, replacer({test: FALSE})), inside)
            if _does_nothing(elsewhere, inside) and facts.interval(loop.stop)[0] > INT.limits[0]:
                unit.remark(loop.at, "only the one iteration that does anything is run")
                start, stop = op("max", loop.start, position), op("min", loop.stop - 1, position) + 1
                return replace(loop, start=facts.simplify(start), stop=facts.simplify(stop))
        return loop


def _tests(roots: Iterable[Expr], var: Var) -> Iterator[tuple[Expr, Expr]]:
    """Each test that a variable equals something that does not depend on it, with that as an `int`."""
    for node in nodes(*roots, enter=lambda node: var in node.free):
        if isinstance(node, Op) and node.name == "eq":
            for own, other in (node.args, node.args[::-1]):
                if own in (var, cast(var, I64)) and var not in other.free:
                    yield node, simplify(cast(other, INT))


def _is_constant(value: Expr, wanted: Expr) -> bool:
    """Either zero will do for the other."""
    return isinstance(value, Const) and isinstance(wanted, Const) and value.value == wanted.value


def _does_nothing(body: Body, facts: Facts) -> bool:
    """Whether a block only moves values about, and leaves each outer cell as it found it."""
    values: dict[Expr, Expr] = {}
    for stmt in body:
        if not isinstance(stmt, Let | Assign):
            return False
        values[stmt.var] = facts.simplify(substitute(stmt.value, values))
    own = local_symbols(body)
    return all(value is var or var in own for var, value in values.items())
