"""An array as a sequence of elements: `.flat`, membership, `flatten` and `tolist`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import refuse
from kernelbuild.core.library.registry import implements


def _any_outside(a: Any, keys: Any) -> Any:
    if keys.dtype.kind not in "iu":
        refuse("a kernel can index .flat only with integers and slices", "use .ravel()")
    return ((keys < -a.size) | (keys >= a.size)).any()


def _unravelled(a: Any, key: Any) -> Any:
    position: Any
    if isinstance(key, slice):
        span = range(a.size)[key]
        position = span.start + np.arange(len(span)) * span.step
    elif isinstance(key, (int, np.integer)):
        if not -a.size <= key < a.size:
            raise IndexError(f"index {key} is out of bounds for size {a.size}")
        position = int(key) + a.size if key < 0 else int(key)
    else:
        key = np.asarray(key)
        if _any_outside(a, key):
            raise IndexError(f"an index is out of bounds for size {a.size}")
        position = key.astype(np.int64) % a.size
    steps = [position // math.prod(a.shape[k + 1 :]) for k in range(a.ndim)]
    return tuple([steps[k] % a.shape[k] if k else steps[k] for k in range(a.ndim)])


@implements("flat.__getitem__")
def flat_get(a: Any, key: Any) -> Any:
    a = a[None] if a.ndim == 0 else a
    return a[_unravelled(a, key)]


@implements("flat.__setitem__")
def flat_set(a: Any, key: Any, value: Any) -> None:
    a = a[None] if a.ndim == 0 else a
    if not isinstance(key, (slice, int, np.integer)) and _any_outside(a, np.asarray(key)):
        # NumPy writes until it comes to the bad index, and a handler can see that.
        keys, first = np.ravel(key), np.asarray(value, a.dtype)
        for k in range(keys.size if first.size else 0):
            a[_unravelled(a, keys[k])] = first.flat[k % first.size]
    index = _unravelled(a, key)
    if np.isscalar(value) or np.isscalar(index[0]):
        a[index] = value
        return
    # The values repeat for as long as there are places. Each is read in its turn, which shows if they overlap `a`.
    items, places = np.asarray(value, a.dtype), [np.ravel(axis) for axis in index]
    for k in range(len(places[0]) if items.size else 0):
        a[tuple([axis[k] for axis in places])] = items.flat[k % items.size]


@implements("ndarray.__contains__")
def contains(a: Any, value: Any) -> Any:
    return bool((a == value).any())


@implements("ndarray.tolist")
def tolist(a: Any) -> Any:
    return [tolist(item) for item in a] if a.ndim else a.item()


@implements("ndarray.flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order).ravel(order)
