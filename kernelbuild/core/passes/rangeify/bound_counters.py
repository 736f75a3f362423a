"""Drops the overflow checks of counters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import FALSE, INT, Assign, Body, Expr, For, Let, Op, Stmt, Symbol, Var, While
from kernelbuild.core.ir.walk import bodies, rewrite_expressions, transformer
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.transform import BodyPass, Unit

_START = 1 << 58
_STEP = 16


@dataclass(frozen=True)
class BoundCounters(BodyPass):
    """Drop the overflow check of an int that starts small and moves by small steps: it would take years to overflow.

    n: cell = 0
    while True:
        check(~add_overflows(n, 1))     =>      (no check)
        n = n + 1

    A step may also be a count that started again from a small number in the same iteration: that took as long to reach.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        sources: dict[Expr, list[tuple[Expr, Stmt | None]]] = defaultdict(list)
        starts: dict[Expr, Expr] = {}
        for stmt, loop in _with_loops(body):
            if isinstance(stmt, Let | Assign) and stmt.var.dtype is INT:
                sources[stmt.var].append((stmt.value, loop))
            elif isinstance(stmt, For):
                sources[stmt.var] += [(stmt.start, loop), (stmt.stop, loop)]
                starts[stmt.var] = stmt.start
        counters, locals_of = set(sources), dict[int, set[Symbol]]()

        def is_fresh(step: Expr, loop: Stmt) -> bool:
            if id(loop) not in locals_of:
                locals_of[id(loop)] = local_symbols(bodies(loop)[0])
            own, seen, pending = locals_of[id(loop)], set[Expr](), [step]
            while pending:
                match expr := pending.pop():
                    case _ if expr in seen or _within(expr, _STEP):
                        pass
                    case Var() if expr in own and expr in sources:
                        pending += [starts[expr]] if expr in starts else [value for value, _ in sources[expr]]
                    case Op("add" | "sub", (a, b)) if _within(a, _STEP) or _within(b, _STEP):
                        pending += [a, b]
                    case Op("select", (_, a, b)):
                        pending += [a, b]
                    case _:
                        return False
                seen.add(expr)
            return True

        def slow(expr: Expr, loop: Stmt | None = None) -> bool:
            match expr:
                case _ if expr in counters or _within(expr, _START):
                    return True
                case Op("add" | "sub", (a, b)):
                    steps = ((a, b), (b, a))
                    return any(slow(x, loop) for x, y in steps if _within(y, _STEP) or (loop and is_fresh(y, loop)))
                case Op("select", (_, a, b)) | Op("min" | "max", (a, b)):
                    return slow(a, loop) and slow(b, loop)
            return False

        while failed := {var for var in counters if not all(starmap(slow, sources[var]))}:
            counters -= failed

        def decide(node: Expr) -> Expr:
            safe = (
                isinstance(node, Op) and node.name in ("add_overflows", "sub_overflows") and all(map(slow, node.args))
            )
            return FALSE if safe else node

        return rewrite_expressions(body, transformer(decide))


def _with_loops(body: Body, loop: Stmt | None = None) -> Iterator[tuple[Stmt, Stmt | None]]:
    """Every statement, with the innermost loop that it lies in."""
    for stmt in body:
        yield stmt, loop
        for inner in bodies(stmt):
            yield from _with_loops(inner, stmt if isinstance(stmt, For | While) else loop)


def _within(expr: Expr, limit: int) -> bool:
    low, high = interval(expr)
    return -limit <= low and high <= limit
