"""Searching a sorted line for many values on a CPU, a strip of them at a time.

The public functions here are called through `outlined`. If the line is not sorted, positions still stay in range.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, piece, set_element
from kernelbuild.core.library.distribution import vector_sort
from kernelbuild.core.library.intrinsics import raw

_STRIP = 256
_HANDFUL, _FEW = 4, 16
"""With so few elements, comparing each with a vector of values is quicker than halving."""
_WALK = 16
"""The most elements for each value that are worth stepping through."""


def leading(line: Any, passes: Any) -> Any:
    """How many elements pass a test, given that those come first. No branch hangs on the test."""
    start, length = 0, len(line)
    for _ in range(max(length - 1, 0).bit_length()):
        half = length // 2
        start = raw("add", start, raw("select", passes(element_at(line, start + half - 1)), half, 0))
        length -= half
    return start + int(passes(element_at(line, start))) if length else 0


def _below(item: Any, x: Any) -> Any:
    return ~(item >= x)


def _not_above(item: Any, x: Any) -> Any:
    return ~(item > x)


def _numbers(line: Any) -> Any:
    """The part of a sorted line before its NaNs."""
    if line.dtype.kind != "f":
        return line
    has_nan = len(line) > 0 and np.isnan(element_at(line, len(line) - 1))
    return piece(line, 0, leading(line, lambda item: item == item) if has_nan else len(line))


def _strips(values: Any) -> Any:
    return (len(values) + _STRIP - 1) // _STRIP


def _strip(array: Any, strip: Any, length: Any) -> Any:
    return piece(array, strip * _STRIP, min((strip + 1) * _STRIP, length))


def _reach(line: Any, values: Any, precedes: Any) -> Any:
    """How many elements precede the least of some values, and the greatest."""
    least, greatest = np.fmin.reduce(values), values.max()
    first = leading(line, lambda item: precedes(item, least))
    return first, max(leading(line, lambda item: precedes(item, greatest)), first)


def _unrolled(count: Any, action: Any) -> None:
    """Call an action with a constant that is at least `count`, which is at most `_FEW`."""
    if count <= _HANDFUL:
        action(_HANDFUL)
    else:
        action(_FEW)


def _place(line: Any, values: Any, places: Any, precedes: Any) -> None:
    """For each value, how many elements precede it."""
    first, last = _reach(line, values, precedes)

    def by_counting(most: Any) -> None:
        items = [element_at(line, min(first + k, last - 1)) for k in range(most)]
        for i, x in enumerate(values):
            places[i] = min(first + sum([np.intp(precedes(item, x)) for item in items]), last)

    if first == last:
        piece(places, 0, len(values))[:] = first
    elif last - first <= _FEW:
        _unrolled(last - first, by_counting)
    elif _is_walkable(values, first, last):
        place = first
        for i, x in enumerate(values):
            while place < last and precedes(element_at(line, place), x):
                place += 1
            places[i] = place
    else:
        _place_by_halving(line, values, places, precedes, first, last)


def _is_walkable(values: Any, first: Any, last: Any) -> Any:
    if last - first > _WALK * len(values):
        return False
    return np.count_nonzero(piece(values, 0, len(values) - 1) <= piece(values, 1, len(values))) == len(values) - 1


def _place_by_halving(line: Any, values: Any, places: Any, precedes: Any, first: Any, last: Any) -> None:
    """Each level is taken for the whole strip, so no read waits for another."""
    piece(places, 0, len(values))[:] = first
    length = last - first + 1
    for _ in range((length - 1).bit_length()):
        half = length // 2
        for i, x in enumerate(values):
            places[i] += raw("select", precedes(element_at(line, int(places[i]) + half - 1), x), half, 0)
        length -= half


def _search(line: Any, values: Any, places: Any, precedes: Any, after_nans: Any) -> None:
    numbers = _numbers(line)
    for strip in range(_strips(values)):  # kernelbuild: parallel
        own, found = _strip(values, strip, len(values)), _strip(places, strip, len(values))
        _place(numbers, own, found, precedes)
        if after_nans and len(numbers) < len(line):
            for i, x in enumerate(own):
                found[i] = found[i] if x == x else len(line)


def search_left(line: Any, values: Any, places: Any) -> None:
    _search(line, values, places, _below, False)


def search_right(line: Any, values: Any, places: Any) -> None:
    _search(line, values, places, _not_above, line.dtype.kind == "f")


def _mark_by_table(values: Any, members: Any, found: Any, invert: Any) -> Any:
    """Tells whether the members, which are integers, lie close enough together for that."""
    whole = np.uint64 if values.dtype == np.uint64 else np.int64
    low = whole(members.min())
    span = np.uint64(whole(members.max()) - low)
    if span > 6 * (len(values) + len(members)):
        return False
    # One more entry stands for all that is out of range.
    table = np.full(int(span) + 2, invert)
    for x in members:
        set_element(table, int(whole(x) - low), not invert)
    for i, x in enumerate(values):
        found[i] = element_at(table, int(min(np.uint64(whole(x) - low), span + 1)))
    return True


def mark_members(values: Any, members: Any, found: Any, invert: Any) -> None:
    """It may permute the members."""
    found, inverts = piece(found, 0, len(values)), bool(invert)

    def by_comparing(most: Any) -> None:
        items = [element_at(members, min(k, len(members) - 1)) for k in range(most)]
        for i, x in enumerate(values):
            is_member = np.False_
            for item in tuple(items):
                is_member |= x == item
            found[i] = is_member != inverts

    if len(members) == 0:
        found[:] = inverts
        return
    if len(members) <= _FEW:
        _unrolled(len(members), by_comparing)
        return
    if values.dtype.kind != "f" and _mark_by_table(values, members, found, inverts):
        return
    vector_sort(members)
    numbers = _numbers(members)
    for strip in range(_strips(values)):  # kernelbuild: parallel
        own, marks = _strip(values, strip, len(values)), _strip(found, strip, len(values))
        places = np.empty(_STRIP, np.intp)
        _place(numbers, own, places, _below)
        for i, x in enumerate(own):
            marks[i] = (element_at(members, min(int(places[i]), len(members) - 1)) == x) != inverts


def interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    if x != x:
        return x if len(xp) > 1 else fp[0]
    if x > xp[-1] or x < xp[0]:
        return right if x > xp[-1] else left
    j = leading(xp[1:], lambda item: item <= x)
    x0, y0 = element_at(xp, j), element_at(fp, j)
    if j == len(xp) - 1 or x0 == x:
        return y0
    x1, y1 = element_at(xp, j + 1), element_at(fp, j + 1)
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y == y:
        return y
    # An infinite end may still have a limit from the other side.
    y = slope * (x - x1) + y1
    return y0 if y != y and y0 == y1 else y


def _interpolate_strip(points: Any, knots: Any, heights: Any, left: Any, right: Any, result: Any) -> None:
    """It may give NaN where `interpolated` would not."""
    end = len(knots) - 1
    lowest, highest, later = element_at(knots, 0), element_at(knots, end), piece(knots, 1, len(knots))
    first, last = _reach(later, points, _not_above)

    def segment(j: Any) -> Any:
        x0, y0 = element_at(knots, j), element_at(heights, j)
        return x0, y0, (element_at(heights, min(j + 1, end)) - y0) / (element_at(knots, min(j + 1, end)) - x0)

    def height(x: Any, x0: Any, y0: Any, slope: Any) -> Any:
        y = raw("select", x == x0, y0, slope * (x - x0) + y0)
        return raw("select", x > highest, right, raw("select", x < lowest, left, y))

    def by_selecting(most: Any) -> None:
        segments = tuple([segment(min(first + k, last)) for k in range(most)])
        for i, x in enumerate(points):
            chosen = segments[0]
            for other in segments[1:]:
                chosen = tuple([raw("select", x >= other[0], other[k], chosen[k]) for k in range(3)])
            result[i] = height(x, *chosen)

    def by_walking() -> None:
        """The scalar loop only copies each point's two knots, and vectors do the arithmetic."""
        x0, y0, x1, y1 = np.empty(_STRIP), np.empty(_STRIP), np.empty(_STRIP), np.empty(_STRIP)
        j, stop = first, min(last, end - 1)
        for i, x in enumerate(points):
            while j < stop and element_at(later, j) <= x:
                j += 1
            x0[i], y0[i] = element_at(knots, j), element_at(heights, j)
            x1[i], y1[i] = element_at(knots, j + 1), element_at(heights, j + 1)
        for i, x in enumerate(points):
            y = height(x, x0[i], y0[i], (y1[i] - y0[i]) / (x1[i] - x0[i]))
            result[i] = raw("select", x == highest, element_at(heights, end), y)

    if last - first < _FEW:
        _unrolled(last - first + 1, by_selecting)
    elif _is_walkable(points, first, last):
        by_walking()
    else:
        places = np.empty(_STRIP, np.intp)
        _place_by_halving(later, points, places, _not_above, first, last)
        for i, x in enumerate(points):
            result[i] = height(x, *segment(int(places[i])))


def interpolate(points: Any, knots: Any, heights: Any, ends: Any, result: Any) -> None:
    """`ends` holds the results below and above the knots."""
    left, right = element_at(ends, 0), element_at(ends, 1)
    for strip in range(_strips(points)):  # kernelbuild: parallel
        own, found = _strip(points, strip, len(points)), _strip(result, strip, len(points))
        _interpolate_strip(own, knots, heights, left, right, found)
        if np.count_nonzero(found != found):
            for i, x in enumerate(own):
                if np.isnan(found[i]):
                    found[i] = interpolated(x, knots, heights, left, right)
