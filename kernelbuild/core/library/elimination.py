"""Gaussian elimination and Cholesky's method for one matrix: a row at a time, or in blocks if it is large.

The blocked forms do most of their work in matrix products. They take each element's terms in the order that the plain
elimination does, so a repeated row still cancels exactly.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import calls_out, is_constant, outlined

_BLOCKED_FROM = 24
"""The least order for which blocks pay. A GPU gives each matrix to one thread, so there they never do."""


def magnitude(x: Any) -> Any:
    """What LAPACK chooses a pivot by."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def _alone(function: Any, *args: Any) -> Any:
    """Only the products have work enough for threads."""
    return outlined(function, *args, threads=False)


def _shared(function: Any, *matrices: Any) -> Any:
    """Matrices of a constant size get code of their own, whose loops can be unrolled."""
    return function(*matrices) if is_constant(matrices[0].shape) else _alone(function, *matrices)


def _block(m: Any) -> Any:
    return 16 if len(m) < 300 else 32


def _blocks(m: Any) -> Any:
    return (len(m) + _block(m) - 1) // _block(m)


def _edges(m: Any, block: Any) -> Any:
    return block * _block(m), min((block + 1) * _block(m), len(m))


def _strip(m: Any, length: Any) -> Any:
    """Room for a block's rows or columns. They start at whole vectors, and do not share the cache's sets."""
    return np.empty((_block(m), length // 16 * 16 + 24), m.dtype)


def eliminate(m: Any) -> Any:
    """Make a matrix upper triangular by row exchanges, in place. It may have more columns than rows.

    It gives the sign of the permutation, or 0 if the matrix is singular. What is left below the diagonal is junk.
    """
    rows, columns = m.shape
    if not calls_out() or rows < _BLOCKED_FROM:
        return _shared(_eliminate, m)
    sign, panel, upper = 1, _strip(m, rows), _strip(m, columns)
    for block in range(_blocks(m)):
        start, stop = _edges(m, block)
        _alone(_take_columns, m, panel, start, rows, start, stop - start)
        sign *= _alone(_eliminate_block, m, panel, upper, start, stop - start)
        if sign == 0:
            return 0
        outlined(_subtract_product, m, panel, upper, stop, rows, stop, stop - start)
    return sign


def substitute(m: Any) -> None:
    """Solve for the further columns of an eliminated matrix, in place."""
    rows, columns = m.shape
    if not calls_out() or rows < _BLOCKED_FROM:
        _shared(_substitute, m)
        return
    panel, solved = _strip(m, rows), _strip(m, columns)
    for block in range(_blocks(m) - 1, -1, -1):
        start, stop = _edges(m, block)
        _alone(_substitute_block, m, solved, start, stop - start)
        _alone(_take_columns, m, panel, 0, start, start, stop - start)
        outlined(_subtract_product, m, panel, solved, 0, start, rows, stop - start)


def factorise(a: Any, lower: Any) -> Any:
    """Cholesky's factor, into C-ordered zeros. It gives 0 if the matrix is not positive definite, and otherwise 1."""
    rows = len(a)
    if not calls_out() or rows < _BLOCKED_FROM:
        return _shared(_factorise, a, lower)
    panel = _strip(lower, rows)
    for i in range(rows):
        lower[i, : i + 1] = a[i, : i + 1]
    for block in range(_blocks(a)):
        start, stop = _edges(a, block)
        outlined(_take_updated_columns, lower, panel, start, stop - start)
        if _alone(_factorise_block, lower, panel, start, stop - start) == 0:
            return 0
    return 1


def _eliminate(m: Any) -> Any:
    rows, columns = m.shape
    sign = 1
    for k in range(rows):
        best = k
        for i in range(k + 1, rows):
            if magnitude(m[i, k]) > magnitude(m[best, k]):
                best = i
        if m[best, k] == 0:
            return 0
        if best != k:
            sign = -sign
            for j in range(k, columns):
                m[k, j], m[best, j] = m[best, j], m[k, j]
        for i in range(k + 1, rows):
            factor = m[i, k] / m[k, k]
            for j in range(k + 1, columns):
                m[i, j] -= factor * m[k, j]
    return sign


def _substitute(m: Any) -> None:
    rows, columns = m.shape
    for k in range(rows - 1, -1, -1):
        for j in range(rows, columns):
            m[k, j] /= m[k, k]
        for i in range(k):
            factor = m[i, k]
            for j in range(rows, columns):
                m[i, j] -= factor * m[k, j]


def _factorise(a: Any, lower: Any) -> Any:
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - lower[i, :j] @ lower[j, :j].conj()
            if j < i:
                lower[i, j] = rest / lower[j, j].real
            elif rest.real <= 0:
                return 0
            else:
                lower[i, i] = np.sqrt(rest.real)
    return 1


# The pieces of the blocked forms. `panel` holds a block's columns as rows, so that vectors run along them, and `upper`
# or `solved` holds its rows. Along their length, all are indexed as the matrix is. `max(x, 0)` shows that an index does
# not count from the end.


def _take_columns(m: Any, panel: Any, top: Any, bottom: Any, left: Any, depth: Any) -> None:
    top, left = max(top, 0), max(left, 0)
    for part in range((bottom - top + 15) // 16):
        for k in range(depth):
            for i in range(top + part * 16, min(top + part * 16 + 16, bottom)):
                panel[k, i] = m[i, left + k]


def _subtract_product(m: Any, panel: Any, upper: Any, top: Any, bottom: Any, left: Any, depth: Any) -> None:
    for i in range(max(top, 0), min(bottom, len(m))):
        for j in range(max(left, 0), m.shape[1]):
            rest = m[i, j]
            for k in range(min(depth, len(panel))):
                rest -= panel[k, i] * upper[k, j]
            m[i, j] = rest


def _take_updated_columns(lower: Any, panel: Any, start: Any, depth: Any) -> None:
    """A block's columns, less what all the earlier ones add to them."""
    start = min(max(start, 0), len(lower))
    for i in range(start, len(lower)):
        for k in range(min(depth, len(panel))):
            rest = lower[i, start + k]
            for j in range(start):
                rest -= lower[i, j] * lower[start + k, j].conjugate()
            panel[k, i] = rest


def _eliminate_block(m: Any, panel: Any, upper: Any, start: Any, depth: Any) -> Any:
    (rows, columns), start, depth = m.shape, max(start, 0), max(depth, 0)
    sign, stop = 1, start + depth
    for k in range(depth):
        best = _updated_pivot(panel, k, start, rows)
        pivot = panel[k, best]
        if pivot == 0:
            return 0
        if best != start + k:
            sign = -sign
            for j in range(depth):
                panel[j, start + k], panel[j, best] = panel[j, best], panel[j, start + k]
            for j in range(stop, columns):
                m[start + k, j], m[best, j] = m[best, j], m[start + k, j]
        for i in range(start + k + 1, rows):
            panel[k, i] /= pivot
    for i in range(depth):
        for k in range(i, depth):
            m[start + i, start + k] = panel[k, start + i]
        for k in range(i):
            factor = panel[k, start + i]
            for j in range(stop, columns):
                m[start + i, j] -= factor * upper[k, j]
        for j in range(stop, columns):
            upper[i, j] = m[start + i, j]
    return sign


def _updated_pivot(panel: Any, k: Any, start: Any, rows: Any) -> Any:
    """Apply a block's earlier columns to one, and find the row of its pivot."""
    for j in range(k):
        factor = panel[k, start + j]
        for i in range(start + j + 1, start + k):
            panel[k, i] -= panel[j, i] * factor
    for j in range(k):
        factor = panel[k, start + j]
        for i in range(start + k, rows):
            panel[k, i] -= panel[j, i] * factor
    best, largest = start + k, magnitude(panel[k, start + k])
    for i in range(start + k + 1, rows):
        if magnitude(panel[k, i]) > largest:
            best, largest = i, magnitude(panel[k, i])
    return max(best, 0)


def _substitute_block(m: Any, solved: Any, start: Any, depth: Any) -> None:
    (rows, columns), start = m.shape, max(start, 0)
    for i in range(depth - 1, -1, -1):
        for k in range(i + 1, depth):
            factor = m[start + i, start + k]
            for j in range(rows, columns):
                m[start + i, j] -= factor * solved[k, j]
        pivot = m[start + i, start + i]
        for j in range(rows, columns):
            solved[i, j] = m[start + i, j] = m[start + i, j] / pivot


def _factorise_block(lower: Any, panel: Any, start: Any, depth: Any) -> Any:
    rows, start = len(lower), max(start, 0)
    for k in range(depth):
        for j in range(k):
            factor = panel[j, start + k].conjugate()
            for i in range(start + k, rows):
                panel[k, i] -= panel[j, i] * factor
        if panel[k, start + k].real <= 0:
            return 0
        root = np.sqrt(panel[k, start + k].real)
        panel[k, start + k] = root
        for i in range(start + k + 1, rows):
            panel[k, i] *= 1 / root
    for i in range(start, rows):
        for k in range(min(depth, i - start + 1)):
            lower[i, start + k] = panel[k, i]
    return 1
