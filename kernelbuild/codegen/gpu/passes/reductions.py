"""Finds threads for reductions that would otherwise have too few: whole arrays, and long rows or columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.options import THREADS, Grouping
from kernelbuild.codegen.gpu.passes.bounds import blocks, clamp, count, length, scratch_arrays
from kernelbuild.codegen.gpu.passes.nests import (
    SMALL_BYTES,
    KernelPass,
    Nest,
    is_rowwise,
    may_overlap,
    nest_of,
    over,
    tell,
)
from kernelbuild.codegen.gpu.passes.teams import LEAST_LANES, Team
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.ir import Allocate, Assign, Body, Buffer, Const, Expr, For, If, Let, Load, Store, Var, op
from kernelbuild.core.ir.walk import clone, rewrite_expressions, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.transform import Unit


class Partials:
    """An array of partial results for each cell that a loop accumulates into."""

    def __init__(self, cells: dict[Var, str], unit: Unit) -> None:
        self.cells, self.names = cells, unit.names
        self.buffers: dict[Var, Buffer] = {cell: unit.names.buffer("partials", cell.dtype) for cell in cells}

    def allocate(self, *shape: Expr) -> Body:
        return tuple(Allocate(buffer, shape) for buffer in self.buffers.values())

    def apart(self, body: Body, index: tuple[Expr, ...]) -> tuple[Body, Body]:
        """Statements that accumulate into cells of their own, and those that then store the results."""
        own = {cell: self.names.like(cell) for cell in self.cells}
        starts = (Let(own[cell], empty_total(name, cell.dtype)) for cell, name in self.cells.items())
        stores = tuple(Store(self.buffers[cell], index, own[cell]) for cell in own)
        return (*starts, *rewrite_expressions(body, substituter(own))), stores

    def fill(self, body: Body, *index: Expr) -> Body:
        work, stores = self.apart(body, index)
        return (*work, *stores)

    def merge(self, *index: Expr) -> Body:
        reads = {cell: Let(self.names.var("part", cell.dtype), Load(self.buffers[cell], index)) for cell in self.cells}
        return (*reads.values(), *(Assign(cell, op(name, cell, reads[cell].var)) for cell, name in self.cells.items()))


def piece_of(loop: For, start: Expr, size: Expr, facts: Facts, unit: Unit) -> For:
    """At most `size` iterations of a loop, from the one numbered `start`."""
    step = unit.names.like(loop.var)
    body = rewrite_expressions(loop.body, substituter({loop.var: simplify(loop.start + start + step)}))
    return For(step, ir.ZERO, simplify(op("min", size, length(loop, facts) - start)), body, loop.kind, at=loop.at)


def sole_reduction(nest: Nest, unit: Unit) -> tuple[int, For, dict[Var, str]] | None:
    """Where a nest's body has its one loop, if that only accumulates into cells, over the same range each time."""
    loops = [at for at, stmt in enumerate(nest.body) if effects(stmt).loops]
    if len(loops) != 1 or not isinstance(inner := nest.body[loops[0]], For) or effects(inner).writes:
        return None
    before = nest.body[: loops[0]]
    if not all(isinstance(stmt, Let) for stmt in before):
        return None
    if not (inner.start.free | inner.stop.free).isdisjoint(nest.axes | local_symbols(before)):
        return None
    found = sharing(inner, nest.inside, unit.memory)
    return (loops[0], inner, found.cells) if isinstance(found, Sharing) and found.cells else None


