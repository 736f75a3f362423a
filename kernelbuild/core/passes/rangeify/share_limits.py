"""Finds the least and the greatest element of an index array once, however often it is used."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeGuard

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each
from kernelbuild.core.ir import I64, INT, Body, Expr, For, Let, Op, Reduce, Stmt, Var, While, cast
from kernelbuild.core.ir.walk import map_operands, reductions, replacer, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

Found = dict[Expr, Let]
"""By its spelling, each limit that a variable holds."""


@dataclass(frozen=True)
class ShareLimits(BodyPass):
    """Reuse a minimum or maximum of integers that have not changed, and find it before a loop that leaves them alone.

    for t in range(0, steps):                               high = max(k[i] for i in range(n))
        high = max(k[i] for i in range(n))          =>      for t in range(0, steps):
        check(high < m)                                         check(high < m)
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _block(body, unit.facts, {}, unit) if any(map(_limits, statements(body))) else body


def is_limit(node: Expr) -> TypeGuard[Reduce]:
    return isinstance(node, Reduce) and node.name in ("min", "max") and node.dtype in (INT, I64)


def _limits(stmt: Stmt) -> list[Reduce]:
    found = reductions(stmt.value) if isinstance(stmt, Let) else []
    return found if len(found) == 1 and is_limit(found[0]) and all(x.stable for x in found[0].free) else []


def _spelling(node: Reduce) -> Expr:
    axes = {axis: Var(f"<axis {at}>") for at, axis in enumerate(node.axes)}
    match term := simplify(substitute(node.body, axes)):
        case Op("cast", (wide,)) if wide.dtype is I64:
            term = wide
    return Reduce(node.name, list(axes.values()), [*map(simplify, node.extents)], term)


def _block(body: Body, facts: Facts, found: Found, unit: Unit) -> Body:
    result: list[Stmt] = []
    for stmt, held in each(body, facts):
        early: list[Stmt] = []
        if isinstance(stmt, For | While):
            _forget(stmt, held, found, unit)
        stmt = descend(stmt, held, lambda inner, known: _block(inner, known, dict(found), unit))
        if isinstance(stmt, For | While):
            early, stmt = _hoisted(stmt, held, unit)
        for item in (*early, stmt):
            result += _shared(item, found, unit)
            _forget(item, held, found, unit)
    return tuple(result)


def _forget(stmt: Stmt, facts: Facts, found: Found, unit: Unit) -> None:
    for spelling, earlier in list(found.items()):
        if unit.memory.any_alias(effects(stmt).writes, effects(earlier).reads, facts):
            del found[spelling]


def _shared(stmt: Stmt, found: Found, unit: Unit) -> Body:
    """The statement, with a variable for the limit in it."""
    if not _limits(stmt):
        return (stmt,)
    (limit,) = _limits(stmt)
    named: Body = ()
    if (spelling := _spelling(limit)) not in found:
        if isinstance(stmt, Let) and stmt.value is limit and stmt.var.stable:
            found[spelling] = stmt
            return (stmt,)
        found[spelling] = Let(unit.names.var(limit.name, limit.dtype), limit, at=stmt.at)
        named = (found[spelling],)
    return *named, map_operands(stmt, replacer({limit: cast(found[spelling].var, limit.dtype)}))


def _hoisted(loop: For | While, facts: Facts, unit: Unit) -> tuple[list[Stmt], For | While]:
    """The limits that can be found before a loop, and the loop without them."""
    candidates = [stmt for stmt in loop.body if isinstance(stmt, Let) and stmt.var.stable and _limits(stmt)]
    varying = local_symbols([loop]) if candidates else set()
    early: list[Stmt] = [
        stmt
        for stmt in candidates
        if varying.isdisjoint(stmt.value.free)
        and not unit.memory.any_alias(effects(loop).writes, effects(stmt).reads, facts)
        # The loop may make no trip, or fail a check, before it comes to these reads.
        and all(unit.memory.holds(use.buffer, use.indices, use.facts(facts)) for use in accesses([stmt]))
    ]
    if not early:
        return [], loop
    unit.remark(early[0].at, "the range of its indices is found once, before the loop")
    return early, replace(loop, body=tuple(stmt for stmt in loop.body if stmt not in early))
