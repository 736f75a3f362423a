"""Passes that settle how floating-point arithmetic is done: sums in blocks, fused multiply-adds, math functions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    ZERO,
    Assign,
    Body,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Names,
    Op,
    Stmt,
    Var,
    op,
    select,
)
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import (
    clone,
    free_symbols,
    nodes,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substituter,
    transformer,
)
from kernelbuild.core.library import vector_math
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops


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


def accumulates(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "accumulate"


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


def add_compensated(total: Var, error: Var, value: Expr, names: Names, at: Position | None) -> Body:
    """One step of Kahan's summation, on two cells."""
    old, term = names.var("sum", total.dtype), names.var("term", total.dtype)
    lost = (old + term - old) - term
    return (
        Let(old, total, at=at),
        Let(term, value - error, at=at),
        Assign(total, old + term, at=at),
        # Once the sum is infinite there is nothing to correct, and the correction would be NaN.
        Assign(error, select(op("abs", lost) < inf, lost, 0), at=at),
    )


def _is_product(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "mul"


@dataclass(frozen=True)
class ContractProducts(BodyPass):
    """Turn `a * b + c` into one fused multiply-add. A difference of two products is left alone, so that it can be 0."""

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def contract(node: Expr) -> Expr:
            match node:
                case Op("add" | "accumulate", (a, b)) if node.dtype.is_float and (_is_product(a) or _is_product(b)):
                    return op("fma", *b.args, a) if _is_product(b) else op("fma", *a.args, b)
                case Op("sub", (a, b)) if node.dtype.is_float and _is_product(a) != _is_product(b):
                    # What is left of a product when its own whole part is taken away must not be negative.
                    if _is_product(a) and a in nodes(b, enter=lambda part: a.free <= part.free):
                        return node
                    return op("fma", *a.args, -b) if _is_product(a) else op("fma", -b.args[0], b.args[1], a)
            return node

        wanted = unit.instruction_set.fma and unit.math != "strict"
        return rewrite_expressions(body, transformer(contract)) if wanted else body


def _without_root(node: Expr) -> Expr:
    """`abs(z) ** 2` is a sum of squares. An infinite part makes it infinite, even beside NaN."""
    match node:
        case Op("mul", (Op("hypot", (x, y)) as length, other)) if other is length and node.dtype.bits > 16:
            return select(op("eq", op("abs", x), inf) | op("eq", op("abs", y), inf), Const(inf, x.dtype), x * x + y * y)
    return node


@dataclass(frozen=True)
class ExpandMath(BodyPass):
    """Replace calls such as `exp` by the math library's straight-line code, which vectorises."""

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def expand(node: Expr) -> Expr:
            if isinstance(node, Op) and node.name in MATH:
                found = vector_math.expand(node.name, node.args, unit.instruction_set.fma)
                return node if found is None else found
            return node

        if unit.math != "strict":
            body = rewrite_expressions(body, transformer(_without_root))
        return rewrite_expressions(body, transformer(expand)) if unit.instruction_set.vector_bits else body
