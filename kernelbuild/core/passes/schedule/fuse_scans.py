"""Fuses the running totals of a strip of columns with their users."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import Allocate, Body, Buffer, Const, For, Load, Stmt
from kernelbuild.core.ir.walk import free_symbols
from kernelbuild.core.passes.fuse.fuse_loops import FuseLoops
from kernelbuild.core.passes.schedule.row_fusion import FURTHEST, FuseRows, overlaid
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class FuseScans(FuseRows):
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
        fused, head, tail = overlaid(first, second, 0, facts)
        return None if unit.nest(fused, facts).carries(tail, head) else fused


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
        if offsets and len(offsets) == len(rows) and (height := max(offsets) - min(offsets) + 1) <= FURTHEST:
            result[at] = replace(table, shape=(Const(height), *table.shape[1:]))
            [result[users[0]]] = _in_ring(loop, table.buffer, height)
    return tuple(result)


def _in_ring(loop: For, table: Buffer, height: int) -> Body:
    return redirect((loop,), [table], lambda _, at: Load(table, (at[0] % height, *at[1:])))
