"""Searching sorted arrays, and what follows from it: histograms and interpolation."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, inexact, integer, set_element, unwrapped
from kernelbuild.core.library.intrinsics import calls_out, give_up, outlined, refuse
from kernelbuild.core.library.registry import implements
from kernelbuild.core.library.sorting import before
from kernelbuild.core.library.strip_searches import interpolate, interpolated, leading, search_left, search_right

_BLOCK = 1 << 16
"""How many values a histogram places among its edges at once."""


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
            return leading(line, lambda item: before(item.astype(dtype), x))
        return leading(line, lambda item: ~before(x, item.astype(dtype)))

    if values.ndim == 0:
        return np.intp(place(values[()].astype(dtype)))
    if calls_out():
        places, table, flat = np.empty(values.size, np.intp), np.asarray(line, dtype), np.asarray(values, dtype).ravel()
        if side == "left":
            outlined(search_left, table, flat, places)
        else:
            outlined(search_right, table, flat, places)
        return places.reshape(values.shape)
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
    if before(line[1:], line[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = searchsorted(line, x, "left" if right else "right")
    if np.ndim(places) == 0:
        return places if rising else len(edges) - places
    if not rising:
        np.subtract(len(edges), places, out=places)
    return places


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


def _spanning(count: Any, low: Any, high: Any, dtype: Any = None) -> Any:
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] is not finite and increasing")
    margin = 0.5 if low == high else 0.0
    return np.linspace(low - margin, high + margin, count + 1, dtype=dtype)


def _even_edges(a: Any, count: Any, low: Any, high: Any) -> Any:
    edges = _spanning(count, low, high, inexact(np.result_type(low, high, a)))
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
    spoils, earlier = not even and totals.dtype.kind in "fc", totals.dtype.type(0)
    if even:
        for k, x in enumerate(values):
            if low <= x <= high:
                totals[_even_bin(edges, x, scale)] += 1 if weights is None else weights[k]
    else:
        for start in range(0, len(values), _BLOCK):
            block = values[start : start + _BLOCK]
            for k, which in enumerate(searchsorted(edges[1:-1], block, "right")):
                if low <= block[k] <= high:
                    totals[which] += 1 if weights is None else weights[start + k]
                elif spoils and block[k] < low:
                    earlier += weights[start + k]
    if spoils:
        # NumPy takes differences of a running total, so a weight that is not finite makes all later bins NaN.
        for k, total in enumerate(totals):
            totals[k] += earlier - earlier
            earlier += total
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


def _axis_edges(sample: Any, bins: Any, limits: Any) -> Any:
    if np.ndim(bins) > 0:
        return histogram_bin_edges(sample, bins)
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        return _spanning(operator.index(bins), *limits)
    return _spanning(operator.index(bins), sample.min(), sample.max()) if len(sample) else _spanning(bins, 0, 1)


def _bins_with_outliers(edges: Any, sample: Any) -> Any:
    return searchsorted(edges, sample, "right") - (sample == edges[-1])


@implements("numpy.histogram2d")
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """`bins` is a count, the edges as an array, or a pair of either."""
    if np.ndim(x) != 1 or np.ndim(y) != 1 or np.iscomplexobj(x) or np.iscomplexobj(y):
        refuse("a kernel can give histogram2d only 1-d arrays of real numbers")
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if isinstance(bins, np.ndarray) and len(bins) in (1, 2):
        give_up(ValueError, "a kernel takes the two counts of bins as a tuple or a list, and not as an array")
    pair = bins if isinstance(bins, (tuple, list)) and len(bins) in (1, 2) else (bins, bins)
    if len(pair) == 1:
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    dtype = np.result_type(np.asarray(x), np.asarray(y))
    x, y = np.asarray(x, dtype), np.asarray(y, dtype)
    x_limits, y_limits = (None, None) if range is None else range
    down, across = _axis_edges(x, pair[0], x_limits), _axis_edges(y, pair[1], y_limits)
    height, width = len(down) + 1, len(across) + 1
    cells = _bins_with_outliers(down, x) * width + _bins_with_outliers(across, y)
    totals = bincount(cells, weights, height * width).reshape(height, width).astype(float)[1:-1, 1:-1]
    return (totals / np.diff(down)[:, None] / np.diff(across) / totals.sum() if density else totals), down, across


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
    if calls_out() and points.ndim > 0:
        flat = np.empty(points.size)
        outlined(interpolate, points.ravel(), knots, values, np.array((below, above)), flat)
        return flat.reshape(points.shape)
    result = np.empty(points.shape)
    for index in np.ndindex(points.shape):
        result[index] = interpolated(points[index], knots, values, below, above)
    return unwrapped(result)
