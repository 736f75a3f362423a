"""Finds the innermost loops that step from row to row of an array, again and again, where no loop order would help."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kernelbuild.core.analysis.dependence import Access
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import each, inside
from kernelbuild.core.ir import Body, Const, Expr, For, Var, While
from kernelbuild.core.ir.walk import bodies
from kernelbuild.core.rewrite.polynomial import slope

_FEW_TRIPS = 8

Path = tuple[LoopNest | None, ...]
"""Loops, each inside the one before. None stands for a `while` loop."""


def paths(body: Body, facts: Facts, memory: Memory, around: Path = ()) -> Iterator[Path]:
    """The way to each innermost loop of the fast paths."""
    for stmt, known in each(body, facts) if not facts.general else ():
        if not effects(stmt).loops:
            continue
        path = around
        if isinstance(stmt, For | While):
            path += (LoopNest(stmt, known, memory) if isinstance(stmt, For) else None,)
            if not effects(*stmt.body).loops:
                yield path
        for inner, held in zip(bodies(stmt), inside(stmt, known), strict=True):
            yield from paths(inner, held, memory, path)


def is_long(nest: LoopNest | None) -> bool:
    return nest is None or nest.facts.interval(nest.trips)[1] > _FEW_TRIPS


def depth(path: Path) -> int:
    return sum(map(is_long, path))


def _steps_by_one(index: Expr, var: Var) -> bool:
    step = slope(index, var) if index.stable else None
    return isinstance(step, Const) and abs(step.value) == 1


@dataclass(frozen=True)
class Walk:
    """An access that its loop moves by one along an `axis` other than the last, and along no other."""

    around: Path
    nest: LoopNest
    access: Access
    axis: int

    @property
    def is_field(self) -> bool:
        """Whether it takes one fixed part of each row, as `points[i, 0]` does."""
        return isinstance(self.access.indices[-1], Const)

    @property
    def suits_vectors(self) -> bool:
        return not isinstance(self.nest.sharing, str)

    @property
    def is_repeated(self) -> bool:
        """Whether the loops around it come back to the same elements."""
        loops = [nest for nest in (*self.around, self.nest) if is_long(nest)]
        if self.is_field:
            # Short rows share their cache lines, so only as many passes as there are in all pairs make up for a copy.
            loops = [nest for nest in loops if nest and _follows_sizes(nest)]
        moving = sum(not isinstance(index, Const) for index in self.access.indices)
        return len(loops) > moving

    @property
    def lies_in_product(self) -> bool:
        return any(nest and nest.product for nest in self.around)

    @cached_property
    def is_served(self) -> bool:
        """Whether it lies in a product, or in a loop that reads the array well as the innermost or as the lanes."""
        if self.lies_in_product:
            return True
        return any(nest and self._is_served_by(nest, self.around[at + 1 :]) for at, nest in enumerate(self.around))

    def _is_served_by(self, outer: LoopNest, between: Path) -> bool:
        own = outer.varying - {nest.var for nest in between if nest}
        alike = (nest and own.isdisjoint(nest.loop.start.free | nest.loop.stop.free) for nest in (*between, self.nest))
        if not is_long(outer) or not all(alike):
            return False
        if self.is_field or (not self.suits_vectors and not any(outer.var in x.free for x in self.access.indices)):
            return outer.is_independent
        only = outer.around is not None or not self.suits_vectors
        return only and _steps_by_one(self.access.indices[-1], outer.var) and not isinstance(outer.sharing, str)


def _follows_sizes(nest: LoopNest) -> bool:
    return any(symbol.role == "size" or symbol in nest.facts.depths for symbol in nest.trips.free)


def walks(path: Path) -> Iterator[Walk]:
    """Those of a path's innermost loop."""
    nest = path[-1]
    for access in nest.accesses if nest and is_long(nest) else ():
        assert nest
        moving = [axis for axis, index in enumerate(access.indices) if not nest.varying.isdisjoint(index.free)]
        if len(moving) != 1 or moving[0] == len(access.indices) - 1:
            continue
        index = access.indices[moving[0]]
        if index.free & nest.varying == {nest.var} and _steps_by_one(index, nest.var):
            yield Walk(path[:-1], nest, access, moving[0])
