"""Sorting."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, set_element
from kernelbuild.core.library.intrinsics import axes_of, is_constant, ordered_like, outlined, refuse
from kernelbuild.core.library.registry import implements


def _before(a: Any, b: Any) -> Any:
    """NaN comes last."""
    return (a < b) | ((b != b) & (a == a))


def _merge_positions(line: Any, orders: Any) -> Any:
    """A merge sort from the bottom up, to and fro between two rows of positions. It tells which holds the result."""
    count, width, side = len(line), 1, 0
    while width < count:
        order, merged = orders[side], orders[1 - side]
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            i, j = start, middle
            for k in range(start, end):
                if i >= middle or (j < end and _before(_item(line, order, j), _item(line, order, i))):
                    set_element(merged, k, element_at(order, j))
                    j += 1
                else:
                    set_element(merged, k, element_at(order, i))
                    i += 1
        width, side = 2 * width, 1 - side
    return side


def _item(line: Any, order: Any, k: Any) -> Any:
    return element_at(line, int(element_at(order, k)))


def _stable_order(line: Any) -> Any:
    orders = np.empty((2, len(line)), np.intp)
    orders[0] = np.arange(len(line))
    return orders[outlined(_merge_positions, line, orders)]


def _each_line(function: Any, a: Any, axis: Any, dtype: Any) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    if a.dtype.kind == "c":
        refuse("a kernel cannot sort complex numbers", "sort by .real or by abs()")
    along = axes_of(-1 if axis is None else axis, a.ndim)
    axes = tuple([k for k in range(a.ndim) if k not in along]) + along
    result = np.empty(a.shape, a.dtype if dtype is None else dtype)
    source, target = a.transpose(axes), result.transpose(axes)
    for index in np.ndindex(source.shape[:-1]):
        target[index] = function(source[index])
    return result


def wants_stable(kind: Any, stable: Any) -> Any:
    """What the arguments `kind` and `stable` ask for. Like NumPy, it reads only the first letter of a constant."""
    if kind is None:
        return stable is not None and bool(stable)
    if stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time. Use only one of them.")
    if not isinstance(kind, str):
        raise TypeError("sort kind must be str")
    name = kind[:1].lower() if is_constant(kind) else kind
    if name in ("q", "h", "quick", "heap", "quicksort", "heapsort"):
        return False
    if name in ("m", "s", "merge", "mergesort", "stable"):
        return True
    raise ValueError("sort kind must be one of 'quick', 'heap', or 'stable'")


@implements("numpy.sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if not wants_stable(kind, stable):
        result = np.array(np.ravel(a) if axis is None else a)
        result.sort(-1 if axis is None else axis)
        return result
    return ordered_like(_each_line(lambda line: line[_stable_order(line)], a, axis, None), a)


@implements("numpy.argsort", "ndarray.argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    wants_stable(kind, stable)
    return _each_line(_stable_order, a, axis, np.intp)
