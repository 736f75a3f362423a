"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import stack_of
from kernelbuild.core.library.intrinsics import build, calls_out, ordered, reduce
from kernelbuild.core.library.registry import implements


def sum_of_products(shape: Any, pair: Any, dtype: Any, tiled: Any) -> Any:
    """The sum over a shape of the product of the two numbers that `pair(*index)` gives.

    Where the sums are `tiled`, a complex one is four real ones, as in a BLAS: each term is then one fused operation.
    """
    wide = np.float32 if dtype == np.float16 else dtype

    def total(left: Any, right: Any) -> Any:
        return reduce("add", shape, lambda *k: left(pair(*k)[0].astype(wide)) * right(pair(*k)[1].astype(wide)))

    if dtype.kind != "c" or not tiled or not calls_out():
        return total(_whole, _whole)
    real, imag = np.real, np.imag
    return complex(total(real, real) - total(imag, imag), total(real, imag) + total(imag, real))


def _whole(x: Any) -> Any:
    return x


@implements("numpy.matmul")
def matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    depth, other = a.shape[-1], b.shape[-2 if b.ndim > 1 else 0]
    if depth != other:
        raise ValueError(
            f"matmul: Input operand 1 has a mismatch in its core dimension 0 (size {other} is different from {depth})"
        )
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    stacks = stack_of(a), stack_of(b)
    a, b = np.broadcast_to(a, (*batch, *rows, depth)), np.broadcast_to(b, batch + b.shape[-2:])
    dtype = np.result_type(a, b)

    def element(*index: Any) -> Any:
        place, row, column = index[: len(batch)], index[: len(batch + rows)], index[len(batch + rows) :]
        return sum_of_products(depth, lambda k: (a[(*row, k)], b[(*place, k, *column)]), dtype, rows and columns)

    if out is None and not batch + rows + columns:
        return element().astype(dtype)
    result = build(batch + rows + columns, dtype, element)
    if out is None:
        return ordered(result, *stacks, core=len(rows + columns))
    if out.shape[out.ndim - len(rows + columns) :] != rows + columns:
        raise ValueError("matmul: Output operand 0 has a mismatch in its core dimensions")
    return np.logical_or(result, False, out=out) if dtype.kind == "b" else np.positive(result, out=out)


@implements("numpy.dot", "ndarray.dot")
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim == 1 or b.ndim <= 2:
        return ordered(a @ b)
    return ordered(a[(...,) + (None,) * (b.ndim - 1) + (slice(None),)] @ b)[..., 0, :]
