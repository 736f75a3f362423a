"""Merges the cells that stand for one variable in nested loops."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Assign, Body, Expr, Let, Var
from kernelbuild.core.ir.walk import free_symbols, rewrite_blocks, rewrite_expressions, substituter
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class CoalesceCells(BodyPass):
    """Merge an inner loop's variable with the one that it is copied from and back to, which leaves a perfect nest.

    for i in range(0, n):                       for i in range(0, n):
        x = s; t: cell = x              =>          for j in range(0, m): s = s + a[i, j]
        for j in range(0, m): t = t + a[i, j]
        y = t; s = y
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_blocks(body, _block)


def _block(body: Body) -> Body:
    places: dict[Expr, int] = {stmt.var: at for at, stmt in enumerate(body) if isinstance(stmt, Let)}

    def definition(var: Expr) -> tuple[int, Expr] | None:
        stmt = body[places[var]] if var in places else None
        return (places[var], stmt.value) if isinstance(stmt, Let) else None

    for last, back in enumerate(body):
        if not (isinstance(back, Assign) and back.value.stable and (final := definition(back.value))):
            continue
        outer, (taken, inner) = back.var, final
        if not (isinstance(inner, Var) and inner.role == "cell" and (declared := definition(inner))):
            continue
        start, first = declared
        if inner is outer or not first.stable or not (read := definition(first)) or read[1] is not outer:
            continue
        between = body[read[0] + 1 : last]
        if outer in free_symbols(between) or effects(*between).exits or inner in free_symbols(body[taken + 1 :]):
            continue
        moved = rewrite_expressions(body[start + 1 : last], substituter({inner: outer}))
        return _block((*body[:start], *moved, *body[last + 1 :]))
    return body
