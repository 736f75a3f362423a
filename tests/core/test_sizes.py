"""An array that cannot exist raises what NumPy raises, whatever the passes make of it."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.ir import Allocate, Check
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same, interpreted


def unused(rows, columns):
    return np.zeros((rows, columns)).shape


def small_items(rows, columns):
    return np.empty((columns, rows), np.uint8).size


def pairs(rows, columns):
    return len(np.empty((rows, columns), complex))


def fused(rows, columns):
    return (np.ones((rows, columns), np.float32) * 2)[-1:, -1:].sum()


def of_a_view(rows, columns):
    return (np.broadcast_to(np.float32(1), (max(rows, 1), 2**20)) + 1)[0, 0]


def shrunk(rows, columns):
    total = 0.0
    for _ in range(2):
        table = np.empty((rows, columns))
        for i in range(min(rows, 2, columns)):
            table[i, 0] = i
            total += float(table[i, 0])
    return total


def growing(rows, columns):
    total = 0
    for length in range(rows - 1, rows + 1):
        total += np.empty((max(length, 0), columns)).ndim
    return total


def in_a_branch(rows, columns):
    if rows > 2**41:
        raise KeyError
    return np.empty((rows, columns)).ndim if columns % 2 else 0


SHAPES = [
    (3, 4),
    (0, 2**50),
    (2**40, 2**40),
    (2**30, 2**20 + 1),
    (2**55, 1),
    (2**56, 0),
    (2**30, 2**50 + 1),
    (-1, 2**62),
]
EDGES = [(2**bits - less, 1) for bits in (59, 60, 61) for less in (0, 1)] + [
    (2**63 - 1, 1),
    (2**62, 2),
    (7, 2**63 // 7),
]


@pytest.mark.parametrize("function", [unused, small_items, pairs, fused, of_a_view, shrunk, growing, in_a_branch])
def test_an_impossible_size_raises(function):
    compiled = interpreted(function, "int, int", stage="linearise")
    for shape in SHAPES + EDGES * (function not in (of_a_view, growing)):
        assert_same(function, compiled, *shape)


def test_an_impossible_size_raises_in_native_code():
    native = kernelbuild.compile(unused, "int, int")
    for shape in SHAPES + EDGES:
        assert_same(unused, native, *shape)


def test_no_loop_of_a_fast_body_tests_a_size(monkeypatch):
    def rows(a, starts, out):
        for i in range(len(out)):
            pairs = a[starts[i] : starts[i + 1], None] * a[i : i + 3]
            out[i] = pairs.sum() + (a[:, None] - a[1:]).max()

    made = []
    monkeypatch.setattr("kernelbuild.testing.interpretation.interpret", lambda code, *_: made.append(code))
    interpreted(rows, "f64[:], i64[:], f64[:]", stage="split")(np.ones(3), np.ones(3, int), np.ones(2))
    fast = [stmt for kernel in made[0].kernels if not kernel.general for stmt in statements(kernel.body)]
    assert fast and not any(isinstance(stmt, Allocate) for stmt in fast)
    assert not any(isinstance(stmt, Check) and stmt.exception == "MemoryError" for stmt in fast)
