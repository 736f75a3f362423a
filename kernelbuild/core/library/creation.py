"""New arrays."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import exactly
from kernelbuild.core.library.intrinsics import axes_of, build, empty_joined, is_constant
from kernelbuild.core.library.registry import implements


@implements("numpy.zeros_like")
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 0, dtype, order, shape=shape)


@implements("numpy.ones_like")
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, order, shape=shape)


@implements("numpy.copy")
def copy(a: Any, order: Any = "K") -> Any:
    return np.array(a, order=order)


@implements("ndarray.copy")
def copy_method(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order) if isinstance(a, np.ndarray) else a


@implements("ndarray.fill")
def fill(a: Any, value: Any, /) -> None:
    a[...] = value


@implements("numpy.arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    natural = np.result_type(np.intp, type(start), type(stop), type(step))
    kind = (natural if dtype is None else np.dtype(dtype)).type
    if natural.kind == "i":
        if step == 0:
            raise ZeroDivisionError("division by zero")
        # NumPy subtracts in the arguments' own types, which may wrap.
        count = len(range(0, stop - start, step))
        exactly(operator.add, start * (count > 1), step * (count > 1))
    else:
        length = (stop - start) / step
        if not math.isfinite(length):
            raise ValueError("arange: cannot compute length")
        underflows = length == 0 and stop != start and not np.signbit(length)
        count = 1 if underflows else max(math.ceil(length), 0)
    if natural.kind == "i" and kind is np.int64:
        return build(count, kind, lambda i: int(start) + i * int(step))
    # NumPy converts the first two elements, and goes on by their difference.
    first = kind(start) if count > 0 else kind(0)
    second = kind(start + step) if count > 1 else first
    return build(count, kind, lambda i: second if i == 1 else first + np.int64(i).astype(kind) * (second - first))


@implements("numpy.concatenate")
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    if axis is None and dtype is None and not isinstance(arrays, np.ndarray) and is_constant(len(arrays)):
        # Python's numbers are weak here.
        items = [item if np.isscalar(item) else np.asarray(item) for item in arrays]
        arrays = [np.asarray(item, np.result_type(*items) if np.isscalar(item) else None) for item in items]
    pieces = [np.ravel(item) if axis is None else np.asarray(item) for item in arrays]
    first = pieces[0]
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    (along,) = axes_of(0 if axis is None else axis, first.ndim)
    before, after = first.shape[:along], first.shape[along + 1 :]
    total, common = 0, first.dtype
    for piece in pieces:
        if piece.ndim != first.ndim or piece.shape[:along] != before or piece.shape[along + 1 :] != after:
            raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
        total += piece.shape[along]
        common = np.promote_types(common, piece.dtype)
    if dtype is not None and not np.can_cast(common, dtype, "same_kind"):
        raise TypeError("Cannot cast array data according to the rule 'same_kind'")
    result = empty_joined((*before, total, *after), common if dtype is None else dtype, pieces)
    start = 0
    for piece in pieces:
        result[(slice(None),) * along + (slice(start, start + piece.shape[along]),)] = piece
        start += piece.shape[along]
    return result
