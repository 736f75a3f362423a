"""Products over named or numbered axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import into, others, outline, unwrapped
from kernelbuild.core.library.intrinsics import (
    axes_of,
    build,
    give_up,
    is_constant,
    ordered,
    raw,
    reduce,
    refuse,
    reindex,
)
from kernelbuild.core.library.products import sum_of_products
from kernelbuild.core.library.registry import implements


def _contract(labels: Any, arrays: Any, output: Any, dtype: Any, extents: Any) -> Any:
    """The sum, over each label that `output` lacks, of the product of the arrays. An axis of extent 1 broadcasts."""
    summed = _distinct([label for own in labels for label in own if label not in output])
    wide = np.float32 if dtype == np.float16 else dtype

    def term(index: Any) -> Any:
        named = dict(zip(output + summed, index, strict=True))
        product = None
        for own, a in zip(labels, arrays, strict=True):
            x = a[tuple([raw("stretch", named[label], a.shape[k]) for k, label in enumerate(own)])].astype(wide)
            product = x if product is None else product * x
        return product

    def element(*place: Any) -> Any:
        return reduce("add", [extents[label] for label in summed], lambda *rest: term(place + rest))

    views = [
        outline(a, [own.index(label) if label in own else None for label in output + summed])
        for own, a in zip(labels, arrays, strict=True)
        if len(output) > 1
    ]
    return ordered(build([extents[label] for label in output], dtype, element), *views, summed=len(summed))


def _distinct(labels: Any) -> Any:
    return tuple([label for k, label in enumerate(labels) if label not in labels[:k]])


def _letters(text: Any) -> Any:
    if text and not (text.isalpha() and text.isascii()):
        raise ValueError("invalid subscript in einstein sum subscripts string, subscripts must be letters")
    return tuple([text[k] for k in range(len(text))])


def _labels(text: Any, rank: int) -> Any:
    """A label for each axis. Those of an ellipsis are negative numbers, which line up from the right."""
    before, dots, after = text.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden > 0 and not dots):
        raise ValueError("einstein sum subscripts do not match the number of dimensions")
    return _letters(before) + tuple(range(-hidden, 0)) + _letters(after)


def _output(text: Any, explicit: Any, labels: Any) -> Any:
    every = tuple([label for own in labels for label in own])
    hidden = len(_distinct([label for label in every if isinstance(label, int)]))
    if not explicit:
        once = [label for label in every if isinstance(label, str) and len([x for x in every if x == label]) == 1]
        ranks = [len([x for x in once if x < label]) for label in once]
        ordered = [once[j] for k in range(len(once)) for j in range(len(once)) if ranks[j] == k]
        return (*range(-hidden, 0), *ordered)
    output = _labels(text, len(text.replace("...", "")) + hidden)
    if len(_distinct(output)) < len(output) or len([label for label in output if label not in every]):
        raise ValueError("each output subscript must be in an input, and appear only once")
    return output


def _extent(label: Any, labels: Any, arrays: Any) -> Any:
    found = []
    for own, a in zip(labels, arrays, strict=True):
        extents = [a.shape[k] for k in range(a.ndim) if own[k] == label]
        for extent in extents[1:]:
            if extent != extents[0]:
                raise ValueError("dimensions in an operand for a collapsing index don't match")
        found.extend(extents[:1])
    return np.broadcast_shapes(*found)[0]


def _in_pairs(labels: Any, arrays: Any, output: Any, dtype: Any, extents: Any) -> Any:
    """Two operands at a time, for as long as some pair has a product of no more axes than an operand or the result."""
    if len(arrays) > 2:
        limit = max([len(own) for own in (*labels, output)])
        for i, j in tuple([(p, q) for q in range(len(arrays)) for p in range(q)]):
            rest = others((i, j), len(arrays))
            needed = output + tuple([label for k in rest for label in labels[k]])
            kept = _distinct([label for label in labels[i] + labels[j] if label in needed])
            if len(kept) <= limit:
                joint = _contract((labels[i], labels[j]), (arrays[i], arrays[j]), kept, dtype, extents)
                fewer = (*[labels[k] for k in rest], kept), (*[arrays[k] for k in rest], joint)
                return _in_pairs(*fewer, output, dtype, extents)
    return _contract(labels, arrays, output, dtype, extents)


def _may_wrap_early(labels: Any, arrays: Any, output: Any, dtype: Any) -> Any:
    """Whether some order of contraction would add or multiply small integers before it widens them."""
    small = [k for k, a in enumerate(arrays) if a.dtype.kind in "biu" and a.dtype.itemsize < 8 and a.dtype != dtype]
    for k in small:
        shared = output + tuple([label for j in others((k,), len(arrays)) for label in labels[j]])
        if len([label for label in labels[k] if label not in shared]):
            return True
    return len(small) > 1 and len(arrays) > 2


@implements("numpy.einsum")
def einsum(subscripts: Any, /, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    """The subscripts are a constant string. `optimize` picks pairs by rank, not by size."""
    if not (isinstance(subscripts, str) and is_constant(subscripts)):
        refuse("the subscripts of einsum must be a constant string")
    if not is_constant(optimize) or optimize not in (False, True, "greedy", "optimal"):
        refuse("a kernel cannot give einsum a path", "use optimize=True, or one call for each step")
    inputs, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, arrays = inputs.split(","), tuple([np.asarray(item) for item in operands])
    if len(terms) != len(arrays):
        raise ValueError("einstein sum subscripts do not match the number of operands")
    labels = tuple([_labels(text, a.ndim) for text, a in zip(terms, arrays, strict=True)])
    output, every = _output(wanted, arrow, labels), _distinct([label for own in labels for label in own])
    extents = {label: _extent(label, labels, arrays) for label in every}
    if len(arrays) == 1 and len(output) == len(every) and out is None:
        steps = [[int(label == own) for own in labels[0]] for label in output]
        return unwrapped(reindex(arrays[0], [extents[label] for label in output], (0,) * arrays[0].ndim, steps))
    common = np.result_type(*arrays) if out is None else np.result_type(*arrays, out)
    if dtype is not None and not np.can_cast(np.result_type(*arrays), dtype):
        raise TypeError("an operand of einsum could not be cast to `dtype` according to the rule 'safe'")
    if optimize and _may_wrap_early(labels, arrays, output, common):
        refuse("with `optimize`, these small integers would wrap in steps of NumPy's choosing", "convert them first")
    how = _in_pairs if optimize else _contract
    result = how(labels, arrays, output, common if dtype is None else np.dtype(dtype), extents)
    if out is not None and not np.can_cast(result.dtype, out.dtype):
        raise TypeError("the result of einsum could not be cast to `out` according to the rule 'safe'")
    return into(out, unwrapped(result))


def _summed(a: Any, b: Any, count: int) -> Any:
    """The sum over the last `count` axes of `a` and the first `count` of `b`."""
    rank, dtype = a.ndim - count, np.result_type(a, b)
    tiled = rank > 0 and b.ndim > count > 0
    if a.shape[rank:] != b.shape[:count]:
        raise ValueError("shape-mismatch for sum")

    def element(*i: Any) -> Any:
        return sum_of_products(a.shape[rank:], lambda *k: (a[i[:rank] + k], b[k + i[rank:]]), dtype, tiled)

    return build(a.shape[:rank] + b.shape[count:], dtype, element)


@implements("numpy.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not is_constant(axes if np.isscalar(axes) else tuple([k if np.isscalar(k) else tuple(k) for k in axes])):
        refuse("the axes of tensordot must be known at build time")
    left, right = (tuple(range(-axes, 0)), tuple(range(axes))) if isinstance(axes, int) else axes
    for given, rank in ((left, a.ndim), (right, b.ndim)):
        for k in (given,) if np.isscalar(given) else given:
            if not -rank <= k < rank:
                raise IndexError("an axis of tensordot is out of range")
    left, right = axes_of(left, a.ndim), axes_of(right, b.ndim)
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return _summed(a.transpose(others(left, a.ndim) + left), b.transpose(right + others(right, b.ndim)), len(left))


@implements("numpy.inner")
def inner(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else unwrapped(_summed(a, np.moveaxis(b, -1, 0), 1))


@implements("numpy.vdot")
def vdot(a: Any, b: Any, /) -> Any:
    return np.reshape(a, -1).conj() @ np.reshape(b, -1)


@implements("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    return unwrapped((a.conj()[..., None, :] @ b[..., None])[..., 0, 0])


@implements("numpy.outer")
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(np.reshape(a, (-1, 1)), np.reshape(b, -1), out)


@implements("numpy.kron")
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, copy=None, ndmin=rank), np.array(b, copy=None, ndmin=rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape([a.shape[k] * b.shape[k] for k in range(rank)]) if rank else blocks


@implements("numpy.trace", "ndarray.trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


@implements("numpy.cross")
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    """Vectors of 2 elements, which NumPy deprecates, raise `ValueError` unless the signature gives both that length."""
    u, v = np.moveaxis(a, axisa if axis is None else axis, -1), np.moveaxis(b, axisb if axis is None else axis, -1)
    dtype = np.result_type(u, v)
    if is_constant((u.shape[-1], v.shape[-1])) and u.shape[-1] == v.shape[-1] == 2:
        return np.asarray(u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0], dtype)
    if not (2 <= u.shape[-1] <= 3 and 2 <= v.shape[-1] <= 3):
        raise ValueError("incompatible dimensions for cross product\n(dimension must be 2 or 3)")
    if u.shape[-1] != 3 or v.shape[-1] != 3:
        give_up(ValueError, "a kernel takes cross products only of vectors of 3 elements")
    result = np.empty((*np.broadcast_shapes(u.shape[:-1], v.shape[:-1]), 3), dtype)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = u[..., j] * v[..., k] - u[..., k] * v[..., j]
    return np.moveaxis(result, -1, axisc if axis is None else axis)
