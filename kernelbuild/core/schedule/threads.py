"""Chooses the loops that run on threads. How work is split depends on shapes alone, never on the thread count."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.accumulators import buffer_accumulator, carried_cells, cell_accumulator
from kernelbuild.core.analysis.cost import is_uneven, work
from kernelbuild.core.analysis.dependence import Iterations
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.owners import rebinds_only_its_own
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import descend, each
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
    Stmt,
    Store,
    Var,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import clone, statements
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.passes.lower_arrays import nest
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.short_loops import ShortForms
from kernelbuild.core.schedule.totals import Total


@dataclass
class Sharing:
    """What a loop accumulates into, with the operation for each."""

    cells: dict[Var, str] = field(default_factory=dict)
    buffers: dict[Buffer, str] = field(default_factory=dict)


def sharing(loop: For, facts: Facts, unit: Unit, restarts: bool = False, rebinds: bool = False) -> Sharing | str:
    """How a loop's iterations can run in any order, or the reason that they cannot.

    Only `ThreadLoops.split` can deal with the totals that `restarts` admits. With `rebinds`, an iteration may rebind
    arrays of its own.
    """
    done, found = effects(loop), Sharing()
    if done.host_only and not (rebinds and rebinds_only_its_own(loop)):
        return "it prints, or rebinds or keeps an array"
    if done.exits:
        return "it may end early"
    for cell in carried_cells(loop):
        if not isinstance(cell, Var) or (name := cell_accumulator(loop, cell, unit.math, restarts)) is None:
            return f"each iteration needs the previous one's `{stem(cell.name)}`"
        found.cells[cell] = name
    updated = {x: name for x in done.writes if (name := buffer_accumulator(loop, x, unit.math, restarts))}
    for a, b in Iterations(loop, facts, unit.memory).carried(None if loop.kind == "serial" else updated):
        if a.buffer is b.buffer and a.buffer in updated:
            found.buffers[a.buffer] = updated[a.buffer]
        elif loop.kind == "serial":
            written = stem((a if a.writes else b).buffer.name)
            return f"one iteration may touch an element of `{written}` that another writes"
    return found


def _kind(loop: For, unit: Unit) -> LoopKind:
    chosen = loop.hints.threads or unit.context.options.cpu.openmp.schedule
    dynamic = chosen == "dynamic" if chosen else is_uneven(loop)
    return "uneven" if dynamic else "threaded"


def share(length: Expr, count: Expr, index: Expr) -> Expr:
    """Where one of `count` nearly equal parts of a range starts."""
    return length // count * index + op("min", index, length % count)


def band_count(rows: Expr, height: Expr | int, most: int = 64) -> Expr:
    """How many bands of at least some height to split rows in: one, or an even number, which threads share better."""
    return op("max", op("min", rows // (height * 2) * 2, most), 1)


@dataclass(frozen=True)
class ThreadLoops(BodyPass):
    """Thread the outermost loop that allows it. What it accumulates is split in parts, which are combined in order.

    for i in range(0, n):               for part in threaded(0, parts):
        s = s + a[i]            =>          ...; partial[part] = s_part
                                        for part in range(0, parts): s = s + partial[part]
    """

    owners = (Function,)
    tunable = True

    grain: int = 20_000
    """The least work for one part, in cycles."""
    parts: int = 64
    """The most parts that a sum into scalars is split in."""
    copies: int = 16
    """The most private copies of an array that is accumulated into."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        options = unit.context.options
        wanted = options.parallel and options.cpu.openmp.enable and unit.context.capabilities.threads
        short = ShortForms(unit, self.grain / 10)
        return short.added(self.block(body, unit.facts, short, 0)) if wanted else body

    def block(self, body: Body, facts: Facts, short: ShortForms, depth: int) -> Body:
        return tuple(new for stmt, held in each(body, facts) for new in self.statement(stmt, held, short, depth))

    def statement(self, stmt: Stmt, facts: Facts, short: ShortForms, depth: int) -> Body:
        unit, launches = short.unit, len(short.launched)
        if isinstance(stmt, For) and self.worth_trying(stmt, depth):
            found = sharing(stmt, facts, unit, restarts=True, rebinds="rebinding" in unit.context.capabilities.takes)
            if isinstance(found, str):
                if not facts.general:
                    unit.remark(stmt.at, f"not threaded: {found}", applied=False)
            elif not (found.buffers and facts.general):
                if not facts.general:
                    unit.remark(stmt.at, "threaded")
                short.launched.add(stmt.var)
                in_parts = found.cells or found.buffers or unit.context.options.cpu.openmp.threads
                return self.split(stmt, found, unit) if in_parts else (replace(stmt, kind=_kind(stmt, unit)),)
        deeper = depth + isinstance(stmt, For | While)
        scheduled = descend(stmt, facts, lambda inner, held: self.block(inner, held, short, deeper))
        if isinstance(stmt, For | While) and len(short.launched) > launches and not facts.general:
            short.plain[id(scheduled)] = stmt
        return (scheduled,)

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

    def split(self, loop: For, found: Sharing, unit: Unit) -> Body:
        names, at = unit.names, loop.at
        shapes = {buffer: unit.memory.layouts[buffer].shape for buffer in found.buffers}
        elements = [fold("mul", (cast(extent, F64) for extent in shape), Const(1.0, F64)) for shape in shapes.values()]
        grain = op("max", fold("add", elements, Const(0.0, F64)) * 8, self.grain)
        limit = self.copies if shapes else self.parts
        limit = min(unit.context.options.cpu.openmp.threads or limit, limit if found.cells or shapes else 4096)
        trips = op("max", distance(loop.start, loop.stop), 0)
        parts = op("min", cast(op("min", work((loop,)) / grain, limit), INT), trips)
        parts = op("min", op("max", parts, ONE), limit)
        part, again = names.var("part"), names.var("part")
        cells = {cell: Total(cell, name, names) for cell, name in found.cells.items()}
        arrays = {buffer: Total(buffer, name, names) for buffer, name in found.buffers.items()}
        start, stop = (loop.start + share(trips, parts, index) for index in (part, part + 1))
        piece = replace(loop, start=start, stop=stop, kind="serial")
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
        for buffer, total in arrays.items():
            first, last = (tuple(names.var("i") for _ in shapes[buffer]) for _ in range(2))
            allocations += [Allocate(track.partials, (parts, *shapes[buffer]), at=at) for track in total.tracks]
            clear = tuple(Store(track.partials, (part, *first), track.start, at=at) for track in total.tracks)
            merge: Stmt = Store(buffer, last, total.merged(Load(buffer, last), (again, *last)), at=at)
            if not unit.memory.roots(buffer).isdisjoint(unit.memory.shared):
                # What the loop leaves alone in an argument may be another Python thread's to write.
                merge = If(total.touched((again, *last)), (merge,), at=at)
            starts += nest(first, shapes[buffer], clear, "independent", at)
            merges += nest(last, shapes[buffer], (merge,), "independent", at)
        body = (
            *allocations,
            For(part, ZERO, parts, (*starts, *shared, *ends), _kind(loop, unit), at=at),
            For(again, ZERO, parts, tuple(merges), at=at),
        )
        # Copies of an array that is large beside the loop's work would cost more than the loop.
        return (If(parts > 1, body, (replace(loop, kind="serial"),), at=at),) if shapes else body
