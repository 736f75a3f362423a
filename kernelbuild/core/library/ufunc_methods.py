"""The methods of ufuncs that need loops or views, and the ufuncs that need loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import outline
from kernelbuild.core.library.intrinsics import accumulator_dtype, axes_of, ordered, refuse
from kernelbuild.core.library.registry import implements


@implements("ufunc.outer")
def outer(ufunc: Any, a: Any, b: Any, /, **keywords: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(...,) + (None,) * b.ndim], b, **keywords)


@implements("ufunc.accumulate")
def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    array = np.asarray(array)
    if array.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    along = axes_of(axis, array.ndim)
    if len(along) != 1:
        raise ValueError("accumulate does not allow multiple axes")
    if dtype is None and out is not None:
        dtype = np.promote_types(out.dtype, array.dtype)
    terms = array.astype(accumulator_dtype(ufunc, array.dtype, dtype))
    if along[0] == array.ndim - 1:
        result = ordered(np.empty_like(terms), array)
        for index in np.ndindex(result.shape[:-1]):
            _scan(ufunc, terms[index], result[index])
    else:
        result = ordered(terms, array)
        rows = result.transpose(along + tuple([k for k in range(array.ndim) if k != along[0]]))
        for k in range(1, len(rows)):
            rows[k] = ufunc(rows[k - 1], rows[k])
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("provided out is the wrong size for the accumulation")
    out[...] = result
    return out


@implements("ufunc.reduceat")
def reduceat(ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    array, starts = np.asarray(array), np.asarray(indices).astype(np.intp, casting="safe", copy=False)
    (along,) = axes_of(axis, array.ndim)
    kind = accumulator_dtype(ufunc, array.dtype, dtype)
    result = np.empty((*array.shape[:along], len(starts), *array.shape[along + 1 :]), kind)
    result = ordered(result, outline(array, [None if k == along else k for k in range(array.ndim)]))
    rows, reduced = np.moveaxis(array, along, 0), np.moveaxis(result, along, 0)
    for k in range(len(starts)):
        first = int(starts[k])
        if not 0 <= first < len(rows):
            raise IndexError(f"index {first} out-of-bounds in reduceat [0, {len(rows)})")
        end = int(starts[k + 1]) if k + 1 < len(starts) else len(rows)
        reduced[k] = ufunc.reduce(rows[first : max(end, first + 1)], 0, kind)
    return result


def _scan(ufunc: Any, terms: Any, totals: Any) -> None:
    """One loop reads every term, so what computes them can be fused into it."""
    total = totals.dtype.type(0)
    for k in range(len(totals)):
        term = terms[k]
        total = ufunc(total, term).astype(totals.dtype) if k else term
        totals[k] = total


@implements("ufunc.reduce_in_order")
def reduce_in_order(ufunc: Any, array: Any, kept: int, dtype: Any, start: Any, mask: Any) -> Any:
    """A reduction that the IR has no node for, over all but the first `kept` axes."""
    if array.ndim - kept > 1 and ufunc.identity is None and ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin):
        raise ValueError("this reduction operation is not reorderable, so at most one axis may be specified")
    result = np.empty(array.shape[:kept], dtype)
    for place in np.ndindex(result.shape):
        terms = array[(*place, ...)]
        total = terms[(0,) * terms.ndim].astype(dtype) if start is None else dtype.type(start)
        for index in np.ndindex(terms.shape):
            if (start is not None or any(index)) and (mask is None or mask[place + index]):
                total = ufunc(total, terms[index].astype(dtype))
        result[place] = total
    return result


def _euclid(x: Any, y: Any) -> Any:
    unsigned = np.dtype("u" + str(x.dtype.itemsize))
    a, b = np.abs(x).astype(unsigned), np.abs(y).astype(unsigned)
    while b:
        a, b = b, a % b
    return a, np.abs(x).astype(unsigned), np.abs(y).astype(unsigned)


def _each_pair(function: Any, x: Any, y: Any, out: Any, where: Any) -> Any:
    # These promote, check and broadcast as gcd and lcm do.
    zero = np.multiply(np.bitwise_and(x, y), False)
    a, b = np.asarray(zero + x), np.asarray(zero + y)
    if a.dtype.kind not in "iu":
        refuse("gcd and lcm take integers")
    for index in np.ndindex(a.shape):
        a[index] = function(*_euclid(a[index], b[index])).astype(a.dtype)
    return np.positive(a, out=out, where=where)


@implements("numpy.gcd")
def gcd(x1: Any, x2: Any, /, out: Any = None, *, where: Any = True) -> Any:
    return _each_pair(lambda divisor, a, b: divisor, x1, x2, out, where)


@implements("numpy.lcm")
def lcm(x1: Any, x2: Any, /, out: Any = None, *, where: Any = True) -> Any:
    return _each_pair(lambda divisor, a, b: a // divisor * b, x1, x2, out, where)
