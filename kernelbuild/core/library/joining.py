"""Putting arrays together, and taking them apart."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import along_axis, into, one_axis, outline
from kernelbuild.core.library.intrinsics import empty_joined, is_constant, ordered_like, refuse
from kernelbuild.core.library.registry import implements


def _stack_into(out: Any, arrays: Any, axis: Any, dtype: Any) -> Any:
    """One array after another, which shows if they overlap `out`."""
    if dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    slots = np.moveaxis(out, axis, 0)
    if len(arrays) == 0 or len(arrays) != len(slots):
        raise ValueError("Output array is the wrong shape")
    for k, a in enumerate(arrays):
        into(slots[k, ...], np.asarray(a))
    return out


@implements("numpy.stack")
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if out is not None:
        return _stack_into(out, arrays, axis, dtype)
    if isinstance(arrays, np.ndarray):
        piece = np.expand_dims(outline(arrays, range(1, arrays.ndim)), axis)
        moved = np.moveaxis(arrays, 0, axis)
        result = empty_joined(moved.shape, arrays.dtype if dtype is None else dtype, (piece,))
        np.copyto(result, moved)
        return result
    return np.concatenate([np.expand_dims(a, axis) for a in arrays], axis, dtype=dtype)


@implements("numpy.vstack")
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(a) for a in tup], dtype=dtype)


@implements("numpy.hstack")
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    pieces = [np.atleast_1d(a) for a in tup]
    if len(pieces) == 0:
        raise ValueError("need at least one array to concatenate")
    return np.concatenate(pieces, 0 if pieces[0].ndim == 1 else 1, dtype=dtype)


@implements("numpy.dstack")
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


def _columns(a: Any) -> Any:
    return np.atleast_2d(a).T if np.ndim(a) < 2 else np.asarray(a)


@implements("numpy.column_stack")
def column_stack(tup: Any) -> Any:
    return np.concatenate([_columns(a) for a in tup], 1)


def _depth_and_rank(blocks: Any) -> Any:
    """How deep the lists nest, and the most axes that a block in them has."""
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    if not is_constant(len(blocks)):
        refuse("a kernel can give np.block only lists of a known length", "use np.concatenate")
    if len(blocks) == 0:
        raise ValueError("a list of blocks cannot be empty")
    found = [_depth_and_rank(item) for item in blocks]
    if any([depth != found[0][0] for depth, _ in found]):
        raise ValueError("List depths are mismatched")
    return found[0][0] + 1, max([rank for _, rank in found])


def _assembled(blocks: Any, depth: int, rank: int) -> Any:
    if depth == 0:
        return np.array(blocks, copy=None, ndmin=rank)
    return np.concatenate([_assembled(item, depth - 1, rank) for item in blocks], -depth)


@implements("numpy.block")
def block(arrays: Any) -> Any:
    """The lists have lengths that are known at build time."""
    depth, rank = _depth_and_rank(arrays)
    return _assembled(arrays, depth, max(depth, rank)) if depth else np.asarray(arrays).copy()


@implements("numpy.append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def _piece(item: Any) -> Any:
    if isinstance(item, str):
        refuse("a kernel cannot give np.r_ or np.c_ a directive", "use np.concatenate")
    if isinstance(item, slice):
        start = 0 if item.start is None else item.start
        if isinstance(item.step, complex):
            return np.linspace(start, item.stop, int(abs(item.step)))
        return np.arange(start, item.stop, 1 if item.step is None else item.step)
    return item if np.isscalar(item) else np.asarray(item)


def _pieces(key: Any) -> Any:
    """The items of a subscript, in one dtype. Python's numbers are weak here, unlike in `concatenate`."""
    items = [_piece(item) for item in (key if isinstance(key, tuple) else (key,))]
    dtype = np.result_type(*items)
    return [np.atleast_1d(np.asarray(item, dtype)) for item in items]


@implements("r_.__getitem__")
def rows(key: Any) -> Any:
    return np.concatenate(_pieces(key))


@implements("c_.__getitem__")
def columns(key: Any) -> Any:
    return np.concatenate([_columns(item) for item in _pieces(key)], -1)


@implements("numpy.array_split")
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    ary = np.asarray(ary)
    length, along = ary.shape[axis], one_axis(axis, ary.ndim)
    if np.ndim(indices_or_sections) == 0:
        count = operator.index(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, count)
        cuts = [k * each + min(k, extra) for k in range(count + 1)]
    else:
        cuts = [0] + [operator.index(cut) for cut in indices_or_sections] + [length]
    return [ary[along_axis(along, slice(cuts[k], cuts[k + 1]))] for k in range(len(cuts) - 1)]


@implements("numpy.split")
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if isinstance(indices_or_sections, (int, np.integer)) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@implements("numpy.hsplit")
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) == 0:
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements("numpy.vsplit")
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections)


@implements("numpy.delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a = np.ravel(arr) if axis is None else np.asarray(arr)
    along = one_axis(0 if axis is None else axis, a.ndim)
    if not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "b" and np.shape(obj) != (a.shape[along],):
        raise ValueError("boolean array argument obj to delete must be one dimensional and match the axis length")
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        if not -a.shape[along] <= obj < a.shape[along]:
            raise IndexError(f"index {obj} is out of bounds for axis {along} with size {a.shape[along]}")
        place = int(obj) + a.shape[along] if obj < 0 else int(obj)
        pieces = a[along_axis(along, slice(place))], a[along_axis(along, slice(place + 1, None))]
        return ordered_like(np.concatenate(pieces, along), a, "A")
    kept = np.ones(a.shape[along], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    result = a[along_axis(along, kept)]
    return ordered_like(result, a, "A") if isinstance(obj, slice) or np.ndim(obj) == 0 else result


@implements("numpy.insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    """`obj` must be a single position."""
    if not isinstance(obj, (int, np.integer)) or isinstance(obj, bool):
        refuse("a kernel can insert at only one position at a time", "use np.concatenate")
    a = np.ravel(arr) if axis is None else np.asarray(arr)
    along = one_axis(0 if axis is None else axis, a.ndim)
    if not -a.shape[along] <= obj <= a.shape[along]:
        raise IndexError(f"index {obj} is out of bounds for axis {along} with size {a.shape[along]}")
    new = np.moveaxis(np.array(values, a.dtype, copy=None, ndmin=a.ndim), 0, along)
    new = np.broadcast_to(new, (*a.shape[:along], new.shape[along], *a.shape[along + 1 :]))
    pieces = a[along_axis(along, slice(obj))], new, a[along_axis(along, slice(obj, None))]
    return ordered_like(np.concatenate(pieces, along), a, "A")
