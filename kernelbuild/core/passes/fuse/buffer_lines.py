"""Fuses chains of stencils, keeping only a few rows of what passes between them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.reordering import commute
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import ONE, ZERO, Allocate, Body, Buffer, Const, Expr, For, Function, If, Load, Stmt, fold, op
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import free_symbols, rewrite_expressions, substituter
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.schedule.actions import trips, why_not_count
from kernelbuild.core.schedule.threads import band_count, share
from kernelbuild.core.transform import BodyPass, Unit

_FURTHEST = 1 << 16


@dataclass
class _Stage:
    """One loop of a chain. It runs `lead` rows ahead of the last, and starts `trail` rows after a band does."""

    loop: For
    uses: list[tuple[Buffer, int | None, bool]]
    """For each access to a temporary: its row less the loop's, if that is a constant, and whether it writes."""
    lead: int = 0
    trail: int = 0

    def rows(self, buffer: Buffer) -> list[int]:
        return [row for used, row, _ in self.uses if used is buffer and row is not None]


@dataclass(frozen=True)
class BufferLines(BodyPass):
    """Compute each row of a temporary just before it is needed, in a ring buffer of the rows still in use.

        t = allocate(f64, [n, m])                   t = allocate(f64, [2, m])
        for i in range(0, n): t[i] = ...    =>      for i in range(-1, n - 1):
        for i in range(0, n - 1):                       t[(i + 1) % 2] = ...
            b[i] = t[i + 1] - t[i]                      if 0 <= i: b[i] = t[(i + 1) % 2] - t[i % 2]

    Bands of rows run on threads, each with rings of its own. Where the rows are single elements, each loop in turn
    runs over a strip of them. A matrix product must keep its form, so its chain runs a large block of rows at a time,
    and threads share each loop of it.
    """

    owners = (Function,)
    tunable = cpu_only = True

    reach: int = 16
    """The most rows that a band may have to compute before its first."""
    height: int = 16
    """The least height of a band, as a multiple of those rows."""
    strip: int = 1024
    """The length of a strip, and the fewest rows in a block."""
    kilobytes: int = field(default=0, metadata={"typical": 2048})
    """The size of a block's temporaries. By default, what the cores' own caches hold together."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            own = {stmt.buffer for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private}
            for at, (sink, held) in reversed(list(enumerate(each(stmts, facts))) if own and not facts.general else []):
                if chained := self.chain(stmts, at, own, held, unit) if isinstance(sink, For) else None:
                    return block(chained, facts)
            return stmts

        return rewrite_each_block(body, unit.facts, block)

    def at_loop(self, body: Body, sink: For, unit: Unit) -> Body | None:
        """The same for one loop alone, as a schedule asks, however many rows a band then computes before its first."""
        private, forced = temporaries(body), replace(self, reach=_FURTHEST)

        def block(stmts: Body, facts: Facts) -> Body:
            own = {stmt.buffer for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private}
            found = (
                forced.chain(stmts, at, own, held, unit) for at, (x, held) in enumerate(each(stmts, facts)) if x is sink
            )
            return next(found, None) or stmts

        changed = rewrite_each_block(body, unit.facts, block)
        return None if changed == body else changed

    def chain(self, body: Body, at: int, own: set[Buffer], facts: Facts, unit: Unit) -> Body | None:
        stages = _stages(body, at, own, facts, unit)
        if len(stages) < 2:
            return None
        order = list(stages.values())
        passed = effects(*(stage.loop for stage in order[:-1])).writes & own
        _align(order, passed)
        warming = max(stage.lead - stage.trail for stage in order)
        flat = not any(effects(*stage.loop.body).loops for stage in order)
        if warming > self.reach * (8 if flat else 1):
            return None
        rings = [stmt for stmt in body if isinstance(stmt, Allocate) and stmt.buffer in passed]
        if any(unit.nest(stage.loop, facts).product for stage in order):
            if warming or any(stage.lead for stage in order):
                return None
            row = fold("add", (fold("mul", ring.shape[1:], ONE) * ring.buffer.dtype.itemsize for ring in rings), ONE)
            room = Const(self.kilobytes << 10) if self.kilobytes else unit.machine.level2_bytes * unit.machine.cores
            length = op("min", op("max", room // row, self.strip), trips(order[-1].loop))
            fused = self.strips(order, rings, op("max", length, 1), unit)
            fused = replace(fused, kind="serial", hints=Hints(threads="none"))
        elif flat:
            fused = self.strips(order, rings, Const(self.strip), unit)
        else:
            fused = self.bands(order, rings, warming, unit)
        for stage in order[:-1]:
            unit.remark(stage.loop.at, f"computed as it is needed, {'a strip' if flat else 'some rows'} at a time")
        kept = ((place, stmt) for place, stmt in enumerate(body) if not any(stmt is ring for ring in rings))
        return tuple(fused if place == at else stmt for place, stmt in kept if place == at or place not in stages)

    def bands(self, stages: list[_Stage], rings: list[Allocate], warming: int, unit: Unit) -> For:
        sink, band, row = stages[-1].loop, unit.names.var("band"), unit.names.like(stages[-1].loop.var)
        count = band_count(trips(sink), self.height * max(warming, 1))
        first, last = (sink.start + share(trips(sink), count, index) for index in (band, band + 1))
        heights = {}
        for ring in rings:
            rows = [stage.lead + offset for stage in stages for offset in stage.rows(ring.buffer)]
            heights[ring.buffer] = max(rows) - min(rows) + 1
        steps = []
        for stage in stages:
            loop, own = stage.loop, row + stage.lead
            unit.names.absorb(row, loop.var)
            due = (first + stage.trail <= own) & (loop.start <= own) & (own < loop.stop)
            body = rewrite_expressions(loop.body, substituter({loop.var: own}))
            body = redirect(body, heights, lambda buffer, at: Load(buffer, (at[0] % heights[buffer], *at[1:])))
            steps.append(If(due, body, at=loop.at))
        rows_of_band = For(row, first - warming, last, tuple(steps), at=sink.at)
        smaller = (replace(ring, shape=(Const(heights[ring.buffer]), *ring.shape[1:])) for ring in rings)
        return For(band, ZERO, count, (*smaller, rows_of_band), "independent", at=sink.at)

    def strips(self, stages: list[_Stage], rings: list[Allocate], length: Expr, unit: Unit) -> For:
        sink, strip = stages[-1].loop, unit.names.var("strip")
        first = sink.start + strip * length
        origins: dict[Buffer, Expr] = {}
        body: list[Stmt] = []
        for ring in rings:
            ends = [end + row for s in stages for row in s.rows(ring.buffer) for end in (s.trail, s.lead)]
            origins[ring.buffer] = first + min(ends)
            body.append(replace(ring, shape=(length + (max(ends) - min(ends)), *ring.shape[1:])))
        for stage in stages:
            loop = stage.loop
            start, stop = op("max", first + stage.trail, loop.start), first + (length + stage.lead)
            moved = redirect(loop.body, origins, lambda buffer, at: Load(buffer, (at[0] - origins[buffer], *at[1:])))
            body.append(replace(loop, start=start, stop=op("min", stop, loop.stop), body=moved, kind="independent"))
        return For(strip, ZERO, (trips(sink) + length - 1) // length, tuple(body), "independent", at=sink.at)


def _stages(body: Body, at: int, own: set[Buffer], facts: Facts, unit: Unit) -> dict[int, _Stage]:
    """By their places in a block: the loops that only prepare temporaries for the one at `at`, and that one."""

    def suits(loop: For) -> bool:
        plain = not (effects(loop).raises or why_not_count(loop, facts))
        return plain and unit.nest(loop, facts).is_independent

    def stage(loop: For) -> _Stage:
        found = [use for use in accesses(loop.body) if use.buffer in own]
        rows = [(polynomial(use.indices[0]) - polynomial(loop.var)).constant if use.indices else None for use in found]
        return _Stage(loop, [(use.buffer, row, use.writes) for use, row in zip(found, rows, strict=True)])

    def outputs(loop: For) -> frozenset[Buffer]:
        local = local_symbols(loop.body)
        return frozenset(buffer for buffer in effects(loop).writes if not unit.memory.roots(buffer) <= local)

    sink = body[at]
    if not isinstance(sink, For) or own.isdisjoint(effects(sink).reads) or not suits(sink):
        return {}
    loops = {place: stmt for place, stmt in enumerate(body[:at]) if isinstance(stmt, For) and outputs(stmt) <= own}
    stages = {place: stage(loop) for place, loop in loops.items() if suits(loop)} | {at: stage(sink)}

    def belongs(place: int) -> bool:
        loop = stages[place].loop
        made, others = outputs(loop), [stmt for other, stmt in enumerate(body) if other not in stages]
        later = [stage.loop for other, stage in stages.items() if other > place]
        passed = (stmt for other, stmt in enumerate(body[:at]) if other > place and other not in stages)
        return (
            not made.isdisjoint(effects(*later).reads)
            and not any(made & free_symbols([stmt]) for stmt in others)
            and all(row is not None for stage in stages.values() for used, row, _ in stage.uses if used in made)
            and not unit.memory.any_alias(effects(sink).writes, effects(loop).reads | made, facts)
            and all(commute(loop, stmt, facts, unit.memory) for stmt in passed)
        )

    while strays := [place for place in stages if place != at and not belongs(place)]:
        stages = {place: stage for place, stage in stages.items() if place not in strays}
    return stages


def _align(stages: list[_Stage], passed: frozenset[Buffer]) -> None:
    """Each loop must be done with a row before a later one comes to it, and make every row that a later one reads."""
    for at in reversed(range(len(stages) - 1)):
        pairs = [
            (later, other - row, writes and not overwrites)
            for buffer, row, writes in stages[at].uses
            for later in stages[at + 1 :]
            for same, other, overwrites in later.uses
            if buffer is same and buffer in passed and (writes or overwrites) and row is not None and other is not None
        ]
        stages[at].lead = max(later.lead + gap for later, gap, _ in pairs)
        stages[at].trail = min(later.trail + gap for later, gap, feeds in pairs if feeds)
