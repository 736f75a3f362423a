"""Partitions, medians and quantiles, and sorting in place."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library import distribution, networks, pivots
from kernelbuild.core.library.arguments import inexact, into, one_axis, others, outline, unwrapped
from kernelbuild.core.library.intrinsics import axes_of, calls_out, give_up, is_constant, ordered_like, outlined, refuse
from kernelbuild.core.library.packed_keys import select_order_into
from kernelbuild.core.library.quicksort import arrange, gather_numbers
from kernelbuild.core.library.registry import implements
from kernelbuild.core.library.sorting import each_line, sort_into, stable_order, wants_stable

_FEW = 3
"""Up to this many quantiles are selected one by one. For more, a sort is quicker."""


def _select_in_place(line: Any, first: Any, last: Any) -> None:
    """Permute a line so that positions `first` to `last` are as in sorted order."""
    if line.dtype.kind == "c":
        line[...] = line[stable_order(line)]
    elif calls_out():
        outlined(pivots.select_in_place, line, first, last)
    else:
        arrange(line, gather_numbers(line), first, last)


def _sort_in_place(line: Any) -> None:
    if calls_out() and line.dtype.kind != "c":
        outlined(distribution.vector_sort, line)
    else:
        _select_in_place(line, 0, len(line))


def _select_into(line: Any, target: Any, first: Any, last: Any) -> None:
    if calls_out() and line.dtype.kind != "c":
        outlined(pivots.select_into, line, target, first, last)
    else:
        target[...] = line
        _select_in_place(target, first, last)


def _each_in_place(change: Any, a: Any, axis: Any, may_sort: Any) -> None:
    """With `may_sort`, any sort of a line will do instead."""
    lines = np.moveaxis(a, operator.index(axis), -1)
    if may_sort and networks.suits(lines):
        networks.sort_lines(lines, lines)
    else:
        for index in np.ndindex(lines.shape[:-1]):
            change(lines[index])


@implements("ndarray.sort")
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    if not a.flags.writeable:
        raise ValueError("sort array is read-only")
    keeps_ties = wants_stable(kind, stable)
    if keeps_ties or a.itemsize < 4:
        _each_in_place(lambda line: sort_into(line.copy(), line, keeps_ties), a, axis, not keeps_ties)
    else:
        _each_in_place(_sort_in_place, a, axis, True)


def _positions(kth: Any, a: Any, axis: Any) -> Any:
    """The least and the greatest position."""
    places, length = np.asarray(kth), a.shape[one_axis(axis, a.ndim)]
    if places.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    places = np.where(places < 0, places.astype(np.intp) + length, places.astype(np.intp))
    if a.size and ((places < 0) | (places >= length)).any():
        raise ValueError(f"kth out of bounds ({length})")
    last = places.max(initial=0)
    return int(places.min(initial=last)), int(last)


@implements("ndarray.partition")
def partition_in_place(a: Any, kth: Any, axis: Any = -1) -> None:
    """See `np.partition`."""
    if not a.flags.writeable:
        raise ValueError("partition array is read-only")
    first, last = _positions(kth, a, axis)
    may_sort = not pivots.is_near_an_end(np.size(a, axis), first, last)
    _each_in_place(lambda line: _select_in_place(line, first, last), a, axis, may_sort)


@implements("numpy.partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """The order on each side of `kth`, which NumPy leaves undefined, differs from NumPy's."""
    a, axis = (np.ravel(a), -1) if axis is None else (np.asarray(a), axis)
    first, last = _positions(kth, a, axis)
    may_sort = not pivots.is_near_an_end(np.size(a, axis), first, last)
    return each_line(lambda line, target: _select_into(line, target, first, last), a, axis, may_sort=may_sort)


