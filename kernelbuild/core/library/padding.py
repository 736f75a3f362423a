"""`np.pad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import along_axis, strong
from kernelbuild.core.library.intrinsics import build, is_constant, ordered_like, raw, refuse
from kernelbuild.core.library.registry import implements

_COPYING = ("edge", "wrap", "reflect", "symmetric")
_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_MODES = ("constant", *_COPYING, *_STATISTICS)


def _pairs(value: Any, rank: int) -> Any:
    """A `(before, after)` for each axis. Constants stay constants."""
    if isinstance(value, dict):
        refuse("a kernel cannot give np.pad a dict", "give a (before, after) pair for each axis")
    if np.isscalar(value):
        return ((value, value),) * rank
    if isinstance(value, np.ndarray):
        table = np.broadcast_to(value, (rank, 2))
        return tuple([(table[k, 0], table[k, 1]) for k in range(rank)])
    rows = (value,) if np.isscalar(value[0]) else value
    if len(rows) not in (1, rank) or max([len(row) for row in rows]) > 2:
        raise ValueError("np.pad takes one (before, after) pair, or one for each axis")
    return tuple([(row[0], row[-1]) for row in rows]) * (rank if len(rows) == 1 else 1)


def _source(mode: Any, i: Any, n: Any) -> Any:
    """The index that stands for `i` on an axis of extent `n`."""
    if mode == "edge":
        return raw("min", raw("max", i, 0), n - 1)
    if mode == "wrap":
        return i % n
    mirror = 2 * n - (2 if mode == "reflect" else 1)
    place = i % (raw("max", mirror, 1) if mode == "reflect" else 2 * n)
    return raw("select", (i >= 0) & (i < n), i, raw("min", place, mirror - place))


def _fill_with_statistics(result: Any, inside: Any, statistic: Any, stat_length: Any) -> None:
    """One axis after another, so that the corners are statistics of the earlier axes' padding."""
    lengths = None if stat_length is None else [[round(n) for n in pair] for pair in _pairs(stat_length, result.ndim)]
    if lengths is not None and any([min(pair) < 0 for pair in lengths]):
        raise ValueError("index can't contain negative values")
    if result.size == 0:
        return

    def summary(part: Any, axis: int) -> Any:
        value = statistic(part, axis=axis, keepdims=True)
        return value.round() if result.dtype.kind in "iu" else value

    for k in range(result.ndim):
        region = result[along_axis(k, slice(None)) + inside[k + 1 :]]
        known = region[along_axis(k, inside[k])]
        if lengths is None:
            before = after = summary(known, k)
        else:
            before = summary(known[along_axis(k, slice(lengths[k][0]))], k)
            after = summary(known[along_axis(k, slice(max(known.shape[k] - lengths[k][1], 0), None))], k)
        region[along_axis(k, slice(inside[k].start))] = before
        region[along_axis(k, slice(inside[k].stop, None))] = after


@implements("numpy.pad")
def pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None, stat_length: Any = None
) -> Any:
    """Modes: constant, edge, wrap, reflect, symmetric, maximum, minimum, mean, median."""
    a = np.asarray(array)
    if not is_constant(mode) or mode not in _MODES:
        refuse("a kernel pads in one of the modes " + ", ".join(_MODES))
    if mode not in _STATISTICS and stat_length is not None:
        raise ValueError("unsupported keyword argument for this mode: stat_length")
    if mode != "constant" and constant_values is not None:
        raise ValueError("unsupported keyword argument for this mode: constant_values")
    given = _pairs(pad_width, a.ndim)
    if a.ndim and np.result_type(*[np.result_type(width) for pair in given for width in pair]).kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    widths = tuple([(int(low), int(high)) for low, high in given])
    for k in range(a.ndim):
        if min(widths[k]) < 0:
            raise ValueError("index can't contain negative values")
        if mode != "constant" and a.shape[k] == 0 and max(widths[k]) > 0:
            raise ValueError(f"can't extend empty axis {k} using modes other than 'constant' or 'empty'")
    shape = tuple([widths[k][0] + a.shape[k] + widths[k][1] for k in range(a.ndim)])

    def source(k: int, i: Any) -> Any:
        return i if is_constant(widths[k]) and widths[k] == (0, 0) else _source(mode, i - widths[k][0], a.shape[k])

    if mode in _COPYING:
        padded = build(shape, a.dtype, lambda *i: a[tuple([source(k, i[k]) for k in range(a.ndim)])])
        return ordered_like(padded, a, "A")
    result = np.empty_like(a, order="A", shape=shape)
    inside = tuple([slice(widths[k][0], widths[k][0] + a.shape[k]) for k in range(a.ndim)])
    result[inside] = a
    if mode in _STATISTICS:
        _fill_with_statistics(result, inside, _STATISTICS[mode], stat_length)
        return result
    fills = _pairs(0 if constant_values is None else constant_values, a.ndim)
    for k in range(a.ndim):
        result[along_axis(k, slice(widths[k][0]))] = strong(fills[k][0])
        result[along_axis(k, slice(widths[k][0] + a.shape[k], None))] = strong(fills[k][1])
    return result
