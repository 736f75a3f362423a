"""Fuses loops over rows whose ranges differ by a few rows, once the planner has had its choice of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.analysis.ranges import interval
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import MAX_SIZE, TRUE, Allocate, Body, Buffer, Const, Expr, For, Function, If, Load, Stmt
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import free_symbols, rewrite_expressions, substituter
from kernelbuild.core.passes.base import Unit
from kernelbuild.core.passes.fuse import FuseLoops
from kernelbuild.core.passes.shrink import ShrinkBuffers
from kernelbuild.core.passes.simplify import Simplify
from kernelbuild.core.rewrite import simplify

_FURTHEST = 8


@dataclass(frozen=True)
class _FuseRows(FuseLoops):
    owners = (Function,)
    cpu_only = True

    def spans(self, first: For, second: For) -> bool:
        nested = all(effects(*loop.body).loops for loop in (first, second))
        ends = (bound for loop in (first, second) for bound in (loop.start, loop.stop))
        if not nested or any(max(map(abs, interval(end))) > 16 * MAX_SIZE for end in ends):
            return False
        return all(gap is not None and abs(gap) <= _FURTHEST for gap in _gaps(first, second))


@dataclass(frozen=True)
class FuseScans(_FuseRows):
    """Within a strip of columns, fuse the loops over rows even if each row needs the last, and keep only a few rows.

    for k in range(1, n): t[k] = t[k - 1] + a[k]            for k in range(0, n):
    for k in range(0, n): s = s + t[k] * t[k]       =>          if 1 <= k: t[k % 2] = t[(k - 1) % 2] + a[k]
                                                                s = s + t[k % 2] * t[k % 2]

    The strips have the threads, so nothing is lost by making the other loops sequential.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def visit(nest: LoopNest) -> Body | None:
            if nest.loop.hints.size(self.name) is None:
                return None
            fused = _with_rings(self.block(nest.loop.body, nest.inside, unit), set(private))
            fused = rewrite_each_block(fused, nest.inside, partial(FuseLoops().block, unit=unit))
            return (replace(nest.loop, body=fused, hints=nest.loop.hints.planning(self.name, None)),)

        return unit.rewrite_nests(body, visit)

    def joined(self, first: For, second: For, facts: Facts, unit: Unit) -> For | None:
        fused, head, tail = _overlaid(first, second, 0, facts)
        return None if unit.nest(fused, facts).carries(tail, head) else fused


@dataclass(frozen=True)
class FuseSlices(_FuseRows):
    """Make one threaded loop of several that update different slices of the rows of an array.

    for i in range(0, n): t[i] = 4.0 * u[i]                 for i in range(0, n):
    for i in range(0, n - 1): t[i + 1] -= u[i]      =>          t[i] = 4.0 * u[i]
                                                                if 1 <= i: t[i] -= u[i - 1]
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        fused = super().rewrite(body, unit)
        return body if fused == body else ShrinkBuffers().rewrite(Simplify().rewrite(fused, unit), unit)

    def spans(self, first: For, second: For) -> bool:
        threaded = all(loop.hints == Hints(threads="static") for loop in (first, second))
        return threaded and super().spans(first, second)

    def joined(self, first: For, second: For, facts: Facts, unit: Unit) -> For | None:
        nests = [unit.nest(loop, facts) for loop in (first, second)]
        if any(nest.product or isinstance(nest.sharing, str) or nest.sharing.buffers for nest in nests):
            return None
        shifts = {
            (polynomial(a.indices[0] - first.var) - polynomial(b.indices[0] - second.var)).constant
            for a, b in product(nests[0].accesses, nests[1].accesses)
            if a.buffer is b.buffer and (a.writes or b.writes) and a.indices
        }
        shift, *others = shifts or {0}
        if others or shift is None or abs(shift) > _FURTHEST:
            return None
        fused, head, tail = _overlaid(first, second, shift, facts)
        nest = unit.nest(fused, facts)
        if nest.carries(tail, head) or nest.carries(head, tail):
            return None
        return replace(fused, kind="independent")


def _overlaid(first: For, second: For, shift: int, facts: Facts) -> tuple[For, Body, Body]:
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


def _with_rings(body: Body, private: set[Buffer]) -> Body:
    """A table that one loop alone uses, at rows near its own, needs no more rows than lie between those."""
    result = list[Stmt](body)
    for at, table in enumerate(body):
        if not (isinstance(table, Allocate) and table.buffer in private and len(table.shape) > 1):
            continue
        users = [place for place, stmt in enumerate(result) if table.buffer in free_symbols([stmt])]
        if len(users) != 1 or not isinstance(loop := result[users[0]], For):
            continue
        rows = {use.indices[0] for use in accesses(loop.body) if use.buffer is table.buffer}
        offsets = [offset for row in rows if (offset := (polynomial(row) - polynomial(loop.var)).constant) is not None]
        if offsets and len(offsets) == len(rows) and (height := max(offsets) - min(offsets) + 1) <= _FURTHEST:
            result[at] = replace(table, shape=(Const(height), *table.shape[1:]))
            [result[users[0]]] = _in_ring(loop, table.buffer, height)
    return tuple(result)


def _in_ring(loop: For, table: Buffer, height: int) -> Body:
    return redirect((loop,), [table], lambda _, at: Load(table, (at[0] % height, *at[1:])))