@implements("numpy.argpartition", "ndarray.argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """See `np.partition`."""
    a, axis = (np.ravel(a), -1) if axis is None else (np.asarray(a), axis)
    first, last = _positions(kth, a, axis)
    if not calls_out() or a.dtype.kind == "c":
        return np.argsort(a, axis)
    return each_line(lambda line, order: outlined(select_order_into, line, order, first, last), a, axis, np.intp)


def _numbers_in(line: Any) -> Any:
    return len(line) - int(np.count_nonzero(line != line)) if line.dtype.kind == "f" else len(line)


def _summarise(lines: Any, skips_nan: Any, summary: Any) -> None:
    """Call `summary(index, line, count, is_sorted)` for each line whose result is not NaN. It has `count` numbers."""

    def on_line(index: Any, line: Any, count: Any, is_sorted: Any) -> None:
        if count > 0 and (skips_nan or count == len(line)):
            summary(index, line, count, is_sorted)

    def on_strip(index: Any, start: Any, strip: Any) -> None:
        for k, line in enumerate(strip):
            count = len(line) if len(line) and line[-1] == line[-1] else _numbers_in(line)
            on_line((*index, start + k), line, count, True)

    if networks.suits(lines):
        networks.each_sorted_strip(lines, on_strip)
    else:
        for index in np.ndindex(lines.shape[:-1]):
            on_line(index, lines[index], _numbers_in(lines[index]), False)


def _lines(a: Any, axis: Any, strict: Any) -> Any:
    """The array with the axes to be reduced as one, the last. If `strict`, it fails where NumPy does."""
    axes = axes_of(axis, a.ndim)
    kept = others(axes, a.ndim)
    if strict and axis is not None and len(axes) != 1 and np.size(a, kept) == 0:
        raise ValueError("cannot reshape array of size 0: several axes are reduced, and another is empty")
    if not kept and a.ndim > 1:
        return a.T.ravel() if a.flags.f_contiguous else a.ravel()
    lines = a.transpose(kept + axes)
    return lines if len(axes) == 1 else lines.reshape((*[a.shape[k] for k in kept], np.size(a, axes)))


def _restored(result: Any, rank: int, axis: Any, keepdims: Any) -> Any:
    return np.expand_dims(result, tuple([k - rank for k in axes_of(axis, rank)])) if keepdims else unwrapped(result)


def _median(a: Any, axis: Any, keepdims: Any, skips_nan: Any) -> Any:
    if a.dtype.kind == "c":
        refuse("a kernel cannot take the median of complex numbers", "sort them, or use .real or abs()")
    lines = _lines(a, axis, not skips_nan)
    result = np.full(lines.shape[:-1], np.nan, inexact(a.dtype))
    wide = np.promote_types(result.dtype, np.float32)

    def middle(index: Any, line: Any, count: Any, is_sorted: Any) -> None:
        ordered = line if is_sorted else np.empty(len(line), a.dtype)
        if not is_sorted:
            _select_into(line, ordered, (count - 1) // 2, count // 2)
        low, high = ordered[(count - 1) // 2].astype(wide), ordered[count // 2].astype(wide)
        result[index] = low if count % 2 else (low + high) / 2

    _summarise(lines, skips_nan, middle)
    if result.ndim == a.ndim - 1:
        result = ordered_like(result, outline(a, others(axes_of(axis, a.ndim), a.ndim)))
    return _restored(result, a.ndim, axis, keepdims)


@implements("numpy.median")
def median(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, _median(np.asarray(a), axis, keepdims, False))


@implements("numpy.nanmedian")
def nanmedian(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, _median(np.asarray(a), axis, keepdims, True))


def _between(low: Any, high: Any, share: Any) -> Any:
    """Measured from the nearer end, so that both ends are exact."""
    return high - (high - low) * (1 - share) if share >= 0.5 else low + (high - low) * share


def _quantile_of(line: Any, count: Any, level: Any, method: Any, weak: Any) -> Any:
    place = (count - 1) * level
    below = min(int(place), count - 1)
    above = min(below + 1, count - 1)
    if method in ("linear", "midpoint"):
        share = place - np.floor(place)
        share = share if method == "linear" else np.ceil(share) / 2
        return _between(line[below], line[above], float(share) if weak else share)
    if method == "lower":
        rounded = place
    elif method == "higher":
        rounded = np.ceil(place)
    else:
        rounded = np.rint(place)
    return line[min(int(rounded), count - 1)]


def _quantiles(a: Any, q: Any, full: Any, axis: Any, method: Any, keepdims: Any, skips_nan: Any) -> Any:
    """`full` is the value of `q` that stands for the greatest element."""
    if not is_constant(method) or method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        refuse("a kernel finds quantiles by one of the methods 'linear', 'lower', 'higher', 'nearest' and 'midpoint'")
    if a.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    levels, weak = np.asarray(q if full == 1 else np.true_divide(q, full)), type(q) in (int, float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must be in the range [0, {full}]")
    method = "lower" if method == "linear" and levels.dtype.kind != "f" else method
    levels = levels.astype(inexact(levels.dtype), copy=False)
    dtype = np.result_type(a.dtype, 0.0 if weak else levels.dtype) if method in ("linear", "midpoint") else a.dtype
    lines = _lines(a, axis, not skips_nan)
    # NumPy gives the mean of an empty array then, which has no axis for `q` and is never an integer.
    if (
        skips_nan
        and a.size == 0
        and (levels.ndim > 0 or dtype.kind != "f" or (a.dtype.kind != "f" and dtype != np.float64))
    ):
        give_up(ValueError, "a kernel cannot take these quantiles of an empty array: NumPy's result has another type")
    if lines.shape[-1] == 0 and not skips_nan:
        raise IndexError("cannot take a quantile of no elements")
    result = np.full(levels.shape + lines.shape[:-1], np.nan if dtype.kind == "f" else 0, dtype)
    few = levels.size == 1 or (levels.size <= _FEW and lines.shape[-1] >= distribution.LONG)
    # NumPy gives a NaN of the array's own dtype, and that decides the dtype of all the results if it comes first.
    narrows = a.dtype.kind == "f" and a.dtype != dtype and (skips_nan or result.ndim == 0)
    if narrows and a.size:
        missing = np.isnan(lines[(0,) * (lines.ndim - 1)])
        narrows = bool(missing.all() if skips_nan else missing.any())

    def at_levels(index: Any, line: Any, count: Any, is_sorted: Any) -> None:
        ordered = line if is_sorted else np.empty(len(line), a.dtype)
        if not is_sorted and not few:
            sort_into(line, ordered)
        for which in np.ndindex(levels.shape):
            if not is_sorted and few:
                below = min(int((count - 1) * levels[which]), count - 1)
                _select_into(line, ordered, below, min(below + 1, count - 1))
            result[which + index] = _quantile_of(ordered, count, levels[which], method, weak)

    _summarise(lines, skips_nan, at_levels)
    if skips_nan and levels.ndim == 1 and lines.ndim > 1:
        # NumPy keeps each line's results together.
        result = np.moveaxis(np.moveaxis(result, 0, -1).copy(), -1, 0)
    return _restored(result.astype(a.dtype) if narrows else result, a.ndim, axis, keepdims)


@implements("numpy.quantile")
def quantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    """Methods: linear, lower, higher, nearest, midpoint."""
    return _quantiles(np.asarray(a), q, 1, axis, method, keepdims, False)


@implements("numpy.percentile")
def percentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    """See `np.quantile`."""
    return _quantiles(np.asarray(a), q, 100, axis, method, keepdims, False)


@implements("numpy.nanquantile")
def nanquantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    """See `np.quantile`. An empty array raises `ValueError` if NumPy's result would lose `q`'s axes."""
    return _quantiles(np.asarray(a), q, 1, axis, method, keepdims, True)


@implements("numpy.nanpercentile")
def nanpercentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    """See `np.nanquantile`."""
    return _quantiles(np.asarray(a), q, 100, axis, method, keepdims, True)
