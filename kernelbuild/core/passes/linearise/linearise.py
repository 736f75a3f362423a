"""Turns expression graphs into a flat listing, each operation computed once and outside the loops it can leave."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import (
    Assign,
    Body,
    Check,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Names,
    Op,
    Stmt,
    Store,
    While,
    op,
    select,
)
from kernelbuild.core.ir.walk import defined, exported, expressions, map_bodies, map_operands, nodes, operands
from kernelbuild.core.rewrite.polynomial import is_ring, polynomial, sum_of
from kernelbuild.core.transform import BodyPass, Unit

_SMALL = 12
_TALL = 500
_CHAIN = 8
"""The fewest operations in a copy for which their order matters."""


@dataclass(frozen=True)
class Linearise(BodyPass):
    """Name every operation, share common subexpressions, and compute each once for each change of its operands.

    for j in range(0, m):                   t = i * stride; u = x * x
        a[i * stride + j] = x * x   =>      for j in range(0, m): v = t + j; a[v] = u
    """

    optional = False
    knows_launches = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _Lineariser(unit.names).block(body, 0, ())


@dataclass(eq=False)
class _Scope:
    loops: int
    body: list[Stmt] = field(default_factory=list)
    named: list[Expr] = field(default_factory=list)


class _Lineariser:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.scopes: list[_Scope] = []
        self.levels: dict[Expr, int] = {}
        self.values: dict[Expr, Expr] = {}

    def block(self, body: Body, loops: int, own: tuple[Expr, ...]) -> Body:
        self.levels.update(dict.fromkeys(own, len(self.scopes)))
        self.scopes.append(scope := _Scope(loops))
        later = _last_uses(body) if loops and any(map(_is_small_branch, body)) else {}
        for at, stmt in enumerate(body):
            if later and _is_small_branch(stmt):
                self.name_ahead(stmt, {node for node in nodes(*expressions([stmt])) if later.get(node, at) > at})
            if loops and (at == 0 or _form(body[at - 1]) != _form(stmt)):
                self.name_in_turn(_copies_from(body, at))
            scope.body.append(self.statement(stmt, loops))
            self.levels.update(dict.fromkeys(exported(stmt), len(self.scopes) - 1))
        self.forget(self.scopes.pop())
        return tuple(scope.body)

    def forget(self, scope: _Scope) -> None:
        for value in scope.named:
            del self.values[value]

    def name_in_turn(self, copies: list[Expr]) -> None:
        """Take one operation of each copy at a time. A processor looks too few ahead to find the next copy itself."""
        seen = set[Expr]()

        def enter(node: Expr) -> bool:
            is_new = node.dtype.lanes > 1 and bool(node.args) and node not in self.values and node not in seen
            if is_new and isinstance(node, Op) and node.name == "rarely":
                seen.add(node.args[1])
            return is_new and not is_ring(node) and not (isinstance(node, Op) and node.name in ("splat", "ramp"))

        chains = [[node for node in nodes(value, enter=enter) if node.stable] for value in copies]
        if len(chains) > 1 and len(chains[-1]) >= _CHAIN:
            for node in chain.from_iterable(zip_longest(*chains)):
                if node is not None:
                    self.atom(node, {})

    def name_ahead(self, branch: Stmt, needed: set[Expr]) -> None:
        """A float that a branch computes, and that what follows it computes anyway, comes before both."""
        outermost: list[Expr] = []

        def enter(node: Expr) -> bool:
            is_ready = node in needed and node.stable and node.dtype.is_float
            if is_ready:
                outermost.append(node)
            return not is_ready

        nodes(*expressions([branch]), enter=enter)
        for node in outermost:
            self.atom(node, {})

    def statement(self, stmt: Stmt, loops: int) -> Stmt:
        local: dict[Expr, Expr] = {}
        if isinstance(stmt, Check):
            # What only a message needs is best computed on the path that fails.
            values = tuple(value if _is_small(value) else self.atom(value, local) for value in stmt.message.values)
            return replace(
                stmt, condition=self.atom(stmt.condition, local), message=replace(stmt.message, values=values)
            )
        if isinstance(stmt, Let) and isinstance(stmt.value, Load):
            return replace(stmt, value=self.operation(stmt.value, local))
        if isinstance(stmt, Store):
            place = self.operation(Load(stmt.buffer, stmt.indices, stmt.mask), local)
            assert isinstance(place, Load)
            value, streaming = self.atom(stmt.value, local), stmt.streaming
            streaming = None if streaming is None else self.atom(streaming, local)
            return replace(stmt, indices=place.indices, mask=place.mask, value=value, streaming=streaming)
        stmt = map_operands(stmt, lambda operand: self.atom(operand, local))
        depth = loops + 1 if isinstance(stmt, For | While) else loops
        return map_bodies(stmt, lambda body: self.block(body, depth, defined(stmt)))

    def level(self, expr: Expr) -> int:
        return max((self.levels.get(symbol, 0) for symbol in expr.free), default=0)

    def home(self, expr: Expr) -> _Scope:
        """Outside every loop that it can leave, but inside every branch that remains."""
        loops = self.scopes[self.level(expr)].loops if expr.stable else self.scopes[-1].loops
        return next(scope for scope in reversed(self.scopes) if scope.loops == loops)

    def operation(self, expr: Expr, local: dict[Expr, Expr], regroup: bool = True) -> Expr:
        if isinstance(expr, Load) and isinstance(index := expr.indices[0], Op) and index.name == "ramp":
            mask = None if expr.mask is None else self.atom(expr.mask, local)
            return Load(expr.buffer, [self.operation(index, local)], mask)
        return expr.with_args([self.atom(arg, local, regroup or not is_ring(arg)) for arg in expr.args])

    def atom(self, expr: Expr, local: dict[Expr, Expr], regroup: bool = True) -> Expr:
        if not expr.args or (isinstance(expr, Op) and expr.name == "splat" and isinstance(expr.args[0], Const)):
            return expr
        known = self.values if expr.stable else local
        if expr in known:
            return known[expr]
        if regroup and is_ring(expr) and (grouped := self.outermost_first(expr)) is not expr:
            return self.atom(grouped, local, False)
        if expr.height > _TALL:
            self.name_tall_parts(expr, local)
        home = self.home(expr)
        if isinstance(expr, Op) and expr.name == "rarely":
            value = self.rarely(expr, home, local)
        else:
            value = self.operation(expr, local, not is_ring(expr))
        known[expr] = var = self.names.var("t", expr.dtype)
        home.body.append(Let(var, value))
        if expr.stable:
            home.named.append(expr)
        return var

    def name_tall_parts(self, expr: Expr, local: dict[Expr, Expr]) -> None:
        """From the bottom up, so that a formula as long as a whole kernel needs no deep recursion."""

        def is_wanted(node: Expr) -> bool:
            plain = not is_ring(node) and not (isinstance(node, Op) and node.name in ("rarely", "ramp"))
            return plain and node.height > _TALL and node not in self.values and node not in local

        for part in nodes(expr, enter=is_wanted)[:-1]:
            self.atom(part, local)

    def outermost_first(self, expr: Expr) -> Expr:
        """A sum with its terms in the order of the loops that they vary with, so that a part can be hoisted."""
        terms = [(tuple(sorted(monomial, key=self.level)), n) for monomial, n in polynomial(expr).terms.items()]
        return sum_of(sorted(terms, key=lambda term: self.level(term[0][-1]) if term[0] else len(self.scopes)))

    def rarely(self, expr: Op, home: _Scope, local: dict[Expr, Expr]) -> Expr:
        condition, slow, fast = expr.args
        needed, usual = self.atom(condition, local), self.atom(fast, local)
        cell = self.names.var("t", expr.dtype, "cell")
        # What only the slow side needs is computed in its branch, which lies in `home`.
        scopes, aside = self.scopes, _Scope(home.loops)
        self.scopes = [*scopes[: scopes.index(home) + 1], aside]
        unusual = self.atom(slow, dict(local))
        self.scopes = scopes
        self.forget(aside)
        if expr.dtype.lanes > 1:
            branch = If(op("any", needed), (*aside.body, Assign(cell, select(needed, unusual, usual))))
        else:
            branch = If(~needed, (), (*aside.body, Assign(cell, unusual)), versioned=True)
        home.body += [Let(cell, usual), branch]
        return cell


def _form(stmt: Stmt) -> object:
    """What the copies of a statement in a vectorised loop have in common."""
    if isinstance(stmt, Let | Assign | Store) and stmt.value.dtype.lanes > 1:
        return type(stmt), stmt.at, stmt.value.dtype, stmt.value.height
    return None


def _copies_from(body: Body, at: int) -> list[Expr]:
    """The values of a statement and of the copies that follow it, as far as they do not need each other."""
    form, values, made = _form(body[at]), list[Expr](), set[Expr]()
    for stmt in islice(body, at, None) if form else ():
        if _form(stmt) != form or not isinstance(stmt, Let | Assign | Store) or not made.isdisjoint(stmt.value.free):
            break
        values.append(stmt.value)
        made.update(exported(stmt))
    return values


def _is_small_branch(stmt: Stmt) -> bool:
    return isinstance(stmt, If) and not (stmt.versioned or effects(stmt).loops or effects(stmt).exits)


def _last_uses(body: Body) -> dict[Expr, int]:
    """For each value that a block computes on every path, the last statement that does."""
    found: dict[Expr, int] = {}
    for at in reversed(range(len(body))):
        found.update(dict.fromkeys(nodes(*operands(body[at]), enter=lambda node: node not in found), at))
    return found


def _is_small(expr: Expr) -> bool:
    if expr.height > _SMALL:
        return False
    found = nodes(expr)
    return len(found) <= _SMALL and not any(isinstance(node, Op) and node.name == "rarely" for node in found)
