"""Fetches the elements that a scatter will soon update, where its target is too large for the caches."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import dropwhile

from kernelbuild.core.analysis.certainty import certain
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import (
    F64,
    FALSE,
    ZERO,
    Body,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Op,
    Prefetch,
    Stmt,
    Store,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import clone, rewrite_statements, statements, substituter, transformer
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.widths import stays_scalar
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PrefetchScatters(BodyPass):
    """Where a scatter's target lies in main memory, fetch a block of its elements at a time, a block ahead.

    for k in range(0, n):               if a is small: ...as it was
        i = index[k]            =>      else: for each block of 32:
        a[i] = a[i] + 1                     for k in block: prefetch(a[index[min(k + 32, n - 1)]])
                                            for k in block: i = index[k]; a[i] = a[i] + 1
    """

    owners = (Kernel,)
    tunable = cpu_only = for_long_loops = True

    block: int = 32
    """How many iterations are fetched for at a time."""
    megabytes: int = 12
    """How much a loop must touch for that to pay. The processor overlaps the misses of a nearer cache by itself."""
    most: int = 8
    """The most cache lines that one iteration may fetch."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        data = {stmt.var for stmt in statements(body) if isinstance(stmt, Let) and stmt.value.loads}

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or effects(stmt).exits or effects(*stmt.body).loops:
                return (stmt,)
            # A loop whose length is data, such as that over a sparse row, is shorter than a block.
            return (self.in_blocks(stmt, unit) if data.isdisjoint(stmt.stop.free) else stmt,)

        return body if unit.facts.general else rewrite_statements(body, visit)

    def in_blocks(self, loop: For, unit: Unit) -> Stmt:
        local = local_symbols(loop.body)
        streams = {s.var: s.value for s in certain(loop) if isinstance(s, Let) and _walks(s.value, loop, local)}
        stores = (stmt for stmt in statements(loop.body) if isinstance(stmt, Store))
        scattered = (_line(store) for store in stores if any(not i.free.isdisjoint(streams) for i in store.indices))
        lines = [line for line in dict.fromkeys(scattered) if line.free & local <= streams.keys()]
        lines = [line for line in lines if all(index.stable for index in line.indices)]
        if not 0 < len(lines) <= self.most or not stays_scalar(unit.nest(loop, unit.facts), unit):
            return loop
        sizes = {line.buffer: _reach(line, streams, unit) for line in lines}
        trips = op("max", distance(loop.start, loop.stop), 0)
        touched = cast(trips, F64) * (len(lines) * unit.machine.line_bytes)
        is_large = simplify(op("min", fold("add", sizes.values(), Const(0.0, F64)), touched) > self.megabytes * 1e6)
        if is_large is FALSE or not is_large.free.isdisjoint(local):
            return loop
        unit.remark(loop.at, "prefetches what it scatters into, if that is large")
        later = {var: self.ahead(load, loop, unit) for var, load in streams.items() if isinstance(load, Load)}
        step = substituter({**later, loop.var: loop.var + self.block})
        hints = tuple(Prefetch(line.buffer, tuple(map(step, line.indices)), at=loop.at) for line in lines)
        block = unit.names.var("block")
        start = loop.start + block * self.block
        piece = replace(loop, start=start, stop=op("min", start + self.block, loop.stop))
        steps = (*clone([replace(piece, body=hints, hints=Hints(vectors=0))], unit.names), *clone([piece], unit.names))
        blocks = For(block, ZERO, (trips + (self.block - 1)) // self.block, steps, at=loop.at)
        return If(is_large, (blocks,), (loop,), at=loop.at)

    def ahead(self, load: Load, loop: For, unit: Unit) -> Load:
        """What is read a block later in place of this. It is in range if the first iteration's is."""
        axes = zip(load.indices, unit.memory.layouts[load.buffer].shape, strict=True)
        return Load(load.buffer, [op("min", i + self.block, n - 1) if loop.var in i.free else i for i, n in axes])


def _walks(value: Expr, loop: For, local: Collection[Expr]) -> bool:
    """Whether a value is an element whose indices go up by 1, or stay, from one iteration to the next."""
    if not (isinstance(value, Load) and loop.var in value.free and value.free.isdisjoint(local)):
        return False
    moving = (index for index in value.indices if loop.var in index.free)
    return all(i.stable for i in value.indices) and not any(loop.var in simplify(i - loop.var).free for i in moving)


def _line(store: Store) -> Load:
    """Roughly where a store goes. A negative index is rare, and neighbours along the last axis mostly share a line."""
    unwrap = transformer(lambda node: node.args[0] if isinstance(node, Op) and node.name == "wrap" else node)
    *outer, last = map(unwrap, store.indices)
    form = polynomial(last)
    return Load(store.buffer, (*outer, (form - form.offset).expression()))


def _reach(place: Load, data: Collection[Expr], unit: Unit) -> Expr:
    """The bytes of the part of an array that the data chooses among."""
    axes = zip(unit.memory.layouts[place.buffer].shape, place.indices, strict=True)
    extents = (cast(extent, F64) for extent, _ in dropwhile(lambda axis: axis[1].free.isdisjoint(data), axes))
    return fold("mul", extents, Const(1.0, F64)) * place.dtype.itemsize
