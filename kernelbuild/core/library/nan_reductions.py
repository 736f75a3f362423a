"""Reductions that pass over NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import unwrapped
from kernelbuild.core.library.intrinsics import ordered_like
from kernelbuild.core.library.reductions import root
from kernelbuild.core.library.registry import implements


def _filled(a: Any, value: Any) -> Any:
    a = np.asarray(a)
    return ordered_like(np.where(np.isnan(a), value, a), a) if a.dtype.kind in "fc" else a


@implements("numpy.nansum")
def nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.sum(_filled(a, 0), axis, dtype, out, keepdims)


@implements("numpy.nanprod")
def nanprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.prod(_filled(a, 1), axis, dtype, out, keepdims)


@implements("numpy.nancumsum")
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype, out)


@implements("numpy.nancumprod")
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype, out)


@implements("numpy.nanmax")
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.fmax.reduce(a, axis, out=out, keepdims=keepdims)


@implements("numpy.nanmin")
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.fmin.reduce(a, axis, out=out, keepdims=keepdims)


def _with_numbers(a: Any, axis: Any, value: Any) -> Any:
    if np.asarray(a).dtype.kind in "fc" and np.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return _filled(a, value)


@implements("numpy.nanargmax")
def nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(_with_numbers(a, axis, -np.inf), axis, keepdims=keepdims)


@implements("numpy.nanargmin")
def nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(_with_numbers(a, axis, np.inf), axis, keepdims=keepdims)


def _count(a: Any, axis: Any, keepdims: Any) -> Any:
    return np.count_nonzero(~np.isnan(a), axis, keepdims=keepdims)


@implements("numpy.nanmean")
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return a.mean(axis, dtype, keepdims=keepdims)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    total = nansum(a, axis, dtype, keepdims=keepdims)
    return ordered_like((total / _count(a, axis, keepdims)).astype(total.dtype, copy=False), total)


@implements("numpy.nanvar")
def nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return a.var(axis, dtype, ddof=ddof, keepdims=keepdims)
    deviation = np.where(np.isnan(a), 0, (a - nanmean(a, axis, dtype, keepdims=True)).astype(a.dtype, copy=False))
    deviation = ordered_like(deviation, a)
    total = (deviation * deviation.conj()).real.sum(axis, dtype, keepdims=keepdims)
    freedom = _count(a, axis, keepdims) - ddof
    return unwrapped(
        ordered_like(np.where(freedom > 0, total / freedom, np.nan).astype(total.dtype, copy=False), total)
    )


@implements("numpy.nanstd")
def nanstd(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return root(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims))
