"""Frees a loop whose iterations each write their own segment of an array, as a table of offsets gives it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelbuild.core.analysis.accumulators import buffer_accumulator
from kernelbuild.core.analysis.dependence import Access, reads
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import descend, each
from kernelbuild.core.ir import (
    BOOL,
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Assign,
    Body,
    Buffer,
    Call,
    Exit,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Stmt,
    Store,
    cast,
    op,
)
from kernelbuild.core.ir.walk import clone, operands, statements
from kernelbuild.core.passes.reorder.privatise_on_trial import Trial, is_free
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.schedule.threads import may_use_threads
from kernelbuild.core.transform import BodyPass, Unit


class _Segment(NamedTuple):
    reads: Body
    """What defines its bounds. None of it can fail."""
    first: Expr
    end: Expr


@dataclass(frozen=True)
class FreeSegments(BodyPass):
    """Test that the segments which a loop writes follow each other, so that its iterations are independent.

    for row in range(0, n):                         if each starts[row] is in order:
        for k in range(starts[row], ...):   =>          for row in independent(0, n): ...
            b[k] = ...                              else: the loop as it was

    An access that is not seen to stay in its segment is tested, and the loop starts again in order if one strays.
    """

    owners = (Function,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def change(nest: LoopNest) -> Body | None:
            loop = nest.loop
            if nest.is_innermost or loop.kind != "serial":
                return (loop,)
            offsets = _offsets(nest)
            if not offsets or nest.effects.exits or any(isinstance(stmt, Call) for stmt in statements(loop.body)):
                return None
            return (loop,) if is_free(loop, nest.facts, unit) else _freed(nest, offsets, unit)

        return unit.rewrite_nests(body, change) if may_use_threads(unit) else body


def _offsets(nest: LoopNest) -> dict[Expr, Let]:
    """The integers that each iteration reads from tables which the loop leaves alone."""
    found = dict[Expr, Let]()
    for stmt in nest.loop.body:
        if isinstance(stmt, Let) and isinstance(load := stmt.value, Load) and load.dtype.kind in "iu":
            fixed = stmt.var.role != "cell" and nest.varying & load.free == {nest.var}
            fixed = fixed and not nest.memory.any_alias(nest.effects.writes, [load.buffer], nest.facts)
            if fixed and nest.memory.holds(load.buffer, load.indices, nest.inside):
                found[stmt.var] = stmt
    return found


def _freed(nest: LoopNest, offsets: dict[Expr, Let], unit: Unit) -> Body | None:
    loop, names = nest.loop, unit.names
    clashing = {use.buffer for pair in nest.iterations.carried() for use in pair}
    if not clashing or not clashing <= nest.effects.writes or not clashing.isdisjoint(nest.varying):
        return None
    if any(a is not b and nest.memory.may_alias(a, b, nest.facts) for a in clashing for b in clashing):
        return None
    stores = [stmt for stmt in statements(loop.body) if isinstance(stmt, Store) and stmt.buffer in clashing]
    origins = [_origins(store.indices[0], loop) & offsets.keys() if store.indices else set() for store in stores]
    if not all(origins) or not is_free(replace(loop, kind="independent"), nest.facts, unit):
        return None
    if (found := _segment(nest, offsets, set[Expr]().union(*origins), unit)) is None:
        return None
    segment, room = found
    inside = nest.inside.assume(room, segment.first >= 0)
    rest = Simplify().under(tuple(stmt for stmt in loop.body if stmt not in segment.reads), inside)
    give_up = Exit(names.fresh("stray"), unusual=True)
    watched = _watched(rest, inside, clashing, segment, give_up)
    free = replace(loop, body=(*segment.reads, *watched), kind="independent")
    attempt: Body | None = (free,)
    if effects(free).exits:
        # Sums are better off with the copies that they get anyway.
        if any(buffer_accumulator(loop, buffer, unit.math) for buffer in clashing):
            return None
        attempt = Trial(loop, nest.facts, (), unit).attempted(free, set(), give_up, clashing & nest.effects.reads)
    if attempt is None:
        return None
    unit.remark(loop.at, "its iterations are independent if the segments that they write follow each other")
    ordered, reached = names.var("ordered", BOOL, "cell"), names.var("reached", INT, "cell")
    before, so_far, outcome = names.var("reached"), names.var("ordered", BOOL), names.var("ordered", BOOL)
    steps = (
        *segment.reads,
        Let(before, reached),
        Let(so_far, ordered),
        Assign(ordered, so_far & (before <= segment.first) & (segment.first <= segment.end)),
        Assign(reached, segment.end),
    )
    test = If(room, (Assign(ordered, TRUE), *clone([For(loop.var, loop.start, loop.stop, steps, at=loop.at)], names)))
    choice = If(outcome & room, attempt, clone([loop], names), at=loop.at)
    return Let(ordered, FALSE), Let(reached, ZERO), test, Let(outcome, ordered), choice


def _origins(index: Expr, loop: For) -> set[Expr]:
    """The variables from which an index counts up or down, if it does count."""
    sources: dict[Expr, list[Expr]] = defaultdict(list)
    for stmt in statements(loop.body):
        if isinstance(stmt, For):
            sources[stmt.var] += stmt.start, stmt.stop
        elif isinstance(stmt, Let | Assign) and stmt.var.dtype.kind in "iu" and not stmt.value.loads:
            sources[stmt.var].append(stmt.value)
    found, pending = set[Expr](), list[Expr](index.free)
    while pending:
        if (symbol := pending.pop()) not in found:
            found.add(symbol)
            pending += (free for value in sources.get(symbol, ()) for free in value.free)
    return found if not found.isdisjoint(sources) else set()


def _segment(nest: LoopNest, offsets: dict[Expr, Let], origins: set[Expr], unit: Unit) -> tuple[_Segment, Expr] | None:
    """What each iteration may touch, and a condition without which that cannot be read."""
    places = {stmt.value: stmt for stmt in offsets.values()}
    pairs = []
    for stmt in offsets.values():
        match stmt.value:
            case Load(buffer, (index,)) if stmt.var in origins and slope(index, nest.var) is ONE:
                pairs.append((stmt, Load(buffer, (simplify(index + 1),))))
    for stmt, following in pairs:
        if following in places:
            return _Segment((stmt, places[following]), cast(stmt.var, INT), cast(places[following].var, INT)), TRUE
    for inner in statements(nest.loop.body):
        if isinstance(inner, For):
            local = (inner.start.free | inner.stop.free) & nest.varying
            if not origins.isdisjoint(inner.start.free) and local <= offsets.keys():
                return _Segment(tuple(x for x in offsets.values() if x.var in local), inner.start, inner.stop), TRUE
    for stmt, following in pairs:
        end = unit.names.var("end", following.dtype)
        last = simplify(following.indices[0] - nest.var + nest.loop.stop)
        room = simplify(op("le", last, nest.memory.layouts[following.buffer].shape[0]))
        return _Segment((stmt, Let(end, following)), cast(stmt.var, INT), cast(end, INT)), room
    return None


def _watched(body: Body, facts: Facts, buffers: set[Buffer], segment: _Segment, give_up: Exit) -> Body:
    def steps(stmt: Stmt, held: Facts) -> Iterator[Stmt]:
        stored = [Access(stmt.buffer, stmt.indices, True)] if isinstance(stmt, Store) else []
        for use in (*reads(operands(stmt)), *stored):
            if use.buffer in buffers:
                index = use.indices[0]
                if not (index.stable and held.at_most(segment.first, index) and held.at_most(index, segment.end, 1)):
                    yield If((index < segment.first) | (segment.end <= index), (give_up,), at=stmt.at)
        yield descend(stmt, held, lambda inner, known: _watched(inner, known, buffers, segment, give_up))

    return tuple(step for stmt, held in each(body, facts) for step in steps(stmt, held))
