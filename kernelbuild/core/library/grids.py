"""New arrays whose elements follow from their indices."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import exactly, inexact, integer, others
from kernelbuild.core.library.intrinsics import build, ordered, raw, refuse
from kernelbuild.core.library.registry import implements


def _extent(n: Any) -> Any:
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    return integer(n)


@implements("numpy.eye")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    offset = operator.index(k)
    return build((_extent(N), _extent(N if M is None else M)), np.dtype(dtype), lambda i, j: j - i == offset)


@implements("numpy.identity")
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


def diagonal_offset(columns: Any, k: Any) -> Any:
    """The `k` of `np.tri`, which numbers its columns from `-k` to `columns - k`."""
    if isinstance(k, np.integer):
        exactly(operator.neg, k)
        exactly(operator.sub, columns, k)
    return operator.index(k)


@implements("numpy.tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    columns = N if M is None else M
    shape, offset = (max(operator.index(N), 0), max(operator.index(columns), 0)), diagonal_offset(columns, k)
    return build(shape, np.dtype(dtype), lambda i, j: j - i <= offset)


@implements("numpy.linspace")
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    work = inexact(np.result_type(*[end if np.isscalar(end) else np.asarray(end) for end in (start, stop)]))
    shape = np.broadcast_shapes(np.shape(start), np.shape(stop))
    first, last = np.broadcast_to(np.asarray(start, work), shape), np.broadcast_to(np.asarray(stop, work), shape)
    gaps = count - 1 if endpoint else count
    span = last - first
    step = span / max(gaps, 1)
    # A step that underflows is applied as a fraction of the span.
    tiny = (step == 0).any()
    unit, parts = np.asarray(span if tiny else step), work.type(max(gaps, 1))
    final = count - 1 if endpoint and count > 1 else -1

    def element(i: Any, *place: Any) -> Any:
        position = np.int64(i).astype(work)
        offset = (position / parts if tiny else position) * unit[place]
        # Points are compared and floored, so they must round as NumPy's do.
        offset = raw("rounded", offset) if work.kind == "f" and work.itemsize > 2 else offset
        return last[place] if i == final else offset + first[place]

    points = np.moveaxis(ordered(build((count, *shape), work, element), step), 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype, copy=False)
    return (points, step if gaps > 0 else np.nan) if retstep else points


@implements("numpy.logspace")
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Any:
    if not np.isscalar(base):
        refuse("a kernel can give logspace only one base", "use base ** np.linspace(...)")
    points = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return points if dtype is None else points.astype(dtype, copy=False)


def _on_axis(line: Any, axis: int, rank: int) -> Any:
    return np.expand_dims(line, others((axis,), rank))


@implements("numpy.meshgrid")
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    """With `copy=False`, an array that has to be broadcast is read-only."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    swap = indexing == "xy" and len(xi) > 1
    lines = [_on_axis(np.reshape(x, -1), 1 - k if swap and k < 2 else k, len(xi)) for k, x in enumerate(xi)]
    if not sparse:
        shape = np.broadcast_shapes(*[line.shape for line in lines])
        return tuple([np.broadcast_to(line, shape).copy() for line in lines]) if copy else np.broadcast_arrays(*lines)
    return tuple([line.copy() for line in lines]) if copy else lines


def _dense(lines: Any, dtype: Any) -> Any:
    def element(which: Any, *index: Any) -> Any:
        value = lines[0][index[0]]
        for k in range(1, len(lines)):
            value = lines[k][index[k]] if which == k else value
        return value

    return build((len(lines), *[len(line) for line in lines]), dtype, element)


@implements("numpy.indices")
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    lines = [np.arange(_extent(n)).astype(dtype, copy=False) for n in tuple(dimensions)]
    if sparse:
        return tuple([_on_axis(line, k, len(lines)) for k, line in enumerate(lines)])
    return _dense(lines, dtype) if len(lines) else np.empty(0, dtype)


@implements("numpy.fromfunction")
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*meshgrid(*[np.arange(_extent(n)).astype(dtype) for n in shape], indexing="ij"), **kwargs)


def _bounds(key: Any) -> Any:
    step = 1 if key.step is None else key.step
    return 0 if key.start is None else key.start, key.stop, abs(step) if np.iscomplexobj(step) else step


def _line(key: Any, dtype: Any) -> Any:
    """The points of a slice, whose step may be imaginary: then it counts them, and the end is included."""
    start, stop, step = _bounds(key)
    if key.step is not None and np.iscomplexobj(key.step):
        return np.arange(int(step)).astype(dtype) * ((stop - start) / (int(step) - 1) if step >= 2 else 1) + start
    return np.arange(_extent(math.ceil((stop - start) / step))).astype(dtype) * step + start


def _lines(keys: Any) -> Any:
    dtype = np.result_type(0, *[bound for key in keys for bound in _bounds(key)])
    return [_line(key, dtype) for key in keys]


def _single(key: Any) -> Any:
    return _lines((key,))[0] if key.step is not None and np.iscomplexobj(key.step) else np.arange(*_bounds(key))


@implements("mgrid.__getitem__")
def mgrid(key: Any) -> Any:
    if isinstance(key, slice):
        return _single(key)
    lines = _lines(key)
    return _dense(lines, lines[0].dtype)


@implements("ogrid.__getitem__")
def ogrid(key: Any) -> Any:
    if isinstance(key, slice):
        return _single(key)
    return tuple([_on_axis(line, k, len(key)) for k, line in enumerate(_lines(key))])


def _window(length: Any, level: Any, first: Any, second: Any) -> Any:
    count = np.float64(length)
    angle = np.pi * np.arange(1 - count, count, 2) / (count - 1)
    shape = level + first * np.cos(angle)
    return np.where(count == 1, 1.0, shape + second * np.cos(2.0 * angle) if second else shape)


@implements("numpy.hanning")
def hanning(M: Any) -> Any:
    return _window(M, 0.5, 0.5, 0)


@implements("numpy.hamming")
def hamming(M: Any) -> Any:
    return _window(M, 0.54, 0.46, 0)


@implements("numpy.blackman")
def blackman(M: Any) -> Any:
    return _window(M, 0.42, 0.5, 0.08)
