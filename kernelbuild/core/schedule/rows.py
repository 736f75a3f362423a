"""Treats rows that lie end to end as one."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import is_independent, only_loop
from kernelbuild.core.analysis.polynomial import slope
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import ONE, TRUE, ZERO, Body, Expr, For, Kernel, Load, Op, Stmt, View, op, select
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import free_symbols, substitute, transformer
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.flatten import stretched
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True)
class JoinRows(BodyPass):
    """Run an elementwise pair of loops as one long row when the strides allow, so that short rows still fill vectors.

    for i in range(0, n):                   for i in range(0, select(stride == m, 1, n)):
        for j in range(0, m): ...   =>          for j in range(0, select(stride == m, n * m, m)): ...
    """

    owners = (Kernel,)
    tunable = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or (inner := only_loop(stmt, facts)) is None or effects(*inner.body).loops:
                return (stmt,)
            within = facts.within(stmt.var, stmt.start, stmt.stop)
            apart = is_independent(stmt, facts, unit.memory) and is_independent(inner, within, unit.memory)
            return (self.join(stmt, inner, unit) if apart or not effects(stmt).writes else None) or (stmt,)

        return rewrite_innermost(body, unit.facts, visit)

    def join(self, outer: For, inner: For, unit: Unit) -> Body | None:
        axes, local = {outer.var, inner.var}, local_symbols(inner.body)
        steps: dict[Load, Expr] = {}
        for access in accesses(inner.body):
            place = Load(access.buffer, access.indices)
            if not local.isdisjoint(place.free) or not all(index.stable for index in place.indices):
                return None
            if not axes.isdisjoint(place.free):
                offset = simplify(_linear(unit.memory.offset(place.buffer, place.indices)))
                step = slope(offset, outer.var)
                if slope(offset, inner.var) is not ONE or step is None or step is ZERO:
                    return None
                steps[place] = step
        height, width = (op("max", distance(loop.start, loop.stop), 0) for loop in (outer, inner))
        joined: Expr = TRUE
        for step in dict.fromkeys(steps.values()):
            joined &= op("eq", step, width)
        shape = simplify(select(joined, op("min", height, 1), height)), simplify(select(joined, height * width, width))
        row, column = unit.names.var("row"), unit.names.var("column")
        views = {place: unit.names.like(place.buffer) for place in steps}
        body = redirect(
            inner.body,
            [place.buffer for place in steps],
            lambda buffer, at: (
                Load(views[Load(buffer, at)], (row, column)) if Load(buffer, at) in views else Load(buffer, at)
            ),
        )
        if not steps or not axes.isdisjoint(free_symbols(body)) or len({place.buffer for place in steps}) < len(steps):
            return None
        corner = {outer.var: outer.start, inner.var: inner.start}
        kind: LoopKind = "independent" if effects(inner).writes else "serial"
        return (
            *(
                View(
                    view,
                    at.buffer,
                    substitute(unit.memory.offset(at.buffer, at.indices), corner),
                    shape,
                    (steps[at], ONE),
                )
                for at, view in views.items()
            ),
            For(
                row,
                ZERO,
                shape[0],
                (For(column, ZERO, shape[1], body, kind, hints=inner.hints, at=inner.at),),
                kind,
                at=outer.at,
            ),
        )


def _linear(offset: Expr) -> Expr:
    return transformer(lambda node: stretched(*node.args) if isinstance(node, Op) and node.name == "stretch" else node)(
        offset
    )
