"""Frees loops of the variables that only outlive them, and so seem to tie each iteration to the one before."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells, cell_accumulators
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import Iterations, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.lifetimes import is_entered, overwrites, unread_copies
from kernelbuild.core.analysis.scopes import rewrite_each_block, rewrite_outermost
from kernelbuild.core.ir import INT, Assign, Body, Const, Expr, For, If, Let, Stmt, Var, op
from kernelbuild.core.ir.walk import (
    clone,
    exported,
    free_symbols,
    in_order,
    nodes,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.dead_code import RemoveDeadCode
from kernelbuild.core.passes.forward import ForwardValues
from kernelbuild.core.passes.promote import if_it_runs
from kernelbuild.core.passes.simplify import Simplify
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True)
class SettleCells(BodyPass):
    """Drop the values of variables that no one reads, and work out those that follow from a loop's bounds.

        for i in range(0, n):                       for i in range(0, n):
            k: cell = earlier_k                         k: cell = 0
            for j in range(0, m): k = j; ...    =>      for j in range(0, m): ...
            b[i] = k; earlier_k = k                     b[i] = m - 1

    The guard of a fast path has established that such a loop makes a trip.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        # Each change may show the next, when it has been tidied.
        while (settled := self.once(body, unit)) != body:
            body = settled
            for tidy in (ForwardValues(), Simplify(), RemoveDeadCode()):
                body = tidy.rewrite(body, unit)
        return body

    def once(self, body: Body, unit: Unit) -> Body:
        unread = unread_copies(body, unit.facts, is_entered)
        values: dict[Var, set[Expr]] = defaultdict(set)
        for stmt in statements(body):
            if isinstance(stmt, Let | Assign) and stmt.var.role == "cell":
                values[stmt.var].add(stmt.value)
        declared = local_symbols(body) if values else set()
        single: dict[Expr, Expr] = {cell: own.pop() for cell, own in values.items() if len(own) == 1}
        fixed = {cell: value for cell, value in single.items() if cell in declared and isinstance(value, Const)}

        def visit(stmt: Stmt) -> Body:
            if isinstance(stmt, Let) and stmt.var in unread:
                return (replace(stmt, value=Const(0, stmt.var.dtype)),)
            return (replace(stmt, value=fixed[stmt.value]) if isinstance(stmt, Let) and stmt.value in fixed else stmt,)

        body = rewrite_statements(body, visit) if unread or fixed else body
        if not values:
            return body
        return rewrite_each_block(body, unit.facts, lambda block, facts: _after_loops(_unshared(block, unit), facts))


def _unshared(body: Body, unit: Unit) -> Body:
    """Give a fast path its own copy of each cell that ends with it, which the fallback path would keep alive."""
    for at, stmt in enumerate(body):
        if isinstance(stmt, If) and stmt.versioned and (both := effects(*stmt.then).assigns):
            declared = {symbol for earlier in body[:at] for symbol in exported(earlier) if isinstance(symbol, Var)}
            cells = in_order((both & declared) - free_symbols(body[at + 1 :]))
            own = {cell: unit.names.var(cell.name, cell.dtype, "cell") for cell in cells}
            copies = (Let(copy, cell, at=stmt.at) for cell, copy in own.items())
            fast = (*copies, *rewrite_expressions(stmt.then, substituter(own)))
            body = (*body[:at], replace(stmt, then=fast), *body[at + 1 :]) if own else body
    return body


def _after_loops(body: Body, facts: Facts) -> Body:
    """Move out of each loop the assignments that it never reads, of values that depend on its counter alone."""
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, For) and not facts.general and (moved := _counted(stmt, result)):
            ends = tuple(replace(one, value=substitute(one.value, {stmt.var: stmt.stop - 1})) for one in moved)
            result.append(replace(stmt, body=tuple(one for one in stmt.body if one not in moved)))
            result += if_it_runs(stmt, ends, False, facts)
        else:
            result.append(stmt)
    return tuple(result)


def _counted(loop: For, before: list[Stmt]) -> list[Assign]:
    return [
        stmt
        for stmt in loop.body
        if isinstance(stmt, Assign) and stmt.value.stable and stmt.value.free.isdisjoint(local_symbols(loop.body))
        # Another copy of a float's formula might round differently.
        if not (stmt.value.args and any(node.dtype.is_float for node in nodes(stmt.value)))
        if sum(stmt.var in free_symbols([other]) for other in loop.body) == 1 and stmt.var in free_symbols([loop])
        # An exit must leave the variable's scope too.
        if not effects(loop).exits or any(stmt.var in exported(other) for other in before)
    ]


@dataclass(frozen=True)
class PeelLastValues(BodyPass):
    """Run a loop's last iteration on its own, if the others are independent but for what that one overwrites.

    for i in range(0, n):               for i in range(0, n - 1): b[i] = f(a[i])
        x = f(a[i]); b[i] = x   =>      if 0 < n: x = f(a[n - 1]); b[n - 1] = x
    """

    budget: int = 300
    """The most code that a loop may hold and still be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general or not effects(stmt).assigns:
                return (stmt,)
            others = self.without_last_values(stmt, facts, unit) if isinstance(stmt, For) else None
            if others is None:
                return None
            assert isinstance(stmt, For)
            unit.remark(stmt.at, "its last iteration runs on its own, as it sets a variable that is read later")
            last = if_it_runs(stmt, clone(stmt.body, unit.names, {stmt.var: stmt.stop - 1}), False, facts)
            return others, *rewrite_outermost(last, facts, visit)

        return rewrite_outermost(body, unit.facts, visit)

    def without_last_values(self, loop: For, facts: Facts, unit: Unit) -> For | None:
        if effects(loop).exits or effects(loop).host_only:
            return None
        cells = [cell for cell in carried_cells(loop) if isinstance(cell, Var) and overwrites(loop, cell, facts)]
        if not cells or size(loop.body) > self.budget:
            return None
        own = {cell: unit.names.like(cell) for cell in cells}
        declarations = [Let(cell, Const(0, cell.dtype), at=loop.at) for cell in own.values()]
        body = (*declarations, *rewrite_expressions(loop.body, substituter(own)))
        others = replace(loop, stop=simplify(op("max", loop.stop, INT.limits[0] + 1) - 1), body=body)
        free = loop.kind != "serial" or next(Iterations(loop, facts, unit.memory).carried(), None) is None
        return others if free and cell_accumulators(others, unit.math) is not None else None
