"""Reading and writing elements chosen by indices or masks, and making such indices."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import along_axis, into, items_of, one_axis, others, unwrapped
from kernelbuild.core.library.intrinsics import is_constant, may_overlap, ordered, refuse, require_distinct
from kernelbuild.core.library.registry import implements


def _indices(indices: Any) -> Any:
    return np.asarray(indices).astype(np.intp, casting="same_kind", copy=False)


def _limited(indices: Any, length: Any, mode: Any) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("mode must be one of 'clip', 'raise', or 'wrap'")
    if mode == "raise":
        return indices
    return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)


@implements("numpy.take", "ndarray.take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a = np.ravel(a) if axis is None and np.ndim(a) > 1 else np.atleast_1d(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    places = _limited(_indices(indices), a.shape[along], mode)
    if out is not None and not np.can_cast(out.dtype, a.dtype):
        raise TypeError("Cannot cast `out` to the array's dtype according to the rule 'safe'")
    taken = a[along_axis(along, unwrapped(places))]
    return into(out, taken.copy() if places.ndim == 0 else ordered(taken))


def _line_apart(items: Any, target: Any) -> Any:
    """The elements of an array, as they are before anything is written to a target."""
    if items.ndim != 1:
        return items.flatten()
    return items.copy() if may_overlap(items, target) else items


@implements("numpy.put", "ndarray.put")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    # A read-only array is refused even if there is nothing to put.
    a[None][:0] = a.dtype.type(0)
    casting: Any = "safe" if isinstance(ind, np.ndarray) else "same_kind"
    places = _line_apart(np.asarray(ind).astype(np.intp, casting=casting, copy=False), a)
    # Unlike an assignment to `.flat`, it reads all the values first.
    items = _line_apart(np.asarray(v, a.dtype), a)
    if a.size == 0 and len(places):
        raise IndexError("cannot replace elements of an empty array")
    places = _limited(places, a.size, mode)
    if len(items) >= len(places):
        for k in range(len(places)):
            a.flat[places[k]] = items[k]
    elif len(items):
        for k in range(len(places)):
            a.flat[places[k]] = items[k % len(items)]


def _subscript(a: Any, indices: Any, axis: Any) -> Any:
    along = one_axis(axis, a.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    grid = np.indices(a.shape, sparse=True)
    return tuple([indices if k == along else grid[k] for k in range(a.ndim)])


@implements("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a = arr.ravel() if axis is None else arr
    return a[_subscript(a, indices, 0 if axis is None else axis)]


@implements("numpy.put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        refuse("a kernel cannot call put_along_axis with axis=None", "use np.put")
    arr[_subscript(arr, indices, axis)] = values


@implements("numpy.choose", "ndarray.choose")
def choose(a: Any, choices: Any) -> Any:
    """The choices are a tuple, or a list of a known length."""
    which = np.asarray(a).astype(np.intp, casting="safe", copy=False)
    dtype = np.result_type(*choices)
    options = [np.asarray(one, dtype) for one in choices]
    shape = np.broadcast_shapes(which.shape, *[option.shape for option in options])
    which = np.broadcast_to(which, shape)
    if ((which < 0) | (which >= len(options))).any():
        raise ValueError("invalid entry in choice array")
    chosen = options[0]
    for k in range(len(options)):
        chosen = np.where(which == k, options[k], chosen)
    return unwrapped(ordered(chosen))


@implements("ndarray.compress")
def compress_method(a: Any, condition: Any, axis: Any = None) -> Any:
    return compress(condition, a, axis)


@implements("numpy.compress")
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    a = np.ravel(a) if axis is None and np.ndim(a) > 1 else np.atleast_1d(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    marks, length = np.asarray(condition), a.shape[along]
    for k in range(length, len(marks)):
        if marks[k] and math.prod(a.shape[:along]):
            raise IndexError(f"index {k} is out of bounds for axis {along} with size {length}")
    both = slice(min(length, len(marks)))
    return ordered(a[along_axis(along, both)][along_axis(along, marks[both].astype(bool))])


@implements("numpy.extract")
def extract(condition: Any, arr: Any) -> Any:
    return compress(condition if np.ndim(condition) == 1 else np.ravel(condition), arr)


@implements("numpy.copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = np.asarray(src, np.result_type(dst, src) if type(src) in (int, float, complex) else None)
    if not np.can_cast(source.dtype, dst.dtype, casting):
        raise TypeError("Cannot cast array data to the destination's dtype according to the casting rule")
    if where is True:
        dst[...] = source
        return
    mask = np.broadcast_to(np.asarray(where).astype(bool, casting="safe", copy=False), dst.shape)
    require_distinct(dst)
    dst[...] = np.where(mask, source.astype(dst.dtype, copy=False), dst)


@implements("numpy.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    choices = [item if np.isscalar(item) else np.asarray(item) for item in (*choicelist, default)]
    dtype = np.result_type(*choices)
    result = np.asarray(choices[-1]).astype(dtype)
    for k in range(len(choices) - 2, -1, -1):
        if np.asarray(condlist[k]).dtype.kind != "b":
            raise TypeError(f"invalid entry {k} in condlist: should be boolean ndarray")
        result = np.where(condlist[k], np.asarray(choices[k]).astype(dtype, copy=False), result)
    return ordered(result)


def _conditions(condlist: Any, rank: int, wanted: int) -> Any:
    """As many masks as are wanted. The last may be left out, and then holds where no other does."""
    if np.isscalar(condlist) or (rank and not isinstance(condlist[0], (list, np.ndarray))):
        condlist = [condlist]
    if not wanted - 1 <= len(condlist) <= wanted:
        raise ValueError(f"with {len(condlist)} condition(s), either as many functions or one more is expected")
    masks = [np.array(condlist[k], bool) for k in range(wanted - 1)]
    if len(condlist) == wanted:
        return (*masks, np.array(condlist[wanted - 1], bool))
    return (*masks, np.asarray(~functools.reduce(np.logical_or, masks, np.zeros(np.shape(condlist[0]), bool))))


@implements("numpy.piecewise")
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    result = np.zeros_like(x)
    for given, piece in zip(_conditions(condlist, x.ndim, len(funclist)), tuple(funclist), strict=True):
        # A mask with no axes selects along a new one.
        mask, source, target = (given, x, result) if given.ndim else (given[None], x[None], result[None])
        if not callable(piece):
            target[mask] = piece
        elif mask.any() and x.size:
            target[mask] = piece(source[mask], *args, **kw)
        elif mask.shape != source.shape[: mask.ndim]:
            raise IndexError("boolean index did not match indexed array")
    return result


@implements("numpy.flatnonzero")
def flatnonzero(a: Any) -> Any:
    a = np.asarray(a)
    return np.nonzero(a if a.ndim == 1 else a.ravel())[0]


@implements("numpy.argwhere")
def argwhere(a: Any) -> Any:
    a = np.asarray(a)
    return np.empty((int(bool(a)), 0), np.intp) if a.ndim == 0 else np.stack(np.nonzero(a)).T


@implements("numpy.unravel_index")
def unravel_index(indices: Any, shape: Any) -> Any:
    flat, extents = _indices(indices), [int(n) for n in items_of(shape)]
    if ((flat < 0) | (flat >= math.prod(extents))).any():
        raise ValueError(f"an index is out of bounds for array with size {math.prod(extents)}")
    return tuple([flat // math.prod(extents[k + 1 :]) % extents[k] for k in range(len(extents))])


@implements("numpy.ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise") -> Any:
    extents = tuple([int(n) for n in items_of(dims)])
    if not isinstance(mode, str):
        refuse("a kernel can give ravel_multi_index only one mode for all axes")
    if len(multi_index) != len(extents):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(extents)}")
    if math.prod(extents) < 0:
        raise ValueError("invalid dims")
    flat: Any = np.intp(0)
    for k, extent in enumerate(extents):
        index = _limited(_indices(multi_index[k]), extent, mode)
        if ((index < 0) | (index >= extent)).any():
            raise ValueError("invalid entry in coordinates array")
        flat = flat * extent + index
    return flat


@implements("numpy.ix_")
def ix(*args: Any) -> Any:
    lines = [np.asarray(item, np.intp if is_constant(np.size(item)) and np.size(item) == 0 else None) for item in args]
    for line in lines:
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
    lines = [np.flatnonzero(line) if line.dtype.kind == "b" else line for line in lines]
    return tuple([np.expand_dims(line, others((k,), len(args))) for k, line in enumerate(lines)])


@implements("numpy.triu_indices")
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@implements("numpy.tril_indices")
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@implements("numpy.diag_indices")
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@implements("s_.__getitem__")
def subscript(key: Any) -> Any:
    return key
