"""Moves interleaved channels, such as colours or the parts of complex numbers, in whole vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    ONE,
    Body,
    Const,
    Expr,
    Kernel,
    Let,
    Load,
    Names,
    Op,
    Stmt,
    Store,
    cast,
    ramp,
)
from kernelbuild.core.ir.walk import (
    rewrite_blocks,
    rewrite_expressions,
    substituter,
    transformer,
)
from kernelbuild.core.passes.linearise.lane_order import common_step, vector_places
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit

MOST_CHANNELS = 4


@dataclass(frozen=True)
class InterleaveChannels(BodyPass):
    """Replace accesses to every second, third or fourth element by dense ones and shuffles.

    c[ramp(i, 2)] = x               c[ramp(i, 1)] = shuffle(x, y, 0, 2)
    c[ramp(i + 1, 2)] = y    =>     c[ramp(i + 2, 1)] = shuffle(x, y, 1, 3)
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not unit.instruction_set.vector_bits:
            return body
        channels: dict[Expr, Expr] = {}

        def interleave(block: Body) -> Body:
            if unit.instruction_set.vector_bits == 256 and (order := _order_within_halves(block)):
                found: dict[Expr, Expr] = {}
                result = tuple(_stores(tuple(_loads(block, found, unit.names, order)), order))
                if all(map(_is_dense, vector_places(result))):
                    channels.update(found)
                    return result
            return tuple(_stores(tuple(_loads(block, channels, unit.names))))

        body = rewrite_blocks(body, interleave)
        body = rewrite_expressions(body, substituter(channels)) if channels else body
        if channels and unit.instruction_set.vector_bits >= 512:
            body = rewrite_expressions(body, transformer(_widen_first))
        return body


def _strided(place: Load | Store) -> tuple[Expr, int] | None:
    match place.indices:
        case (Op("ramp", (base, Const(step))) as index,) if place.mask is None and place.buffer.dtype.kind != "b":
            return (base, step) if 1 < step <= min(MOST_CHANNELS, index.dtype.lanes) else None
    return None


def _is_dense(place: Load | Store) -> bool:
    return place.indices[0].args[1] is ONE


def _order_within_halves(block: Body) -> Sequence[int]:
    """For a block that only computes pairs from pairs: the element for each lane that needs no slow shuffle.

    Those are the shuffles that cross from one half of a register to the other.
    """
    quarter = vector_places(block)[0].indices[0].dtype.lanes // 4 if common_step(block) == 2 else 0
    return [part * quarter + k for part in (0, 2, 1, 3) for k in range(quarter)]


def _gather(vectors: Sequence[Expr], picks: Sequence[tuple[int, int]]) -> Expr:
    """For each lane, one lane of one of the vectors."""
    lanes, result = len(picks), vectors[0]
    for at, vector in enumerate(vectors[1:], 1):
        chosen = list(range(lanes))
        for own, (which, lane) in enumerate(picks):
            if which == at:
                chosen[own] = lanes + lane
            elif which == 0 and at == 1:
                chosen[own] = lane
        result = Op("shuffle", (result, vector, *map(Const, chosen)), result.dtype)
    return result


def _loads(block: Body, channels: dict[Expr, Expr], names: Names, order: Sequence[int] = ()) -> Iterator[Stmt]:
    """Reads that follow each other share their vectors. `channels` gets the shuffle that stands for each."""

    def is_read(stmt: Stmt) -> bool:
        return isinstance(stmt, Let) and isinstance(stmt.value, Load) and stmt.var.role == "value"

    for reads, group in groupby(block, is_read):
        run = list(group)
        pixels: dict[object, list[tuple[Let, int]]] = {}
        for stmt in run if reads else ():
            assert isinstance(stmt, Let) and isinstance(stmt.value, Load)
            if (found := _strided(stmt.value)) and found[0].stable and found[0].free.isdisjoint(local_symbols(run)):
                base, step = polynomial(found[0]), found[1]
                key = stmt.value.buffer, (base - base.offset).expression(), base.offset // step, step, stmt.var.dtype
                pixels.setdefault(key, []).append((stmt, base.offset % step))
        for members in pixels.values():
            (first, low), high = min(members, key=lambda pair: pair[1]), max(channel for _, channel in members)
            assert isinstance(first.value, Load)
            found = _strided(first.value)
            assert found
            (start, step), lanes = found, first.var.dtype.lanes
            # The last load ends at the last element, for nothing beyond it need be readable.
            starts = [*range(0, (step - 1) * lanes, lanes), (lanes - 1) * (step - 1) + high - low]
            vectors = [names.like(first.var) for _ in starts]
            for vector, at in zip(vectors, starts, strict=True):
                yield Let(vector, Load(first.value.buffer, [ramp(simplify(start + at), ONE, lanes)]), at=first.at)
            for member, channel in members:
                places = [channel - low + step * element for element in order or range(lanes)]
                channels[member.var] = _gather(vectors, [(at // lanes, at - starts[at // lanes]) for at in places])
        yield from (stmt for stmt in run if not (isinstance(stmt, Let) and stmt.var in channels))


def _widen_first(node: Expr) -> Expr:
    """The widest registers can shuffle wider lanes in one instruction, but not bytes."""
    match node:
        case Op("cast", (Op("shuffle", (a, b, *picks)),)) if a.dtype.bits == 8 < node.dtype.bits:
            return Op("shuffle", (_widen_first(cast(a, node.dtype)), cast(b, node.dtype), *picks), node.dtype)
    return node


def _stores(block: Body, order: Sequence[int] = ()) -> Iterator[Stmt]:
    def kind(stmt: Stmt) -> object:
        if not (isinstance(stmt, Store) and stmt.value.stable and (found := _strided(stmt)) and found[0].stable):
            return None
        base = polynomial(found[0])
        return stmt.buffer, (base - base.offset).expression(), found[1], stmt.value.dtype

    for shared, group in groupby(block, kind):
        run = list(group)
        yield from (_dense([stmt for stmt in run if isinstance(stmt, Store)], order) if shared else None) or run


def _dense(run: list[Store], order: Sequence[int]) -> list[Stmt]:
    """Stores that between them fill a span, each element once; or nothing."""
    places = [place for store in run if (place := _strided(store))]
    (base, step), lanes = min(places, key=lambda place: polynomial(place[0]).offset), run[0].value.dtype.lanes
    by_offset = {
        polynomial(own).offset - polynomial(base).offset: store for (own, _), store in zip(places, run, strict=True)
    }
    spans = range(0, len(run) * lanes, step * lanes)
    if len(run) % step or set(by_offset) != {span + channel for span in spans for channel in range(step)}:
        return []
    result: list[Stmt] = []
    lane_of = (order or range(lanes)).index
    for span in spans:
        values = [by_offset[span + channel].value for channel in range(step)]
        for first in range(0, step * lanes, lanes):
            value = _gather(values, [(at % step, lane_of(at // step)) for at in range(first, first + lanes)])
            result.append(replace(run[0], indices=(ramp(simplify(base + (span + first)), ONE, lanes),), value=value))
    return result
