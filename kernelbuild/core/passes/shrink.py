"""Makes temporaries as small as their uses allow."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.polynomial import slope
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import ONE, ZERO, Allocate, Body, Buffer, Const, Expr, For, If, Let, Load, Stmt, Store
from kernelbuild.core.ir.walk import free_symbols, map_bodies, rewrite_expressions, rewrite_statements, substituter
from kernelbuild.core.passes.base import BodyPass, Unit


@dataclass(frozen=True)
class ShrinkBuffers(BodyPass):
    """Allocate a temporary inside the one loop that uses it, without the axis that the loop runs over.

        t = allocate(f64, [n, m])           for i in range(0, n):
        for i in range(0, n):       =>          t = allocate(f64, [m])
            ... t[i, j] ...                     ... t[j] ...

    One that has no axes left becomes a cell.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = set(temporaries(body))
        body = self.block(body, private)
        scalars = [buffer for buffer, shape in temporaries(body).items() if not shape]
        cells = {buffer: unit.names.var(buffer.name, buffer.dtype, "cell") for buffer in scalars}

        def declare(stmt: Stmt) -> Body:
            if isinstance(stmt, Allocate) and stmt.buffer in cells:
                return (Let(cells[stmt.buffer], Const(0, stmt.buffer.dtype), at=stmt.at),)
            return (stmt,)

        return rewrite_statements(redirect(body, cells, lambda buffer, _: cells[buffer]), declare)

    def block(self, body: Body, private: set[Buffer]) -> Body:
        result: list[Stmt | None] = list(body)
        mentions = [free_symbols([stmt]) for stmt in body]
        for at, stmt in enumerate(body):
            if isinstance(stmt, Allocate) and stmt.buffer in private:
                users = [place for place, symbols in enumerate(mentions) if stmt.buffer in symbols]
                if len(users) == 1 and (sunk := _sink(stmt, result[users[0]])):
                    result[at], result[users[0]] = None, sunk
        return tuple(map_bodies(stmt, lambda inner: self.block(inner, private)) for stmt in result if stmt)


@dataclass(frozen=True)
class PrivatiseWorkspaces(BodyPass):
    """Give each iteration its own copy of a scratch array that it fills before it reads, so that it needs no other.

    t = allocate(f64, [m])                          for i in range(0, n):
    for i in range(0, n):                   =>          t = allocate(f64, [m])
        for j in range(0, m): t[j] = ...                for j in range(0, m): t[j] = ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            result = list(stmts)
            for allocation in (stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private):
                users = [at for at, stmt in enumerate(result) if allocation.buffer in free_symbols([stmt])]
                if users and (changed := _privatise(allocation, result[users[-1]], facts, unit)):
                    result[users[-1]] = changed
            return tuple(result)

        return rewrite_each_block(body, unit.facts, block)


def _privatise(allocation: Allocate, user: Stmt, facts: Facts, unit: Unit) -> Stmt | None:
    buffer = allocation.buffer
    if isinstance(user, If) and user.versioned:
        users = [stmt for stmt in user.then if buffer in free_symbols([stmt])]
        changed = _privatise(allocation, users[-1], facts.assume(user.condition), unit) if users else None
        return changed and replace(user, then=tuple(changed if stmt is users[-1] else stmt for stmt in user.then))
    if not isinstance(user, For) or facts.general or not _fills(user.body, allocation, {}, facts):
        return None
    own = unit.names.like(buffer)
    body = rewrite_expressions(user.body, substituter({buffer: own}))
    return replace(user, body=(replace(allocation, buffer=own), *body))


def _fills(body: Body, allocation: Allocate, loops: dict[Expr, For], facts: Facts) -> bool:
    """Whether a block is sure to write all of a buffer before it reads any."""
    buffer = allocation.buffer
    first = next((stmt for stmt in body if buffer in free_symbols([stmt])), None)
    if first is None or buffer in effects(first).reads or (loops and effects(*body).exits):
        return False
    if isinstance(first, For):
        return _fills(first.body, allocation, {**loops, first.var: first}, facts)
    if not isinstance(first, Store) or list(first.indices) != list(loops):
        return False
    ranges = zip(loops.values(), allocation.shape, strict=True)
    return all(loop.start is ZERO and facts.proves(extent <= loop.stop) for loop, extent in ranges)


def _sink(allocation: Allocate, user: Stmt | None) -> Stmt | None:
    buffer = allocation.buffer
    if isinstance(user, If) and buffer not in user.condition.free:
        sides = [buffer in free_symbols(side) for side in (user.then, user.otherwise)]
        if sum(sides) == 1:
            return map_bodies(user, lambda side: (allocation, *side) if buffer in free_symbols(side) else side)
    if not isinstance(user, For):
        return None
    uses = [use for use in accesses([user]) if use.buffer is buffer]
    hidden = local_symbols(user.body)
    for axis in range(len(allocation.shape)):
        (index, *others) = {use.indices[axis] for use in uses}
        if not others and index.stable and hidden.isdisjoint(index.free) and slope(index, user.var) is ONE:

            def without(items: tuple[Expr, ...], axis: int = axis) -> tuple[Expr, ...]:
                return items[:axis] + items[axis + 1 :]

            body = redirect(user.body, [buffer], lambda _, indices: Load(buffer, without(indices)))
            return replace(user, body=(replace(allocation, shape=without(allocation.shape)), *body))
    return None
