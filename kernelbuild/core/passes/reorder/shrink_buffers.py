"""Makes temporaries as small as their uses allow."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import ONE, Allocate, Body, Buffer, Const, Expr, For, If, Let, Load, Stmt
from kernelbuild.core.ir.walk import free_symbols, map_bodies, rewrite_statements
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.transform import BodyPass, Unit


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
