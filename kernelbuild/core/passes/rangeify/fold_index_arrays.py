"""Turns what is left of index arrays that were computed from `arange` into plain index arithmetic."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    I64,
    INT,
    ONE,
    TRUE,
    ZERO,
    Body,
    Check,
    Const,
    Expr,
    Let,
    Map,
    Op,
    Reduce,
    Stmt,
    fold,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.walk import map_operands, outside_reductions, replacer, statements, substitute
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import extremes, fits, span
from kernelbuild.core.transform import BodyPass, Unit

_EXACT = ("add", "sub", "mul", "min", "max")


@dataclass(frozen=True)
class FoldIndexArrays(BodyPass):
    """Compute such indices as ints, which analyses understand, and check their range without a pass over them.

    high = max(cast(int, i64(i) + 1) for i in range(n - 1))         check(n - 1 < m)
    check(high < m)                                             =>  for [i] in each(n - 1): b[i] = a[i + 1]
    for [i] in each(n - 1): b[i] = a[cast(int, i64(i) + 1)]
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not any(map(_is_limit, statements(body))):
            return body
        limits: dict[Expr, Reduce] = {}

        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if isinstance(stmt, Check) and not limits.keys().isdisjoint(stmt.condition.free):
                parts = list(conjuncts(stmt.condition))
                if all(_always(part, limits, facts) for part in parts):
                    return ()
                return (replace(stmt, condition=fold("and", (_of_ends(x, limits, facts) for x in parts), TRUE)),)
            if not isinstance(stmt, Map | Let):
                return None
            inside = facts.over(stmt.axes, stmt.extents) if isinstance(stmt, Map) else facts
            stmt = map_operands(stmt, lambda operand: _with_ints(operand, inside))
            if isinstance(stmt, Let) and isinstance(limit := stmt.value, Reduce) and _is_limit(stmt):
                limits[stmt.var] = limit
                stmt = replace(stmt, value=_at_an_end(limit))
            return (stmt,)

        folded = rewrite_outermost(body, unit.facts, visit)
        return RemoveDeadCode().rewrite(Simplify().rewrite(folded, unit), unit)


def _is_limit(stmt: Stmt) -> bool:
    """Whether a statement finds the least or the greatest of some ints that it reads from no array."""
    match stmt:
        case Let(var, Reduce(name="min" | "max", body=term)):
            return var.stable and term.dtype is INT and term.stable
    return False


def _with_ints(expr: Expr, facts: Facts) -> Expr:
    plain, found = outside_reductions(expr)
    new: dict[Expr, Expr] = {}
    for node in found:
        new[node] = node.with_args((_with_ints(node.body, facts.over(node.axes, node.extents)), *node.extents))
    for cast in plain:
        match cast:
            case Op("cast", (wide,)) if cast.dtype is INT and (exact := _as_int(wide, facts)) is not None:
                new[cast] = exact
    return replacer(new)(expr)


def _as_int(value: Expr, facts: Facts) -> Expr | None:
    """An i64 that is computed from ints, as an int, if no step of that can wrap around."""
    match value if value.dtype is I64 and value.stable and value.height < 16 else None:
        case Const(number):
            return Const(number)
        case Op("cast", (inner,)) if inner.dtype is INT:
            return inner
        case Op(name, (left, right)) if name in (*_EXACT, "mod", "floordiv"):
            a, b = _as_int(left, facts), _as_int(right, facts)
            if a is None or b is None or not (name in _EXACT or facts.at_most(ZERO, b, 1)):
                return None
            return op(name, a, b) if fits(span(polynomial(op(name, a, b)), facts.interval)) else None
    return None


def _at_an_end(limit: Reduce) -> Expr:
    """A minimum or maximum with no loop, if its term moves one way along its one axis."""
    long = [(axis, extent) for axis, extent in zip(limit.axes, limit.extents, strict=True) if extent is not ONE]
    if len(long) != 1 or not long[0][1].stable:
        return limit
    ((axis, extent),) = long
    term = substitute(limit.body, {other: ZERO for other in limit.axes if other is not axis})
    ends = extremes(term, axis, ZERO, extent - 1)
    if ends is None:
        return limit
    least, greatest = ends
    return select(extent > 0, greatest if limit.name == "max" else least, identity(limit.name, INT))


def _of_ends(condition: Expr, limits: dict[Expr, Reduce], facts: Facts) -> Expr:
    """A condition on a limit in a form that gives facts, if the case of no elements needs no test of its own."""
    for var in limits.keys() & condition.free:
        match _at_an_end(limits[var]):
            case Op("select", (some, end, nothing)) if len(limits.keys() & condition.free) == 1:
                plain, empty = (substitute(condition, {var: value}) for value in (end, nothing))
                if fits(span(polynomial(end), facts.interval)) and facts.assume(~some).proves(plain & empty):
                    return plain
    return condition


def _always(condition: Expr, limits: dict[Expr, Reduce], facts: Facts) -> bool:
    """Whether a lower bound on a minimum, or an upper bound on a maximum, is sure to hold."""
    if not (isinstance(condition, Op) and condition.name in ("lt", "le")):
        return False
    for side, other, name in zip(condition.args, reversed(condition.args), ("max", "min"), strict=True):
        if (limit := limits.get(side)) is not None and limit.name == name and side not in other.free:
            of_none, of_each = (substitute(condition, {side: term}) for term in (identity(name, INT), limit.body))
            return facts.proves(of_none) and facts.over(limit.axes, limit.extents).proves(of_each)
    return False
