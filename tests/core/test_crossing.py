"""Loops that walk along one array and across another: squares turned in registers, and fallback paths in tiles."""

import numpy as np
import pytest
from compiling import WIDE, program_of

import kernelbuild
from kernelbuild.core.ir import Op
from kernelbuild.core.ir.storage import Place
from kernelbuild.core.ir.walk import nodes, operands, statements
from kernelbuild.testing import assert_same, interpreted

SHAPES = [(0, 9), (3, 40), (8, 8), (9, 7), (17, 33), (150, 259)]
SLOW = ("float64", "int16", "uint8", "bool")


def turned(a):
    return a.T.copy()


@pytest.mark.parametrize("dtype", ["float32", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_a_transposed_copy(dtype):
    compiled = kernelbuild.compile(turned, f"{dtype}[:, ::1]")
    for shape in SHAPES:
        a = np.random.default_rng(0).integers(-100, 100, shape).clip(0).astype(dtype)
        assert_same(turned, compiled, a)
        assert_same(turned, compiled, a[::-2, 1:])


def symmetrised(out, a):
    out += a.T


@pytest.mark.parametrize(
    ("function", "signature", "has_squares"),
    [(turned, "f64[:, ::1]", True), (symmetrised, "f64[:, ::1], f64[:, ::1]", False)],
)
def test_squares_overlap_only_where_that_is_harmless(function, signature, has_squares):
    [kernels] = program_of(function, signature, WIDE).kernels.values()
    found = nodes(*(x for kernel in kernels for stmt in statements(kernel.body) for x in operands(stmt)))
    assert any(isinstance(node, Op) and node.name == "shuffle" for node in found) == has_squares


def blend(a, b):
    return a + b


def test_light_work_on_mixed_orders_copies_nothing(monkeypatch):
    shapes, new = [], Place.new
    monkeypatch.setattr(Place, "new", lambda dtype, shape: shapes.append(tuple(shape)) or new(dtype, shape))
    a = np.arange(66.0 * 70).reshape(66, 70)
    assert_same(blend, interpreted(blend, "f64[:, :], f64[:, :]", stage="split"), a, np.asfortranarray(-2 * a))
    assert shapes == [a.shape]


def extremes(a):
    return a.argmax(), a.argmin()


def test_the_first_extreme_of_a_matrix_in_fortrans_order():
    stepped, random = interpreted(extremes, "f64[::1, :]"), np.random.default_rng(0)
    for values in ([0.0, 1.0], [0.0, -0.0], [1, 2, 3, 4, 5, 6, np.nan], [np.inf, -np.inf, *range(9)]):
        for shape in ((1, 1), (4, 5), (6, 3)):
            assert_same(extremes, stepped, np.asfortranarray(random.choice(values, shape)))
