"""Gives the iterations of a loop their own copies of the scratch arrays that the author made once, before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.coverage import writes_before_reading
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    Allocate,
    Body,
    Buffer,
    For,
    If,
    Names,
)
from kernelbuild.core.ir.walk import (
    free_symbols,
    rewrite_expressions,
    substituter,
)
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PrivatiseWorkspaces(BodyPass):
    """Give each iteration its own copy of a scratch array that it writes before it reads, so that it needs no other.

    t = allocate(f64, [m])                          for i in range(0, n):
    for i in range(0, n):                   =>          t = allocate(f64, [m])
        for j in range(0, m): t[j] = ...                for j in range(0, m): t[j] = ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            for allocation in [stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private]:

                def change(loop: For, held: Facts, allocation: Allocate = allocation) -> Body:
                    within = held.within(loop.var, loop.start, loop.stop)
                    is_scratch = allocation.buffer in effects(loop).writes
                    if is_scratch and writes_before_reading(loop.body, allocation, within):
                        return (with_own([allocation], loop, unit.names),)
                    return (loop,)

                stmts = at_last_use(allocation.buffer, stmts, facts, change)
            return stmts

        return rewrite_each_block(body, unit.facts, block) if private else body


def at_last_use(buffer: Buffer, body: Body, facts: Facts, change: Callable[[For, Facts], Body]) -> Body:
    """Change the last statement of a block's fast path that uses a buffer, if it is a loop."""
    users = [(at, stmt, held) for at, (stmt, held) in enumerate(each(body, facts)) if buffer in free_symbols([stmt])]
    if not users or facts.general:
        return body
    at, user, held = users[-1]
    changed: Body = (user,)
    if isinstance(user, If) and user.versioned:
        changed = (replace(user, then=at_last_use(buffer, user.then, held.assume(user.condition), change)),)
    elif isinstance(user, For):
        changed = change(user, held)
    return body if changed == (user,) else (*body[:at], *changed, *body[at + 1 :])


def with_own(allocations: list[Allocate], loop: For, names: Names) -> For:
    own = {stmt.buffer: names.like(stmt.buffer) for stmt in allocations}
    made = (replace(stmt, buffer=own[stmt.buffer]) for stmt in allocations)
    return replace(loop, body=(*made, *rewrite_expressions(loop.body, substituter(own))))
