"""Sorting a line in place, all of it or only some positions, on targets that cannot call NumPy's sort."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, set_element
from kernelbuild.core.library.intrinsics import outlined, raw, reindex

_SHORT = 16
"""A range of at most this many elements is sorted by insertion."""


def gather_numbers(line: Any) -> Any:
    """Move every NaN to the end, and count the other elements."""
    if line.dtype.kind != "f" or not np.isnan(line).any():
        return len(line)
    return _divide(line, 0, len(line), lambda x: x == x)


def arrange(line: Any, count: Any, first: Any, last: Any) -> None:
    """Permute `line[:count]`, which holds no NaN, so that positions `first` to `last` are as in sorted order."""
    outlined(_quicksort, line, count, first, last)


def _quicksort(line: Any, count: Any, first: Any, last: Any) -> None:
    """It skips ranges with no wanted position, and turns to a heap sort when pivots keep failing."""
    # The longer part waits, so no more ranges are pending than a length has bits.
    pending, depth = np.empty(3 * 64, np.intp), 0
    low, high, tries = 0, count, 2 * count.bit_length()
    while True:
        wanted = low <= last and first < high
        if wanted and high - low > _SHORT and tries > 0:
            tries -= 1
            left, right = _around_pivot(line, low, high)
            lower_waits = left - low > high - right
            set_element(pending, depth, low if lower_waits else right)
            set_element(pending, depth + 1, left if lower_waits else high)
            set_element(pending, depth + 2, tries)
            depth += 3
            low, high = (right, high) if lower_waits else (low, left)
            continue
        if wanted and high - low > _SHORT:
            _heap_sort(line, low, high)
        elif wanted:
            _insertion_sort(line, low, high)
        if depth == 0:
            return
        depth -= 3
        low, high = int(element_at(pending, depth)), int(element_at(pending, depth + 1))
        tries = int(element_at(pending, depth + 2))


def _divide(line: Any, low: Any, high: Any, goes_first: Any) -> Any:
    """Move the elements that pass a test to the front, and tell where they end. No branch hangs on the test."""
    end = low
    for i in range(low, high):
        x = element_at(line, i)
        set_element(line, i, element_at(line, end))
        set_element(line, end, x)
        end = raw("add", end, int(goes_first(x)))
    return end


def _around_pivot(line: Any, low: Any, high: Any) -> Any:
    """Divide a range in three, and give the bounds of the middle part, which is in its final place."""
    quarter = (high - low) // 4
    a, b, c = element_at(line, low + quarter), element_at(line, low + 2 * quarter), element_at(line, high - quarter)
    pivot = max(min(a, b), min(max(a, b), c))
    left = _divide(line, low, high, lambda x: x < pivot)
    if left > low:
        return left, left
    # The pivot is the least, so setting its equals aside makes progress however many there are.
    return low, _divide(line, low, high, lambda x: x <= pivot)


def _insertion_sort(line: Any, low: Any, high: Any) -> None:
    for i in range(low + 1, high):
        x, hole = element_at(line, i), i
        while hole > low and x < element_at(line, hole - 1):
            set_element(line, hole, element_at(line, hole - 1))
            hole -= 1
        set_element(line, hole, x)


def _heap_sort(line: Any, low: Any, high: Any) -> None:
    heap = reindex(line, (high - low,), (low,), ((1,),))
    size, unbuilt = high - low, (high - low) // 2
    while size > 1:
        if unbuilt > 0:
            unbuilt -= 1
            x = element_at(heap, unbuilt)
        else:
            size -= 1
            x = element_at(heap, size)
            set_element(heap, size, element_at(heap, 0))
        hole = unbuilt
        while (child := 2 * hole + 1) < size:
            if child + 1 < size and element_at(heap, child) < element_at(heap, child + 1):
                child += 1
            if not x < element_at(heap, child):
                break
            set_element(heap, hole, element_at(heap, child))
            hole = child
        set_element(heap, hole, x)
