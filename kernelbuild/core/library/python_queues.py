"""`collections.deque`, `heapq` and `bisect`. A heap takes CPython's very steps, so its items lie in the same order."""

from __future__ import annotations

import collections
from typing import Any

from kernelbuild.core.library.intrinsics import append, item_at, limit_of, move_start, new_deque, put_at, raw, truncate
from kernelbuild.core.library.registry import implements


@implements("collections.deque")
def deque(iterable: Any = (), maxlen: Any = None) -> Any:
    if maxlen is not None and maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    items = new_deque(-1 if maxlen is None else maxlen)
    for item in iterable:
        items.append(item)
    return items


@implements("deque.append")
def deque_append(items: Any, value: Any, /) -> None:
    append(items, value)
    if len(items) == limit_of(items) + 1:
        move_start(items, 1)


@implements("deque.appendleft")
def deque_appendleft(items: Any, value: Any, /) -> None:
    move_start(items, -1)
    items[0] = value
    if len(items) == limit_of(items) + 1:
        truncate(items, len(items) - 1)


@implements("deque.extend")
def deque_extend(items: Any, more: Any, /) -> None:
    # A copy, since it may be the same deque.
    for item in list(more) if isinstance(more, collections.deque) else more:
        items.append(item)


@implements("deque.pop")
def deque_pop(items: Any, /) -> Any:
    if not items:
        raise IndexError("pop from an empty deque")
    item = items[-1]
    truncate(items, len(items) - 1)
    return item


@implements("deque.popleft")
def deque_popleft(items: Any, /) -> Any:
    if not items:
        raise IndexError("pop from an empty deque")
    item = items[0]
    move_start(items, 1)
    return item


def _rise(heap: Any, top: Any, position: Any, item: Any) -> None:
    while position > top:
        parent = raw("sub", position, 1) >> 1
        above = item_at(heap, parent)
        if not item < above:
            break
        put_at(heap, position, above)
        position = parent
    put_at(heap, position, item)


def _sink(heap: Any, top: Any, item: Any) -> None:
    """The lesser child is found by arithmetic, as a branch on it would be mispredicted half of the time."""
    position, last = top, len(heap) - 1
    while position < last >> 1:
        right = raw("add", raw("add", position, position), 2)
        child = raw("sub", right, int(bool(item_at(heap, raw("sub", right, 1)) < item_at(heap, right))))
        put_at(heap, position, item_at(heap, child))
        position = child
    if position < len(heap) >> 1:
        put_at(heap, position, item_at(heap, last))
        position = last
    _rise(heap, top, position, item)


@implements("heapq.heappush")
def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@implements("heapq.heappop")
def heappop(heap: Any, /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


@implements("heapq.heapreplace")
def heapreplace(heap: Any, item: Any, /) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@implements("heapq.heappushpop")
def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


@implements("heapq.heapify")
def heapify(heap: Any, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, item_at(heap, top))


def _bisect(a: Any, lo: Any, hi: Any, is_before: Any) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(lo), len(a) if hi is None or hi == -1 else int(hi)
    while low < high:
        middle = (low + high) // 2
        if is_before(a[middle]):
            low = middle + 1
        else:
            high = middle
    return low


@implements("bisect.bisect_left")
def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, lo, hi, lambda item: (item if key is None else key(item)) < x)


@implements("bisect.bisect_right")
def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, lo, hi, lambda item: not x < (item if key is None else key(item)))


@implements("bisect.insort_left")
def insort_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


@implements("bisect.insort_right")
def insort_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
