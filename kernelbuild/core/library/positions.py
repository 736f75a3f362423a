"""Where the greatest or the least element first stands. If there is a NaN, that is the extreme."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import others, unwrapped
from kernelbuild.core.library.intrinsics import axes_of, build, is_constant, is_streamed, raw, reduce, reindex
from kernelbuild.core.library.registry import implements

_BLOCK = 1024
"""About how many elements share one extreme, where an array is searched by blocks of rows."""


def _first(count: Any, test: Any) -> Any:
    """The first position that passes a test, or 0 if none does."""
    found = int(reduce("min", count, lambda k: k if test(k) else count, "sequential"))
    return raw("select", found < count, found, 0)


def _first_element(a: Any, test: Any) -> Any:
    """The flat position of the first element that passes a test, or 0. It is sought along one axis after another."""
    place: Any = ()
    flat = 0
    for axis in range(a.ndim):

        def passes(k: Any) -> Any:
            return reduce("or", a.shape[axis + 1 :], lambda *rest: test(a[(*place, k, *rest)]))  # noqa: B023

        place = (*place, _first(a.shape[axis], passes))
        flat = raw("add", raw("mul", flat, a.shape[axis]), place[-1])
    return flat


def _by_blocks(name: str, a: Any) -> Any:
    """One pass finds the extreme of each block of rows, and then only one block is searched."""
    length, rest = len(a), a.shape[1:]
    width = functools.reduce(lambda x, y: raw("mul", x, y), rest, 1)
    height = min(raw("floordiv", _BLOCK - 1, width) + 1, length)

    def start(block: Any) -> Any:
        """The last block overlaps the one before it."""
        return raw("min", raw("mul", block, height), length - height)

    def extreme(block: Any) -> Any:
        return reduce(name, (height, *rest), lambda k, *index: a[(start(block) + k, *index)])

    extremes = build(raw("floordiv", length + height - 1, height), a.dtype, extreme)
    best = reduce(name, len(extremes), lambda block: extremes[block])

    def is_best(x: Any) -> Any:
        return (x == best) | (x != x)

    first = start(_first_element(extremes, is_best))
    steps = [[int(j == k) for j in range(a.ndim)] for k in range(a.ndim)]
    block = reindex(a, (height, *rest), (first,) + (0,) * len(rest), steps, False)
    return raw("add", raw("mul", first, width), _first_element(block, is_best))


def _by_columns(name: str, a: Any) -> Any:
    """The same for a matrix in Fortran's order. A later column comes first only if its extreme is in an earlier row."""
    height, width = a.shape
    extremes = build(width, a.dtype, lambda j: reduce(name, height, lambda i: a[i, j]))
    best = reduce(name, width, lambda j: extremes[j])
    row, column = height, 0
    for j in range(width):
        if (extremes[j] == best) | (extremes[j] != extremes[j]):
            for i in range(height):
                if i >= row:
                    break
                if (a[i, j] == best) | (a[i, j] != a[i, j]):
                    row, column = i, j
    return raw("add", raw("mul", row, width), column)


def _in_two_passes(name: str, lines: Any, rank: int) -> Any:
    """For each index of the first axes. With no branch, it suits short lines, and lines that lie side by side."""
    inner, ufunc = lines.shape[rank:], np.maximum if name == "max" else np.minimum
    best = np.asarray(ufunc.reduce(lines, tuple(range(rank, lines.ndim))))

    def candidate(place: Any, index: Any) -> Any:
        x = lines[place + index]
        flat = sum([index[k] * math.prod(inner[k + 1 :]) for k in range(len(inner))])
        return flat if (x == best[place]) | (x != x) else math.prod(inner)

    return build(best.shape, np.intp, lambda *place: reduce("min", inner, lambda *index: candidate(place, index)))


def _position(name: str, a: Any, axis: Any, keepdims: Any) -> Any:
    a = np.asarray(a)
    along = axes_of(axis, a.ndim)
    kept = others(along, a.ndim)
    lines = a.transpose(kept + along)
    inner, wanted = lines.shape[len(kept) :], name == "max"
    if inner and min(inner) == 0:
        raise ValueError(f"attempt to get arg{name} of an empty sequence")
    if a.dtype.kind == "b" and kept:
        outer = lines.shape[:-1]
        found = build(outer, np.intp, lambda *place: _first(inner[0], lambda k: lines[(*place, k)] == wanted))
    elif a.dtype.kind == "b":
        found = np.asarray(_first_element(a, lambda flag: flag == wanted), np.intp)
    elif kept or a.dtype.kind == "c" or is_constant(inner):
        found = _in_two_passes(name, lines, len(kept))
    elif is_streamed(a):
        found = np.asarray(_by_blocks(name, a), np.intp)
    elif a.ndim == 2 and is_streamed(a.T):
        found = np.asarray(_by_columns(name, a), np.intp)
    else:
        found = _in_two_passes(name, lines, 0)
    return found[tuple([None if k in along else slice(None) for k in range(a.ndim)])] if keepdims else unwrapped(found)


@implements("numpy.argmax", "ndarray.argmax")
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position("max", a, axis, keepdims)


@implements("numpy.argmin", "ndarray.argmin")
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position("min", a, axis, keepdims)
