"""Unique elements, membership, and the operations on sets that follow from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, kept_inside, one_axis, set_element
from kernelbuild.core.library.distribution import count_values
from kernelbuild.core.library.intrinsics import build, calls_out, outlined, refuse
from kernelbuild.core.library.registry import implements
from kernelbuild.core.library.sorting import stable_order
from kernelbuild.core.library.strip_searches import mark_members

_SMALL_TABLE = 1 << 16
"""So many counters are allowed whatever the array's own size in bytes."""


def _list_present(counts: Any, low: Any, values: Any, totals: Any) -> None:
    """The results have room for the counts that are not zero, and the last count is one of those."""
    size = 0
    for place, count in enumerate(counts):
        set_element(values, kept_inside(values, size), np.int64(low + place).astype(values.dtype))
        set_element(totals, kept_inside(values, size), count)
        size += int(count > 0)


def _by_table(line: Any, low: Any, span: Any, wants_index: Any, wants_inverse: Any) -> Any:
    """What `_by_sorting` gives, for integers that lie within `span` of `low`."""
    counts = np.zeros(span + 1, np.intp)
    outlined(count_values, line, low, counts)
    size = np.count_nonzero(counts)
    values, totals = np.empty(size, line.dtype), np.empty(size, np.intp)
    outlined(_list_present, counts, low, values, totals)
    index = inverse = None

    def looked_up(items: Any) -> Any:
        return build(len(items), np.intp, lambda i: counts[int(items[i]) - low])

    if wants_index:
        for i in range(len(line) - 1, -1, -1):
            set_element(counts, kept_inside(counts, line[i].astype(np.int64) - low), i)
        index = looked_up(values)
    if wants_inverse:
        for rank, x in enumerate(values):
            set_element(counts, int(x) - low, rank)
        inverse = looked_up(line)
    return values, index, inverse, totals


def _groups(order: Any, fresh: Any, wants_index: Any, wants_inverse: Any, wants_counts: Any) -> Any:
    """The index, inverse and counts, given which elements in sorted order differ from the one before."""
    index = order[fresh] if wants_index else None
    inverse = counts = None
    if wants_inverse:
        inverse, rank = np.empty(len(fresh), np.intp), np.intp(-1)
        for k in range(len(fresh)):
            rank += fresh[k]
            set_element(inverse, int(element_at(order, k)), rank)
    if wants_counts:
        starts = np.flatnonzero(fresh)
        counts = np.empty(len(starts), np.intp)
        counts[:-1] = starts[1:] - starts[:-1]
        counts[-1:] = len(fresh) - starts[-1:]
    return index, inverse, counts


def _differs(x: Any, previous: Any, equal_nan: Any) -> Any:
    return (x != previous) & ~(np.isnan(previous) & bool(equal_nan))


def _without_repeats(line: Any, equal_nan: Any) -> Any:
    """A sorted line's distinct elements. It may be that line."""
    size = np.count_nonzero(_differs(line[1:], line[:-1], equal_nan)) + 1
    if size >= len(line):
        return line
    # Going backwards, each element overwrites its equals, so no branch hangs on the data.
    values, place = np.empty(size, line.dtype), size - 1
    for i in range(len(line) - 1, 0, -1):
        set_element(values, int(place), line[i])
        place -= _differs(line[i], line[i - 1], equal_nan)
    values[0] = line[0]
    return values


def _by_sorting(line: Any, equal_nan: Any, wants_index: Any, wants_inverse: Any, wants_counts: Any) -> Any:
    if not (wants_index or wants_inverse or wants_counts) and line.dtype.kind != "c":
        return _without_repeats(np.sort(line), equal_nan), None, None, None
    order = stable_order(line) if wants_index or wants_inverse else None
    line = np.sort(line) if order is None else line[order]
    fresh = np.ones(len(line), bool)
    fresh[1:] = _differs(line[1:], line[:-1], equal_nan)
    return line[fresh], *_groups(order, fresh, wants_index, wants_inverse, wants_counts)


def _unique_slices(a: Any, axis: Any, wants_index: Any, wants_inverse: Any, wants_counts: Any) -> Any:
    slices = np.moveaxis(a, axis, 0)
    rows = slices.reshape(len(slices), np.size(slices, tuple(range(1, a.ndim))))
    order = np.arange(len(rows))
    for column in rows.T[::-1]:
        order[:] = order[stable_order(column[order])]
    fresh = np.ones(len(rows), bool)
    fresh[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    chosen = order[fresh]
    values = np.moveaxis(np.take(rows, chosen, 0).reshape((len(chosen), *slices.shape[1:])), 0, axis)
    return values, *_groups(order, fresh, wants_index, wants_inverse, wants_counts)


def _wanted(results: Any, wants: Any) -> Any:
    found = tuple([results[0]] + [results[k + 1] for k in range(3) if wants[k]])
    return found if len(found) > 1 else found[0]


@implements("numpy.unique")
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    a, wants = np.asarray(ar), (return_index, return_inverse, return_counts)
    if axis is not None and a.ndim != 1:
        return _wanted(_unique_slices(a, one_axis(axis, a.ndim), *wants), wants)
    if axis is not None:
        one_axis(axis, 1)

    def shaped(values: Any, index: Any, inverse: Any, counts: Any) -> Any:
        return _wanted((values, index, None if inverse is None else inverse.reshape(a.shape), counts), wants)

    line = a.ravel()
    if calls_out() and line.dtype.kind in "biu" and len(line) > 0:
        low, high = line.min(), line.max()
        # The table takes no more memory than the sorted copy would.
        most = min(len(line), max(line.nbytes // 8, _SMALL_TABLE))
        if np.float64(high) - np.float64(low) < most and abs(np.float64(low)) < 2.0**52:
            return shaped(*_by_table(line, int(low), int(high) - int(low), return_index, return_inverse))
    return shaped(*_by_sorting(line, equal_nan, *wants))


@implements("numpy.isin")
def isin(element: Any, test_elements: Any, *, invert: Any = False) -> Any:
    values, members = np.asarray(element), np.asarray(test_elements)
    dtype = np.result_type(values, members)
    if values.dtype.kind in "iu" and members.dtype.kind in "iu" and dtype.kind == "f":
        refuse("a kernel cannot give isin both uint64 and signed integers", "convert one of them with astype")
    if values.ndim == 0:
        return np.asarray((members == values).any() != bool(invert))
    if calls_out() and dtype.kind != "c":
        found = np.empty(values.size, bool)
        flat = values.astype(dtype, copy=False).ravel()
        outlined(mark_members, flat, members.astype(dtype, order="C").ravel(), found, int(bool(invert)))
        return found.reshape(values.shape)
    members = np.sort(members, None)
    if len(members) == 0:
        return np.full(values.shape, bool(invert))
    return (members[np.minimum(np.searchsorted(members, values), len(members) - 1)] == values) != bool(invert)


@implements("numpy.union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(ar1, ar2))


@implements("numpy.intersect1d")
def intersect1d(ar1: Any, ar2: Any) -> Any:
    both = np.sort(np.append(unique(ar1), unique(ar2)))
    return both[:-1][both[1:] == both[:-1]]


@implements("numpy.setdiff1d")
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]
