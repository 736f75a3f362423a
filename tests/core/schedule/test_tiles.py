"""Products give exact results at every edge of their tiles, slabs and paths. Whole numbers make any order exact."""

import itertools

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.testing import assert_same, interpreted

RANDOM = np.random.default_rng(0)


def whole(shape, dtype=np.float64):
    a = RANDOM.integers(-5, 6, shape).astype(dtype)
    return a + 1j * RANDOM.integers(-5, 6, shape).astype(dtype) if a.dtype.kind == "c" else a


def both_ways(a, b, turned):
    return a @ b, a @ turned.T


def two_axes(a, b):
    return np.tensordot(a, b, axes=((2, 1), (0, 1)))


SHAPES = [
    *itertools.product((0, 1, 2, 3, 6, 7, 17, 100), (0, 1, 5, 65), (1, 3, 4, 8, 13, 16, 47)),
    *itertools.product((1, 2, 5, 16, 25), (129, 300, 1025), (2, 9, 259)),
]
OTHER_DTYPES = {"f32": np.float32, "c64": np.complex64, "c128": np.complex128, "i32": np.int32, "i8": np.int8}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("f64", np.float64), *(pytest.param(*item, marks=pytest.mark.slow) for item in OTHER_DTYPES.items())],
)
def test_matrices_of_any_shape(name, dtype, same_on_any_threads):
    native = kernelbuild.compile(both_ways, ", ".join([f"{name}[:, :]"] * 3))
    for n, k, m in SHAPES:
        a, b, turned = whole((n, k), dtype), whole((k, m), dtype), whole((m, k), dtype)
        assert_same(both_ways, native, a, b, turned, rtol=0)
        assert_same(both_ways, native, np.asfortranarray(a), turned.T, b.T, rtol=0)
    for n in (3, 16, 40):
        shapes = (n, 700), (700, 601), (601, 700)
        same_on_any_threads(native, *(RANDOM.normal(0, 9, shape).astype(dtype) for shape in shapes))


def test_sums_over_two_axes():
    native = kernelbuild.compile(two_axes, "f64[:, :, :], f64[:, :, :]")
    terms = (0, 3), (3, 0), (3, 5), (2, 600), (600, 2), (37, 41)
    for n, (k, inner), m in itertools.product((1, 7, 30), terms, (3, 21)):
        assert_same(two_axes, native, whole((n, k, inner)), whole((inner, k, m)), rtol=0)


def nearly_symmetric(a, w):
    return a @ a.T / 2, a @ a.T + w, (a * w[:, None]) @ a.T, a @ a[::-1].T, a[1:] @ a[:-1].T, a @ a[:3].T


def test_only_symmetric_products_are_mirrored():
    with lowered({"halve-symmetric-products.columns": 1, "halve-symmetric-products.cycles": 0}):
        compiled = interpreted(nearly_symmetric, "f64[:, ::1], f64[::1]", stage="schedule")
    for n in (0, 1, 2, 7):
        assert_same(nearly_symmetric, compiled, whole((n, 3)), whole(n), rtol=0)
