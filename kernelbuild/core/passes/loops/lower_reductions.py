"""Turns reductions into loops."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.ir import (
    Assign,
    Body,
    Expr,
    If,
    Let,
    Op,
    Stmt,
    Var,
    identity,
    op,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    loads,
    map_operands,
    operands,
    outside_reductions,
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
            order = list(range(len(node.axes)))
            if node.order != "sequential":
                order = memory_order(node.axes, [load.indices for load in loads(node.body)])
            axes = {node.axes[at]: unit.names.like(node.axes[at]) for at in order}
            exact = node.order == "accurate" or (node.order == "any" and unit.math == "strict")
            name = "accumulate" if node.name == "add" and node.dtype.is_float and exact else node.name
            term = substitute(node.body, axes)
            add: Stmt = Assign(cell, op(name, cell, term), at=stmt.at)
            match term:
                case Op("select", (needed, own, other)) if other is identity(node.name, node.dtype):
                    if cost(needed, own) - cost(needed) >= self.worth_skipping:
                        add = If(needed, (Assign(cell, op(name, cell, own), at=stmt.at),), at=stmt.at)
            step = self.rewrite((add,), unit)
            loops = nest(list(axes.values()), [node.extents[at] for at in order], step, "serial", stmt.at)
            total = totals[node]
            assert isinstance(total, Var)
            result += [Let(cell, identity(node.name, node.dtype), at=stmt.at), *loops, Let(total, cell, at=stmt.at)]
        return (*result, map_operands(stmt, replacer(totals))) if totals else (stmt,)
