"""Selecting on a CPU: pivots close to the wanted ranks leave only a small part of a line to sort.

The functions that permute a line are called through `outlined`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, piece, set_element
from kernelbuild.core.library.distribution import is_sorted, parts_of, sample_of, vector_sort
from kernelbuild.core.library.intrinsics import raw, reindex

_STRIP, _GLANCE, _SETS = 256, 64, 32
_SHORT_SELECTION = 512
"""In a shorter line, sorting everything is as quick as selecting."""
_ROUNDS, _DEVIATIONS = 3, 2
"""Pivots may be close, since another round makes up for a miss."""


def is_near_an_end(length: Any, first: Any, last: Any) -> Any:
    return length >= 2 * _GLANCE and min(last + 1, length - first) <= min(length // 16, 2048)


def _extremes(line: Any, count: Any, is_beyond: Any) -> Any:
    """The extremes of at least twice `count` disjoint sets of elements, sorted."""
    width = (2 * count + _SETS - 1) // _SETS * _SETS
    extremes = piece(line, 0, width).copy()
    for row in range(1, len(line) // width):
        for k in range(width):
            x = element_at(line, row * width + k)
            extremes[k] = raw("select", is_beyond(x, extremes[k]), x, extremes[k])
    vector_sort(extremes)
    return extremes


def _gather(line: Any, is_wanted: Any, place: Any, swap: Any) -> Any:
    """Bring the wanted elements to the end from which `place` counts, and count them. Vectors skip the rest."""
    found = 0
    for start in range(0, len(line), _GLANCE):
        seen = min(start, len(line) - _GLANCE)
        lowest = min(place(seen), place(seen + _GLANCE - 1))
        if np.count_nonzero(is_wanted(reindex(line, (_GLANCE,), (lowest,), ((1,),)))):
            for i in range(start, seen + _GLANCE):
                if is_wanted(element_at(line, place(i))):
                    swap(place(i), place(found))
                    found += 1
    return found


def gather_an_end(line: Any, first: Any, last: Any, swap: Any) -> Any:
    """Have `swap` bring a few elements to the nearer end, some ranks among them. Gives their start and end.

    If `k` disjoint sets each hold an element that is within a bound, the `k` outermost elements are within it too.
    """
    length = len(line)
    if last < length - first:
        most = element_at(_extremes(line, last + 1, lambda x, least: (x < least) | (least != least)), last)
        return 0, _gather(line, lambda x: x <= most, lambda i: i, swap) if most == most else length
    greatest = _extremes(line, length - first, lambda x, most: (x > most) | (most != most))
    least = element_at(greatest, len(greatest) - (length - first))
    return length - _gather(line, lambda x: ~(x < least), lambda i: length - 1 - i, swap), length


def swap_in(line: Any, i: Any, j: Any) -> None:
    x, y = element_at(line, i), element_at(line, j)
    set_element(line, i, y)
    set_element(line, j, x)


def is_worth_selecting(length: Any, first: Any, last: Any) -> Any:
    return length >= _SHORT_SELECTION and last - first < length // 4 and not is_near_an_end(length, first, last)


def _pivots(line: Any, first: Any, last: Any, deviations: Any) -> Any:
    """Two numbers between which the elements of some ranks lie, unless the sample errs by so many deviations."""
    size = 1 << max(len(line).bit_length() * 2 // 3 - 1, 6)
    sample, count = sample_of(line, size)

    def beyond(rank: Any, direction: Any) -> Any:
        share = np.float64(rank) / len(line)
        margin = deviations * np.sqrt(size * share * (1 - share)) + 1
        place = int((share * size + direction * margin).astype(np.intp))
        return element_at(sample, max(min(place, count - 1), 0)) if count else line.dtype.type(0)

    return beyond(first, -1), beyond(last, 1)


def _in_three(line: Any, start: Any, stop: Any, item: Any, dtype: Any, low: Any, high: Any) -> Any:
    """The items of a strip whose elements are below two pivots, between them, and neither, in three new arrays.

    Vectors do the comparing. Each item is then written to all three arrays, and kept by one.
    """
    is_low, is_middle = np.empty(_STRIP, np.intp), np.empty(_STRIP, np.intp)
    for k in range(stop - start):
        x = element_at(line, start + k)
        is_low[k], is_middle[k] = x < low, (x >= low) & (x <= high)
    lows, middles, highs = np.empty(_STRIP, dtype), np.empty(_STRIP, dtype), np.empty(_STRIP, dtype)
    below, between = 0, 0
    for k in range(stop - start):
        own = item(start + k)
        set_element(lows, below, own)
        set_element(middles, between, own)
        set_element(highs, k - below - between, own)
        below, between = below + int(is_low[k]), between + int(is_middle[k])
    return piece(lows, 0, below), piece(middles, 0, between), piece(highs, 0, stop - start - below - between)


def _put(items: Any, target: Any, start: Any) -> Any:
    """Tells where they end. They stay inside even if another Python thread has changed what was counted."""
    start = min(start, len(target) - len(items))
    for k, item in enumerate(items):
        set_element(target, start + k, item)
    return start + len(items)


def deal_around(line: Any, target: Any, item: Any, first: Any, last: Any, deviations: Any) -> Any:
    """Deal into three buckets, as `deal` does. Gives the start and end of those that hold ranks `first` to `last`."""
    low, high = _pivots(line, first, last, deviations)
    parts, length = parts_of(len(line))
    places = np.empty((parts, 2), np.intp)
    for part in range(parts):  # kernelbuild: parallel
        below, within = np.intp(0), np.intp(0)
        for i in range(part * length, min((part + 1) * length, len(line))):
            below += element_at(line, i) < low
            within += element_at(line, i) <= high
        places[part, 0], places[part, 1] = below, within
    left, right = 0, 0
    for part in range(parts):
        below, within = places[part, 0], places[part, 1]
        places[part, 0], places[part, 1] = left, right
        left, right = left + int(below), right + int(within)
    for part in range(parts):  # kernelbuild: parallel
        lower = int(places[part, 0])
        middle, upper = left + int(places[part, 1]) - lower, right + part * length - int(places[part, 1])
        for strip in range((length + _STRIP - 1) // _STRIP):
            start = part * length + strip * _STRIP
            stop = max(min(start + _STRIP, (part + 1) * length, len(line)), start)
            lows, middles, highs = _in_three(line, start, stop, item, target.dtype, low, high)
            lower, middle, upper = _put(lows, target, lower), _put(middles, target, middle), _put(highs, target, upper)
    return _covering(len(line), left, right, first, last)


def _covering(length: Any, left: Any, right: Any, first: Any, last: Any) -> Any:
    """The nearest of 0, `left`, `right` and `length` on each side of some ranks."""
    start = 0 if first < left else left
    end = length if last >= right else right
    return (right if first >= right else start), (left if last < left else end)


def select_into(line: Any, target: Any, first: Any, last: Any) -> None:
    """Permute a line so that positions `first` to `last` are as in sorted order."""
    start, end = 0, len(line)
    if is_worth_selecting(len(line), first, last):
        start, end = deal_around(line, target, lambda i: element_at(line, i), first, last, _DEVIATIONS)
    else:
        piece(target, 0, len(line))[:] = line
    select_in_place(piece(target, start, end), first - start, last - start)


def _slide(line: Any, start: Any, end: Any, by: Any) -> Any:
    """Move a range, whose order does not matter, into the free places after it. Tells where it then ends."""
    count = min(by, end - start)
    moved = np.empty(_STRIP, line.dtype)
    _put(piece(line, start, start + count), moved, 0)
    _put(piece(moved, 0, count), line, end + by - count)
    return end + by


def _divide_around(line: Any, first: Any, last: Any) -> Any:
    """As `deal_around`, on one thread and with no second array."""
    low, high = _pivots(line, first, last, _DEVIATIONS)
    left = right = 0
    for strip in range((len(line) + _STRIP - 1) // _STRIP):
        seen, stop = strip * _STRIP, min((strip + 1) * _STRIP, len(line))
        lows, middles, highs = _in_three(line, seen, stop, lambda i: element_at(line, i), line.dtype, low, high)
        _put(highs, line, _slide(line, right, seen, len(lows) + len(middles)))
        right = _put(middles, line, _slide(line, left, right, len(lows)))
        left = _put(lows, line, left)
    return _covering(len(line), left, right, first, last)


def select_in_place(line: Any, first: Any, last: Any) -> None:
    """As `select_into`, with no second array."""
    start, end, rounds = 0, len(line), 0
    while rounds < _ROUNDS and is_worth_selecting(end - start, first - start, last - start):
        if is_sorted(piece(line, start, end)):
            return
        lower, upper = _divide_around(piece(line, start, end), first - start, last - start)
        start, end, rounds = start + lower, start + upper, rounds + 1
    rest = piece(line, start, end)
    lower, upper = 0, len(rest)
    if is_near_an_end(len(rest), first - start, last - start):
        lower, upper = gather_an_end(rest, first - start, last - start, lambda i, j: swap_in(rest, i, j))
    vector_sort(piece(rest, lower, upper))
