"""Drops the overflow checks of counters."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from kernelbuild.core.analysis.ranges import interval
from kernelbuild.core.ir import FALSE, INT, Assign, Body, Expr, For, Let, Op, Symbol
from kernelbuild.core.ir.walk import rewrite_expressions, statements, transformer
from kernelbuild.core.passes.base import BodyPass, Unit

_START = 1 << 58
_STEP = 16


@dataclass(frozen=True)
class BoundCounters(BodyPass):
    """Drop the overflow check of an int that starts small and moves by small steps: it would take years to overflow.

    n: cell = 0
    while True:
        check(~add_overflows(n, 1))     =>      (no check)
        n = n + 1
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        sources: dict[Symbol, list[Expr]] = defaultdict(list)
        for stmt in statements(body):
            if isinstance(stmt, Let | Assign) and stmt.var.dtype is INT:
                sources[stmt.var].append(stmt.value)
            elif isinstance(stmt, For):
                sources[stmt.var] += [stmt.start, stmt.stop]
        counters = set(sources)

        def slow(expr: Expr) -> bool:
            match expr:
                case _ if expr in counters or _within(expr, _START):
                    return True
                case Op("add" | "sub", (a, b)):
                    return (_within(b, _STEP) and slow(a)) or (_within(a, _STEP) and slow(b))
                case Op("select", (_, a, b)) | Op("min" | "max", (a, b)):
                    return slow(a) and slow(b)
            return False

        while failed := {var for var in counters if not all(map(slow, sources[var]))}:
            counters -= failed

        def decide(node: Expr) -> Expr:
            safe = (
                isinstance(node, Op) and node.name in ("add_overflows", "sub_overflows") and all(map(slow, node.args))
            )
            return FALSE if safe else node

        return rewrite_expressions(body, transformer(decide))


def _within(expr: Expr, limit: int) -> bool:
    low, high = interval(expr)
    return -limit <= low and high <= limit
