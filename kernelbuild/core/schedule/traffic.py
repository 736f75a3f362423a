"""Hints that help the memory system with arrays that are larger than the caches."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import estimate, size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.polynomial import polynomial, slope
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_innermost, rewrite_outermost
from kernelbuild.core.ir import (
    F64,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Kernel,
    Let,
    Load,
    Prefetch,
    Stmt,
    Store,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.walk import map_bodies, rewrite_statements, statements, substitute, substituter
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.widths import VectorPlan, first_address, vector_loops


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
            if isinstance(store, Store) and store.buffer in outputs and _walks_along(store, loop, unit)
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


@dataclass(frozen=True)
class LimitStreams(BodyPass):
    """Stream only a few outputs whose vectors leave cache lines half written, as a processor can hold few such lines.

    for j in range(0, m):                               for j in range(0, m):
        ...                                     =>          ...
        b[8, j] = streaming(x, large)                       b[8, j] = streaming(x, large & (8 * stride % 8 == 0))
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    outputs: int = 4
    """How many stores of a loop may stream, however they are aligned."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For):
                return (stmt,)
            streams = [item for item in stmt.body if isinstance(item, Store) and item.streaming is not None]
            if len(streams) <= self.outputs or not isinstance(
                plan := unit.analysis(vector_loops).get(stmt.var), VectorPlan
            ):
                return (stmt,)

            def place(store: Store) -> Expr:
                return first_address(store.buffer, unit.memory.offset(store.buffer, store.indices), stmt) % plan.lanes

            def limit(item: Stmt) -> Stmt:
                if not isinstance(item, Store) or item.streaming is None or item in streams[: self.outputs]:
                    return item
                # The loop's vectors are aligned for the first of its streams.
                aligned = op("eq", place(item), place(streams[0]))
                whole = (
                    plan.lanes * item.buffer.dtype.itemsize >= unit.machine.line_bytes
                    and plan.form.varying.isdisjoint(aligned.free)
                )
                return replace(item, streaming=simplify(item.streaming & aligned) if whole else None)

            return (replace(stmt, body=tuple(map(limit, stmt.body))),)

        return rewrite_statements(body, visit)


def _whole_lines(store: Store, loop: For, unit: Unit) -> Expr:
    """Whether every run of a store starts and ends at the edge of a cache line."""
    *strides, last = unit.memory.layouts[store.buffer].strides
    first, size = simplify(substitute(store.indices[-1], {loop.var: loop.start})), store.buffer.dtype.itemsize
    if not isinstance(first, Const):
        return FALSE
    sizes = (op("address", store.buffer) // size + first * last, loop.stop - loop.start, *strides)
    return fold("and", (op("eq", one % (unit.machine.line_bytes // size), 0) for one in sizes), TRUE)


def _walks_along(place: Store | Load, loop: For, unit: Unit) -> bool:
    offset = unit.memory.offset(place.buffer, place.indices)
    if not offset.stable or not local_symbols(loop.body).isdisjoint(offset.free):
        return False
    *others, last = place.indices or (offset,)
    return slope(last, loop.var) is ONE and not any(loop.var in index.free for index in others)


def _bytes(buffer: Buffer, unit: Unit) -> Expr:
    shape = unit.memory.layouts[buffer].shape
    return fold("mul", (Const(buffer.dtype.itemsize, F64), *(cast(extent, F64) for extent in shape)), Const(0, F64))


@dataclass(frozen=True)
class PrefetchRows(BodyPass):
    """While a row that is in the cache is worked on again, fetch the next, so that memory is never idle.

    for i in range(0, n):                           for i in range(0, n):
        for j in range(0, m): s = s + a[i, j]           for j in range(0, m): s = s + a[i, j]
        for j in range(0, m):               =>          for j in range(0, m):
            b[i, j] = a[i, j] / s                           prefetch(a[i + 1, j]); b[i, j] = a[i, j] / s
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    most: int = 8
    """The most rows to fetch at once."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body:
            return (self.rows(stmt, unit) if isinstance(stmt, For) and not facts.general else stmt,)

        return rewrite_innermost(body, unit.facts, visit) if unit.instruction_set.vector_bits else body

    def rows(self, outer: For, unit: Unit) -> For:
        passes = [loop for loop in statements(outer.body) if isinstance(loop, For) and not effects(*loop.body).loops]
        if len(passes) < 2 or any(isinstance(stmt, Prefetch) for stmt in statements(outer.body)):
            return outer
        first, local = passes[0], local_symbols(outer.body) - {passes[0].var}
        fresh = [
            load
            for access in accesses(first.body)
            if outer.var in (load := Load(access.buffer, access.indices)).free
            and not access.writes
            and local.isdisjoint(load.free)
            and _walks_along(load, first, unit)
        ]

        def is_idle(loop: For) -> bool:
            """Whether a pass reads nothing that the first has not brought in."""
            again = {substitute(load, {first.var: loop.var}) for load in fresh}
            found = [Load(use.buffer, use.indices) for use in accesses(loop.body) if not use.writes]
            moving = [load for load in found if {outer.var, loop.var} <= load.free]
            return (loop.start, loop.stop) == (first.start, first.stop) and again.issuperset(moving)

        idle = max(filter(is_idle, passes[1:]), key=lambda loop: size(loop.body), default=None)
        if idle is None or not 0 < len(fresh) <= self.most:
            return outer
        ahead = substituter({first.var: idle.var, outer.var: outer.var + 1})
        hints = [Prefetch(load.buffer, tuple(simplify(ahead(i)) for i in load.indices), at=idle.at) for load in fresh]
        unit.remark(idle.at, "prefetches the next row")

        def insert(stmt: Stmt) -> Body:
            return (replace(idle, body=(*hints, *idle.body)) if stmt is idle else stmt,)

        return replace(outer, body=rewrite_statements(outer.body, insert))


@dataclass(frozen=True)
class PrefetchAhead(BodyPass):
    """Fetch well ahead of a long loop body, which the processor cannot see far enough past by itself.

    for j in range(0, m):                       for j in range(0, m):
        b[i, j] = f(a[i, j], a[i + 1, j])   =>      prefetch(a[i + 1, j + 512]); prefetch(b[i, j + 512]); ...
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    distance: int = 4096
    """How far ahead, in bytes."""
    code: int = 8
    """The least code for each prefetch."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        own = local_symbols(body) - unit.memory.views

        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or facts.general or effects(*stmt.body).loops:
                return (stmt,)
            if any(isinstance(item, Prefetch) for item in stmt.body):
                return (stmt,)
            leading: dict[object, tuple[int, Stmt]] = {}
            for item in stmt.body:
                place = item if isinstance(item, Store) else item.value if isinstance(item, Let) else None
                if not isinstance(place, Load | Store) or place.buffer in own or not _walks_along(place, stmt, unit):
                    continue
                *outer, last = place.indices
                if facts.depths and not any(var in index.free for index in place.indices for var in facts.depths):
                    continue
                # A stencil's other rows were brought in by the iterations before.
                row = polynomial(outer[-1] if outer else ZERO)
                key = place.buffer, *outer[:-1], (row - row.offset).expression() if row.atoms else row.offset
                ahead = simplify(last + self.distance // place.buffer.dtype.itemsize)
                hint: Stmt = Prefetch(place.buffer, (*outer, ahead), at=item.at)
                if isinstance(place, Store) and place.streaming is not None:
                    hint = If(~place.streaming, (hint,), at=item.at)
                if key not in leading or leading[key][0] < row.offset:
                    leading[key] = row.offset, hint
            always = sum(isinstance(hint, Prefetch) for _, hint in leading.values())
            if not 0 < (always + len(leading)) * self.code // 2 <= size(stmt.body) or not isinstance(
                unit.analysis(vector_loops).get(stmt.var), VectorPlan
            ):
                return (stmt,)
            return (replace(stmt, body=(*(hint for _, hint in leading.values()), *stmt.body)),)

        return rewrite_innermost(body, unit.facts, visit) if unit.instruction_set.vector_bits else body
