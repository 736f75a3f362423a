"""Shortens the chains of selects that each trip of a scalar loop waits for."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    Body,
    Expr,
    For,
    Kernel,
    Let,
    Load,
    Op,
    Var,
    While,
    op,
)
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.passes.vectorise.scalar_loops import in_loops
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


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
        return body if unit.facts.general else in_loops(body, _is_choice, lambda loop: _Choices(loop).change)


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
