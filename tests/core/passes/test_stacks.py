"""A stack of products that share an operand is one product, whatever its strides."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.ir import For, If
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same

A, B = np.sin(np.arange(90.0)).reshape(3, 5, 6), np.cos(np.arange(24.0)).reshape(6, 4)
CALLS = [(A, B), (A[::-1, 1:4], B), (A.transpose(1, 0, 2), B), (A[:0], B), (A[:, :0], B), (A[:, :1], B), (A, B[:5])]


def single_rows(a, b):
    return a[:, :, None, :] @ b


def named_axes(a, b):
    return np.maximum(np.einsum("ijk,kl->jil", a, b), 0)


def loops(a, b):
    c = np.zeros((len(a), a.shape[1], b.shape[1]))
    for h in range(1, len(a)):
        for i in range(1, a.shape[1]):
            for j in range(b.shape[1]):
                for k in range(a.shape[2]):
                    c[h, i, j] += a[h, i, k] * b[k, j]
    return c


def into_one(a, b):
    c = np.zeros((a.shape[1], b.shape[1]))
    for h in range(len(a)):
        c[:] = c * 0.5 + a[h] @ b
    return c


def depth(body):
    return max((1 + depth(stmt.body) for stmt in body if isinstance(stmt, For)), default=0)


@pytest.mark.parametrize("function", [single_rows, named_axes, loops, into_one])
def test_independent_products_are_folded(function, staged):
    code = staged(function, "f64[:, :, :], f64[:, :]", "reorder", *CALLS)
    deepest = max(depth(stmt.then) for stmt in statements(code.body) if isinstance(stmt, If))
    assert deepest == (4 if function is into_one else 3)


def test_every_row_finds_its_place():
    compiled = kernelbuild.compile(single_rows, "f64[:, :, :], f64[:, :]")
    for length in (1, 3, 49, 107):
        assert_same(single_rows, compiled, np.sin(np.arange(300.0 * length * 6)).reshape(300, length, 6), np.tile(B, 9))
