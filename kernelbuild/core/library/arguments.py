"""What many of NumPy's functions do with their arguments and results."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import axes_of, give_up, reindex


def items_of(value: Any) -> Any:
    """An argument that is a number or a sequence of them, as a tuple."""
    return (value,) if np.ndim(value) == 0 else tuple(value)


def integer(n: Any) -> Any:
    """An argument that NumPy takes as a size, which a bool may not be."""
    if isinstance(n, bool):
        raise TypeError("an integer is required")
    return operator.index(n)


def exactly(formula: Any, *numbers: Any) -> Any:
    """A size or an offset that NumPy works out in the types of its arguments. Where those wrap, its result is junk."""
    result = formula(*[operator.index(n) for n in numbers])
    if any([isinstance(n, np.integer) for n in numbers]) and formula(*numbers) != result:
        give_up(OverflowError, "a size or an offset wraps around in its NumPy integer type: convert it with int()")
    return result


def one_axis(axis: Any, ndim: int) -> int:
    return axes_of(operator.index(axis), ndim)[0]


def others(axes: Any, ndim: int) -> Any:
    return tuple([k for k in range(ndim) if k not in axes])


def along_axis(axis: int, key: Any) -> Any:
    """The subscript that applies `key` to one axis."""
    return (slice(None),) * axis + (key,)


def outline(a: Any, axes: Any) -> Any:
    """A view of some of the axes, for its strides alone: its elements may not exist. None stands for a new axis."""
    steps = [[int(k == axis) for k in range(a.ndim)] for axis in axes]
    return reindex(a, [1 if axis is None else a.shape[axis] for axis in axes], (0,) * a.ndim, steps, False)


def stack_of(a: Any, core: int = 2) -> Any:
    """The outline of all but the last axes, which is what orders the result of a generalised ufunc."""
    return outline(a, range(max(a.ndim - core, 0)))


def unwrapped(a: Any) -> Any:
    """A scalar in place of a 0-d array."""
    return a[()] if a.ndim == 0 else a


def strong(a: Any) -> Any:
    """An array or a NumPy scalar. Unlike `asarray`, it keeps a number out of memory."""
    return np.result_type(a).type(a) if np.isscalar(a) else np.asarray(a)


def inexact(dtype: Any) -> Any:
    return dtype if dtype.kind in "fc" else np.dtype(float)


def into(out: Any, result: Any) -> Any:
    """The result, stored in `out` if there is one."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("output array has the wrong shape")
    np.copyto(out, result)
    return out


def element_at(line: Any, i: Any) -> Any:
    """`line[i]` with no check, for an index that is in range for reasons beyond the prover."""
    return reindex(line, (), (i,), ())[()]


def set_element(line: Any, i: Any, value: Any) -> None:
    """`line[i] = value` with no check."""
    reindex(line, (), (i,), ())[()] = value


def kept_inside(line: Any, i: Any) -> Any:
    """An index that is in range unless another Python thread has changed an argument between two passes over it."""
    return int(min(np.int64(i).astype(np.uint64), np.uint64(max(len(line) - 1, 0))).astype(np.int64))


def piece(line: Any, start: Any, stop: Any) -> Any:
    """`line[start:stop]` with no check, for bounds that are in range and in order."""
    return reindex(line, (stop - start,), (start,), ((1,),))
