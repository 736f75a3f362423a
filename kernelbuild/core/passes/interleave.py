"""Moves interleaved channels, such as colours or the parts of complex numbers, in whole vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from kernelbuild.core.analysis.polynomial import polynomial
from kernelbuild.core.ir import ONE, Body, Const, Expr, Kernel, Load, Op, Stmt, Store, ramp
from kernelbuild.core.ir.walk import rewrite_blocks, rewrite_expressions, transformer
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify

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
        body = rewrite_expressions(body, transformer(_load, enter=lambda node: node.loads))
        return rewrite_blocks(body, lambda block: tuple(_stores(block)))


def _strided(place: Load | Store) -> tuple[Expr, int] | None:
    match place.indices:
        case (Op("ramp", (base, Const(step))) as index,) if place.mask is None and place.buffer.dtype.kind != "b":
            return (base, step) if 1 < step <= min(MOST_CHANNELS, index.dtype.lanes) else None
    return None


def _gather(vectors: Sequence[Expr], picks: Sequence[tuple[int, int]]) -> Expr:
    """For each lane, one lane of one of the vectors."""
    lanes, result = len(picks), vectors[0]
    for at, vector in enumerate(vectors[1:], 1):
        chosen = [
            lanes + lane if which == at else lane if which == 0 and at == 1 else own
            for own, (which, lane) in enumerate(picks)
        ]
        result = Op("shuffle", (result, vector, *map(Const, chosen)), result.dtype)
    return result


def _load(node: Expr) -> Expr:
    # Renderers know a step of 2.
    if not isinstance(node, Load) or not (found := _strided(node)) or found[1] == 2:
        return node
    (base, step), lanes = found, node.dtype.lanes
    # The last load ends at the last element, for nothing beyond it need be readable.
    starts = [*range(0, (step - 1) * lanes, lanes), (lanes - 1) * (step - 1)]
    vectors = [Load(node.buffer, [ramp(simplify(base + start), ONE, lanes)]) for start in starts]
    return _gather(vectors, [(at // lanes, at - starts[at // lanes]) for at in range(0, step * lanes, step)])


def _stores(block: Body) -> Iterator[Stmt]:
    def kind(stmt: Stmt) -> object:
        if not (isinstance(stmt, Store) and stmt.value.stable and (found := _strided(stmt)) and found[0].stable):
            return None
        base = polynomial(found[0])
        return stmt.buffer, (base - base.offset).expression(), found[1], stmt.value.dtype

    for shared, group in groupby(block, kind):
        run = list(group)
        yield from (_dense([stmt for stmt in run if isinstance(stmt, Store)]) if shared else None) or run


def _dense(run: list[Store]) -> list[Stmt]:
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
    for span in spans:
        values = [by_offset[span + channel].value for channel in range(step)]
        for first in range(0, step * lanes, lanes):
            value = _gather(values, [(at % step, at // step) for at in range(first, first + lanes)])
            result.append(replace(run[0], indices=(ramp(simplify(base + (span + first)), ONE, lanes),), value=value))
    return result
