"""Python's functions of iterables, and the methods of lists and tuples."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import append, is_constant, move_start, truncate
from kernelbuild.core.library.registry import implements


@implements("builtins.sum")
def python_sum(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@implements("math.prod")
def python_prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@implements("builtins.any")
def python_any(iterable: Any, /) -> Any:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@implements("builtins.all")
def python_all(iterable: Any, /) -> Any:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(beats: Any, args: Any, key: Any, default: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    best = None
    best_key: Any = ...
    for item in items:
        item_key = item if key is None else key(item)
        if best_key is ... or beats(item_key, best_key):
            best, best_key = item, item_key
    if best_key is not ...:
        return best
    if default is ...:
        raise ValueError("arg is an empty sequence")
    return default


def _extreme_of_array(beats: Any, items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("arg is an empty sequence")
    best = items[0]
    for item in items[1:]:
        best = item if beats(item, best) else best
    return best


@implements("builtins.min")
def python_min(*args: Any, key: Any = None, default: Any = ...) -> Any:
    if len(args) == 1 and isinstance(args[0], np.ndarray) and key is None and default is ...:
        return _extreme_of_array(operator.lt, args[0])
    return _extreme(operator.lt, args, key, default)


@implements("builtins.max")
def python_max(*args: Any, key: Any = None, default: Any = ...) -> Any:
    if len(args) == 1 and isinstance(args[0], np.ndarray) and key is None and default is ...:
        return _extreme_of_array(operator.gt, args[0])
    return _extreme(operator.gt, args, key, default)


@implements("functools.reduce")
def python_reduce(function: Any, iterable: Any, initial: Any = ..., /) -> Any:
    for item in iterable:
        initial = item if initial is ... else function(initial, item)
    if initial is ...:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


@implements("builtins.sorted")
def python_sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    if is_constant(len(items)) and len(items) <= 8:
        return _sorted_by_exchanges(items, keys, reverse)
    # A merge sort of the positions, from the bottom up.
    count, width = len(items), 1
    order, merged = np.arange(count), np.empty(count, np.int64)
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            i, j = start, middle
            for k in range(start, end):
                if i >= middle or (j < end and _precedes(keys[order[j]], keys[order[i]], reverse)):
                    merged[k] = order[j]
                    j += 1
                else:
                    merged[k] = order[i]
                    i += 1
        order[:] = merged
        width *= 2
    return [items[position] for position in order]


def _precedes(a: Any, b: Any, reverse: Any) -> Any:
    return b < a if reverse else a < b


def _sorted_by_exchanges(items: Any, keys: Any, reverse: Any) -> Any:
    pairs = [(keys[k], items[k]) for k in range(len(items))]
    for last in range(len(items) - 1, 0, -1):
        for k in range(last):
            a, b = pairs[k], pairs[k + 1]
            pairs[k], pairs[k + 1] = (b, a) if _precedes(b[0], a[0], reverse) else (a, b)
    return [pair[1] for pair in pairs]


@implements("sequence.compare")
def compare(how: Any, a: Any, b: Any) -> Any:
    for x, y in zip(a, b):  # noqa: B905
        if not x == y:  # noqa: SIM201
            return how is operator.ne if how is operator.eq or how is operator.ne else how(x, y)
    return how(len(a), len(b))


@implements("sequence.__contains__")
def contains(items: Any, value: Any) -> Any:
    if isinstance(items, (tuple, dict)):
        found = False
        for item in items:
            found = found | bool(item == value)
        return found
    return any(item == value for item in items)


@implements("list.index", "tuple.index", "deque.index")
def index(items: Any, value: Any, /) -> Any:
    for position, item in enumerate(items):
        if item == value:
            return position
    raise ValueError("the value is not in the sequence")


@implements("list.count", "tuple.count", "deque.count")
def count(items: Any, value: Any, /) -> Any:
    return sum(bool(item == value) for item in items)


@implements("list.append")
def list_append(items: Any, value: Any, /) -> None:
    append(items, value)


@implements("list.extend")
def list_extend(items: Any, more: Any, /) -> None:
    # A copy, since it may be the same list.
    for item in more[:] if isinstance(more, list) else more:
        append(items, item)


@implements("list.__add__")
def list_add(a: Any, b: Any) -> Any:
    result = a[:]
    for item in b:
        append(result, item)
    return result


@implements("list.__imul__")
def list_repeat(items: Any, times: Any) -> None:
    items[:] = items * times


@implements("list.pop")
def list_pop(items: Any, index: Any = -1, /) -> Any:
    size = len(items)
    if not -size <= index < size:
        raise IndexError("pop index out of range")
    item = items[index]
    if is_constant(index) and index == 0:
        move_start(items, 1)
        return item
    for k in range(index + size if index < 0 else index, size - 1):
        items[k] = items[k + 1]
    truncate(items, size - 1)
    return item


@implements("list.insert")
def list_insert(items: Any, index: Any, value: Any, /) -> None:
    if is_constant(index) and index == 0:
        move_start(items, -1)
        items[0] = value
        return
    size = len(items)
    position = max(index + size, 0) if index < 0 else min(index, size)
    append(items, value)
    for k in range(size, position, -1):
        items[k] = items[k - 1]
    items[position] = value


@implements("list.remove")
def list_remove(items: Any, value: Any, /) -> None:
    items.pop(items.index(value))


@implements("list.clear", "deque.clear")
def list_clear(items: Any, /) -> None:
    truncate(items, 0)


@implements("list.reverse", "deque.reverse")
def list_reverse(items: Any, /) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@implements("list.sort")
def list_sort(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    for position, item in enumerate(sorted(items, key=key, reverse=reverse)):
        items[position] = item


@implements("list.assign_slice")
def list_assign_slice(items: Any, key: Any, iterable: Any) -> None:
    new, places = list(iterable), range(len(items))[key]
    if places.step == 1:
        start = min(places.start, len(items))
        tail = items[start + len(places) :]
        truncate(items, start)
        items.extend(new)
        items.extend(tail)
        return
    if len(new) != len(places):
        raise ValueError(f"attempt to assign sequence of size {len(new)} to extended slice of size {len(places)}")
    for k in range(len(places)):
        items[places[k]] = new[k]


@implements("list.__delitem__")
def list_delete(items: Any, key: Any) -> None:
    if not isinstance(key, slice):
        items.pop(key)
        return
    places = range(len(items))[key]
    items[:] = [items[k] for k in range(len(items)) if k not in places]


@implements("slice.indices")
def slice_indices(key: Any, length: Any, /) -> Any:
    if operator.index(length) < 0:
        raise ValueError("length should not be negative")
    span = range(length)[key]
    return span.start, span.stop, span.step
