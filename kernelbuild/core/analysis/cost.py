"""Rough costs, in cycles of scalar code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    F64,
    Body,
    Call,
    Const,
    Expr,
    For,
    If,
    Launch,
    Load,
    Op,
    Reduce,
    Stmt,
    Store,
    Symbol,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import bodies, nodes, operands, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import is_ring, polynomial

_SLOW = {"div": 6, "sqrt": 8, "floordiv": 12, "mod": 12, "pow": 60}
_FREE = ("rounded", "bitcast", "splat", "ramp", "stretch", "broadcast", "not")

UNKNOWN_TRIPS = 16
"""The guess for a loop whose length depends on data."""

_NOTHING = Const(0, F64)


def node_cost(node: Expr) -> int:
    if isinstance(node, Op):
        return 0 if is_ring(node) or node.name in _FREE else _SLOW.get(node.name, 24 if node.name in MATH else 1)
    return int(isinstance(node, Load | Reduce))


def cost(*roots: Expr, varying: Iterable[Symbol] | None = None) -> int:
    """The cost of computing expressions once. What does not depend on `varying`, if that is given, is free."""
    symbols = None if varying is None else set(varying)
    rare = set[Expr]()

    def counts(node: Expr) -> bool:
        if isinstance(node, Op) and node.name == "rarely":
            rare.add(node.args[1])
        return node not in rare and (symbols is None or not symbols.isdisjoint(node.free))

    return sum(map(node_cost, nodes(*roots, enter=counts)))


def slow_cost(*roots: Expr, varying: Iterable[Symbol], floats_only: bool = False) -> int:
    """The part of `cost` that is divisions, roots and functions."""
    symbols = set(varying)
    changing = nodes(*roots, enter=lambda node: not symbols.isdisjoint(node.free))
    prices = (node_cost(node) for node in changing if node.dtype.is_float or not floats_only)
    return sum(price for price in prices if price > 1)


def size(body: Iterable[Stmt]) -> int:
    """How much code the statements are."""
    everything = list(statements(body))
    return len(everything) + cost(*(operand for stmt in everything for operand in _computed(stmt)))


def _computed(stmt: Stmt) -> list[Expr]:
    """Whether a store bypasses the caches is worked out once, outside its loops."""
    return operands(replace(stmt, streaming=None) if isinstance(stmt, Store) else stmt)


def _share_of_a_word(computed: list[Expr], stores: list[Store]) -> float:
    """Vectors hold several times as many flags and small integers, where those are all that is worked on."""
    found = nodes(*computed)
    places: list[Load | Store] = [*stores, *(node for node in found if isinstance(node, Load))]
    counters = {symbol for place in places for index in place.indices for symbol in index.free}
    if not places or len({place.indices[-1:] for place in places}) > 1 or any(x.role == "cell" for x in counters):
        return 1
    if any(node.dtype.is_float or node_cost(node) > 1 for node in found):
        return 1
    widest = max(place.buffer.dtype.itemsize for place in places)
    return widest / 8 if widest <= 2 else 1


def work(body: Body) -> Expr:
    """An f64 estimate of the cycles that statements take, in terms of what is defined outside them."""

    def cycles(stmts: Body) -> float:
        own = [operand for stmt in stmts if not isinstance(stmt, Launch) for operand in _computed(stmt)]
        stores = [stmt for stmt in stmts if isinstance(stmt, Store)]
        # Vectors and superscalar issue do several operations a cycle.
        return ((cost(*own) + 2 * len(stores)) / 4 + 0.25) * _share_of_a_word(own, stores)

    return estimate(body, cycles)


def estimate(body: Body, weigh: Callable[[Body], float]) -> Expr:
    """An f64 estimate of the sum of `weigh` over every block, each time that it runs."""
    hidden = local_symbols(body)

    def known(expr: Expr) -> bool:
        return expr.stable and hidden.isdisjoint(expr.free)

    def block(stmts: Body, middles: dict[Expr, Expr]) -> Expr:
        total: Expr = Const(weigh(stmts), F64)
        for stmt in stmts:
            if isinstance(stmt, For):
                start, stop = (simplify(substitute(bound, middles)) for bound in (stmt.start, stmt.stop))
                trips = simplify(stop - start) if polynomial(stop - start).representable else stop
                count = cast(op("max", trips, 0), F64) if known(trips) else Const(UNKNOWN_TRIPS, F64)
                total = _more(total, block(stmt.body, {**middles, stmt.var: start + trips // 2}), count)
            elif isinstance(stmt, Launch):
                launched = substitute(stmt.work, middles)
                total += launched if known(launched) else Const(UNKNOWN_TRIPS, F64)
            elif isinstance(stmt, Call):
                extents = (substitute(stmt.arguments[at], middles) for at in stmt.may.extents)
                counts = (cast(extent, F64) if known(extent) else Const(UNKNOWN_TRIPS, F64) for extent in extents)
                total += fold("mul", (Const(stmt.may.cycles, F64), *counts), total)
            elif isinstance(stmt, While):
                total = _more(total, block(stmt.body, middles), Const(4 * UNKNOWN_TRIPS, F64))
            else:
                for inner in bodies(stmt)[: 1 if isinstance(stmt, If) and stmt.versioned else 2]:
                    total = _more(total, block(inner, middles))
        return total

    return simplify(block(body, {}))


def _more(total: Expr, part: Expr, times: Expr | None = None) -> Expr:
    """The host computes each estimate, and the rules for floats may not drop the terms that are 0."""
    if part is _NOTHING:
        return total
    part = part if times is None else times * part
    return part if total is _NOTHING else total + part


def is_uneven(loop: For) -> bool:
    """Whether the iterations of a loop may differ much in cost."""
    varying = {loop.var, *local_symbols(loop.body)}
    counters = {stmt.var for stmt in statements(loop.body) if isinstance(stmt, For)}
    return any(
        isinstance(stmt, While)
        or (isinstance(stmt, Call) and not stmt.may.extents)
        or (isinstance(stmt, For) and not (varying - counters).isdisjoint(simplify(stmt.stop - stmt.start).free))
        for stmt in statements(loop.body)
    )
