"""Removes what no result, argument or check depends on."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.ir import (
    Allocate,
    Assign,
    Body,
    Drop,
    Expr,
    Fetch,
    For,
    If,
    Keep,
    Let,
    Map,
    Point,
    Pointer,
    Routine,
    Stmt,
    Store,
    Symbol,
    View,
)
from kernelbuild.core.ir.walk import bodies, operands, rewrite_statements, statements
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class RemoveDeadCode(BodyPass):
    """Drop the variables and buffers that nothing reads, with the statements that fill them. Checks always stay."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        results = unit.owner.results if isinstance(unit.owner, Routine) else ()
        while (swept := _sweep(body, results)) != body:
            body = swept
        return body


def _subject(stmt: Stmt, temporaries: set[Symbol]) -> Symbol | None:
    """The one symbol that a statement exists to serve, if it has no other effect."""
    match stmt:
        case Let(var) | Assign(var):
            return var
        case Allocate(buffer) | View(buffer) | Pointer(buffer) | Point(buffer) | Fetch(buffer):
            return buffer
        case Store(buffer) | Keep(buffer) | Drop(buffer) if buffer in temporaries:
            return buffer
    return None


def _sweep(body: Body, results: tuple[Symbol, ...]) -> Body:
    temporaries: set[Symbol] = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate)}
    needs: dict[Symbol | None, list[Expr]] = defaultdict(list)
    for stmt in statements(body):
        if isinstance(stmt, Map):
            for store in stmt.stores:
                needs[_subject(store, temporaries)] += [*operands(store), *stmt.extents]
        else:
            needs[_subject(stmt, temporaries)] += operands(stmt)
    live: set[Symbol | None] = {None, *results}
    pending = list(live)
    while pending:
        for expr in needs[pending.pop()]:
            pending += expr.free - live
            live |= expr.free

    def keep(stmt: Stmt) -> Body:
        if isinstance(stmt, Map):
            stores = tuple(store for store in stmt.stores if _subject(store, temporaries) in live)
            if stores == stmt.stores:
                return (stmt,)
            return (replace(stmt, stores=stores),) if stores else ()
        if isinstance(stmt, For | If) and not any(bodies(stmt)):
            return ()
        return (stmt,) if _subject(stmt, temporaries) in live else ()

    return rewrite_statements(body, keep)
