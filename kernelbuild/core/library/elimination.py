"""Gaussian elimination and Cholesky's method for one matrix: a row at a time, or in blocks if it is large.

The blocked forms do most of their work in matrix products. They take each element's terms in the order that the plain
elimination does, so a repeated row of real numbers still cancels exactly.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import build, calls_out, is_constant, outlined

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
    return 16 * min(max(len(m) // (16 * m.itemsize), 1), 32 // m.itemsize)


def _blocks(m: Any) -> Any:
    return (len(m) + _block(m) - 1) // _block(m)


def _edges(m: Any, block: Any) -> Any:
    return block * _block(m), min((block + 1) * _block(m), len(m))


def _strip(m: Any, lines: Any, length: Any) -> Any:
    """Room for some rows or columns. They start at whole vectors, and do not share the cache's sets.

    The real and the imaginary parts lie apart, so that vectors need no shuffles.
    """
    shape = lines, length // 16 * 16 + 24
    return np.empty((2, *shape) if m.dtype.kind == "c" else shape, m.real.dtype)


def _at(strip: Any, line: Any, i: Any) -> Any:
    return strip[line, i] if strip.ndim == 2 else np.complex128(complex(strip[0, line, i], strip[1, line, i]))


def _put(strip: Any, line: Any, i: Any, value: Any) -> None:
    if strip.ndim == 2:
        strip[line, i] = value
    else:
        strip[0, line, i], strip[1, line, i] = value.real, value.imag


def _is_small(m: Any) -> Any:
    return not calls_out() or len(m) < _BLOCKED_FROM


def eliminate(m: Any) -> Any:
    """Make a matrix upper triangular by row exchanges, in place. It may have more columns than rows.

    It gives the sign of the permutation, or 0 if the matrix is singular. What is left below the diagonal is junk.
    """
    if _is_small(m):
        return _shared(_eliminate, m)
    return _eliminate_blocks(m, np.arange(len(m)), m.shape[1])


def _eliminate_blocks(m: Any, origins: Any, given: Any) -> Any:
    """`origins` is exchanged with the rows. Past the `given` columns, zeros become the inverse of the lower factor."""
    rows, columns = m.shape
    sign, panel, upper, line = 1, _strip(m, _block(m), rows), _strip(m, _block(m), columns), _strip(m, 1, columns)
    for block in range(_blocks(m)):
        start, stop = _edges(m, block)
        right = min(given + stop, columns)
        _alone(_take_columns, m, panel, start, rows, start, stop - start)
        sign *= _alone(_eliminate_block, m, panel, line, origins, start, stop - start, min(given + start, columns))
        if sign == 0:
            return 0
        _alone(_finish_rows, m, panel, upper, line, start, stop - start, given, right)
        outlined(_subtract_product, m, panel, upper, stop, rows, stop, right, stop - start)
    return sign


def invert(a: Any, result: Any, dtype: Any) -> Any:
    """It works in `dtype`, and gives 0 if the matrix is singular."""
    n = len(a)
    m = np.zeros((n, 2 * n), dtype)
    m[:, :n] = a
    if _is_small(m):
        for i in range(n):
            m[i, n + i] = 1
        if _shared(_eliminate, m) == 0:
            return 0
        _shared(_substitute, m)
        result[...] = m[:, n:]
        return 1
    # The identity is exchanged last, by columns. It stays a triangle until then, which saves a quarter of the work.
    origins, places = np.arange(n), np.empty(n, np.intp)
    if _eliminate_blocks(m, origins, n) == 0:
        return 0
    _substitute_blocks(m)
    places[origins] = np.arange(n, 2 * n)
    result[...] = build((n, n), dtype, lambda i, j: m[i, places[j]])
    return 1


def substitute(m: Any) -> None:
    """Solve for the further columns of an eliminated matrix, in place."""
    if _is_small(m):
        _shared(_substitute, m)
    else:
        _substitute_blocks(m)


def _substitute_blocks(m: Any) -> None:
    rows, columns = m.shape
    panel, solved, line = _strip(m, _block(m), rows), _strip(m, _block(m), columns), _strip(m, 1, columns)
    for block in range(_blocks(m) - 1, -1, -1):
        start, stop = _edges(m, block)
        _alone(_take_columns, m, panel, 0, stop, start, stop - start)
        _alone(_substitute_block, m, panel, solved, line, start, stop - start)
        outlined(_subtract_product, m, panel, solved, 0, start, rows, columns, stop - start)


def factorise(a: Any, lower: Any) -> Any:
    """Cholesky's factor, into C-ordered zeros. It gives 0 if the matrix is not positive definite, and otherwise 1."""
    rows = len(a)
    if _is_small(a):
        return _shared(_factorise, a, lower)
    panel, line = _strip(lower, _block(a), rows), _strip(lower, 1, rows)
    for i in range(rows):
        lower[i, : i + 1] = a[i, : i + 1]
    for block in range(_blocks(a)):
        start, stop = _edges(a, block)
        outlined(_take_updated_columns, lower, panel, start, stop - start)
        if _alone(_factorise_block, lower, panel, line, start, stop - start) == 0:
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
# or `solved` holds its rows. `line` is the one being worked on. Along their length, all are indexed as the matrix is.
# `max(x, 0)` shows that an index does not count from the end.


