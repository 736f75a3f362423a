"""Writes results that are larger than the caches straight to memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import estimate
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    F64,
    FALSE,
    TRUE,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    Let,
    Stmt,
    Store,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.walk import map_bodies, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.streams import walks_along
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class StreamStores(BodyPass):
    """Use non-temporal stores for a result too large for the caches, which saves reading each line first.

    for i in threaded(0, n):                large = n * 16 >= ...
        b[i] = a[i]                 =>      for i in threaded(0, n): b[i] = streaming(a[i], large)
    """

    owners = (Function,)
    tunable = True

    megabytes: int = 0
    """The least that a nest must read and write. By default, nearly twice what the last-level cache holds."""
    row_bytes: int = 4096
    """The shortest run of stores to stream. Unless it fills whole lines, those at its ends must still be read."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general:
                return (stmt,)
            inner = (item for item in statements([stmt]) if item is not stmt)
            if not isinstance(stmt, For) or any(isinstance(item, For) and item.is_threaded for item in inner):
                return None
            return self.nest(stmt, facts, unit)

        return rewrite_outermost(body, unit.facts, visit)

    def nest(self, nest: For, facts: Facts, unit: Unit) -> Body:
        done, local, memory = effects(nest), local_symbols([nest]), unit.memory
        outputs = {buffer for buffer in done.writes - local if not memory.any_alias([buffer], done.reads, facts)}
        rows = {
            store: loop
            for loop in statements([nest])
            if isinstance(loop, For)
            for store in loop.body
            if isinstance(store, Store) and store.buffer in outputs and walks_along(store, loop, unit)
        }
        if not rows or done.host_only:
            return (nest,)
        written = estimate((nest,), lambda block: sum(item.buffer.dtype.itemsize for item in block if item in rows))
        inputs = sorted(done.reads - local, key=lambda buffer: buffer.name)
        read = fold("add", (_bytes(buffer, unit) for buffer in inputs), Const(0, F64))
        # An input may be much larger than the part of it that is read.
        moved = simplify(written + op("min", read, written * 3))
        large = unit.names.var("large", TRUE.dtype)

        def mark(stmt: Stmt, wanted: bool | None) -> Stmt:
            if isinstance(stmt, For) and stmt.hints.streams is not None:
                wanted = stmt.hints.streams
            if isinstance(stmt, Store) and stmt in rows and wanted is not False:
                long = distance(rows[stmt].start, rows[stmt].stop) >= self.row_bytes // stmt.buffer.dtype.itemsize
                return replace(
                    stmt, streaming=TRUE if wanted else simplify(large & (long | _whole_lines(stmt, rows[stmt], unit)))
                )
            return map_bodies(stmt, lambda inner: (mark(item, wanted) for item in inner))

        chosen = unit.context.options.cpu.vectorize.non_temporal_stores
        asked = chosen or any(loop.hints.streams for loop in (nest, *rows.values()))
        if isinstance(moved, Const) and not asked:
            return (nest,)
        if asked:
            unit.remark(nest.at, "stores bypass the caches")
        elif chosen is None:
            # This holds for nearly every nest, so it is said once for the function.
            unit.remark(None, "stores bypass the caches in loops that move much more than those hold")
        least = Const(self.megabytes * 10**6) if self.megabytes else unit.machine.last_level_bytes * 19 // 10
        return Let(large, moved >= cast(least, F64), at=nest.at), mark(nest, chosen)


def _whole_lines(store: Store, loop: For, unit: Unit) -> Expr:
    """Whether every run of a store starts and ends at the edge of a cache line."""
    *strides, last = unit.memory.layouts[store.buffer].strides
    first, size = simplify(substitute(store.indices[-1], {loop.var: loop.start})), store.buffer.dtype.itemsize
    if not isinstance(first, Const):
        return FALSE
    sizes = (op("address", store.buffer) // size + first * last, loop.stop - loop.start, *strides)
    return fold("and", (op("eq", one % (unit.machine.line_bytes // size), 0) for one in sizes), TRUE)


def _bytes(buffer: Buffer, unit: Unit) -> Expr:
    shape = unit.memory.layouts[buffer].shape
    return fold("mul", (Const(buffer.dtype.itemsize, F64), *(cast(extent, F64) for extent in shape)), Const(0, F64))
