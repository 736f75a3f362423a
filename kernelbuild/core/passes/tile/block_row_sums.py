"""Keeps sums that are taken a row at a time as accurate as those taken along memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import ZERO, Allocate, Body, Const, Expr, For, If, Kernel, Let, Load, Stmt, Store, op, select
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import bodies, clone
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.sums import accumulates
from kernelbuild.core.transform import BodyPass, Unit

_Site = tuple[Store, tuple[For, ...]]


@dataclass(frozen=True)
class BlockRowSums(BodyPass):
    """Empty a row of running sums into a row of totals every so often, so that the error does not grow with the rows.

        for k in range(0, n):                       for each block of rows:
            for j in range(0, m):           =>          for k in block: for j in range(0, m): s[j] += a[k, j]
                s[j] = accumulate(s[j], a[k, j])        for j in range(0, m): move s[j] to t[j], but for what rounds off
                                                    for j in range(0, m): s[j] += t[j]

    NumPy sums pairwise down the columns of a Fortran-ordered array, which may have been copied or fused away by now.
    """

    owners = (Kernel,)
    optional = False

    rows: int = 128
    """How many trips make a block."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or stmt.kind != "serial" or stmt.step != 1:
                return (stmt,)
            sites = {site[0].buffer: site for site in _sites(stmt.body, ()) if _suits(stmt, site, unit)}
            is_long = sites and facts.interval(distance(stmt.start, stmt.stop))[1] > self.rows
            return self.in_blocks(stmt, [*sites.values()], unit) if is_long else (stmt,)

        return body if unit.math == "fast" else rewrite_innermost(body, unit.facts, visit)

    def in_blocks(self, loop: For, sites: list[_Site], unit: Unit) -> Body:
        names, at, rows = unit.names, loop.at, max(self.rows, 1)
        count = (distance(loop.start, loop.stop) + (rows - 1)) // rows
        allocations: list[Stmt] = []
        clear: list[Stmt] = []
        move: list[Stmt] = []
        finish: list[Stmt] = []
        for store, across in sites:
            totals, dtype = names.buffer("totals", store.buffer.dtype), store.buffer.dtype
            extents = (select(count > 1, op("max", distance(one.start, one.stop), 0), 0) for one in across)
            allocations.append(Allocate(totals, tuple(extents), at=at))
            place = tuple(one.var - one.start for one in across)
            old, part = names.var("total", dtype), names.var("part", dtype)
            reads = Let(old, Load(totals, place), at=at), Let(part, Load(store.buffer, store.indices), at=at)
            lost = select(op("abs", old + part) < inf, (old - (old + part)) + part, 0)

            def each(*body: Stmt, across: tuple[For, ...] = across) -> Body:
                for one in reversed(across):
                    hints = Hints(vectors=1) if one is across[-1] else NO_HINTS
                    body = (For(one.var, one.start, one.stop, body, "independent", hints=hints, at=at),)
                return clone(body, names)

            clear += each(Store(totals, place, Const(0, dtype), at=at))
            move += each(*reads, Store(totals, place, old + part, at=at), replace(store, value=lost))
            finish += each(*reads, replace(store, value=old + part))
        block = names.var("block")
        start: Expr = loop.start + block * rows
        inner = replace(loop, start=start, stop=op("min", start + rows, loop.stop))
        blocks = For(block, ZERO, count, (inner, If(block + 1 < count, tuple(move), at=at)), at=at)
        return *allocations, If(count > 1, tuple(clear), at=at), blocks, If(count > 1, tuple(finish), at=at)


def _sites(body: Body, loops: tuple[For, ...]) -> Iterator[_Site]:
    """The steps of accurate sums in memory, each with the loops that choose its element."""
    for stmt in body:
        if isinstance(stmt, Store) and accumulates(stmt.value):
            yield stmt, tuple(one for one in loops if any(one.var in index.free for index in stmt.indices))
        for inner in bodies(stmt):
            yield from _sites(inner, (*loops, stmt) if isinstance(stmt, For) else loops)


def _suits(loop: For, site: _Site, unit: Unit) -> bool:
    """Whether each trip adds to the same elements, and nothing else in the loop reads them."""
    store, across = site
    varying = {loop.var, *local_symbols(loop.body)}
    bounds = [bound for one in across for bound in (one.start, one.stop)]
    own = varying - {one.var for one in across}
    return (
        bool(across)
        and store.buffer not in varying
        and all(one.step == 1 for one in across)
        and all(varying.isdisjoint(bound.free) for bound in bounds)
        and all(own.isdisjoint(index.free) for index in store.indices)
        and buffer_accumulator(loop, store.buffer, unit.math) == "accumulate"
    )
