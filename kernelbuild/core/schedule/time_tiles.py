"""Runs several sweeps of an iterated stencil over each row while it is in the cache."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import contraction, is_independent
from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.analysis.ranges import distance
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import ONE, ZERO, Body, Buffer, Const, Expr, For, Function, If, Stmt, fold, op, select
from kernelbuild.core.ir.walk import free_symbols, in_order, rewrite_expressions, substituter
from kernelbuild.core.passes.base import BodyPass, Unit


@dataclass(frozen=True)
class TileTime(BodyPass):
    """Skew a time loop whose steps are sweeps over rows, each reading only rows near its own.

    Rows are split in bands. In a band, a wavefront runs each sweep a few rows behind the one before, and each covers a
    few rows less, so bands are independent. A second phase fills in the wedges between bands:

        sweep ^    ____      ____
              |   /band\\    /band\\
              |  /______\\  /______\\
              +----------\\/----------> row
    """

    owners = (Function,)

    reach: int = 4
    """The furthest that one sweep's row may be from another's that it depends on."""
    bands: int = 64

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For) or not (sweeps := _sweeps(stmt, facts, unit)):
                return None
            lag = _lag(sweeps, facts, unit)
            return (self.tile(stmt, sweeps, lag, unit),) if lag is not None and lag <= self.reach else None

        return rewrite_outermost(body, unit.facts, visit)

    def tile(self, loop: For, sweeps: list[For], lag: int, unit: Unit) -> For:
        names, at = unit.names, loop.at
        low, high = fold("min", (s.start for s in sweeps), ZERO), fold("max", (s.stop for s in sweeps), ZERO)
        rows, skew = op("max", distance(low, high), 0), lag * len(sweeps)
        done = effects(loop)
        buffers = in_order((done.reads | done.writes) & free_symbols([loop]))
        row_bytes = fold("add", (_row_bytes(buffer, unit) for buffer in buffers if isinstance(buffer, Buffer)), ONE)
        fitting = Const(unit.context.capabilities.shared_cache_bytes // skew) // row_bytes
        depth = op("max", op("min", op("min", fitting, rows // (64 * skew)), distance(loop.start, loop.stop)), 1)
        # A band must be high enough for its last sweep to have rows; higher ones leave less to the wedges.
        bands = op("max", op("min", rows // (depth * skew * select(depth > 1, Const(8), 2)), self.bands), 1)
        block, phase, band, front, step = map(names.var, ("block", "phase", "band", "front", "step"))
        top, bottom = (low + rows // bands * k + op("min", k, rows % bands) for k in (band, band + 1))
        wedge, last = phase > 0, band >= bands - 1
        steps = op("min", distance(loop.start, loop.stop) - block * depth, depth)
        body: list[Stmt] = []
        for number, sweep in enumerate(sweeps):
            behind = step * skew + number * lag
            row = front - behind
            first = select(wedge, top - behind, select(band > 0, top + behind, low))
            end = select(wedge, top + behind, select(last, high, bottom - behind))
            place: dict[Expr, Expr] = {sweep.var: row, loop.var: loop.start + block * depth + step}
            due = (first <= row) & (row < end) & (sweep.start <= row) & (row < sweep.stop)
            body.append(If(due, rewrite_expressions(sweep.body, substituter(place)), at=sweep.at))
        stop = select(wedge, top + 2 * steps * skew, select(last, high + steps * skew, bottom))
        fronts = For(front, top, stop, (For(step, ZERO, steps, tuple(body), at=at),), at=at)
        phases = For(phase, ZERO, Const(2), (For(band, phase, bands, (fronts,), "independent", at=at),), at=at)
        unit.remark(at, "tiled in time")
        return For(block, ZERO, (distance(loop.start, loop.stop) + depth - 1) // depth, (phases,), at=at)


def _row_bytes(buffer: Buffer, unit: Unit) -> Expr:
    return fold("mul", unit.memory.layouts[buffer].shape[1:], ONE) * buffer.dtype.itemsize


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


def _lag(sweeps: list[For], facts: Facts, unit: Unit) -> int | None:
    """The most rows between two iterations that touch the same element, if the first axis tells."""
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
                offset = (polynomial(access.indices[0]) - polynomial(sweep.var)).constant if access.indices else None
                offsets.setdefault(buffer, set()).add(offset)
    lag = 1
    for sweep in sweeps:
        for write in (access for access in accesses(sweep.body) if access.writes and access.buffer in offsets):
            others = [offset for offset in offsets[write.buffer] if offset is not None]
            if len(others) < len(offsets[write.buffer]):
                return None
            own = (polynomial(write.indices[0]) - polynomial(sweep.var)).offset
            lag = max(lag, *(abs(own - other) for other in others))
    return lag
