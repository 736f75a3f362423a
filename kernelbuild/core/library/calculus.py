"""Differences, integrals, polynomials and convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import along_axis, inexact, one_axis, others, unwrapped
from kernelbuild.core.library.intrinsics import (
    axes_of,
    build,
    give_up,
    is_constant,
    ordered_like,
    reduce,
    refuse,
    reindex,
)
from kernelbuild.core.library.registry import implements


def _part(a: Any, axis: int, start: Any, stop: Any) -> Any:
    return a[along_axis(axis, slice(start, stop))]


def _end(value: Any, a: Any, axis: int) -> Any:
    if value is None:
        return ()
    return (np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), value) if np.ndim(value) == 0 else np.asarray(value),)


@implements("numpy.diff")
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a if np.isscalar(a) else np.asarray(a)
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs an order that is not negative, and at least one dimension")
    along = one_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate((*_end(prepend, a, along), a, *_end(append, a, along)), along)
    # Iterating over a tuple unrolls the loop, and then the differences fuse.
    for _ in (None,) * n if is_constant(n) and n <= 4 else range(n):
        later, earlier = _part(a, along, 1, None), _part(a, along, None, -1)
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def _require_points(f: Any, edge_order: Any) -> None:
    if f.shape[-1] < edge_order + 1:
        raise ValueError("a numerical gradient needs at least (edge_order + 1) elements")


def _even_slopes(f: Any, out: Any, h: Any, edge_order: Any) -> None:
    _require_points(f, edge_order)
    out[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * h)
    if edge_order == 1:
        out[..., 0], out[..., -1] = (f[..., 1] - f[..., 0]) / h, (f[..., -1] - f[..., -2]) / h
    else:
        out[..., 0] = -1.5 / h * f[..., 0] + 2.0 / h * f[..., 1] - 0.5 / h * f[..., 2]
        out[..., -1] = 0.5 / h * f[..., -3] - 2.0 / h * f[..., -2] + 1.5 / h * f[..., -1]


def _outer_slope(f: Any, p: Any, q: Any) -> Any:
    """The slope, at the first point, of the parabola through three points that lie `p` and then `q` apart."""
    return -(2.0 * p + q) / (p * (p + q)) * f[..., 0] + (p + q) / (p * q) * f[..., 1] - p / (q * (p + q)) * f[..., 2]


def _uneven_slopes(f: Any, out: Any, h: Any, edge_order: Any) -> None:
    _require_points(f, edge_order)
    p, q = h[:-1], h[1:]
    out[..., 1:-1] = (
        -q / (p * (p + q)) * f[..., :-2] + (q - p) / (p * q) * f[..., 1:-1] + p / (q * (p + q)) * f[..., 2:]
    )
    if edge_order == 1:
        out[..., 0], out[..., -1] = (f[..., 1] - f[..., 0]) / h[0], (f[..., -1] - f[..., -2]) / h[-1]
    else:
        out[..., 0], out[..., -1] = _outer_slope(f, h[0], h[1]), _outer_slope(f[..., ::-1], -h[-1], -h[-2])


def _slopes(f: Any, axis: int, spacing: Any, edge_order: Any) -> Any:
    result = np.empty_like(f, inexact(f.dtype))
    lines, out = np.moveaxis(f, axis, -1), np.moveaxis(result, axis, -1)
    if np.ndim(spacing) == 0:
        _even_slopes(lines, out, spacing, edge_order)
        return result
    x = np.asarray(spacing)
    if x.ndim != 1 or len(x) != f.shape[axis]:
        raise ValueError("distances must be scalars, or 1d and match the length of the corresponding dimension")
    gaps = diff(x.astype(float) if x.dtype.kind in "iu" else x)
    # The even formula does not read the middle point, which shows if that is not finite.
    if (gaps == gaps[0]).all():
        _even_slopes(lines, out, gaps[0], edge_order)
    else:
        _uneven_slopes(lines, out, gaps, edge_order)
    return result


@implements("numpy.gradient")
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f)
    axes = axes_of(axis, f.ndim)
    spacings = varargs if len(varargs) else (1.0,)
    spacings = spacings * len(axes) if len(spacings) == 1 and np.ndim(spacings[0]) == 0 else spacings
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    f = f.astype(float) if f.dtype.kind in "iu" else f
    results = tuple([_slopes(f, k, spacing, edge_order) for k, spacing in zip(axes, spacings, strict=True)])
    return results[0] if len(axes) == 1 else results


@implements("numpy.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if not -y.ndim <= axis < y.ndim:
        raise IndexError("the axis is out of range")
    along = one_axis(axis, y.ndim)
    if x is not None:
        dx = np.expand_dims(diff(x), others((along,), y.ndim)) if np.ndim(x) == 1 else diff(x, axis=axis)
    return (dx * (_part(y, along, 1, None) + _part(y, along, None, -1)) / 2.0).sum(axis)


@implements("numpy.unwrap")
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    steps = diff(p, axis=axis)
    dtype, along = np.result_type(steps, period), one_axis(axis, p.ndim)
    is_whole = dtype.kind in "iu"
    half = period // 2 if is_whole else period / 2
    wrapped = (steps - -half) % period + -half
    # A step of exactly half a period keeps its sign.
    is_tie = (wrapped == -half) & (steps > 0) & (not is_whole or period % 2 == 0)
    change = np.where(is_tie, half, wrapped).astype(wrapped.dtype, copy=False) - steps
    change = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, change)
    result = np.array(p, dtype)
    _part(result, along, 1, None)[...] = _part(p, along, 1, None) + change.cumsum(along)
    return result


@implements("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    """`p` must be 1-d. An empty `p` raises `ValueError` if it would change the result's type."""
    coefficients, points = np.asarray(p), np.asarray(x)
    if coefficients.ndim != 1:
        refuse("a kernel can give polyval only a 1-d array of coefficients")
    dtype = np.result_type(coefficients, points)
    count = len(coefficients)
    if is_constant(count) and count == 0:
        return np.zeros_like(points)
    if count == 0 and (dtype != points.dtype or points.ndim == 0):
        give_up(ValueError, "a kernel needs at least one coefficient here, as polyval's type depends on it")

    def horner(point: Any) -> Any:
        total = dtype.type(0)
        for k in range(count):
            total = total * point + coefficients[k]
        return total

    if is_constant(count) and count <= 32:
        return unwrapped(ordered_like(build(points.shape, dtype, lambda *index: horner(points[index])), points))
    result = ordered_like(np.zeros(points.shape, dtype), points)
    for coefficient in coefficients:
        result[...] = result * points + coefficient
    return unwrapped(result)


