"""Reductions over axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import axes_of
from kernelbuild.core.library.registry import implements


@implements("numpy.sum", "ndarray.sum")
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ...,
    where: Any = True,
) -> Any:
    return np.add.reduce(a, axis, dtype, out, keepdims=keepdims, initial=initial, where=where)


@implements("numpy.prod", "ndarray.prod")
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ...,
    where: Any = True,
) -> Any:
    return np.multiply.reduce(a, axis, dtype, out, keepdims=keepdims, initial=initial, where=where)


@implements("numpy.max", "numpy.amax", "ndarray.max")
def max_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = ..., where: Any = True
) -> Any:
    return np.maximum.reduce(a, axis, None, out, keepdims=keepdims, initial=initial, where=where)


@implements("numpy.min", "numpy.amin", "ndarray.min")
def min_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = ..., where: Any = True
) -> Any:
    return np.minimum.reduce(a, axis, None, out, keepdims=keepdims, initial=initial, where=where)


@implements("numpy.any", "ndarray.any")
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    return np.logical_or.reduce(a, axis, bool, out, keepdims=keepdims, where=where)


@implements("numpy.all", "ndarray.all")
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    return np.logical_and.reduce(a, axis, bool, out, keepdims=keepdims, where=where)


def _count(a: Any, axis: Any) -> Any:
    return math.prod([a.shape[k] for k in axes_of(axis, a.ndim)])


@implements("numpy.mean", "ndarray.mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if dtype is not None:
        result = np.dtype(dtype)
    else:
        result = a.dtype if a.dtype.kind in "fc" else np.dtype(float)
    total = a.sum(axis, np.float32 if dtype is None and result == np.float16 else result, keepdims=keepdims)
    return (total / _count(a, axis)).astype(result, copy=False)


@implements("numpy.var", "ndarray.var")
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    deviation = a - a.mean(axis, dtype, keepdims=True)
    squares = deviation.real**2 + deviation.imag**2 if deviation.dtype.kind == "c" else deviation**2
    total = squares.sum(axis, dtype, keepdims=keepdims)
    return (total / max(_count(a, axis) - (ddof.item() if isinstance(ddof, np.generic) else ddof), 0)).astype(
        total.dtype, copy=False
    )


@implements("numpy.std", "ndarray.std")
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return root(np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def root(variance: Any) -> Any:
    """It keeps the dtype, even an integer one."""
    if variance.dtype.kind not in "fc" and variance.ndim:
        raise TypeError("Cannot cast ufunc 'sqrt' output to an integer dtype with casting rule 'same_kind'")
    return np.sqrt(variance).astype(variance.dtype, copy=False)
