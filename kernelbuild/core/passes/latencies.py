"""Shortens the chains of scalar operations that each trip of a loop waits for: divisions and selects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    INT,
    U64,
    Assign,
    Body,
    Const,
    Expr,
    For,
    Kernel,
    Let,
    Load,
    Op,
    Stmt,
    Var,
    While,
    bitcast,
    op,
    select,
)
from kernelbuild.core.ir.walk import expressions, map_bodies, map_operands, nodes, statements, transformer
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify

Change = Callable[[Expr], Expr]


def _in_loops(body: Body, is_wanted: Callable[[Expr], bool], change_for: Callable[[For | While], Change]) -> Body:
    """Changes each node as its innermost loop would have it changed."""

    def visit(stmt: Stmt, change: Change | None) -> Stmt:
        stmt = map_operands(stmt, change) if change else stmt
        inner = transformer(change_for(stmt)) if isinstance(stmt, For | While) else change
        return map_bodies(stmt, lambda inside: (visit(item, inner) for item in inside))

    return tuple(visit(stmt, None) for stmt in body) if any(map(is_wanted, nodes(*expressions(body)))) else body


@dataclass(frozen=True)
class ReduceDivisions(BodyPass):
    """Divide by a number that is fixed in a loop without dividing: a product gives a guess, and a comparison proves it.

    q = x // n          =>      q = mul_high(x, 2**64 // n + 1), unless x - q * n is out of range
    i = (i + 1) % n     =>      i = select(i + 1 < n, i + 1, i + 1 - n), unless that is out of range
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        multiplies = "wide_products" in unit.context.capabilities.takes

        def change_for(loop: For | While) -> Change:
            varying = local_symbols([loop])
            carried = {x for s in statements(loop.body) if isinstance(s, Assign) for x in _alternatives(s.value)}

            def change(node: Expr) -> Expr:
                if not (isinstance(node, Op) and _is_division(node)):
                    return node
                dividend, divisor = node.args
                if not varying.isdisjoint(divisor.free) or varying.isdisjoint(dividend.free):
                    return node
                if node.name == "mod" and node in carried and (stepped := _round_a_ring(node, loop)) is not None:
                    return stepped
                return _by_product(node) if multiplies else node

            return change

        return body if unit.facts.general else _in_loops(body, _is_division, change_for)


def _is_division(node: Expr) -> bool:
    """Narrower numbers are divided quickly enough, and the C compiler deals with constants."""
    if not (isinstance(node, Op) and node.name in ("floordiv", "mod") and node.stable):
        return False
    return node.dtype.lanes == 1 and node.dtype.bits == 64 and not isinstance(node.args[1], Const)


def _alternatives(value: Expr) -> Iterator[Expr]:
    yield value
    if isinstance(value, Op) and value.name == "select":
        yield from value.args[1:]


def _misses(remainder: Expr, divisor: Expr) -> Expr:
    return bitcast(op("max", divisor, 0), U64) <= bitcast(remainder, U64)


def _round_a_ring(node: Op, loop: For | While) -> Expr | None:
    """A position that is kept for the next trip was in range on this one, so one step takes it at most one turn out."""
    moved, length = node.args
    match moved:
        case Op("add" | "sub" as name, (Var() as old, Const(1))) if not (isinstance(loop, For) and old is loop.var):
            is_out, turned = (length <= moved, moved - length) if name == "add" else (moved < 0, moved + length)
            guess = select(is_out, turned, moved)
            return op("rarely", _misses(guess, length), node, guess)
    return None


def _by_product(node: Op) -> Expr:
    """For numbers from 0 to 2**63, the guess is right if their product fits in 64 bits, and else seldom 1 too large."""
    dividend, divisor = (bitcast(x, U64) for x in node.args)
    quotient = op("mul_high", dividend, Const(U64.limits[1], U64) // divisor + 1)
    remainder = dividend - quotient * divisor
    wrong = _misses(remainder, bitcast(divisor, INT)) | (bitcast(dividend, INT) < 0)
    return op("rarely", wrong, node, bitcast(remainder if node.name == "mod" else quotient, node.dtype))


@dataclass(frozen=True)
class PredictChoices(BodyPass):
    """Branch instead of selecting what a loop carries, where each trip would otherwise wait for the last one's test.

    mean = select(x == x, mean + d, mean)       =>      mean = rarely(x != x, mean, mean + d)
    best = select(a[best] < x, i, best)         =>      best = rarely(a[best] < x, i, best)

    A position that decides what is read next gains little by a select even if the data is random, and loses much if it
    is not. One that is halved is left alone, as a search is never predictable.
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return body if unit.facts.general else _in_loops(body, _is_choice, lambda loop: _Choices(loop).change)


def _is_choice(node: Expr) -> bool:
    return isinstance(node, Op) and node.name == "select" and node.dtype.lanes == 1 and node.stable


class _Choices:
    def __init__(self, loop: For | While) -> None:
        own = local_symbols(loop.body)
        lets = [stmt for stmt in statements(loop.body) if isinstance(stmt, Let)]
        cells = (s for s in lets if isinstance(s.value, Var) and s.value.role == "cell" and s.value not in own)
        self.carried: set[Expr] = {stmt.var for stmt in cells}
        self.places: dict[Expr, Expr] = {stmt.var: stmt.value for stmt in lets if isinstance(stmt.value, Load)}
        self.usual: dict[Expr, bool] = {}
        """The way that each test is taken to go, so that all its choices lie on one path."""

    def change(self, node: Expr) -> Expr:
        if not _is_choice(node):
            return node
        test, then, otherwise = node.args
        usual = self.usual_for_floats(*node.args) if node.dtype.is_float else self.usual_for_position(*node.args)
        if usual is None:
            return node
        if self.usual.setdefault(test, usual):
            return op("rarely", simplify(~test), otherwise, then)
        return op("rarely", test, then, otherwise)

    def usual_for_floats(self, test: Expr, then: Expr, otherwise: Expr) -> bool | None:
        """A float nearly always equals itself, and no other that is computed. It may well be 0 half of the time."""
        match test:
            case Op("eq" | "ne" as name, (a, b)) if a.dtype.is_float and a.free and b.free:
                if any(x.dtype.is_float for x in self.carried.intersection(then.free | otherwise.free)):
                    return (a is b) == (name == "eq")
        return None

    def usual_for_position(self, test: Expr, then: Expr, otherwise: Expr) -> bool | None:
        for old, new in ((then, otherwise), (otherwise, then)):
            if old in self.carried and any(old in self.places[x].free for x in self.places.keys() & test.free):
                is_step = isinstance(new, Op) and new.name in ("add", "sub") and old in new.args
                return old is then if is_step or old not in new.free else None
        return None
