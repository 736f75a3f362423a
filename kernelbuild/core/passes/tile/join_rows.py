"""Treats rows that lie end to end as one."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import ONE, TRUE, ZERO, Body, Expr, For, Kernel, Load, Op, View, op, select
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import free_symbols, substitute, transformer
from kernelbuild.core.passes.linearise.flatten_accesses import stretched
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import lies_in_lanes
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class JoinRows(Tactic):
    """Run an elementwise pair of loops as one long row when the strides allow, so that short rows still fill vectors.

    for i in range(0, n):                   for i in range(0, select(stride == m, 1, n)):
        for j in range(0, m): ...   =>          for j in range(0, select(stride == m, n * m, m)): ...
    """

    owners = (Kernel,)
    verb, participle = "join", "joined into one row"

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        inner = nest.rectangle
        if not (inner and inner.is_innermost and _row_steps(nest, inner)):
            return "not all its arrays are walked along, row after row"
        apart = not nest.effects.writes or (nest.is_independent and inner.is_independent)
        return None if apart else "its iterations are not independent"

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        # The lanes of an outer loop cannot each have a view.
        return None if self.why_not(nest, unit) or lies_in_lanes(nest, unit) else 1

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        assert nest.rectangle
        outer, inner, steps = nest.loop, nest.rectangle.loop, _row_steps(nest, nest.rectangle)
        height, width = (op("max", distance(loop.start, loop.stop), 0) for loop in (outer, inner))
        joined: Expr = TRUE
        for step in dict.fromkeys(steps.values()):
            joined &= op("eq", step, width)
        shape = simplify(select(joined, op("min", height, 1), height)), simplify(select(joined, height * width, width))
        row, column = unit.names.var("row"), unit.names.var("column")
        views = {place: unit.names.like(place.buffer) for place in steps}
        body = _through(inner.body, {place: Load(view, (row, column)) for place, view in views.items()})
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


def _row_steps(nest: LoopNest, inner: LoopNest) -> dict[Load, Expr]:
    """How far apart the rows of each array lie, if the two loops' variables do nothing but walk along them."""
    axes, steps = {nest.var, inner.var}, dict[Load, Expr]()
    for access in inner.accesses:
        place = Load(access.buffer, access.indices)
        if not (inner.varying - axes).isdisjoint(place.free) or not all(index.stable for index in place.indices):
            return {}
        if not axes.isdisjoint(place.free):
            offset = simplify(_linear(nest.memory.offset(place.buffer, place.indices)))
            step = slope(offset, nest.var)
            if slope(offset, inner.var) is not ONE or step is None or step is ZERO:
                return {}
            steps[place] = step
    rest = _through(inner.loop.body, {place: Load(place.buffer, [ZERO] * len(place.indices)) for place in steps})
    return steps if axes.isdisjoint(free_symbols(rest)) and len({x.buffer for x in steps}) == len(steps) else {}


def _through(body: Body, places: dict[Load, Load]) -> Body:
    return redirect(body, [x.buffer for x in places], lambda buffer, at: places.get(Load(buffer, at), Load(buffer, at)))


def _linear(offset: Expr) -> Expr:
    return transformer(lambda node: stretched(*node.args) if isinstance(node, Op) and node.name == "stretch" else node)(
        offset
    )