def _sliding(a: Any, v: Any, mode: Any, late: Any) -> Any:
    """A part of the full convolution. If it cannot be centred exactly, `late` says which way it leans."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("both arrays must have one dimension, and cannot be empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    n, m, dtype = len(a), len(v), np.result_type(a, v)
    wide = np.float32 if dtype == np.float16 else dtype
    short, long = min(n, m), max(n, m)
    if mode == "full":
        start, count = 0, n + m - 1
    elif mode == "valid":
        start, count = short - 1, long - short + 1
    else:
        start, count = (short - 1 + int(late)) // 2, long

    def total(first: Any, last: Any, terms: Any) -> Any:
        return reduce("add", terms, lambda k: a[first + k].astype(wide) * v[last - k].astype(wide))

    result = np.empty(count, dtype)
    # Where all of `v` overlaps, the sums have one length and run side by side.
    inner, lead = max(n - m + 1, 0), min(m - 1 - start, count)
    reindex(result, inner, (lead,), ((1,),))[:] = build(inner, dtype, lambda i: total(i, m - 1, m))
    for j in range(count - inner):
        i = j if j < lead else j + inner
        first = max(start + i - m + 1, 0)
        result[i] = total(first, start + i - first, min(start + i + 1, n) - first)
    return result


@implements("numpy.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _sliding(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@implements("numpy.correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _sliding(
        np.asarray(a), np.flip(np.asarray(v).conj()) if np.ndim(v) else np.asarray(v), mode, np.size(v) > np.size(a)
    )
