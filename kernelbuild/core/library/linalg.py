"""Norms, and the solutions, determinants and factors of stacks of matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import inexact, stack_of, unwrapped
from kernelbuild.core.library.elimination import eliminate, factorise, invert, substitute
from kernelbuild.core.library.intrinsics import axes_of, give_up, is_constant, ordered, refuse
from kernelbuild.core.library.registry import implements

SlogdetResult: Any = type(np.linalg.slogdet(np.empty((0, 0))))


def _squares(a: Any) -> Any:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def _vector_norm(a: Any, order: Any, axis: int, keepdims: Any) -> Any:
    if isinstance(order, str):
        raise ValueError("Invalid norm order for vectors")
    if order == np.inf:
        return np.abs(a).max(axis, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return np.abs(a).min(axis, keepdims=keepdims)
    if order == 0:
        return (a != 0).sum(axis, a.real.dtype, keepdims=keepdims)
    if order == 1:
        return np.abs(a).sum(axis, keepdims=keepdims)
    if order == 2:
        return np.sqrt(_squares(a).sum(axis, keepdims=keepdims))
    return (np.abs(a) ** float(order)).sum(axis, keepdims=keepdims) ** (1 / float(order))


def _matrix_norm(a: Any, order: Any, axes: Any, keepdims: Any) -> Any:
    if not is_constant(order) or order in (2, -2, "nuc"):
        refuse("a kernel cannot find this matrix norm", "use the constant 'fro', 1, -1, np.inf or -np.inf")
    if order in ("fro", "f"):
        return np.sqrt(_squares(a).sum(axes, keepdims=keepdims))
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = np.abs(a).sum(axes[0] if abs(order) == 1 else axes[1], keepdims=True)
    return sums.max(axes, keepdims=keepdims, initial=0) if order > 0 else sums.min(axes, keepdims=keepdims)


@implements("numpy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    """The matrix norms that need singular values are not supported."""
    a = np.asarray(x)
    a = a.astype(inexact(a.dtype), copy=False)
    axes = axes_of(axis, a.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None:
        return np.sqrt(_squares(a).sum(axes, keepdims=keepdims))
    return _vector_norm(a, ord, axes[0], keepdims) if len(axes) == 1 else _matrix_norm(a, ord, axes, keepdims)


def _square(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _dtypes(*arrays: Any) -> Any:
    """Those of the result and of the work. NumPy factorises in double precision whatever it is given."""
    for a in arrays:
        if a.dtype == np.float16:
            raise TypeError("array type float16 is unsupported in linalg")
    dtype = np.result_type(*[inexact(a.dtype) for a in arrays])
    return dtype, np.promote_types(dtype, np.float64)


def _solved(a: Any, b: Any, dtype: Any, work: Any) -> Any:
    n, width = a.shape[-1], b.shape[-1]
    if b.shape[-2] != n:
        raise ValueError(f"solve: the right-hand side has {b.shape[-2]} rows, not {n}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = ordered(np.empty((*batch, n, width), dtype), stack_of(a), stack_of(b), core=2)
    a, b = np.broadcast_to(a, (*batch, n, n)), np.broadcast_to(b, (*batch, n, width))
    for index in np.ndindex(batch):
        m = np.empty((n, n + width), work)
        m[:, :n], m[:, n:] = a[index], b[index]
        if eliminate(m) == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        substitute(m)
        result[index] = m[:, n:]
    return result


@implements("numpy.linalg.solve")
def solve(a: Any, b: Any) -> Any:
    """Whether a singular matrix is detected depends on rounding, so NumPy may raise where this does not."""
    a, b = _square(a), np.asarray(b)
    if b.ndim == 0:
        raise ValueError("solve: the right-hand side does not have enough dimensions")
    x = _solved(a, b[:, None] if b.ndim == 1 else b, *_dtypes(a, b))
    return x[..., 0] if b.ndim == 1 else x


@implements("numpy.linalg.inv")
def inv(a: Any) -> Any:
    """See `np.linalg.solve`."""
    a = _square(a)
    dtype, work = _dtypes(a)
    result = ordered(np.empty(a.shape, dtype), stack_of(a), core=2)
    for index in np.ndindex(a.shape[:-2]):
        if invert(a[index], result[index], work) == 0:
            raise np.linalg.LinAlgError("Singular matrix")
    return result


def _signs_and_logs(a: Any, work: Any) -> Any:
    """Logarithms, since a product of pivots can overflow on the way to a determinant that does not."""
    signs, logs = ordered(np.empty(a.shape[:-2], work), stack_of(a)), ordered(np.empty(a.shape[:-2]), stack_of(a))
    for index in np.ndindex(signs.shape):
        m = a[index].astype(work, "C")
        sign, total = work.type(eliminate(m)), np.float64(0)
        if sign == 0:
            total = np.float64(-np.inf)
        else:
            for k in range(len(m)):
                if work.kind == "c":
                    sign *= m[k, k] / abs(m[k, k])
                else:
                    sign *= -1.0 if m[k, k] < 0 else 1.0
                total += np.log(abs(m[k, k]))
        signs[index], logs[index] = sign, total
    return signs, logs


@implements("numpy.linalg.det")
def det(a: Any) -> Any:
    a = _square(a)
    dtype, work = _dtypes(a)
    signs, logs = _signs_and_logs(a, work)
    return (signs * np.exp(logs)).astype(dtype, copy=False)


@implements("numpy.linalg.slogdet")
def slogdet(a: Any) -> Any:
    a = _square(a)
    dtype, work = _dtypes(a)
    signs, logs = _signs_and_logs(a, work)
    return SlogdetResult(unwrapped(signs.astype(dtype)), unwrapped(logs.astype(np.finfo(dtype).dtype)))


def _transpose(m: Any) -> None:
    for i in range(len(m)):
        for j in range(i):
            m[i, j], m[j, i] = m[j, i], m[i, j]


@implements("numpy.linalg.cholesky")
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = _square(a)
    dtype, work = _dtypes(a)
    result = ordered(np.zeros(a.shape, work), stack_of(a), core=2)
    source = a.mT if upper else a
    for index in np.ndindex(a.shape[:-2]):
        if factorise(source[index], result[index]) == 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        if upper:
            _transpose(result[index])
    return result.astype(dtype, copy=False)


@implements("numpy.linalg.matrix_power")
def matrix_power(a: Any, n: Any) -> Any:
    """A negative power of an integer matrix raises `ValueError`, unless the power is a constant."""
    a, n = _square(a), operator.index(n)
    if n == 1:
        return a
    if n < 0:
        # The dtype would hang on the sign.
        if a.dtype.kind not in "fc" and not is_constant(n):
            give_up(ValueError, "a kernel can raise only a matrix of floats to a negative power")
        a = inv(a)
    if n == 0:
        return np.full_like(a, np.eye(a.shape[-1], dtype=a.dtype))
    result = a
    for bit in range(abs(n).bit_length() - 2, -1, -1):
        result = result @ result
        if abs(n) >> bit & 1:
            result = result @ a
    return result
