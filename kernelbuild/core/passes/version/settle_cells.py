"""Frees loops of the variables that no one reads, or whose last value follows from the bounds."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.certainty import if_it_runs
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.lifetimes import is_entered, unread_copies
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.ir import Assign, Body, Const, Expr, For, If, Let, Stmt, Var
from kernelbuild.core.ir.walk import (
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
from kernelbuild.core.passes.tidy.forward_values import ForwardValues
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.transform import BodyPass, Unit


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
