"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.registry import implements


def _strong(a: Any) -> Any:
    """An array or a NumPy scalar. Unlike `asarray`, it keeps a number out of memory."""
    return np.result_type(a).type(a) if np.isscalar(a) else np.asarray(a)


@implements("numpy.clip", "ndarray.clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = _strong(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":
        # A Python int beyond the dtype's range does not bind.
        limits = np.iinfo(a.dtype)
        low = limits.min if type(low) is int and low < limits.min else low
        high = limits.max if type(high) is int and high > limits.max else high
    if low is None or high is None:
        if low is None and high is None:
            return np.positive(a, out=out)
        return np.minimum(a, high, out=out) if low is None else np.maximum(a, low, out=out)
    return np.minimum(np.maximum(a, low), high, out=out)


@implements("numpy.round", "numpy.around", "ndarray.round")
def round_(a: Any, decimals: Any = 0) -> Any:
    a = _strong(a)
    if a.dtype.kind == "c":
        result = np.empty(a.shape, a.dtype)
        result.real, result.imag = np.round(a.real, decimals), np.round(a.imag, decimals)
        return result[()]
    if decimals == 0 or (a.dtype.kind in "iu" and decimals > 0):
        return +a if a.dtype.kind in "iu" else np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else (np.rint(a / scale) * scale).astype(a.dtype, copy=False)


@implements("ndarray.conj", "ndarray.conjugate")
def conjugate(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a
