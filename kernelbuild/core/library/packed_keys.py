"""A stable order from an unstable vector sort: each position is packed in one integer below its element's top bits.

The public functions here are called through `outlined`.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, kept_inside, piece, set_element
from kernelbuild.core.library.distribution import (
    LONG,
    MOST_BUCKETS,
    bucket_in,
    deal,
    even_scale,
    is_sorted,
    scale_of,
    vector_sort,
)
from kernelbuild.core.library.intrinsics import raw, reduce
from kernelbuild.core.library.pivots import deal_around, gather_an_end, is_near_an_end, is_worth_selecting, swap_in

_GREATEST = np.int64(2**63 - 1)
_TINY = 8
"""A line of at most this length is ordered by comparing every pair."""
_PAIRS = tuple((i, j) for j in range(_TINY) for i in range(j))
_EXACT = 2**52
"""Smaller integers are exact as floats."""


def _key(x: Any) -> Any:
    """An int64 that orders as the element does. Both zeros have one key, and all NaNs the greatest."""
    if x.dtype == np.uint64:
        return x.astype(np.int64) ^ ~_GREATEST
    if x.dtype.kind != "f":
        return x.astype(np.int64)
    if x.itemsize == 8:
        size, missing = abs(x).view(np.int64), _GREATEST
    else:
        size, missing = abs(np.float32(x)).view(np.int32).astype(np.int64), np.int64(2**31 - 1)
    return raw("select", x != x, missing, raw("select", x < 0, -size, size))


def _bits_for(low: Any, high: Any, length: Any) -> Any:
    """The bits that a position takes, and how many low bits of a key must go to make room for those."""
    width = (length - 1).bit_length()
    return width, max(64 - int(raw("clz", high - low)) + width - 63, 0)


def _digit(x: Any, low: Any, dropped: Any) -> Any:
    return raw("shr", (_key(x) - low).astype(np.uint64), np.uint64(dropped)).astype(np.int64)


def _packed(digit: Any, position: Any, width: Any) -> Any:
    return raw("shl", digit, np.int64(width)) | np.int64(position)


def _mask(width: Any) -> Any:
    return raw("shl", np.int64(1), np.int64(width)) - 1


def _break_ties(line: Any, run: Any, low: Any, width: Any, lost: Any) -> None:
    """Order a run of packed items whose top bits agree by the bits that were lost, the lowest first."""

    def element(item: Any) -> Any:
        return element_at(line, kept_inside(line, item & _mask(width)))

    done, previous = lost, _key(element(element_at(run, 0)))
    for item in run:
        key = _key(element(item))
        done, previous = 0 if key < previous else done, key
    while done < lost:
        before = np.empty(len(run), np.int64)
        for k, item in enumerate(run):
            before[k] = item
            run[k] = _packed(_digit(element(item), low, done) & _mask(63 - width), k, width)
        vector_sort(run)
        for k, item in enumerate(run):
            run[k] = element_at(before, int(item & _mask(width)))
        done += 63 - width


def _unpack_in_order(line: Any, items: Any, low: Any, width: Any, lost: Any) -> None:
    """Turn packed items into their positions, in the order of the elements."""
    if not is_sorted(items):
        vector_sort(items)
    mask = _mask(width)
    if lost > 0 and ((items[1:] ^ items[:-1]) <= mask).any():
        start = 0
        for end in range(1, len(items) + 1):
            if end == len(items) or element_at(items, end) ^ element_at(items, start) > mask:
                if end - start > 1:
                    _break_ties(line, piece(items, start, end), low, width, lost)
                start = end
    items[:] = np.minimum(items & mask, len(line) - 1)


def _order_by_rank(line: Any, order: Any) -> None:
    count = len(line)
    if count == 0:
        return
    keys = [raw("select", j < count, _key(element_at(line, min(j, count - 1))), _GREATEST) for j in range(_TINY)]
    ranks = [np.intp(0) for _ in keys]
    for i, j in _PAIRS:
        is_swapped = np.intp(keys[j] < keys[i])
        ranks[i], ranks[j] = ranks[i] + is_swapped, ranks[j] + 1 - is_swapped
    for i, rank in enumerate(tuple(ranks)):
        if i < count:
            set_element(order, int(rank), i)


def _order_by_bytes(line: Any, order: Any, low: Any, span: Any) -> None:
    """A radix sort, for keys within `span` of `low`, which takes two bytes at most."""
    digits = np.empty(len(line), np.uint16)
    for i, x in enumerate(line):
        digits[i] = min((_key(x) - low).astype(np.uint16), span.astype(np.uint16))

    def by_byte(shift: Any, position: Any, target: Any) -> None:
        def byte(i: Any) -> Any:
            return int(element_at(digits, i) >> shift & 255)

        places, end = np.zeros(256, np.intp), np.intp(0)
        for i in range(len(line)):
            places[byte(i)] += 1
        for value in range(min(int(span >> shift), 255) + 1):
            places[value], end = end, end + places[value]
        for k in range(len(line)):
            i = position(k)
            place = places[value := byte(i)]
            places[value] = place + 1
            set_element(target, int(place), i)

    if span < 256:
        by_byte(0, lambda k: k, order)
    else:
        halfway = np.empty(len(line), np.int32)
        by_byte(0, lambda k: k, halfway)
        by_byte(8, lambda k: int(element_at(halfway, k)), order)


def order_into(line: Any, order: Any) -> None:
    count = len(line)
    order = piece(order, 0, count)
    if count <= _TINY:
        _order_by_rank(line, order)
        return
    rises = is_sorted(line)
    if rises or is_sorted(line, operator.gt):
        for i in range(count):
            order[i] = i if rises else count - 1 - i
        return
    low, high = _key(element_at(line, 0)), _key(element_at(line, 0))
    for x in line:
        low, high = min(low, _key(x)), max(high, _key(x))
    if line.dtype.kind != "f" and 64 <= count < 4 * LONG and np.uint64(high - low) < 1 << 16:
        _order_by_bytes(line, order, low, high - low)
        return
    width, lost = _bits_for(low, high, count)

    def item(i: Any) -> Any:
        return _packed(_digit(element_at(line, i), low, lost), i, width)

    buckets, scale = 1, even_scale(0)
    is_small = line.dtype.kind != "f" and low > -_EXACT and high < _EXACT
    if is_small and high - low < min(count // 4, MOST_BUCKETS):
        # Each value gets a bucket, so dealing leaves nothing to sort.
        buckets, scale = int(high - low) + 1, even_scale(low)
    elif count >= LONG:
        buckets, scale = scale_of(line)
    ends = np.empty(MOST_BUCKETS, np.intp)
    if buckets == 1:
        ends[0] = count
        for i in range(count):
            order[i] = item(i)
    else:
        deal(line, order, item, ends, buckets, scale)
    for bucket in range(buckets):  # kernelbuild: parallel
        _unpack_in_order(line, bucket_in(order, ends, bucket), low, width, lost)


def select_order_into(line: Any, order: Any, first: Any, last: Any) -> None:
    """Permute the positions of a line so that those from `first` to `last` are as `order_into` gives them."""
    start, end = 0, len(line)
    if len(line) <= _TINY:
        _order_by_rank(line, order)
        return
    if is_worth_selecting(len(line), first, last):
        start, end = deal_around(line, order, lambda i: i, first, last, deviations=3)
    else:
        piece(order, 0, len(line))[:] = np.arange(len(line))
        if is_near_an_end(len(line), first, last):
            start, end = gather_an_end(line, first, last, lambda i, j: swap_in(order, i, j))
    items = piece(order, start, end)
    if len(items) < 2:
        return

    def element(position: Any) -> Any:
        return element_at(line, kept_inside(line, position))

    low = reduce("min", len(items), lambda k: _key(element(items[k])))
    high = reduce("max", len(items), lambda k: _key(element(items[k])))
    width, lost = _bits_for(low, high, len(line))
    for k, position in enumerate(items):
        set_element(items, k, _packed(_digit(element(position), low, lost), position, width))
    _unpack_in_order(line, items, low, width, lost)
