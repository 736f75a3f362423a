"""What an `Intrinsic` statement can do: the operations of GPUs that loads and stores cannot spell.

Offsets count elements from the start of a buffer, whatever its layout.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

from kernelbuild.core.ir.dtypes import F16
from kernelbuild.core.ir.evaluate import convert
from kernelbuild.core.ir.storage import Place

TILE = 16
"""The rows and columns of the tile that a warp holds for its tensor cores."""


@dataclass(frozen=True)
class IntrinsicType:
    operands: str
    """A letter for each: R is a buffer that is read, W one that may be written, I an int, and V any value."""
    perform: Callable[..., None] = lambda *operands: None
    host: bool = False


def _get(place: Place, offset: int) -> Any:
    return place.read(place.locate([offset], flat=True))


def _put(place: Place, offset: int, value: Any) -> None:
    place.write(place.locate([offset], flat=True), convert(value, place.dtype))


def _move(target: Place, to: int, source: Place, start: int, count: int) -> None:
    for lane in range(count):
        _put(target, to + lane, _get(source, start + lane))


def _clear_tile(tiles: Place, warp: int) -> None:
    for at in range(TILE * TILE):
        _put(tiles, warp * TILE * TILE + at, 0)


def _multiply_tiles(
    tiles: Place, warp: int, a: Place, a_start: int, a_row: int, b: Place, b_start: int, b_row: int
) -> None:
    depth = range(TILE if a.dtype is F16 else TILE // 2)
    rows = [[_get(a, a_start + i * a_row + k) for k in depth] for i in range(TILE)]
    columns = [[_get(b, b_start + k * b_row + j) for k in depth] for j in range(TILE)]
    for at, (row, column) in enumerate(product(rows, columns), warp * TILE * TILE):
        _put(tiles, at, _get(tiles, at) + sum(x * y for x, y in zip(row, column, strict=True)))


def _store_tile(target: Place, start: int, row: int, tiles: Place, warp: int) -> None:
    for i in range(TILE):
        _move(target, start + i * row, tiles, (warp * TILE + i) * TILE, TILE)


INTRINSICS = {
    # Wait for all the threads of the group, and see what they wrote.
    "barrier": IntrinsicType(""),
    # move(target, offset, source, offset, count) is one vector access. Both places are aligned to its size.
    "move": IntrinsicType("WIRII", _move),
    "atomic_add": IntrinsicType("WIV", lambda place, at, term: _put(place, at, _get(place, at) + term)),
    # The kernel's loads from this buffer may go through an image.
    "image": IntrinsicType("R"),
    # Each takes a buffer of fragments and the warp. The operands of a product come with an offset and a row stride.
    "clear_tile": IntrinsicType("WI", _clear_tile),
    "multiply_tiles": IntrinsicType("WIRIIRII", _multiply_tiles),
    "store_tile": IntrinsicType("WIIRI", _store_tile),
    # How many queues the call's launches may be spread over.
    "use_queues": IntrinsicType("I", host=True),
    # use_device(index, count) sends the launches that follow to one of several devices; -1 ends the split.
    "use_device": IntrinsicType("II", host=True),
    # Until the next use_device, launches touch the buffer only from the first offset to just before the second.
    "will_read": IntrinsicType("RII", host=True),
    "will_write": IntrinsicType("WII", host=True),
}
