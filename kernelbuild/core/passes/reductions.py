"""Passes that take work out of reductions and temporaries: axes that nothing varies along, and invariant factors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import (
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Expr,
    If,
    Load,
    Map,
    Op,
    Reduce,
    Stmt,
    Var,
    cast,
    fold,
    identity,
    select,
)
from kernelbuild.core.ir.walk import (
    bodies,
    loads,
    map_operands,
    operands,
    reductions,
    rewrite_statements,
    statements,
    substitute,
    transformer,
)
from kernelbuild.core.passes.base import BodyPass, Unit

_IDEMPOTENT = ("min", "max", "fmin", "fmax", "and", "or")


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


@dataclass(frozen=True)
class RemoveDeadAxes(BodyPass):
    """Drop the axes of reductions and temporaries that have one element, or along which nothing varies.

        for [i, j] in each(n, m): t[i, j] = exp(a[i])        =>     for [i] in each(n): t[i] = exp(a[i])
        reduce('max', (t[i, j] for i in range(n) for j in range(m)))    =>    reduce('max', (t[i] for i in range(n)))

    A sum does depend on the length of such an axis, and is left to `simplify-reductions`.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def change(node: Reduce, facts: Facts, stmt: Stmt) -> Expr:
            single = (axis for axis, extent in zip(node.axes, node.extents, strict=True) if extent is ONE)
            repeated = (axis for axis, _ in dead_axes(node, facts) if node.name in _IDEMPOTENT)
            for axis in (*single, *repeated):
                unit.remark(stmt.at, "an axis that changes nothing was taken out of a reduction")
                result = without_axis(node, axis, substitute(node.body, {axis: ZERO}), facts)
                return change(result, facts, stmt) if isinstance(result, Reduce) else result
            return node

        return rewrite_reductions(self.narrow(body, unit), unit.facts, change)

    def narrow(self, body: Body, unit: Unit) -> Body:
        """Store once what one statement would repeat along an axis of a temporary."""
        maps = [stmt for stmt in statements(body) if isinstance(stmt, Map) and len(stmt.stores) == 1]
        if all(set(stmt.axes) <= stmt.stores[0].value.free for stmt in maps):
            return body
        shapes = temporaries(body)
        writers = Counter(buffer for stmt in statements(body) if not bodies(stmt) for buffer in effects(stmt).writes)
        dropped: dict[Buffer, set[int]] = {}

        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, Map) or len(stmt.stores) > 1 or stmt.stores[0].mask is not None:
                return (stmt,)
            store, ranges = stmt.stores[0], dict(zip(stmt.axes, stmt.extents, strict=True))
            if store.buffer not in shapes or writers[store.buffer] > 1 or store.buffer in store.value.free:
                return (stmt,)
            dead = {
                at: axis
                for at, (axis, extent) in enumerate(zip(store.indices, shapes[store.buffer], strict=True))
                if isinstance(axis, Var) and axis in ranges and axis not in store.value.free
                if sum(axis in index.free for index in store.indices) == 1
                if facts.simplify(extent) is facts.simplify(ranges[axis])
            }
            if not dead:
                return (stmt,)
            unit.remark(stmt.at, "stored once, and not along each axis that it is broadcast to")
            dropped[store.buffer] = set(dead)
            wanted = facts.simplify(fold("and", [ranges.pop(axis) > 0 for axis in dead.values()], TRUE))
            stmt = replace(stmt, axes=tuple(ranges), extents=tuple(ranges.values()))
            return (stmt,) if wanted is TRUE else (If(wanted, (stmt,), at=stmt.at),)

        def kept(buffer: Buffer, items: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple(item for at, item in enumerate(items) if at not in dropped[buffer])

        def allocate(stmt: Stmt) -> Body:
            if isinstance(stmt, Allocate) and stmt.buffer in dropped:
                return (replace(stmt, shape=kept(stmt.buffer, stmt.shape)),)
            return (stmt,)

        body = rewrite_statements(rewrite_innermost(body, unit.facts, visit), allocate)
        return redirect(body, dropped, lambda buffer, indices: Load(buffer, kept(buffer, indices)))


@dataclass(frozen=True)
class SimplifyReductions(BodyPass):
    """Multiply where a sum repeats a term, and take out of a sum the factors that do not vary in it.

        reduce('add', (x for k in range(n)))            =>      x * n
        reduce('add', (a[k] * x for k in range(n)))     =>      reduce('add', (a[k] for k in range(n))) * x

    Both are exact for integers. For floats the first only rounds less, so it needs `math` not to be strict. The second
    can turn a NaN into an infinity, and needs it to be fast.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def change(node: Reduce, facts: Facts, stmt: Stmt) -> Expr:
            if node.name != "add" or (node.dtype.is_float and (unit.math == "strict" or node.order == "sequential")):
                return node
            for axis, extent in dead_axes(node, facts):
                unit.remark(stmt.at, "a sum of equal terms became a product")
                result = without_axis(node, axis, node.body * cast(extent, node.dtype), facts)
                return change(result, facts, stmt) if isinstance(result, Reduce) else result
            if node.dtype.is_float and unit.math != "fast":
                return node
            factors = list(_factors(node.body))
            outside = [
                one for one in factors if one.free.isdisjoint(node.axes) and _may_precede(one, node, facts, unit)
            ]
            if not 0 < len(outside) < len(factors):
                return node
            unit.remark(stmt.at, "factors that do not vary were taken out of a sum")
            inside = fold("mul", (one for one in factors if one not in outside), ONE)
            return fold("mul", (node.with_args((inside, *node.extents)), *outside), ONE)

        return rewrite_reductions(body, unit.facts, change)


def _factors(term: Expr) -> Iterator[Expr]:
    if isinstance(term, Op) and term.name == "mul":
        yield from (factor for operand in term.args for factor in _factors(operand))
    else:
        yield term


def _may_precede(factor: Expr, node: Reduce, facts: Facts, unit: Unit) -> bool:
    """Whether a factor can be computed even if the reduction has no terms."""
    in_range = all(unit.memory.holds(load.buffer, load.indices, facts) for load in loads(factor))
    return in_range or all(facts.proves(extent > 0) for extent in node.extents)
