"""Tiles the pairs of loops that no order suits."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis import cost
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import FALSE, ZERO, Body, Const, Expr, For, If, Kernel, Let, Load, Stmt, Store, Var, fold, op
from kernelbuild.core.ir.walk import clone
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.orders import directions_of, may_commute
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit

_MOST_LANES = 8
_SQUARES = 16
"""How many squares lie along the side of a tile."""


@dataclass(frozen=True)
class TileTransposes(Tactic):
    """Visit in square tiles a pair of loops that walks along one array and across another.

    Where they do little but move elements, a vector's worth of rows is done at once, for `transpose-vectors` to find.
    """

    owners = (Kernel,)
    for_long_loops = True
    verb, participle = "tile", "tiled"

    side: int = 32
    budget: int = 12
    """The most code that is repeated for each row of a square."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if nest.rectangle and may_commute(nest, nest.rectangle) else "its iterations are not independent"

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        inner = nest.rectangle
        if not (inner and inner.is_innermost and directions_of(nest.loop, inner.loop)[0]):
            return None
        return self.why_not(nest, unit) or self.side

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        assert nest.rectangle
        unit.remark(nest.at, "tiled, as it reads across rows")
        both = replace(nest.loop, body=(replace(nest.rectangle.loop, kind="independent"),), kind="independent")
        tiles = actions.tile(both, size, size, unit.names)
        if cost.size(nest.rectangle.loop.body) > self.budget or not (lanes := _lanes(nest, nest.rectangle, unit)):
            return (tiles,)
        stores = (stmt for stmt in nest.rectangle.loop.body if isinstance(stmt, Store))
        # Stores that bypass the caches must fill one line after another.
        streams = fold("or", (store.streaming for store in stores if store.streaming is not None), FALSE)
        fits = simplify((nest.trips >= lanes) & (nest.rectangle.trips >= lanes) & ~streams)
        squares = actions.tile(_squares(nest, nest.rectangle, lanes, unit), _SQUARES, _SQUARES, unit.names)
        return (If(fits, (squares,), (tiles,), at=nest.at),)


def _lanes(outer: LoopNest, inner: LoopNest, unit: Unit) -> int:
    """The side of a square that vectors can turn, or 0. Squares may overlap, so nothing that is written may be read."""
    body, done = inner.loop.body, outer.effects
    if not all(isinstance(stmt, Store) or (isinstance(stmt, Let) and stmt.var.role != "cell") for stmt in body):
        return 0
    if unit.memory.any_alias(done.writes, done.reads, outer.facts):
        return 0

    def is_along(place: Load, var: Var) -> bool:
        return slope(simplify(unit.memory.offset(place.buffer, place.indices)), var) is Const(1)

    places = [(Load(use.buffer, use.indices), use.writes) for use in inner.accesses]
    across = [(place, writes) for place, writes in places if inner.var in place.free and not is_along(place, inner.var)]
    if not across or any(writes or not is_along(place, outer.var) for place, writes in across):
        return 0
    lanes = min(unit.machine.lanes(place for place, _ in places), _MOST_LANES)
    return lanes if lanes > 1 and min(x.facts.interval(x.trips)[1] for x in (outer, inner)) >= lanes else 0


def _squares(outer: LoopNest, inner: LoopNest, lanes: int, unit: Unit) -> For:
    """Loops over squares. The last of each row and column overlaps the one before it."""
    row, column, lane = (unit.names.var(name) for name in ("square", "square", "lane"))

    def corner(nest: LoopNest, square: Var) -> Expr:
        return op("min", nest.loop.start + square * lanes, nest.loop.stop - lanes)

    def over(nest: LoopNest, square: Var, stmt: For) -> For:
        return For(square, ZERO, (nest.trips + (lanes - 1)) // lanes, (stmt,), "independent", at=nest.at)

    body = [replace(stmt, streaming=None) if isinstance(stmt, Store) else stmt for stmt in inner.loop.body]
    rows: list[Stmt] = []
    for k in range(lanes):
        rows += clone(body, unit.names, {outer.var: corner(outer, row) + k, inner.var: corner(inner, column) + lane})
    rows.sort(key=lambda stmt: isinstance(stmt, Store))
    return over(outer, row, over(inner, column, For(lane, ZERO, Const(lanes), tuple(rows), "vector", at=inner.at)))
