"""Ends an `any` or an `all` soon after its answer is known."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import descend, rewrite_outermost
from kernelbuild.core.ir import (
    BOOL,
    F64,
    FALSE,
    INT,
    TRUE,
    ZERO,
    Assign,
    Block,
    Body,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Stmt,
    Var,
    While,
    cast,
    op,
    select,
)
from kernelbuild.core.ir.walk import free_symbols, replacer, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

_ROUNDS = 15
"""Each covers as much as all those before it, and the last all that is left."""


@dataclass(frozen=True)
class StopWhenDecided(BodyPass):
    """Run a loop that only sets a flag in rounds of doubling length, until the flag is set.

    for i in range(0, n):                   for each round, of 1, 2, 4, ... strips:
        found = found | (a[i] < 0)  =>          for i in round: found = found | (a[i] < 0)
                                                if found: break

    Each round is a plain loop, which gets vectors and threads. At most twice the necessary work is done.
    """

    cpu_only = tunable = True

    cycles: int = 1000
    """The work of the first round."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return self.block(body, unit.facts, False, unit)

    def block(self, body: Body, facts: Facts, repeats: bool, unit: Unit) -> Body:
        def visit(stmt: Stmt, held: Facts) -> Body | None:
            if isinstance(stmt, For) and (decided := _decided(stmt)) is not None:
                nest = unit.nest(stmt, held)
                return self.in_rounds(nest, decided, unit) if self.may_pay(nest, repeats) else (stmt,)
            if isinstance(stmt, For | While):
                return (descend(stmt, held, lambda inner, known: self.block(inner, known, True, unit)),)
            return None

        return rewrite_outermost(body, facts, visit)

    def may_pay(self, nest: LoopNest, repeats: bool) -> bool:
        """A test that repeats may be short, and go beside others in vectors. It is left alone unless it reads flags."""
        if repeats and any(use.buffer.dtype is not BOOL for use in nest.accesses):
            return False
        is_short = nest.is_innermost and nest.facts.interval(nest.trips)[1] <= self.cycles
        return nest.is_bounded and not is_short and not _is_slight(nest.loop, self.cycles)

    def in_rounds(self, nest: LoopNest, decided: Expr, unit: Unit) -> Body:
        loop, names, at = nest.loop, unit.names, nest.at
        done, label = names.var("done", INT, "cell"), names.fresh("decided")
        first, passed, seen = names.var("first", role="size"), names.var("passed", role="size"), names.var("seen", BOOL)
        share = cast(op("min", Const(self.cycles, F64) / work((loop,)), 1.0) * cast(nest.trips, F64), INT)
        turn = names.var("round")
        reach = select(turn < _ROUNDS - 1, op("min", passed * 2 + first + 1, nest.trips), nest.trips)
        body = (
            Let(passed, done, at=at),
            replace(loop, start=simplify(loop.start + passed), stop=simplify(loop.start + reach)),
            Assign(done, reach, at=at),
            Let(seen, decided, at=at),
            If(seen | (nest.trips <= reach), (Exit(label, at=at),), at=at),
        )
        if not nest.facts.general:
            unit.remark(at, "stops soon after its answer is known")
        rounds = For(turn, ZERO, Const(_ROUNDS), body, at=at)
        return Let(first, share, at=at), Let(done, ZERO, at=at), Block(label, (rounds,), at=at)


def _is_slight(loop: For, cycles: int) -> bool:
    total = work((loop,))
    return isinstance(total, Const) and total.value <= 4 * cycles


def _decided(loop: For) -> Expr | None:
    """A test of the one flag that a loop changes, after which it can do nothing more."""
    inside = list(statements(loop.body))
    if not all(isinstance(stmt, For | If | Let | Assign) for stmt in inside):
        return None
    outer = free_symbols([loop])
    updates = [stmt for stmt in inside if isinstance(stmt, Assign) and stmt.var in outer]
    if len({stmt.var for stmt in updates}) != 1 or (flag := updates[0].var).dtype is not BOOL:
        return None
    copies: list[Var] = [x.var for x in inside if isinstance(x, Let) and x.value is flag and x.var.role != "cell"]
    for final, test in ((TRUE, flag), (FALSE, ~flag)):
        settled = replacer(dict.fromkeys([flag, *copies], final))
        if all(simplify(settled(stmt.value)) is final for stmt in updates):
            return test
    return None
