"""Takes what the sides of a branch have in common out of it, so that the rest can become selects."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, rewrite_outermost
from kernelbuild.core.ir import Assign, Body, Check, Const, If, Let, Load, Stmt, Store, Var
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class MergeStores(BodyPass):
    """Store once after a branch whose sides end by storing to the same element.

    if p: check(k < n); a[k] = x            check(k < n)
    elif q: check(k < n); a[k] = y    =>    if p: t = x elif q: t = y else: t = z
    else: check(k < n); a[k] = z            a[k] = t

    Where several sides store and another does not, that one writes back what is there, if nobody else can see it.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not effects(stmt).writes:
                return (stmt,)
            if not (isinstance(stmt, If) and stmt.then and stmt.otherwise) or stmt.versioned:
                return None
            if (merged := _merged(stmt, facts, unit)) is None:
                return (descend(stmt, facts, lambda inner, held: rewrite_outermost(inner, held, visit)),)
            return rewrite_outermost(merged, facts, visit)

        return rewrite_outermost(body, unit.facts, visit)


def _merged(branch: If, facts: Facts, unit: Unit) -> Body | None:
    first = branch.then[0]
    if isinstance(first, Check) and first == branch.otherwise[0]:
        return first, replace(branch, then=branch.then[1:], otherwise=branch.otherwise[1:])
    ends = _last_stores((branch,))
    stores = [store for store in ends if store]
    if len(stores) < 2:
        return None
    place = Load(stores[0].buffer, stores[0].indices)
    if any(Load(store.buffer, store.indices) is not place or store.mask is not None for store in stores):
        return None
    if not all(index.stable for index in place.indices) or not local_symbols([branch]).isdisjoint(place.free):
        return None
    cell = unit.names.var(place.buffer.name, place.dtype, "cell")
    start: Load | Const = Const(0, cell.dtype)
    if len(stores) < len(ends):
        is_own = unit.memory.roots(place.buffer).isdisjoint(unit.memory.shared) and facts.depths.keys() <= place.free
        # A side that keeps the old value must not have changed it on the way.
        stays = not unit.memory.any_alias(effects(*_redirected((branch,), cell)).writes, [place.buffer], facts)
        if not (is_own and stays and unit.memory.holds(place.buffer, place.indices, facts)):
            return None
        start = place
    return Let(cell, start, at=branch.at), *_redirected((branch,), cell), replace(stores[0], value=cell)


def _end(body: Body) -> int:
    """Where the last statement is, apart from assignments that a store may follow as well as precede; or -1."""
    plain = [isinstance(stmt, Assign | Let) and not effects(stmt).reads for stmt in body]
    return next((at for at in reversed(range(len(body))) if not plain[at]), -1)


def _last_stores(body: Body) -> list[Store | None]:
    """For each way through some branches, the store that it ends with."""
    match body[at] if (at := _end(body)) >= 0 else None:
        case Store() as store:
            return [store]
        case If(_, then, otherwise, versioned=False):
            return [*_last_stores(then), *_last_stores(otherwise)]
    return [None]


def _redirected(body: Body, cell: Var) -> Body:
    match body[at] if (at := _end(body)) >= 0 else None:
        case Store() as store:
            return (*body[:at], Assign(cell, store.value, at=store.at), *body[at + 1 :])
        case If(_, then, otherwise, versioned=False) as inner:
            inner = replace(inner, then=_redirected(then, cell), otherwise=_redirected(otherwise, cell))
            return (*body[:at], inner, *body[at + 1 :])
    return body
