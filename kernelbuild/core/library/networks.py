"""Sorting many short lines on a CPU: each lane of a vector holds a line, and all go through one sorting network."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import calls_out, outlined, reindex

_ROW_BYTES, _MOST_LANES = 128, 64
_SHORT = 128
"""A network's work grows faster than a quicksort's, which wins on longer lines."""


def _lanes(a: Any) -> Any:
    return min(_ROW_BYTES // a.itemsize, _MOST_LANES)


def suits(lines: Any) -> Any:
    """Whether the lines along the last axis are short, and enough of them lie side by side."""
    if not calls_out() or lines.ndim < 2 or lines.dtype.kind == "c" or lines.dtype == np.float16:
        return False
    count, length = lines.shape[-2:]
    return length <= min(_SHORT, 2 * count) and count >= min(_lanes(lines) // 2, 16)


def _merge_exchange(block: Any) -> None:
    """Batcher's network, as in Knuth's algorithm 5.2.2M, down columns that hold no NaN."""
    count = len(block)

    def exchange(i: Any, j: Any) -> None:
        upper = reindex(block, (_lanes(block),), (i, 0), ((0, 1),))
        lower = reindex(block, (_lanes(block),), (j, 0), ((0, 1),))
        x, y = upper.copy(), lower.copy()
        upper[:], lower[:] = np.where(y < x, y, x), np.where(y < x, x, y)

    levels = max(count - 1, 0).bit_length()
    for level in range(levels - 1, -1, -1):
        run = 1 << level
        for turn in range(levels - level):
            first, distance = (run, (1 << (levels - turn)) - run) if turn else (0, run)
            # Every other run of rows from `first` on is compared, as far as the rows have partners.
            span = max(count - distance - first, 0)
            for pair in range((span >> (level + 1)) * run + min(span & (2 * run - 1), run)):
                i = first + pair + (pair & -run)
                exchange(i, i + distance)


def _sort_columns(block: Any) -> None:
    """NaNs go through the network as infinities."""
    if block.dtype.kind != "f":
        _merge_exchange(block)
        return
    flat, numbers = block.reshape(-1), np.empty(_MOST_LANES, np.intp)
    has_nan = np.count_nonzero(flat != flat) > 0
    if has_nan:
        for lane in range(block.shape[1]):
            numbers[lane] = np.count_nonzero(block[:, lane] == block[:, lane])
        flat[:] = np.where(flat != flat, np.inf, flat)
    _merge_exchange(block)
    if has_nan:
        for lane in range(block.shape[1]):
            block[int(numbers[lane]) :, lane] = np.nan


def each_sorted_strip(lines: Any, use: Any) -> None:
    """Call `use(index, start, ordered)`, where `ordered` holds some lines of `lines[index]` from `start` on, sorted."""
    lanes, (count, length) = _lanes(lines), lines.shape[-2:]
    for index in np.ndindex(lines.shape[:-2]):
        for strip in range((count + lanes - 1) // lanes):  # kernelbuild: parallel
            start = strip * lanes
            own, block = rows_of(lines[index], start, min(lanes, count - start)), np.empty((length, lanes), lines.dtype)
            ordered = rows_of(block.T, 0, len(own))
            if len(own) < lanes:
                block[...] = 0
            ordered[...] = own
            outlined(_sort_columns, block)
            use(index, start, ordered)


def rows_of(matrix: Any, start: Any, count: Any) -> Any:
    """`matrix[start : start + count]` with no check."""
    return reindex(matrix, (count, matrix.shape[1]), (start, 0), ((1, 0), (0, 1)))


def sort_lines(lines: Any, targets: Any) -> None:
    """The targets may be the lines themselves."""

    def store(index: Any, start: Any, ordered: Any) -> None:
        rows_of(targets[index], start, len(ordered))[...] = ordered

    each_sorted_strip(lines, store)
