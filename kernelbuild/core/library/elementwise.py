"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import strong
from kernelbuild.core.library.registry import implements


@implements("numpy.clip", "ndarray.clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = strong(a)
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
    if a.dtype.kind == "f" and np.ndim(low) == 0 and np.ndim(high) == 0:
        # Between two scalars, NumPy leaves a zero its sign.
        exact = np.result_type(a, low, high).type
        low, high = exact(low), exact(high)
        raised = np.where((a < low) | np.isnan(low), low, a)
        return np.positive(np.where((high < raised) | np.isnan(high), high, raised), out=out)
    return np.minimum(np.maximum(a, low), high, out=out)


@implements("ndarray.conj", "ndarray.conjugate")
def conjugate(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a
