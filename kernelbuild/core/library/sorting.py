"""Sorting."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library import distribution, networks, packed_keys
from kernelbuild.core.library.arguments import element_at, others, set_element
from kernelbuild.core.library.intrinsics import axes_of, calls_out, is_constant, outlined, refuse
from kernelbuild.core.library.quicksort import arrange, gather_numbers
from kernelbuild.core.library.registry import implements


def before(a: Any, b: Any) -> Any:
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
                if i >= middle or (j < end and before(_item(line, order, j), _item(line, order, i))):
                    set_element(merged, k, element_at(order, j))
                    j += 1
                else:
                    set_element(merged, k, element_at(order, i))
                    i += 1
        width, side = 2 * width, 1 - side
    return side


def _item(line: Any, order: Any, k: Any) -> Any:
    return element_at(line, int(element_at(order, k)))


def _order_into(line: Any, order: Any) -> None:
    """The stable order."""
    if line.dtype.kind == "c":
        # A NaN imaginary part comes after the numbers, then a NaN real part, and then both.
        order[...] = lexsort((line.imag, line.real, np.isnan(line.real) * np.int8(2) + np.isnan(line.imag)))
    elif calls_out():
        outlined(packed_keys.order_into, line, order)
    else:
        orders = np.empty((2, len(line)), np.intp)
        orders[0] = np.arange(len(line))
        order[...] = orders[outlined(_merge_positions, line, orders)]


def stable_order(line: Any) -> Any:
    order = np.empty(len(line), np.intp)
    _order_into(line, order)
    return order


def sort_into(line: Any, target: Any, stable: Any = False) -> None:
    ties_differ = line.dtype.kind == "f" and stable
    if line.dtype.kind == "c" or (not calls_out() and ties_differ):
        target[...] = line[stable_order(line)]
    elif calls_out() and line.dtype.kind in "iu" and line.itemsize == 2 and not stable:
        outlined(distribution.sort_shorts_into, line, target)
    elif calls_out():
        outlined(distribution.sort_into, line, target)
        if ties_differ:
            outlined(distribution.restore_ties, line, target)
    else:
        target[...] = line
        arrange(target, gather_numbers(target), 0, len(line))


def each_line(fill: Any, a: Any, axis: Any, dtype: Any = None, may_sort: Any = False) -> Any:
    """A new array, each line of which along an axis is written by `fill(a's line, its own)`.

    It is like `a`, or in C's order if a dtype is given. With `may_sort`, any sort of a line will do instead.
    """
    a = np.ravel(a) if axis is None else np.asarray(a)
    along = axes_of(-1 if axis is None else operator.index(axis), a.ndim)
    axes = others(along, a.ndim) + along
    result = np.empty_like(a) if dtype is None else np.empty(a.shape, dtype)
    source, target = a.transpose(axes), result.transpose(axes)
    if may_sort and networks.suits(source):
        networks.sort_lines(source, target)
    else:
        for index in np.ndindex(source.shape[:-1]):
            fill(source[index], target[index])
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
    keeps_ties = wants_stable(kind, stable)
    return each_line(lambda line, target: sort_into(line, target, keeps_ties), a, axis, may_sort=not keeps_ties)


@implements("numpy.sort_complex")
def sort_complex(a: Any) -> Any:
    result = sort(a)
    if result.dtype.kind == "c":
        return result
    return result.astype(np.complex64 if result.dtype.kind in "iu" and result.itemsize <= 2 else np.complex128)


@implements("numpy.argsort", "ndarray.argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    wants_stable(kind, stable)
    return each_line(_order_into, a, axis, np.intp)


@implements("numpy.lexsort")
def lexsort(keys: Any) -> Any:
    """The keys must be 1-d."""
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    order = np.arange(np.size(keys[0]))
    for key in keys:
        if np.ndim(key) != 1:
            refuse("a kernel can give lexsort only 1-d keys")
        if len(key) != len(order):
            raise ValueError("all keys need to be the same shape")
        order = order[stable_order(np.asarray(key)[order])]
    return order