def _take_columns(m: Any, panel: Any, top: Any, bottom: Any, left: Any, depth: Any) -> None:
    top, left = max(top, 0), max(left, 0)
    for part in range((bottom - top + 15) // 16):
        for k in range(depth):
            for i in range(top + part * 16, min(top + part * 16 + 16, bottom)):
                _put(panel, k, i, m[i, left + k])


def _less(rest: Any, x: Any, y: Any) -> Any:
    """`rest - x * y`, in fused operations alone."""
    if rest.dtype.kind != "c":
        return rest - x * y
    real, imag = rest.real - x.real * y.real + x.imag * y.imag, rest.imag - x.real * y.imag - x.imag * y.real
    return rest.dtype.type(complex(real, imag))


def _over(x: Any, pivot: Any) -> Any:
    """Complex division branches, so a loop should do it only once."""
    return x * (1 / pivot) if x.dtype.kind == "c" else x / pivot


def _subtract_product(m: Any, panel: Any, upper: Any, top: Any, bottom: Any, left: Any, right: Any, depth: Any) -> None:
    for i in range(max(top, 0), min(bottom, len(m))):
        for j in range(max(left, 0), min(right, m.shape[1])):
            rest = m[i, j]
            for k in range(min(depth, panel.shape[-2])):
                rest = _less(rest, _at(panel, k, i), _at(upper, k, j))
            m[i, j] = rest


def _take_updated_columns(lower: Any, panel: Any, start: Any, depth: Any) -> None:
    """A block's columns, less what all the earlier ones add to them."""
    start = min(max(start, 0), len(lower))
    for i in range(start, len(lower)):
        for k in range(min(depth, panel.shape[-2])):
            rest = lower[i, start + k]
            for j in range(start):
                rest = _less(rest, lower[i, j], lower[start + k, j].conjugate())
            _put(panel, k, i, rest)


def _subtract_lines(line: Any, strip: Any, first: Any, last: Any, factor: Any, start: Any, stop: Any) -> None:
    """Take `factor(k)` times each of some lines of a strip from `line`."""
    for k in range(first, last):
        for i in range(start, stop):
            _put(line, 0, i, _less(_at(line, 0, i), _at(strip, k, i), factor(k)))


def _eliminate_block(m: Any, panel: Any, line: Any, origins: Any, start: Any, depth: Any, right: Any) -> Any:
    """Factorise the panel, and exchange the rows beside it as far as the column `right`."""
    rows, start, depth = len(m), max(start, 0), max(depth, 0)
    sign = 1
    for k in range(depth):
        here, best = start + k, _updated_pivot(panel, line, k, start, rows)
        pivot = _at(line, 0, best)
        if pivot == 0:
            return 0
        if best != here:
            sign = -sign
            _put(line, 0, best, _at(line, 0, here))
            origins[here], origins[best] = origins[best], origins[here]
            for j in range(depth):
                displaced = _at(panel, j, here)
                _put(panel, j, here, _at(panel, j, best))
                _put(panel, j, best, displaced)
            for j in range(start + depth, right):
                m[here, j], m[best, j] = m[best, j], m[here, j]
        _put(panel, k, here, pivot)
        for i in range(here + 1, rows):
            _put(panel, k, i, _over(_at(line, 0, i), pivot))
    return sign


def _updated_pivot(panel: Any, line: Any, k: Any, start: Any, rows: Any) -> Any:
    """Apply a block's earlier columns to one, and find the row of its pivot."""
    here = start + k
    for j in range(k):
        factor = _at(panel, k, start + j)
        for i in range(start + j + 1, here):
            _put(panel, k, i, _less(_at(panel, k, i), _at(panel, j, i), factor))
    for i in range(here, rows):
        _put(line, 0, i, _at(panel, k, i))
    _subtract_lines(line, panel, 0, k, lambda j: _at(panel, k, start + j), here, rows)
    best, largest = here, magnitude(_at(line, 0, here))
    for i in range(here + 1, rows):
        if magnitude(_at(line, 0, i)) > largest:
            best, largest = i, magnitude(_at(line, 0, i))
    return max(best, 0)


def _updated_row(
    m: Any, panel: Any, strip: Any, line: Any, row: Any, first: Any, last: Any, left: Any, right: Any
) -> None:
    """Some of a row of the matrix, less what some lines of a strip add to it."""
    for j in range(left, right):
        _put(line, 0, j, m[row, j])
    _subtract_lines(line, strip, first, last, lambda k: _at(panel, k, row), left, right)


def _finish_rows(m: Any, panel: Any, upper: Any, line: Any, start: Any, depth: Any, given: Any, right: Any) -> None:
    """Put a block's own rows of the upper factor in the matrix, and in `upper`."""
    start, depth, given = max(start, 0), max(depth, 0), max(given, 0)
    for i in range(depth):
        if given < m.shape[1]:
            m[start + i, given + start + i] = 1
        for k in range(i, depth):
            m[start + i, start + k] = _at(panel, k, start + i)
        _updated_row(m, panel, upper, line, start + i, 0, i, start + depth, right)
        for j in range(start + depth, right):
            m[start + i, j] = value = _at(line, 0, j)
            _put(upper, i, j, value)


def _substitute_block(m: Any, panel: Any, solved: Any, line: Any, start: Any, depth: Any) -> None:
    (rows, columns), start = m.shape, max(start, 0)
    for i in range(depth - 1, -1, -1):
        _updated_row(m, panel, solved, line, start + i, i + 1, depth, rows, columns)
        pivot = _at(panel, i, start + i)
        for j in range(rows, columns):
            m[start + i, j] = value = _over(_at(line, 0, j), pivot)
            _put(solved, i, j, value)


def _factorise_block(lower: Any, panel: Any, line: Any, start: Any, depth: Any) -> Any:
    rows, start = len(lower), max(start, 0)
    for k in range(depth):
        if _factorise_column(panel, line, k, start + k, rows) == 0:
            return 0
    for i in range(start, rows):
        for k in range(min(depth, i - start + 1)):
            lower[i, start + k] = _at(panel, k, i)
    return 1


def _factorise_column(panel: Any, line: Any, k: Any, here: Any, rows: Any) -> Any:
    for i in range(here, rows):
        _put(line, 0, i, _at(panel, k, i))
    _subtract_lines(line, panel, 0, k, lambda j: _at(panel, j, here).conjugate(), here, rows)
    square = _at(line, 0, here).real
    if square <= 0:
        return 0
    _put(panel, k, here, np.sqrt(square))
    scale = 1 / np.sqrt(square)
    for i in range(here + 1, rows):
        _put(panel, k, i, _at(line, 0, i) * scale)
    return 1
