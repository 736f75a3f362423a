"""Keeps the error of a long sum from growing with its length."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.ir import (
    ZERO,
    Assign,
    Body,
    Const,
    For,
    If,
    Let,
    Stmt,
    Var,
    op,
)
from kernelbuild.core.ir.walk import (
    clone,
    free_symbols,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substituter,
)
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.sums import accumulates, add_compensated
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class BlockSums(BodyPass):
    """Add up an accurate sum in short blocks, and add the blocks with compensation for rounding.

    The error then does not grow with the length, and the inner loop is a plain sum that can be vectorised.
    """

    optional = False
    knows_launches = True

    terms: int = 16
    """How many terms one lane of one register adds in a block: as many as in NumPy."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        errors: dict[Var, Var] = {}
        plans = unit.analysis(vector_loops)
        tiled = {
            stmt.var
            for tile in statements(body)
            if isinstance(tile, For) and tile.kind == "vector"
            for stmt in tile.body
            if isinstance(stmt, For)
        }

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For):
                return (stmt,)
            outside = free_symbols([stmt])
            cells = [s.var for s in stmt.body if isinstance(s, Assign) and s.var in outside and accumulates(s.value)]
            plan = plans.get(stmt.var)
            if not cells:
                # Blocks make the sums in it look deeper than its other loops, which must not change the choice.
                if isinstance(plan, VectorPlan) and stmt.kind != "vector" and plan.loop.body != stmt.body:
                    return (replace(stmt, hints=replace(stmt.hints, vectors=plan.copies)),)
                return (stmt,)
            length = self.terms * (plan.lanes * plan.copies if isinstance(plan, VectorPlan) else 1)
            errors.update({cell: unit.names.like(cell) for cell in cells if cell not in errors})
            blocks = _in_blocks(stmt, {cell: errors[cell] for cell in cells}, length, unit)
            if stmt.var not in tiled:
                return (blocks,)
            # The errors of a register tile live in memory, which a short sum should not pay for.
            short = distance(stmt.start, stmt.stop) <= length
            return (If(short, clone([stmt], unit.names), (blocks,), at=stmt.at),)

        def declare(stmt: Stmt) -> Body:
            if isinstance(stmt, Let) and stmt.var in errors:
                return (stmt, Let(errors[stmt.var], Const(0, stmt.var.dtype), at=stmt.at))
            return (stmt,)

        return rewrite_statements(rewrite_statements(body, visit), declare)


def _in_blocks(loop: For, errors: dict[Var, Var], length: int, unit: Unit) -> For:
    names, at = unit.names, loop.at
    block = names.var("block")
    partials = {cell: names.like(cell) for cell in errors}
    body = rewrite_expressions(loop.body, substituter(partials))
    start = loop.start + block * length
    steps: list[Stmt] = [Let(partial, Const(0, partial.dtype), at=at) for partial in partials.values()]
    steps.append(replace(loop, start=start, stop=op("min", start + length, loop.stop), body=body))
    for cell, error in errors.items():
        steps += add_compensated(cell, error, partials[cell], names, at)
    return For(block, ZERO, (distance(loop.start, loop.stop) + (length - 1)) // length, tuple(steps), at=at)
