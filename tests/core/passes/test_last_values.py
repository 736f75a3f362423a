"""A variable that outlives its loop has Python's value, and does not tie the iterations of an outer loop together."""

import numpy as np
import pytest

from kernelbuild.core.ir import Exit, For
from kernelbuild.core.ir.walk import statements

A = np.sin(np.arange(20.0)).reshape(5, 4)
CALLS = [(A, 4), (A, 1), (A, 0), (A, 5), (A[:0], 3), (A[:, ::2], 2), (A * np.nan, 3)]


def counter(a, trips):
    out = np.empty(len(a), np.int64)
    for i in range(len(a)):
        for k in range(trips):
            if a[i, k] < 0:
                break
        out[i] = k
    return out


def otherwise(a, trips):
    for i in range(len(a)):
        for k in range(trips):
            if a[i, k] < 0:
                break
        else:
            k = -1
        a[i, 0] = k


def last_value(a, trips):
    for i in range(len(a)):
        for k in range(trips):
            value = a[i, k] * 2
            a[i, k] = value + 1
    return i, k, value


def stale(a, trips):
    found = -1.0
    for i in range(len(a)):
        for k in range(trips):
            if a[i, k] > 0.8:
                break
            found = a[i, k]
        a[i, 0] = found


def ragged(a, trips):
    k = 7
    for i in range(len(a)):
        for k in range(trips - i):
            a[i, k] += 1
        a[i, 0] = k


def escape(a, trips):
    x, steps = a[:, 0].copy(), np.zeros(len(a), np.int64)
    for step in range(trips * 3):
        inside = x < 2
        steps[inside] = step
        x[inside] = x[inside] * 2 + 0.5
    return x, steps


def revived(a, trips):
    x = a[:, 0].copy()
    for step in range(trips):
        x[x < step] += 0.75
    return x


def optimised(staged, function, stage):
    return list(statements(staged(function, "f64[:, :], int", stage, *CALLS).body))


@pytest.mark.parametrize("function", [counter, otherwise, last_value, stale, ragged])
def test_rows_are_shared_unless_one_needs_the_variable_of_another(function, staged):
    loops = [stmt for stmt in optimised(staged, function, "schedule") if isinstance(stmt, For) and stmt.is_threaded]
    assert any(loop.var.name.startswith("i") for loop in loops) == (function not in (stale, ragged))


@pytest.mark.parametrize("function", [escape, revived])
def test_masked_steps_stop_only_if_the_mask_stays_false(function, staged):
    assert any(isinstance(stmt, Exit) for stmt in optimised(staged, function, "fuse")) == (function is escape)
