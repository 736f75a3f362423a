"""Searching sorted arrays, and what follows from it: sets, histograms and interpolation."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, inexact, integer, one_axis, set_element, unwrapped
from kernelbuild.core.library.intrinsics import raw, refuse
from kernelbuild.core.library.registry import implements


def _leading(line: Any, passes: Any) -> Any:
    """How many elements pass a test, given that those come first. No branch hangs on the test."""
    start, length = 0, len(line)
    while length > 1:
        half = length // 2
        start = raw("add", start, raw("select", passes(element_at(line, start + half - 1)), half, 0))
        length -= half
    return start + int(passes(element_at(line, start))) if length else 0


def _before(a: Any, b: Any) -> Any:
    """NaN comes last."""
    return (a < b) | ((b != b) & (a == a))


@implements("numpy.searchsorted", "ndarray.searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    line, values = np.asarray(a), np.asarray(v)
    dtype = np.result_type(line, values)
    if dtype.kind == "c":
        refuse("a kernel cannot search among complex numbers")
    if side not in ("left", "right"):
        raise ValueError("search side must be 'left' or 'right'")
    if line.ndim != 1:
        raise ValueError("the array to search must have one dimension")
    if sorter is not None:
        order = np.asarray(sorter)
        if order.shape != line.shape or ((order < 0) | (order >= len(line))).any():
            raise ValueError("sorter must hold an index in range for each element")
        line = line[order]

    def place(x: Any) -> Any:
        if side == "left":
            return _leading(line, lambda item: _before(item.astype(dtype), x))
        return _leading(line, lambda item: ~_before(x, item.astype(dtype)))

    if values.ndim == 0:
        return np.intp(place(values[()].astype(dtype)))
    result = np.empty(values.shape, np.intp)
    for index in np.ndindex(values.shape):
        result[index] = place(values[index].astype(dtype))
    return result


@implements("numpy.digitize")
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    """A NaN among the bins raises `ValueError` if it leaves them out of order for NumPy's search."""
    edges = np.asarray(bins)
    if edges.ndim != 1:
        raise ValueError("bins must have one dimension")
    # The first step that is not level gives the direction, and one to or from NaN counts as a fall.
    step = 1
    while step < len(edges) and edges[step] == edges[0]:
        step += 1
    rising = step >= len(edges) or bool(edges[0] < edges[step])
    line = edges if rising else edges[::-1]
    if _before(line[1:], line[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = searchsorted(line, x, "left" if right else "right")
    return unwrapped(np.where(rising, places, len(edges) - places))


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
    """It finds unique elements. Unique rows are not supported."""
    a = np.asarray(ar)
    if axis is not None and (a.ndim != 1 or one_axis(axis, 1) != 0):
        refuse("a kernel cannot find unique rows", "combine each row into one integer key")
    line = a.flatten()
    if return_index or return_inverse:
        order = np.argsort(line, kind="stable")
        line = line[order]
    else:
        line.sort()
    fresh = np.ones(len(line), bool)
    fresh[1:] = (line[1:] != line[:-1]) & ~(np.isnan(line[:-1]) & bool(equal_nan))
    results: Any = (line[fresh],)
    if return_index:
        results += (order[fresh],)
    if return_inverse:
        inverse = np.empty(len(line), np.intp)
        inverse[order] = np.cumsum(fresh) - 1
        results += (inverse.reshape(a.shape),)
    if return_counts:
        results += (np.diff(np.flatnonzero(fresh), append=len(line)),)
    return results if len(results) > 1 else results[0]


@implements("numpy.isin")
def isin(element: Any, test_elements: Any, *, invert: Any = False) -> Any:
    values, members = np.asarray(element), np.asarray(test_elements).flatten()
    if values.dtype.kind in "iu" and members.dtype.kind in "iu" and np.result_type(values, members).kind == "f":
        refuse("a kernel cannot give isin both uint64 and signed integers", "convert one of them with astype")
    members.sort()
    if len(members) == 0:
        return np.full(values.shape, bool(invert))
    return np.asarray((members[np.minimum(searchsorted(members, values), len(members) - 1)] == values) != bool(invert))


@implements("numpy.union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(ar1, ar2))


@implements("numpy.intersect1d")
def intersect1d(ar1: Any, ar2: Any) -> Any:
    both = np.append(unique(ar1), unique(ar2))
    both.sort()
    return both[:-1][both[1:] == both[:-1]]


@implements("numpy.setdiff1d")
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]


def _doubles(values: Any) -> Any:
    return np.asarray(values).astype(float, casting="safe", copy=False)


@implements("numpy.bincount")
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    bins = np.asarray(x).astype(np.intp, casting="same_kind", copy=False)
    if bins.ndim != 1:
        raise ValueError("the first argument of bincount must have one dimension")
    least, greatest = bins.min(initial=0), bins.max(initial=-1)
    if (minlength < 0) | (least < 0):
        raise ValueError("the elements and `minlength` must not be negative")
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError("The weights and list don't have the same length.")
    length = max(int(greatest) + 1, integer(minlength))
    totals = np.zeros(length, np.intp if weights is None else np.float64)
    amounts = None if weights is None else _doubles(weights)
    for k in range(len(bins)):
        # The length is such that every bin is in range.
        which = int(element_at(bins, k))
        set_element(totals, which, element_at(totals, which) + (1 if amounts is None else element_at(amounts, k)))
    return totals if weights is None or len(bins) else np.zeros(length, np.intp)


def _even_edges(a: Any, count: Any, low: Any, high: Any) -> Any:
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] is not finite and increasing")
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, count + 1, dtype=inexact(np.result_type(low, high, a)))
    if (edges[:-1] >= edges[1:]).any():
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


