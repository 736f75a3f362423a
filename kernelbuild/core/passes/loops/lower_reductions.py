"""Turns reductions into loops."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    BOOL,
    ZERO,
    Assign,
    Block,
    Body,
    Exit,
    Expr,
    For,
    If,
    Let,
    Op,
    Reduce,
    Stmt,
    Var,
    cast,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    loads,
    map_operands,
    operands,
    outside_reductions,
    reductions,
    replacer,
    rewrite_statements,
    substitute,
)
from kernelbuild.core.passes.loops.lower_maps import memory_order
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class LowerReductions(BodyPass):
    """Lower each reduction to an accumulator and loops.

    s = reduce('add', 'accurate', (a[k] for k in range(n)))     s: cell = 0.0
                                                            =>  for k in range(0, n): s = accumulate(s, a[k])
    """

    optional = False

    worth_skipping: int = 40
    """The least work in a masked term that is worth a branch."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_statements(body, lambda stmt: self.lower(stmt, unit))

    def lower(self, stmt: Stmt, unit: Unit) -> Body:
        _, outermost = outside_reductions(*operands(stmt), enter=lambda node: not node.stable)
        result: list[Stmt] = []
        totals: dict[Expr, Expr] = {}
        for node in outermost:
            cell, totals[node] = unit.names.var("total", node.dtype, "cell"), unit.names.var("total", node.dtype)
            test = None if unit.context.capabilities.grid else _sought(node)
            loops = (
                self.accumulate(node, cell, stmt.at, unit)
                if test is None
                else self.search(node, test, cell, stmt.at, unit)
            )
            total = totals[node]
            assert isinstance(total, Var)
            result += [Let(cell, identity(node.name, node.dtype), at=stmt.at), *loops, Let(total, cell, at=stmt.at)]
        return (*result, map_operands(stmt, replacer(totals))) if totals else (stmt,)

    def accumulate(self, node: Reduce, cell: Var, at: Position | None, unit: Unit) -> Body:
        order = list(range(len(node.axes)))
        if node.order != "sequential":
            order = memory_order(node.axes, [load.indices for load in loads(node.body)])
        axes = {node.axes[at]: unit.names.like(node.axes[at]) for at in order}
        exact = node.order == "accurate" or (node.order == "any" and unit.math == "strict")
        name = "accumulate" if node.name == "add" and node.dtype.is_float and exact else node.name
        term = substitute(node.body, axes)
        add: Stmt = Assign(cell, op(name, cell, term), at=at)
        match term:
            case Op("select", (needed, own, other)) if other is identity(node.name, node.dtype):
                if cost(needed, own) - cost(needed) >= self.worth_skipping:
                    add = If(needed, (Assign(cell, op(name, cell, own), at=at),), at=at)
        step = self.rewrite((add,), unit)
        return nest(list(axes.values()), [node.extents[at] for at in order], step, "serial", at)

    def search(self, node: Reduce, test: Expr, cell: Var, at: Position | None, unit: Unit) -> Body:
        (extent,), label, position = node.extents, unit.names.fresh("found"), unit.names.like(node.axes[0])
        passes = Let(unit.names.var("passes", BOOL), substitute(test, {node.axes[0]: position}), at=at)
        stop = If(passes.var, (Assign(cell, cast(position, node.dtype), at=at), Exit(label, at=at)), at=at)
        loop = For(position, ZERO, extent, (*self.lower(passes, unit), stop), at=at)
        return Assign(cell, select(extent > 0, cast(extent, node.dtype), cell), at=at), Block(label, (loop,), at=at)


def _sought(node: Reduce) -> Expr | None:
    """The test, if a reduction asks for the first position that passes one, and would not search down a column."""
    if (node.name, node.order, len(node.axes)) != ("min", "sequential", 1):
        return None
    body = node.body.args[0] if isinstance(node.body, Op) and node.body.name == "cast" else node.body
    match body:
        case Op("select", (test, position, other)) if position is node.axes[0] and other is node.extents[0]:
            own = {position, *(axis for inner in reductions(test) for axis in inner.axes)}
            lasts = (load.indices[-1] for load in loads(test) if position in load.free)
            return None if any(last.free and own.isdisjoint(last.free) for last in lasts) else test
    return None
