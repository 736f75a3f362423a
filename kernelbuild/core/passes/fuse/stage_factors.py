"""Computes side by side the factors of a product that must itself be taken in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells, carriers, cell_steps
from kernelbuild.core.analysis.cost import cost, size
from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.analysis.sharing import sharing
from kernelbuild.core.ir import Allocate, Assign, Body, Const, For, Let, Load, Stmt, Store, Symbol, Var, op
from kernelbuild.core.ir.walk import clone, free_symbols, statements
from kernelbuild.core.schedule.actions import split, trips, why_not_count
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class StageFactors(BodyPass):
    """Put a block of costly factors in an array, which threads and vectors can fill, and then multiply them in order.

    for i in range(0, n):               for tile in ...:
        p = p * exp(a[i])       =>          for i in range(first, end): t[i - first] = exp(a[i])
                                            for i in range(first, end): p = p * t[i - first]
    """

    length: int = 1 << 16
    """The most factors in a block."""
    code: int = 16
    """The least code for a factor. The processor computes cheaper ones while it waits for the last product."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For) or facts.general:
                return None
            products = [cell for cell in carried_cells(stmt) if isinstance(cell, Var) and _has_one_factor(stmt, cell)]
            if not products:
                inner = any(_multiplies(loop) for loop in statements(stmt.body) if isinstance(loop, For))
                return None if inner and isinstance(sharing(stmt, facts, unit.memory), str) else (stmt,)
            costly = size(stmt.body) - _indexing(stmt) >= self.code or effects(*stmt.body).loops
            if not costly or facts.interval(trips(stmt))[1] < 16 or why_not_count(stmt, facts):
                return (stmt,)
            return self.stage(stmt, products, facts, unit)

        return body if unit.math == "fast" else rewrite_outermost(body, unit.facts, visit)

    def stage(self, loop: For, products: list[Var], facts: Facts, unit: Unit) -> Body | None:
        names, at = unit.names, loop.at
        tiles = replace(split(loop, self.length, names), kind="serial")
        (block,) = tiles.body
        assert isinstance(block, For)
        own = {cell: names.like(cell) for cell in products}
        factors = {cell: names.buffer("factors", cell.dtype) for cell in products}
        place = (facts.simplify(loop.var - block.start),)
        body = (
            *(Let(own[cell], Const(1, cell.dtype), at=at) for cell in products),
            *clone(loop.body, names, own),
            *(Store(factors[cell], place, own[cell], at=at) for cell in products),
        )
        filling = replace(block, body=body)
        if isinstance(sharing(filling, facts.within(tiles.var, tiles.start, tiles.stop), unit.memory), str):
            return None
        steps = tuple(Assign(cell, cell * Load(factors[cell], place), at=at) for cell in products)
        multiplying = clone([For(loop.var, block.start, block.stop, steps, at=at)], names)
        unit.remark(at, "its factors are computed in parallel, and multiplied in order")
        room = facts.simplify(op("min", trips(loop), self.length))
        allocations = (Allocate(buffer, (room,), at=at) for buffer in factors.values())
        return (*allocations, replace(tiles, body=(filling, *multiplying)))


def _multiplies(loop: For) -> bool:
    return any(_has_one_factor(loop, cell) for cell in carried_cells(loop))


def _has_one_factor(loop: For, cell: Symbol) -> bool:
    """Whether an iteration multiplies a float by one value at most, and does nothing else with it."""
    steps = cell_steps(loop, cell) if cell.dtype.is_float else None
    if steps is None or [step.name for step in steps] != ["mul"]:
        return False
    return carriers(loop, cell).isdisjoint(free_symbols([stmt for stmt in loop.body if effects(stmt).loops]))


def _indexing(loop: For) -> int:
    """The cost of its indices, which mostly do not vary, and do not wait for the product if they do."""
    return cost(*(index for use in accesses(loop.body) for index in use.indices if index.stable))
