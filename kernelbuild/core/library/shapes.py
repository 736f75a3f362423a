"""Shapes, and views that rearrange axes."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import integer, items_of, one_axis, others
from kernelbuild.core.library.intrinsics import axes_of, is_constant, refuse, reindex
from kernelbuild.core.library.registry import implements


@implements("numpy.shape")
def shape(a: Any) -> Any:
    return () if np.isscalar(a) else np.asarray(a).shape


@implements("numpy.ndim")
def ndim(a: Any) -> Any:
    return len(shape(a))


@implements("numpy.size")
def size(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    return math.prod([a.shape[k] for k in axes_of(axis, a.ndim)])


@implements("numpy.ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return np.array(a, dtype, copy=None, order="C", ndmin=1)


@implements("numpy.asfortranarray")
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.array(a, dtype, copy=None, order="F", ndmin=1)


@implements("numpy.swapaxes", "ndarray.swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = np.asarray(a)
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    order = list(range(a.ndim))
    order[first], order[second] = second, first
    return a.transpose(order)


@implements("numpy.matrix_transpose", "numpy.linalg.matrix_transpose")
def matrix_transpose(x: Any, /) -> Any:
    return np.asarray(x).mT


@implements("numpy.moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = a if isinstance(a, np.generic) else np.asarray(a)
    old, new = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(old) != len(new):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    old, new = old + others(old, a.ndim), new + others(new, a.ndim)
    return a.transpose([old[j] for k in range(a.ndim) for j in range(a.ndim) if new[j] == k])


@implements("numpy.expand_dims")
def expand_dims(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    rank = a.ndim + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    added = axes_of(axis, rank)
    return a[(*[None if k in added else slice(None) for k in range(rank)], ...)]


@implements("numpy.squeeze", "ndarray.squeeze")
def squeeze(a: Any, axis: Any = None) -> Any:
    given: Any = a if isinstance(a, np.generic) else np.asarray(a)
    if axis is None and not is_constant(given.shape):
        refuse("the rank that squeeze gives must be known at build time", "name the axes to drop, with axis=")
    dropped = [k for k in range(given.ndim) if given.shape[k] == 1] if axis is None else axes_of(axis, given.ndim)
    if len(dropped) == 0:
        return given
    for k in dropped:
        if given.shape[k] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return given[(*[0 if k in dropped else slice(None) for k in range(given.ndim)], ...)]


def _one_or_all(results: Any) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


@implements("numpy.atleast_1d")
def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([np.array(a, copy=None, ndmin=1) for a in arys])


@implements("numpy.atleast_2d")
def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([np.array(a, copy=None, ndmin=2) for a in arys])


@implements("numpy.atleast_3d")
def atleast_3d(*arys: Any) -> Any:
    return _one_or_all([np.asarray(a) if np.ndim(a) > 2 else np.atleast_2d(a)[:, :, None] for a in arys])


@implements("numpy.flip")
def flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    flipped = axes_of(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if k in flipped else 1) for k in range(m.ndim)])]


@implements("numpy.flipud")
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements("numpy.fliplr")
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@implements("numpy.rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = np.asarray(m)
    first, second = axes_of(axes, m.ndim)
    if k % 2 == 0:
        return m[:] if k % 4 == 0 else flip(m, axes)
    return swapaxes(flip(m, second) if k % 4 == 1 else flip(m, first), first, second)


@implements("numpy.broadcast_arrays")
def broadcast_arrays(*args: Any) -> Any:
    """An array that has to be broadcast becomes read-only."""
    arrays = [np.asarray(a) for a in args]
    joint = np.broadcast_shapes(*[a.shape for a in arrays])
    return tuple([a if a.ndim == len(joint) and a.shape == joint else np.broadcast_to(a, joint) for a in arrays])


def _step(axes: Any, rank: int) -> Any:
    return tuple([int(k in axes) for k in range(rank)])


@implements("numpy.diagonal", "ndarray.diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a = np.asarray(a)
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    offset = operator.index(offset)
    if not -(2**31) <= offset < 2**31:
        raise OverflowError("the offset of a diagonal must fit in 32 bits")
    a = a[..., max(-offset, 0) :, max(offset, 0) :]
    steps = [_step((k,), a.ndim) for k in range(a.ndim - 2)] + [_step((a.ndim - 2, a.ndim - 1), a.ndim)]
    return reindex(a, (*a.shape[:-2], min(a.shape[-2:])), (0,) * a.ndim, steps, False)


@implements("numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    widths = [integer(w) for w in items_of(window_shape)]
    given = tuple(range(x.ndim)) if axis is None else items_of(axis)
    axes = [one_axis(k, x.ndim) for k in given]
    if len(widths) != len(axes):
        raise ValueError("window_shape must have one element for each axis")
    extents = list(x.shape)
    for k, width in zip(axes, widths, strict=True):
        if width < 0:
            raise ValueError("`window_shape` cannot contain negative values")
        if width > extents[k]:
            raise ValueError("window shape cannot be larger than input array shape")
        extents[k] -= width - 1
    steps = [_step((k,), x.ndim) for k in (*range(x.ndim), *axes)]
    return reindex(x, (*extents, *widths), (0,) * x.ndim, steps, False)
