"""Fuses loops over rows whose ranges differ by a few rows, once the planner has had its choice of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import TRUE, Body, Expr, For, Function, If
from kernelbuild.core.ir.expressions import MAX_BOUND
from kernelbuild.core.ir.walk import rewrite_expressions, substituter
from kernelbuild.core.passes.fuse.fuse_loops import FuseLoops
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import interval

FURTHEST = 8


@dataclass(frozen=True)
class FuseRows(FuseLoops):
    owners = (Function,)
    cpu_only = True

    def spans(self, first: For, second: For) -> bool:
        nested = all(effects(*loop.body).loops for loop in (first, second))
        ends = (bound for loop in (first, second) for bound in (loop.start, loop.stop))
        if not nested or any(max(map(abs, interval(end))) > MAX_BOUND for end in ends):
            return False
        return all(gap is not None and abs(gap) <= FURTHEST for gap in _gaps(first, second))


def overlaid(first: For, second: For, shift: int, facts: Facts) -> tuple[For, Body, Body]:
    """One loop whose iteration `i` is the first's `i` and the second's `i + shift`, with the share of each."""
    early, late = ((gap or 0) + shift for gap in _gaps(first, second))
    start = first.start if early <= 0 else simplify(second.start - shift)
    row, stop = first.var, first.stop if late >= 0 else simplify(second.stop - shift)

    def guarded(loop: For, own: Expr) -> Body:
        body = rewrite_expressions(loop.body, substituter({loop.var: own}))
        due = facts.within(row, start, stop).simplify((loop.start <= own) & (own < loop.stop))
        return body if due is TRUE else (If(due, body, at=loop.at),)

    head, tail = guarded(first, row), guarded(second, simplify(row + shift))
    return replace(second, var=row, start=start, stop=stop, body=head + tail, kind="serial"), head, tail


def _gaps(first: For, second: For) -> list[int | None]:
    return [
        (polynomial(a) - polynomial(b)).constant for a, b in ((first.start, second.start), (first.stop, second.stop))
    ]
