"""Ranges, counts, running totals, weighted means and covariances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import inexact, one_axis, unwrapped
from kernelbuild.core.library.intrinsics import axes_of, give_up, is_constant
from kernelbuild.core.library.registry import implements


@implements("numpy.ptp")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out)


@implements("numpy.count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.asarray(a).astype(bool, copy=False).sum(axis, np.intp, keepdims=keepdims)


def _running(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    a = np.atleast_1d(a)
    return ufunc.accumulate(a.ravel() if axis is None and a.ndim > 1 else a, 0 if axis is None else axis, dtype, out)


@implements("numpy.cumsum", "ndarray.cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(np.add, a, axis, dtype, out)


@implements("numpy.cumprod", "ndarray.cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype, out)


def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    """Weights that have the shape of the array, or of the axes to be reduced, ready to broadcast."""
    if weights.ndim == a.ndim and weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.ndim != len(axes) or weights.shape != tuple([a.shape[k] for k in axes]):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    return np.moveaxis(weights[(...,) + (None,) * (a.ndim - len(axes))], tuple(range(len(axes))), axes)


@implements("numpy.average")
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = mean.dtype.type(a.size / mean.size)
    else:
        w = _aligned(np.asarray(weights), a, axis)
        dtype = np.result_type(a.dtype, w.dtype, inexact(a.dtype))
        total = w.sum(axis, dtype, keepdims=keepdims)
        if (total == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.multiply(a, w, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, unwrapped(np.full(mean.shape, total))) if returned else mean


def _variables(m: Any, rowvar: Any, dtype: Any) -> Any:
    """One variable in each row."""
    a = np.asarray(m, dtype)
    if a.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return np.atleast_2d(a) if rowvar or a.ndim < 2 else a.T


@implements("numpy.cov")
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None) -> Any:
    """A 2-d array that holds only one variable at run time raises `ValueError`."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    if dtype is None:
        dtype = np.result_type(np.asarray(m), np.asarray(m if y is None else y), np.float64)
    x = _variables(m, rowvar, dtype)
    if y is not None:
        x = np.concatenate((x, _variables(y, rowvar or np.shape(y)[:1] == (1,), dtype)))
    if ddof is None:
        ddof = 0 if bias else 1
    freedom = x.shape[1] - ddof
    centred = x - x.mean(1, keepdims=True)
    result = centred @ centred.T.conj()
    result *= 1 / np.float64(max(freedom, 0))
    if is_constant(len(x)):
        return np.squeeze(result)
    # NumPy drops both axes then, and a rank cannot hang on a value.
    if len(x) == 1:
        give_up(ValueError, "a kernel needs the observations of a single variable in a 1-d array")
    return result


@implements("numpy.corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    """See `np.cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c).real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        np.clip(part, -1, 1, out=part)
    return c


@implements("numpy.apply_along_axis")
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    along = one_axis(axis, np.ndim(arr))
    lines = np.moveaxis(arr, along, -1)
    outer = lines.shape[:-1]
    if math.prod(outer) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lines[(0,) * len(outer)], *args, **kwargs))
    result = np.empty(outer + first.shape, first.dtype)
    result[(0,) * len(outer) + (...,)] = first
    for index in np.ndindex(outer):
        if any(index):
            result[(*index, ...)] = np.asarray(func1d(lines[index], *args, **kwargs))
    return np.moveaxis(result, tuple(range(len(outer), result.ndim)), tuple(range(along, along + first.ndim)))
