"""Arrays that a loop rebinds, swaps or copies stay in fixed buffers, and nothing can tell."""

import numpy as np
import pytest

from kernelbuild.core.ir import Allocate, For, If, View
from kernelbuild.core.ir.walk import statements

X, V = np.sin(np.arange(9.0)), np.cos(np.arange(9.0))
A = np.sin(np.arange(16.0)).reshape(4, 4)


def leapfrog(x, v, steps):
    for _ in range(steps):
        v = v - 0.1 * x
        x = x + 0.1 * v
    return x, v


def together(x, v, steps):
    x = x.copy()
    start = x
    for _ in range(steps):
        x, v = x + 0.1 * v, v - 0.1 * x
    return start, x, v


def written_too(x, v, steps):
    y = x
    for _ in range(steps):
        v += 1
        y = y * v[0]
    return y


def shared(x, v, steps):
    for _ in range(steps):
        x = x + v
        v = x
    v[:1] = 0
    return x


def fast_path(code):
    def inside(body):
        for stmt in body:
            yield from inside(stmt.then) if isinstance(stmt, If) else [stmt]

    return list(inside(code.body))


def rebinds(code):
    return any(isinstance(stmt, View) for stmt in statements(s for s in fast_path(code) if isinstance(s, For)))


@pytest.mark.parametrize("function", [leapfrog, together, written_too, shared])
def test_rebound_arrays(function, staged):
    calls = (X, V, 3), (X, V, 0), (X, X, 2), (X[:1], V, 2), (X, V[:1], 2), (X, V[:2], 1), (X[::-2], V[:5], 2)
    code = staged(function, "f64[:], f64[:], int", "fuse", *calls, (X[:0], V[:0], 2))
    assert rebinds(code) == (function is shared)


def swapped(a, b):
    prev, cur = np.arange(len(b) + 1) * 1.0, np.zeros(len(b) + 1)
    for i in range(len(a)):
        cur[0] = i
        for j in range(len(b)):
            cur[j + 1] = min(prev[j], cur[j]) + a[i] * b[j]
        prev, cur = cur, prev
    return prev, cur


def copied(a, b):
    prev, cur = np.ones(len(b) + 1), np.zeros(len(b) + 1)
    for i in range(len(a)):
        cur[0] += 1
        for j in range(len(b)):
            cur[j + 1] = min(prev[j], cur[j]) + a[i] * b[j]
        prev = cur.copy()
    return prev, cur


def anew(a, b):
    older, prev = np.ones(len(b) + 2), np.zeros(len(b) + 2)
    for i in range(len(a)):
        cur = prev + 1
        for j in range(len(b)):
            cur[j + 1] = max(prev[j + 2], cur[j], older[j]) + a[i] * b[j]
        older, prev = prev, cur
    return prev


def reads_its_fill(a, b):
    prev = np.zeros(len(b) + 1)
    for i in range(len(a)):
        cur = prev + 1
        for j in range(len(b)):
            cur[j + 1] += cur[j] * a[i] + b[j]
        prev = cur
    return prev


@pytest.mark.parametrize("function", [swapped, copied, anew, reads_its_fill])
def test_rolling_rows_become_a_table(function, staged):
    code = staged(function, "f64[:], f64[:]", "schedule", (X, V), (X[:4], V[:1]), (X[:0], V), (X, V[:0]))
    tables = [stmt for stmt in statements(code.body) if isinstance(stmt, Allocate) and len(stmt.shape) == 2]
    assert bool(tables) == (function is not reads_its_fill)


def shortest_paths(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k : k + 1] + d[k : k + 1, :])


def from_first_row(d):
    d -= d[0] * d[-1, -1]


def only_some_rows(d):
    d[d[:, 0] > 0] = -d[d[:, 0] > 0]


@pytest.mark.parametrize("function", [shortest_paths, from_first_row, only_some_rows])
def test_only_the_row_or_column_that_is_read_is_copied(function, staged):
    code = staged(function, "f64[:, :]", "loops", (A,), (A.T,), (A[:3],), (A[:, :3],), (A[:, :1],), (A[:0],))
    assert all(len(stmt.shape) == 1 for stmt in statements(fast_path(code)) if isinstance(stmt, Allocate))