@dataclass(frozen=True)
class GroupReductions(KernelPass):
    """Reduce a run of a loop in each group, in two stages. The host combines the groups' results, in order.

    for i in range(0, n):               for group in groups_x(0, parts):
        s = s + a[i]            =>          for thread in threads_x(0, 256): ...
                                            partials[group] = the threads' sums
                                        for part in range(0, parts): s = s + partials[part]
    """

    general = True

    grouping: Grouping = "auto"
    groups: int = 1024

    def accumulating(self, loop: For, found: Sharing, facts: Facts, unit: Unit) -> Body | None:
        nest = nest_of(loop, facts, unit, found)
        if found.buffers or may_overlap(loop, facts, unit) or count(nest.total) < LEAST_LANES:
            return None
        if any(scratch_arrays(nest.body)) or (is_rowwise(nest) and not facts.general):
            return self.one_by_one(nest, found, unit)
        most = min(self.groups, SMALL_BYTES // 8)
        parts = facts.simplify(op("min", blocks(nest.total, THREADS), most))
        run = blocks(blocks(nest.total, op("max", parts, 1)), LEAST_LANES) * LEAST_LANES
        partials, team = Partials(found.cells, unit), Team(Const(THREADS.bit_length() - 1), self.grouping, unit)
        named = unit.names.var("run")

        def group(part: Var) -> Body:
            shared = team.share(nest, found.cells, part * named, clamp(nest.total - part * named, 0, named))
            work, stores = partials.apart(shared, (part,))
            return (*work, over("threads_x", 1, unit, lambda _: stores))

        kernel = replace(over("groups_x", parts, unit, group), at=loop.at)
        tell(unit, facts, loop, f"a kernel whose groups reduce in two stages ({' and '.join(team.orders)})")
        return (*partials.allocate(Const(most)), Let(named, run), kernel, over("serial", parts, unit, partials.merge))

    def one_by_one(self, nest: Nest, found: Sharing, unit: Unit) -> Body:
        """Iterations that have loops of their own each leave a result, and those are then reduced."""
        partials = Partials(found.cells, unit)
        index = [simplify(loop.var - loop.start) for loop in nest.loops]
        axes = [unit.names.var("part") for _ in nest.loops]
        merging = partials.merge(*axes)
        for axis, extent in list(zip(axes, nest.lengths, strict=True))[::-1]:
            merging = (For(axis, ir.ZERO, extent, merging, at=nest.at),)
        (outer,) = merging
        assert isinstance(outer, For)
        merging = self.accumulating(outer, found, nest.outside, unit) or merging
        return (*partials.allocate(*nest.lengths), *nest.rebuilt(partials.fill(nest.body, *index)), *merging)


@dataclass(frozen=True)
class SplitLongReductions(KernelPass):
    """Where a few results each take a long reduction, cut those in parts, and add up the parts in a second kernel.

    for j in independent(0, m):                 for part in threaded(0, parts):
        for k in range(0, n):           =>          for j in independent(0, m): partials[part, j] = ...
            s = s + a[k, j]                     for j in independent(0, m): ... partials[part, j] ...
    """

    threads: int = 1 << 17
    """How many threads it takes to keep a device busy."""
    terms: int = 32
    """The fewest terms that a thread should get."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        if (found := sole_reduction(nest, unit)) is None:
            return None
        (at, inner, cells), facts = found, nest.outside
        # A row that is walked along will get a whole group.
        lanes, depth = THREADS if is_rowwise(nest) else 1, length(inner, facts)
        useful = op("min", Const(self.threads // lanes) // op("max", nest.total, 1), depth // (self.terms * lanes))
        parts = facts.simplify(op("min", useful, 1024))
        if facts.interval(parts)[1] < 2:
            return None
        partials, index = Partials(cells, unit), [simplify(loop.var - loop.start) for loop in nest.loops]
        named, size = unit.names.var("parts", role="size"), unit.names.var("run")
        # Said again, so that later passes can tell that the parts are long.
        run = op("max", size, self.terms * lanes)

        def first(part: Var) -> Body:
            piece = piece_of(inner, part * run, run, facts, unit)
            return clone(nest.rebuilt((*nest.body[:at], *partials.fill((piece,), part, *index))), unit.names)

        merging = replace(over("serial", named, unit, lambda part: partials.merge(part, *index)), at=inner.at)
        split = (
            Let(named, parts),
            Let(size, blocks(depth, named)),
            *partials.allocate(named, *nest.lengths),
            replace(over("threaded", named, unit, first), at=nest.at),
            *clone(nest.rebuilt((*nest.body[:at], merging, *nest.body[at + 1 :])), unit.names),
        )
        unit.remark(inner.at, "split into parts if it is long and there are few results")
        return (If(facts.simplify(parts > 1), split, nest.rebuilt(nest.body), at=nest.at),)
