"""Proves that an int which a loop carries moves one way, and drops the checks that this decides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each, inside
from kernelbuild.core.ir import INT, ZERO, Assign, Block, Body, Check, Expr, For, If, Let, Op, Stmt, Var, While
from kernelbuild.core.ir.walk import bodies, free_symbols, statements
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit


class _Bound(NamedTuple):
    """That a cell is at least, or at most, some value."""

    cell: Expr
    limit: Expr
    is_lower: bool

    def on(self, value: Expr) -> Expr:
        return self.limit <= value if self.is_lower else value <= self.limit


@dataclass(frozen=True)
class BoundPositions(BodyPass):
    """Keep an int that a loop carries on one side of where it started, or of 0, if every trip provably does.

    j: cell = i - 1                                 j: cell = i - 1
    while True:                             =>      while True:
        if j < 0: exit                                  if j < 0: exit
        check(j < n); ...; j = j - 1                    ...; j = j - 1
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _block(body, unit.facts, {})


def _block(body: Body, facts: Facts, values: dict[Expr, Expr]) -> Body:
    """`values` are what cells hold at the start."""
    result = []
    for stmt, held in each(body, facts):
        done = effects(stmt)
        if done.raises and done.loops and not held.general:
            if isinstance(stmt, For | While):
                stmt = _bounded(stmt, held, {cell: value for cell, value in values.items() if cell in done.assigns})
            entry = values if isinstance(stmt, If | Block) else {}
            stmt = descend(stmt, held, lambda inner, known: _block(inner, known, entry))  # noqa: B023
        if done.assigns:
            values = {cell: value for cell, value in values.items() if cell not in done.assigns}
        if isinstance(stmt, Let | Assign) and stmt.var.role == "cell" and stmt.var.dtype is INT and stmt.value.stable:
            values = {**values, stmt.var: stmt.value}
        result.append(stmt)
    return tuple(result)


def _bounded(loop: For | While, facts: Facts, starts: dict[Expr, Expr]) -> For | While:
    """Assumes every bound, and gives up those that some assignment may break until the rest prove each other."""
    everything = list(statements(loop.body))
    reads = {s.var: s.value for s in everything if isinstance(s, Let) and s.var.role != "cell" and s.value in starts}
    checked = {symbol for stmt in everything if isinstance(stmt, Check) for symbol in stmt.condition.free}
    bounds = [
        _Bound(cell, limit, is_lower)
        for cell in dict.fromkeys(cell for var, cell in reads.items() if var in checked)
        for limit, is_lower in dict.fromkeys([(starts[cell], False), (starts[cell], True), (ZERO, True)])
        if limit is starts[cell] or facts.at_most(ZERO, starts[cell])
    ]
    while bounds:
        assumed = (bound.on(var) for bound in bounds for var, cell in reads.items() if cell is bound.cell)
        within = inside(loop, facts)[0].assume(*assumed)
        flow = _Flow(loop.body, within)
        kept = [bound for bound in bounds if flow.keeps(bound, bound.cell, 0, frozenset())]
        if len(kept) == len(bounds):
            return replace(loop, body=Simplify().under(loop.body, within))
        bounds = kept
    return loop


class _Flow:
    """All that the cells in a loop's body are given, each with the facts at that point."""

    def __init__(self, body: Body, facts: Facts) -> None:
        self.given: dict[Expr, list[tuple[Expr, Facts]]] = defaultdict(list)
        self.inner: dict[Expr, Expr] = {}
        """The cells that the body declares, by the names of what is read from them."""
        declared = set[Expr]()
        for stmt, held, following in _walk(body, facts):
            if isinstance(stmt, Let) and stmt.var.role == "cell":
                declared.add(stmt.var)
                if not _overwrites(following, stmt.var):
                    self.given[stmt.var].append((stmt.value, held))
            elif isinstance(stmt, Let) and stmt.value in declared:
                self.inner[stmt.var] = stmt.value
            elif isinstance(stmt, Assign):
                self.given[stmt.var].append((stmt.value, held))

    def keeps(self, bound: _Bound, cell: Expr, offset: int, pending: frozenset[Expr]) -> bool:
        """Whether all that a cell is given is within a bound, once `offset` is added."""
        return all(self.holds(bound, value, offset, held, pending | {cell}) for value, held in self.given[cell])

    def holds(self, bound: _Bound, value: Expr, offset: int, facts: Facts, pending: frozenset[Expr]) -> bool:
        if not value.stable:
            return False
        low, high = (bound.limit, value) if bound.is_lower else (value, bound.limit)
        if facts.at_most(low, high, -offset if bound.is_lower else offset):
            return True
        form = polynomial(value)
        if len(form.atoms) != 1 or (form - polynomial(atom := form.atoms[0])).constant is None:
            return False
        offset += form.offset
        if isinstance(atom, Op) and atom.name == "select":
            return all(self.holds(bound, side, offset, facts, pending) for side in atom.args[1:])
        cell = self.inner.get(atom)
        return cell is not None and cell not in pending and self.keeps(bound, cell, offset, pending)


def _walk(body: Body, facts: Facts) -> Iterator[tuple[Stmt, Facts, Body]]:
    for at, (stmt, held) in enumerate(each(body, facts)):
        yield stmt, held, body[at + 1 :]
        for inner, known in zip(bodies(stmt), inside(stmt, held), strict=True):
            yield from _walk(inner, known)


def _overwrites(body: Body, cell: Var) -> bool:
    """Whether every way through some statements assigns a cell before anything reads it."""
    for stmt in body:
        if isinstance(stmt, Assign) and stmt.var is cell:
            return cell not in stmt.value.free
        if isinstance(stmt, If) and cell in free_symbols([stmt]):
            return cell not in stmt.condition.free and all(_overwrites(side, cell) for side in bodies(stmt))
        if cell in free_symbols([stmt]):
            return False
    return False
