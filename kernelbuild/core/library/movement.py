"""Copies that shift, repeat or mask an array."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import along_axis, exactly, items_of, one_axis
from kernelbuild.core.library.grids import diagonal_offset
from kernelbuild.core.library.intrinsics import build, is_constant, ordered, ordered_like, reindex
from kernelbuild.core.library.registry import implements


@implements("numpy.roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return roll(a if a.ndim == 1 else a.ravel(), shift, 0).reshape(a.shape)
    shifts, axes = items_of(shift), items_of(axis)
    shifts, axes = shifts * len(axes) if len(shifts) == 1 else shifts, axes * len(shifts) if len(axes) == 1 else axes
    if len(shifts) != len(axes):
        raise ValueError("shape mismatch: `shift` and `axis` cannot be broadcast to a single shape")
    axes = tuple([one_axis(k, a.ndim) for k in axes])
    totals = [sum([int(shifts[j]) for j in range(len(axes)) if axes[j] == k]) for k in range(a.ndim)]
    # A constant shift stays one, so that the interior is known to need no wrapping.
    moves = [totals[k] if is_constant(totals[k]) else totals[k] % max(a.shape[k], 1) for k in range(a.ndim)]

    def element(*i: Any) -> Any:
        return a[tuple([(i[k] - moves[k]) % a.shape[k] if k in axes else i[k] for k in range(a.ndim)])]

    return ordered_like(build(a.shape, a.dtype, element), a)


@implements("numpy.repeat", "ndarray.repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = np.ravel(a) if axis is None and np.ndim(a) > 1 else np.atleast_1d(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    before, length, after = a.shape[:along], a.shape[along], a.shape[along + 1 :]
    if np.ndim(repeats) == 0:
        times = int(repeats)
        copies = np.broadcast_to(np.expand_dims(a, along + 1), (*before, length, times, *after))
        return copies.copy().reshape((*before, length * times, *after))
    counts = np.broadcast_to(np.asarray(repeats).astype(np.intp, casting="safe", copy=False), length)
    if (counts < 0).any():
        raise ValueError("repeats may not contain negative values.")
    result, place = np.empty((*before, counts.sum(), *after), a.dtype), 0
    for k in range(length):
        for _ in range(counts[k]):
            result[along_axis(along, place)] = a[along_axis(along, k)]
            place += 1
    return result


@implements("numpy.tile")
def tile(A: Any, reps: Any) -> Any:
    a = np.array(A, copy=None, ndmin=len(items_of(reps)))
    given = (1,) * (a.ndim - len(items_of(reps))) + items_of(reps)
    counts = tuple([operator.index(count) for count in given])
    if (a.ndim > 1 or is_constant(counts)) and counts == (1,) * a.ndim:
        return np.array(a)
    spread = tuple([extent for k in range(a.ndim) for extent in (counts[k], a.shape[k])])
    copies = np.broadcast_to(a[(None, slice(None)) * a.ndim + (...,)], spread)
    return copies.copy().reshape(tuple([exactly(operator.mul, given[k], a.shape[k]) for k in range(a.ndim)]))


@implements("numpy.diag")
def diag(v: Any, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    side, k = exactly(lambda offset: len(v) + abs(offset), k), operator.index(k)
    result = np.zeros((side, side), v.dtype)
    reindex(result, len(v), (max(-k, 0), max(k, 0)), ((1, 1),))[:] = v
    return result


@implements("numpy.diagflat")
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(np.ravel(v), k)


@implements("numpy.fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and min(a.shape) != max(a.shape):
        raise ValueError("All dimensions of input must be of equal length")
    line = reindex(a, min(a.shape), (0,) * a.ndim, ((1,) * a.ndim,))
    if np.isscalar(val):
        line[:] = val
    else:
        line.flat[:] = val


def _triangle(m: Any, k: Any, keeps: Any) -> Any:
    a = np.asarray(m)
    if a.ndim == 0:
        raise TypeError("a triangle needs at least one dimension")
    a = np.broadcast_to(a, (len(a), len(a))) if a.ndim == 1 else a
    offset = diagonal_offset(a.shape[-1], k)
    result = build(a.shape, a.dtype, lambda *i: a[i] if keeps(i[-1] - i[-2], offset) else a.dtype.type(0))
    # NumPy chooses by a C-ordered mask of the last two axes.
    return ordered(result, np.empty(a.shape[-2:], bool), a) if a.ndim > 2 else result


@implements("numpy.triu")
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k - 1, operator.gt)


@implements("numpy.tril")
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, operator.le)
