"""Runs several sweeps of an iterated stencil over each row while it is in the cache."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import contraction, is_independent, only_loop
from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    MAX_SIZE,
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
    fold,
    op,
    select,
)
from kernelbuild.core.ir.walk import free_symbols, in_order, rewrite_expressions, substituter
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule.actions import trips
from kernelbuild.core.schedule.threads import band_count, share


@dataclass(frozen=True)
class TileTime(BodyPass):
    """Skew a time loop whose steps are sweeps over rows, each reading only rows near its own.

    Rows are split in bands. In a band, a wavefront runs each sweep a few rows behind the one before, and each covers a
    few rows less, so bands are independent. A second phase fills in the wedges between bands:

        sweep ^    ____      ____
              |   /band\\    /band\\
              |  /______\\  /______\\
              +----------\\/----------> row

    Within a band, the wavefront runs over one strip of columns at a time, which is skewed likewise and fits the cache.
    """

    owners = (Function,)
    tunable = True

    reach: int = 4
    """The furthest that one sweep's row or column may be from another's that it depends on."""
    sweeps: int = 24
    """The most sweeps for one trip through memory."""
    bands: int = 8
    """The fewest bands to leave room for, so that threads have work."""
    height: int = 8
    """The height of a band where there are rows enough, as a multiple of the most that its last sweep lags by."""
    kilobytes: int = 512
    """How much of the cache a wavefront may fill."""
    columns: int = 12
    """The fewest columns in a strip."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For) or not (sweeps := _sweeps(stmt, facts, unit)):
                return None
            lag = _lag(sweeps, 0, facts, unit)
            if lag is None or lag > self.reach:
                return None
            inner = _inner_sweeps(stmt, sweeps, facts, unit)
            shift = _lag(inner, 1, facts, unit) if inner else None
            across = _Axis(inner, shift) if shift is not None and shift <= self.reach else None
            return (self.tile(stmt, _Axis(sweeps, lag), across, unit),)

        return rewrite_outermost(body, unit.facts, visit)

    def tile(self, loop: For, down: _Axis, across: _Axis | None, unit: Unit) -> For:
        names, at = unit.names, loop.at
        low, high, rows, skew = down.low, down.high, down.length, down.skew
        done = effects(loop)
        buffers = [
            item for item in in_order((done.reads | done.writes) & free_symbols([loop])) if isinstance(item, Buffer)
        ]
        piece = fold("add", (_bytes(buffer, 2 if across else 1, unit) for buffer in buffers), ONE)
        room = Const(self.kilobytes * 1024 // skew) // piece
        depth = op("min", room // self.columns if across else room, max(self.sweeps // len(down.loops), 1))
        depth = op("max", op("min", depth, rows // (2 * self.bands * skew)), 1)
        blocks = (trips(loop) + depth - 1) // depth
        block, phase, band, strip, front, step = map(names.var, ("block", "phase", "band", "strip", "front", "step"))
        time = share(trips(loop), blocks, block)
        steps = share(trips(loop), blocks, block + 1) - time
        # A band must be high enough for its last sweep to have rows; higher ones leave less to the wedges.
        bands = op(
            "max", band_count(rows, depth * skew * max(self.height, 2)), band_count(rows, depth * skew * 2, self.bands)
        )
        top, bottom = (low + share(rows, bands, k) for k in (band, band + 1))
        wedge, last = phase > 0, band >= bands - 1
        strips: Expr = ONE
        if across:
            reach = across.length + depth * across.skew
            strips = (reach - 1) // op("max", room // depth, self.columns) + 1
        body: list[Stmt] = []
        for number, sweep in enumerate(down.loops):
            behind = step * skew + number * down.lag
            row = front - behind
            first = select(wedge, top - behind, select(band > 0, top + behind, low))
            end = select(wedge, top + behind, select(last, high, bottom - behind))
            due = (first <= row) & (row < end) & (sweep.start <= row) & (row < sweep.stop)
            work = sweep.body
            if across:
                inner, left = across.loops[number], across.low - step * across.skew - number * across.lag
                start, stop = (left + share(reach, strips, k) for k in (strip, strip + 1))
                work = (replace(inner, start=op("max", inner.start, start), stop=op("min", inner.stop, stop)),)
            place = substituter({sweep.var: row, loop.var: loop.start + time + step})
            body.append(If(due, rewrite_expressions(work, place), at=sweep.at))
        stop = select(wedge, top + 2 * steps * skew, select(last, high + steps * skew, bottom))
        fronts = For(front, top, stop, (For(step, ZERO, steps, tuple(body), at=at),), at=at)
        each_band = For(band, phase, bands, (For(strip, ZERO, strips, (fronts,), at=at),), "independent", at=at)
        unit.remark(at, "tiled in time")
        return For(block, ZERO, blocks, (For(phase, ZERO, Const(2), (each_band,), at=at),), at=at)


@dataclass(frozen=True)
class _Axis:
    """Each sweep's loop over one axis, and how far along it a sweep must stay behind the one before."""

    loops: list[For]
    lag: int

    @property
    def low(self) -> Expr:
        return fold("min", (loop.start for loop in self.loops), ZERO)

    @property
    def high(self) -> Expr:
        return fold("max", (loop.stop for loop in self.loops), ZERO)

    @property
    def length(self) -> Expr:
        return op("max", distance(self.low, self.high), 0)

    @property
    def skew(self) -> int:
        """The lag of a whole step."""
        return self.lag * len(self.loops)


def _bytes(buffer: Buffer, axis: int, unit: Unit) -> Expr:
    """The size of what one index along the axes before this one picks."""
    return fold("mul", unit.memory.layouts[buffer].shape[axis:], ONE) * buffer.dtype.itemsize


def _inner_sweeps(loop: For, sweeps: list[For], facts: Facts, unit: Unit) -> list[For]:
    """The loop over columns in each sweep, if that is all that there is in it."""
    found = []
    for sweep in sweeps:
        inner = only_loop(sweep, facts)
        within = facts.within(loop.var, loop.start, loop.stop).within(sweep.var, sweep.start, sweep.stop)
        if (
            not inner
            or loop.var in inner.start.free | inner.stop.free
            or not is_independent(inner, within, unit.memory)
        ):
            return []
        found.append(inner)
    return found


def _sweeps(loop: For, facts: Facts, unit: Unit) -> list[For]:
    """The loops that a time step consists of, if each is independent and has the same range at every step."""
    sweeps = [stmt for stmt in loop.body if isinstance(stmt, For)]
    done = effects(loop)
    if facts.general or done.raises or len(sweeps) < max(len(loop.body), 2) or loop.kind != "serial":
        return []
    if not any(effects(*sweep.body).loops for sweep in sweeps):
        return []
    inside = facts.within(loop.var, loop.start, loop.stop)
    for sweep in sweeps:
        if loop.var in sweep.start.free | sweep.stop.free or contraction(sweep, inside, unit.memory):
            return []
        if not is_independent(sweep, inside, unit.memory):
            return []
    # Steps that are independent of each other are not time, and are better threaded.
    return [] if is_independent(loop, facts, unit.memory) else sweeps


def _lag(sweeps: list[For], axis: int, facts: Facts, unit: Unit) -> int | None:
    """The furthest apart that two iterations which touch the same element are, if one axis tells."""
    # The wavefront crosses all the sweeps' ranges and the gaps between them, and an empty range may lie anywhere.
    if any(max(-facts.interval(s.start)[0], facts.interval(s.stop)[1]) > 16 * MAX_SIZE for s in sweeps):
        return None
    local, written = local_symbols(sweeps), effects(*sweeps).writes
    offsets: dict[Buffer, set[int | None]] = {}
    for sweep in sweeps:
        for access in accesses(sweep.body):
            buffer = access.buffer
            if unit.memory.roots(buffer) <= local:
                continue
            if buffer in local or unit.memory.any_alias([buffer], written - {buffer} - local, facts):
                return None
            if buffer in written:
                has_axis = len(access.indices) > axis
                offset = (polynomial(access.indices[axis]) - polynomial(sweep.var)).constant if has_axis else None
                offsets.setdefault(buffer, set()).add(offset)
    lag = 1
    for sweep in sweeps:
        for write in (access for access in accesses(sweep.body) if access.writes and access.buffer in offsets):
            others = [offset for offset in offsets[write.buffer] if offset is not None]
            if len(others) < len(offsets[write.buffer]):
                return None
            own = (polynomial(write.indices[axis]) - polynomial(sweep.var)).offset
            lag = max(lag, *(abs(own - other) for other in others))
    return lag