@implements("numpy.histogram_bin_edges")
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    """`bins` is a count or the edges."""
    a = np.asarray(a)
    if isinstance(bins, str) or a.dtype.kind == "c":
        refuse("a kernel makes histograms of real numbers, given a count of bins or their edges")
    if np.ndim(bins) > 0:
        edges = np.asarray(bins)
        if edges.ndim != 1 or (edges[:-1] > edges[1:]).any():
            raise ValueError("`bins` must be 1d and increase monotonically, when an array")
        return edges
    count = operator.index(bins)
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if range is not None:
        low, high = range
        return _even_edges(a, count, low, high)
    return _even_edges(a, count, a.min(), a.max()) if a.size else _even_edges(a, count, 0, 1)


def _even_bin(edges: Any, x: Any, scale: Any) -> Any:
    """Arithmetic gives a guess, and the edges have the last word."""
    last = len(edges) - 2
    guess = int(np.fmin(np.fmax((np.float64(x) - edges[0]) * scale, 0), last).astype(np.intp))
    while guess > 0 and x < element_at(edges, guess):
        guess -= 1
    while guess < last and x >= element_at(edges, guess + 1):
        guess += 1
    return guess


def _totals(values: Any, weights: Any, edges: Any, even: Any, low: Any, high: Any) -> Any:
    totals = np.zeros(len(edges) - 1, np.intp if weights is None else np.result_type(weights.dtype, np.int64))
    scale = len(totals) / (np.float64(edges[-1]) - edges[0])
    spoils, before = not even and totals.dtype.kind in "fc", totals.dtype.type(0)
    for k, x in enumerate(values):
        if low <= x <= high:
            which = _even_bin(edges, x, scale) if even else int(searchsorted(edges[1:-1], x, "right"))
            totals[which] += 1 if weights is None else weights[k]
        elif spoils and x < low:
            before += weights[k]
    if spoils:
        # NumPy takes differences of a running total, so a weight that is not finite makes all later bins NaN.
        for k, total in enumerate(totals):
            totals[k] += before - before
            before += total
    return totals if weights is None else totals.astype(weights.dtype, copy=False)


@implements("numpy.histogram")
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """`bins` is a count or the edges."""
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    edges, even = histogram_bin_edges(a, bins, range), np.ndim(bins) == 0
    flat = None if weights is None else np.ravel(weights)
    if len(edges) < 2:
        totals = np.zeros(0, np.intp if flat is None else flat.dtype)
    else:
        totals = _totals(np.ravel(a), flat, edges, even, edges[0], edges[-1])
    return (totals / np.diff(edges).astype(float) / totals.sum() if density else totals), edges


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    if x != x:
        return x if len(xp) > 1 else fp[0]
    if x > xp[-1] or x < xp[0]:
        return right if x > xp[-1] else left
    j = _leading(xp[1:], lambda item: item <= x)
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


@implements("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """`fp` must be real."""
    if np.iscomplexobj(fp):
        refuse("a kernel cannot interpolate complex values", "interpolate .real and .imag")
    points, knots, values = _doubles(x), _doubles(xp), _doubles(fp)
    if knots.ndim != 1 or values.ndim != 1 or len(knots) != len(values):
        raise ValueError("fp and xp must have one dimension, and the same length")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        turn = abs(period)
        order = np.argsort(knots % turn)
        knots, values = knots[order] % turn, values[order]
        knots = np.concatenate((knots[-1:] - turn, knots, knots[:1] + turn))
        return interp(points % turn, knots, np.concatenate((values[-1:], values, values[:1])))
    if len(knots) == 0:
        raise ValueError("array of sample points is empty")
    below, above = values[0] if left is None else np.float64(left), values[-1] if right is None else np.float64(right)
    result = np.empty(points.shape)
    for index in np.ndindex(points.shape):
        result[index] = _interpolated(points[index], knots, values, below, above)
    return unwrapped(result)
