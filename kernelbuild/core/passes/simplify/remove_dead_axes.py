"""Takes out of reductions and temporaries the axes that nothing varies along."""

from __future__ import annotations

from collections import Counter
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
    Reduce,
    Stmt,
    Var,
    fold,
)
from kernelbuild.core.ir.walk import (
    bodies,
    rewrite_statements,
    statements,
    substitute,
)
from kernelbuild.core.passes.simplify.axes import dead_axes, rewrite_reductions, without_axis
from kernelbuild.core.transform import BodyPass, Unit

_IDEMPOTENT = ("min", "max", "fmin", "fmax", "and", "or")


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
