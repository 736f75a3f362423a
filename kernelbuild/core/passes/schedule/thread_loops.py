"""Chooses the loops that run on threads. How work is split depends on shapes alone, never on the thread count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import is_uneven, work
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import descend, rewrite_outermost
from kernelbuild.core.analysis.sharing import Sharing
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import (
    F64,
    INT,
    ONE,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Names,
    Stmt,
    Store,
    Var,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import clone, statements
from kernelbuild.core.machine import Machine
from kernelbuild.core.passes.schedule.short_loops import ShortForms
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.schedule.actions import part_of
from kernelbuild.core.schedule.threads import evenly, share, thread_sharing
from kernelbuild.core.schedule.totals import Total
from kernelbuild.core.transform import BodyPass, Unit

Shapes = Mapping[Buffer, Sequence[Expr]]

_FEW_COPIES = 16
_COPIES_BYTES = 256 << 20
"""What the copies of arrays may take together, once there are more than a few."""
_MERGED_AT_ONCE = 2048
"""About how many elements meet all their copies before the next ones do, and so stay in the cache."""


def _affordable_copies(cycles: Expr, shapes: Shapes, on_grid: bool) -> Expr:
    """How many copies of some arrays a loop of so many cycles can accumulate into.

    Each copy costs a few cycles an element, and gains nothing once every core has one. So on a CPU their number grows
    as a square root, and is even, which threads share better.
    """
    sizes = {x: fold("mul", (cast(extent, F64) for extent in shape), Const(1.0, F64)) for x, shape in shapes.items()}
    affordable = op("min", cycles / fold("add", sizes.values(), ZERO), 1e9) / 8
    if on_grid:
        return cast(affordable, INT)
    taken = fold("add", (size * buffer.dtype.itemsize for buffer, size in sizes.items()), ZERO)
    fitting = op("max", Const(_COPIES_BYTES, F64) / op("max", taken, 1.0), _FEW_COPIES)
    return cast(op("min", op("sqrt", affordable / 2), fitting / 2), INT) * 2


def _in_strips(over_parts: For, axes: Sequence[Var], shape: Sequence[Expr], names: Names) -> Body:
    """A loop over the copies of an array, for each of its elements. Threads share strips of its first axis."""
    at = over_parts.at
    if not shape:
        return (over_parts,)
    strip, rows = names.var("strip"), shape[0]
    height = op("max", Const(_MERGED_AT_ONCE) // op("max", fold("mul", shape[1:], ONE), 1), 1)
    row = nest(axes[1:], shape[1:], over_parts.body, "independent", at)
    own = For(axes[0], strip * height, op("min", (strip + 1) * height, rows), row, "independent", at=at)
    return (For(strip, ZERO, (rows + height - 1) // height, (replace(over_parts, body=(own,)),), "threaded", at=at),)


@dataclass(frozen=True)
class ThreadLoops(BodyPass):
    """Thread the loops whose plan says so. What one accumulates is split in parts, which are combined in order.

    for i in range(0, n):               for part in threaded(0, parts):
        s = s + a[i]            =>          ...; partial[part] = s_part
                                        for part in range(0, parts): s = s + partial[part]
    """

    owners = (Function,)
    tunable = True

    grain: int = Machine.launch_cycles
    """The least work for one part, in cycles."""
    parts: int = Machine.most_parts
    """The most parts that a sum into scalars is split in."""
    copies: int = Machine.most_parts // 2
    """The most private copies of an array that is accumulated into."""

    def planned(self, nest: LoopNest, depth: int, unit: Unit) -> For:
        """The loop, with threads in its plan if it gains by them. `depth` counts the sequential loops around it."""
        loop = nest.loop
        if not self.worth_trying(loop, depth):
            return loop
        found = thread_sharing(nest, unit)
        if isinstance(found, str) or (found.buffers and nest.facts.general):
            if not nest.facts.general:
                unit.remark(loop.at, f"not threaded: {found}", applied=False)
            return replace(loop, hints=replace(loop.hints, threads=None))
        chosen = loop.hints.threads or unit.context.options.cpu.openmp.schedule
        dynamic = chosen == "dynamic" if chosen else is_uneven(loop)
        kind = "independent" if found == Sharing() else loop.kind
        return replace(loop, kind=kind, hints=replace(loop.hints, threads="dynamic" if dynamic else "static"))

    def rewrite(self, body: Body, unit: Unit) -> Body:
        short = ShortForms(unit, self.grain / 10)

        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not effects(stmt).loops:
                return (stmt,)
            if isinstance(stmt, For) and (threaded := self.threaded(unit.nest(stmt, facts), unit)):
                short.launched.add(stmt.var)
                return threaded
            launches = len(short.launched)
            scheduled = descend(stmt, facts, lambda inner, held: rewrite_outermost(inner, held, visit))
            if isinstance(stmt, For | While) and len(short.launched) > launches and not facts.general:
                short.plain[id(scheduled)] = stmt
            return (scheduled,)

        return short.added(rewrite_outermost(body, unit.facts, visit))

    def threaded(self, nest: LoopNest, unit: Unit) -> Body | None:
        if nest.loop.hints.threads not in ("static", "dynamic") or isinstance(found := thread_sharing(nest, unit), str):
            return None
        if not nest.facts.general:
            unit.remark(nest.at, "threaded")
        kind: LoopKind = "uneven" if nest.loop.hints.threads == "dynamic" else "threaded"
        copies = nest.loop.hints.size("privatise") if found.buffers else None
        loop = replace(nest.loop, hints=replace(nest.loop.hints.planning("privatise", None), threads=None))
        in_parts = found.cells or found.buffers or unit.context.options.cpu.openmp.threads
        return self.split(loop, found, unit, kind, copies) if in_parts else (replace(loop, kind=kind),)

    def worth_trying(self, loop: For, depth: int) -> bool:
        if loop.hints.threads:
            return loop.hints.threads != "none"
        if any(isinstance(s, For) and s.hints.threads in ("static", "dynamic") for s in statements(loop.body)):
            return False
        total, trips = work((loop,)), simplify(loop.stop - loop.start)
        if isinstance(total, Const) and total.value < 2 * self.grain:
            return False
        if effects(*loop.body).loops:
            return not (isinstance(trips, Const) and trips.value < 8)
        # A lone loop deep in sequential ones is short, and a launch would cost more than it does.
        return depth < 2

    def part_count(self, loop: For, found: Sharing, shapes: Shapes, unit: Unit, kind: LoopKind) -> tuple[Expr, int]:
        """How many parts a loop is worth, and the most that this can be."""
        on_grid, cycles = unit.context.capabilities.grid is not None, work((loop,))
        limit = self.copies if shapes else self.parts
        if threads := unit.context.options.cpu.openmp.threads:
            limit = min(threads, limit if found.cells or shapes else 4096)
        trips = op("max", distance(loop.start, loop.stop), 0)
        parts = op("min", cast(op("min", cycles / self.grain, limit), INT), trips)
        if shapes:
            parts = op("min", parts, _affordable_copies(cycles, shapes, on_grid))
        if on_grid:
            return parts, limit
        parts = parts if threads else evenly(parts)
        if shapes and not any(total.dtype.is_float for total in (*found.cells, *shapes)):
            # Integers add up alike in any number of parts, so there need be no more than the cores can use.
            parts = op("min", parts, unit.machine.cores * (4 if kind == "uneven" else 1))
        return parts, limit

    def split(
        self, loop: For, found: Sharing, unit: Unit, kind: LoopKind = "threaded", wanted: int | None = None
    ) -> Body:
        """A schedule may have `wanted` a number of copies, whatever they cost."""
        names, at = unit.names, loop.at
        shapes = {buffer: unit.memory.layouts[buffer].shape for buffer in found.buffers}
        trips = op("max", distance(loop.start, loop.stop), 0)
        parts, limit = (trips, wanted) if wanted else self.part_count(loop, found, shapes, unit, kind)
        parts = op("min", op("max", parts, ONE), limit)
        part, again = names.var("part"), names.var("part")
        cells = {cell: Total(cell, name, names) for cell, name in found.cells.items()}
        arrays = {buffer: Total(buffer, name, names) for buffer, name in found.buffers.items()}
        start, stop = (loop.start + share(trips, parts, index) for index in (part, part + 1))
        piece = replace(part_of(loop, start, stop), kind="serial")
        for total in (*cells.values(), *arrays.values()):
            piece = total.tracked(piece)
        own = {
            track: names.var(cell.name, cell.dtype, "cell") for cell, total in cells.items() for track in total.tracks
        }
        copies = {
            x.symbol: x.partials for total in arrays.values() for x in total.tracks if isinstance(x.symbol, Buffer)
        }
        shared = clone([piece], names, {track.symbol: cell for track, cell in own.items()})
        shared = redirect(shared, copies, lambda buffer, index: Load(copies[buffer], (part, *index)))
        allocations = [Allocate(track.partials, (Const(limit),), at=at) for track in own]
        starts: list[Stmt] = [Let(cell, track.start, at=at) for track, cell in own.items()]
        ends = [Store(track.partials, (part,), cell, at=at) for track, cell in own.items()]
        merges: list[Stmt] = [Assign(cell, total.merged(cell, (again,)), at=at) for cell, total in cells.items()]
        strips = list[Stmt]()
        for buffer, total in arrays.items():
            first, last = (tuple(names.var("i") for _ in shapes[buffer]) for _ in range(2))
            allocations += [Allocate(track.partials, (parts, *shapes[buffer]), at=at) for track in total.tracks]
            clear = tuple(Store(track.partials, (part, *first), track.start, at=at) for track in total.tracks)
            merge: Stmt = Store(buffer, last, total.merged(Load(buffer, last), (again, *last)), at=at)
            if not unit.memory.roots(buffer).isdisjoint(unit.memory.shared):
                # What the loop leaves alone in an argument may be another Python thread's to write.
                merge = If(total.touched((again, *last)), (merge,), at=at)
            starts += nest(first, shapes[buffer], clear, "independent", at)
            if unit.context.capabilities.grid:
                merges += nest(last, shapes[buffer], (merge,), "independent", at)
            else:
                over_parts = For(again, ZERO, parts, (merge,), at=at)
                strips += clone(_in_strips(over_parts, last, shapes[buffer], names), names)
        body = (
            *allocations,
            For(part, ZERO, parts, (*starts, *shared, *ends), kind, at=at),
            For(again, ZERO, parts, tuple(merges), at=at),
            *strips,
        )
        # Copies of an array that is large beside the loop's work would cost more than the loop.
        return (If(parts > 1, body, (replace(loop, kind="serial"),), at=at),) if shapes else body
