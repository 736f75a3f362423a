"""Ends a loop once nothing in it can change again."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.ir import FALSE, Assign, Block, Body, Exit, Expr, For, If, Let, Op, Stmt, Symbol
from kernelbuild.core.ir.walk import exported, replacer, rewrite_statements
from kernelbuild.core.passes.reorder.speculate_loads import SpeculateLoads
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class StopAtFixedPoints(BodyPass):
    """Leave a loop of masked updates when the mask, which depends on their results alone, has become false.

    for t in range(0, steps):                   for t in range(0, steps):
        x = f(x) if x < 4.0 else x      =>          if not x < 4.0: break
                                                    x = f(x)
    """

    tunable = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or (active := _mask(stmt)) is None:
                return (stmt,)
            unit.remark(stmt.at, "stops when its updates no longer change anything")
            label = unit.names.fresh("settled")
            at = max(at for at, one in enumerate(stmt.body, 1) if not active.free.isdisjoint(exported(one)))
            stop = If(simplify(~active), (Exit(label, at=stmt.at),), at=stmt.at)
            loop = replace(stmt, body=(*stmt.body[:at], stop, *stmt.body[at:]))
            return (Block(label, (loop,), at=stmt.at),)

        stopping = rewrite_statements(body, visit)
        # Behind the exit, a load that is the same in each step would need a mask.
        return body if stopping == body else SpeculateLoads().rewrite(Simplify().rewrite(stopping, unit), unit)


def _mask(loop: For) -> Expr | None:
    """A condition on what a loop carries, without which an iteration leaves all of that as it was."""
    if not all(isinstance(stmt, Let | Assign) for stmt in loop.body):
        return None
    updates = [stmt for stmt in loop.body if isinstance(stmt, Assign)]
    if len(updates) != len(carried_cells(loop)):
        return None
    moving: set[Symbol] = {loop.var}
    olds: dict[Expr, Expr] = {}
    for stmt in loop.body:
        assert isinstance(stmt, Let | Assign)
        # What is read of a cell after its update is not what the iteration began with.
        if stmt.var.role == "cell" or not moving.isdisjoint(stmt.value.free):
            moving.add(stmt.var)
        else:
            olds.setdefault(stmt.value, stmt.var)
    state = {olds.get(stmt.var) for stmt in updates}
    choices = (stmt.value.args[0] for stmt in updates if isinstance(stmt.value, Op) and stmt.value.name == "select")
    for active in conjuncts(next(choices, FALSE)) if None not in state else ():
        if active.stable and moving.isdisjoint(active.free) and not state.isdisjoint(active.free):
            idle = replacer({active: FALSE})
            if all(simplify(idle(stmt.value)) is simplify(idle(olds[stmt.var])) for stmt in updates):
                return active
    return None
