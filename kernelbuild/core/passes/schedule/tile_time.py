"""Runs several sweeps of an iterated stencil over each row while it is in the cache."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.sweeps import Axis, Sweep, TimeSteps, time_steps
from kernelbuild.core.ir import (
    F64,
    INT,
    ONE,
    ZERO,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Stmt,
    cast,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import clone, in_order, substitute
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.threads import share
from kernelbuild.core.transform import Unit

_FRONT_BYTES = 16 << 10
"""Rows that are shorter than this together advance several at a time."""


@dataclass(frozen=True)
class TileTime(Tactic):
    """Skew a time loop whose steps are sweeps over rows, each reading only rows near its own.

    Rows are split in bands. In a band, a wavefront runs each sweep a few rows behind the one before, and each covers a
    few rows less, so bands are independent. A second phase fills in the wedges between bands:

        sweep ^    ____      ____
              |   /band\\    /band\\
              |  /______\\  /______\\
              +----------\\/----------> row

    Within a band, the wavefront runs over one strip of columns at a time, which is skewed likewise and fits the cache.
    A boundary condition or a source is a sweep over one row or column, and runs when the wavefront comes to it.
    """

    owners = (Function,)
    verb, participle = "time-tile", "tiled in time"

    reach: int = 4
    """The furthest that one sweep's row or column may be from another's that it depends on."""
    sweeps: int = 24
    """The most sweeps for one trip through memory."""
    bands: int = field(default=0, metadata={"typical": 4})
    """The fewest bands to leave room for, so that threads have work. By default, one for each core."""
    height: int = 8
    """The height of a band where there are rows enough, as a multiple of the most that its last sweep lags by."""
    kilobytes: int = field(default=0, metadata={"typical": 512})
    """How much of the cache a wavefront may fill. By default, half of a core's own."""
    columns: int = 12
    """The fewest columns in a strip."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        steps = time_steps(nest)
        return steps if isinstance(steps, str) else None

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        sweeps = [child for child in nest.children if child.effects.writes and child.is_independent]
        # Steps that are independent of each other are not time, and are better threaded.
        if not sweeps or any(child.product for child in sweeps) or not isinstance(nest.sharing, str):
            return None
        if all(child.is_innermost and child.facts.interval(child.trips)[1] < _FRONT_BYTES // 8 for child in sweeps):
            return None
        if isinstance(steps := time_steps(nest), str):
            return steps
        if steps.rows.reach > self.reach:
            return f"a sweep reads {steps.rows.reach} rows away"
        flat = all(child.is_innermost for child in sweeps)
        return max(self.sweeps * (8 if flat else 1) // len(sweeps), 1)

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        steps = time_steps(nest)
        assert isinstance(steps, TimeSteps)
        unit.remark(nest.at, "tiled in time")
        body = (*steps.allocations, _Wavefronts(self, nest, steps, size, unit).blocks())
        return (If(nest.loop.start < nest.loop.stop, body, at=nest.at),)


class _Wavefronts:
    def __init__(self, options: TileTime, nest: LoopNest, steps: TimeSteps, most: int, unit: Unit) -> None:
        self.nest, self.unit, self.rows, machine = nest, unit, steps.rows, unit.machine
        self.columns = steps.columns if steps.columns and steps.columns.reach <= options.reach else None
        self.block, self.phase, self.band, self.strip, self.front, self.step = map(
            unit.names.var, ("block", "phase", "band", "strip", "front", "step")
        )
        rows, skew = self.rows.length, max(self.rows.skew, 1)
        room = Const(options.kilobytes << 10) if options.kilobytes else machine.level2_bytes // 2
        piece = self.bytes_beyond(self.columns or self.rows)
        fitting = room // skew // piece
        depth = op("min", fitting // options.columns if self.columns else fitting, most)
        # Deep blocks leave few bands. They are still better where a shallow one would be too little work for threads.
        wanted = Const(options.bands) if options.bands else machine.cores
        first_step = substitute(work(nest.loop.body), {nest.var: nest.loop.start})
        worthwhile = cast(op("min", Const(8.0 * machine.launch_cycles, F64) / first_step, most), INT)
        self.depth = op("max", op("min", depth, op("max", rows // (wanted * (4 * skew)), worthwhile)), 1)
        # Wedges must not meet. Higher bands leave less to them.
        least = op("max", self.rows.behind(self.depth) * 2, 1)
        rounds = op("min", op("max", rows // (wanted * least * options.height), 1), 4)
        self.bands = op("max", op("min", rows // least, wanted * rounds), 1)
        self.stride = op("max", op("min", room // 16, _FRONT_BYTES) // self.bytes_beyond(self.rows), 1)
        if self.columns:
            self.width = self.columns.length + self.columns.behind(self.depth)
            self.strips = op("max", self.width - 1, 0) // op("max", fitting // self.depth, options.columns) + 1

    def bytes_beyond(self, axis: Axis) -> Expr:
        """The size of all that one position along an axis picks, in the arrays that the steps touch."""
        done, layouts = self.nest.effects, self.unit.memory.layouts
        rank = max(len(layouts[buffer].shape) - place - 1 for buffer, place in axis.places.items() if buffer in layouts)
        private = {symbol for sweep in self.rows.sweeps for symbol in local_symbols(sweep.body)}
        used = [x for x in in_order((done.reads | done.writes) - private) if isinstance(x, Buffer) and x in layouts]
        shapes = {x: layouts[x].shape[len(layouts[x].shape) - rank :] for x in used if len(layouts[x].shape) > rank}
        return op(
            "max", fold("add", (fold("mul", shape, ONE) * x.dtype.itemsize for x, shape in shapes.items()), ONE), 1
        )

    def blocks(self) -> For:
        loop, rows, at = self.nest.loop, self.rows, self.nest.at
        count = (self.nest.trips + self.depth - 1) // self.depth
        time = share(self.nest.trips, count, self.block)
        steps = share(self.nest.trips, count, self.block + 1) - time
        top, bottom = (rows.low + share(rows.length, self.bands, k) for k in (self.band, self.band + 1))
        wedge, last = self.phase > 0, self.band >= self.bands - 1
        body: list[Stmt] = []
        for number, (sweep, lag) in enumerate(zip(rows.sweeps, rows.lags, strict=True)):
            behind = self.step * rows.skew + lag
            first = select(wedge, top - behind, select(self.band > 0, top + behind, rows.low))
            end = select(wedge, top + behind, select(last, rows.high, bottom - behind))
            row = top + self.front * self.stride - behind
            part = _part(sweep, self.in_strip(number, sweep), op("max", first, row), op("min", end, row + self.stride))
            body += clone(part, self.unit.names, {loop.var: loop.start + time + self.step})
        stop = select(wedge, top + 2 * rows.behind(steps), select(last, rows.high + rows.behind(steps), bottom))
        each_step = For(self.step, ZERO, steps, tuple(body), at=at)
        fronts = For(self.front, ZERO, (stop - top + self.stride - 1) // self.stride, (each_step,), at=at)
        if self.columns:
            fronts = For(self.strip, ZERO, self.strips, (fronts,), at=at)
        hints = Hints(loop.hints.threads, short=False)
        bands = For(self.band, self.phase, self.bands, (fronts,), "independent", hints=hints, at=at)
        phases = Const(2 if rows.skew else 1)
        return For(self.block, ZERO, count, (For(self.phase, ZERO, phases, (bands,), at=at),), at=at)

    def in_strip(self, number: int, sweep: Sweep) -> Body:
        """What a sweep does to one row, within the strip."""
        if self.columns is None:
            return sweep.body
        body: list[Stmt] = []
        for inner, lag in zip(self.columns.sweeps, self.columns.lags, strict=True):
            if inner.owner == number:
                left = self.columns.low - self.step * self.columns.skew - lag
                start, stop = (left + share(self.width, self.strips, k) for k in (self.strip, self.strip + 1))
                body += clone(_part(inner, inner.body, start, stop), self.unit.names)
        return tuple(body)


def _part(sweep: Sweep, body: Body, start: Expr, stop: Expr) -> Body:
    """A sweep over those of its positions that lie in a range."""
    if (loop := sweep.loop) is None:
        return (If((start <= sweep.origin) & (sweep.origin < stop), body, at=body[0].at if body else None),)
    start, stop = op("max", loop.start, start - sweep.origin), op("min", loop.stop, stop - sweep.origin)
    return (replace(loop, start=start, stop=stop, body=body, hints=replace(loop.hints, threads=None)),)
