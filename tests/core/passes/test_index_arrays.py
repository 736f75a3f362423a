"""Indices that are computed from `arange`, and padding, take no array of their own."""

import numpy as np
import pytest

from kernelbuild.core.ir import Allocate
from kernelbuild.core.ir.walk import expressions, reductions, statements

X = np.sin(np.arange(7.0))
CALLS = [(X, 7), (X, 6), (X, 8), (X, 0), (X[:0], 0), (X[:0], 2), (X[:1], 1), (X[::2], 3)]


def neighbours(x, n):
    i = np.arange(len(x))
    return x[(i + 1) % len(x)] - x[i - 1]


def ahead(x, n):
    return x[np.arange(n) + 1]


def backwards(x, n):
    return np.take(x, -2 * np.arange(len(x) // 2 + 1) - 1)


def wraps_around(x, n):
    return x[np.arange(n) * 2**62 * 4]


def padded(x, n):
    edges, ring = np.pad(x, 2, mode="edge"), np.pad(x, 1, mode="wrap")
    return edges[4:] - edges[:-4] + ring[2:] * ring[:-2]


@pytest.mark.parametrize("function", [neighbours, ahead, backwards, wraps_around, padded])
def test_only_the_result_is_allocated(function, staged):
    code = staged(function, "f64[:], int", "rangeify", *CALLS)
    assert sum(isinstance(stmt, Allocate) for stmt in statements(code.body)) == 1
    assert function is wraps_around or not reductions(*expressions(code.body))
