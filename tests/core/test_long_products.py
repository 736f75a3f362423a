"""The error of an f32 product does not grow with the length of its sums."""

import numpy as np
import pytest

import kernelbuild

RANDOM = np.random.default_rng(0)
slow = pytest.mark.slow


def product(a, b):
    return a @ b


def gram(x):
    return x.T @ x


def over_two_axes(a, b):
    return np.einsum("ijk,jkl->il", a, b)


def check(plain, native, *arguments):
    exact = plain(*(x.astype(np.result_type(x, np.float64)) for x in arguments))
    np.testing.assert_allclose(native(*arguments), exact, rtol=5e-6)


def test_products_of_every_form_of_tile(same_on_any_threads):
    native = kernelbuild.compile(product, "f32[:, :], f32[:, :]")
    for rows, terms, columns in (3, 600_000, 3), (2, 70_001, 259), (4, 4097, 259), (40, 8192, 19), (40, 200_003, 17):
        a, b = RANDOM.random((rows, terms), "f4"), RANDOM.random((terms, columns), "f4")
        check(product, native, a, b)
        check(product, native, a, np.asfortranarray(b))
        same_on_any_threads(native, a, b)


@pytest.mark.parametrize(
    ("function", "signature", "shapes"),
    [
        pytest.param(gram, "f32[:, :]", [(1_000_000, 3)], marks=slow),
        pytest.param(gram, "f32[:, :]", [(300_000, 40)], marks=slow),
        pytest.param(gram, "f32[:, 3]", [(1_000_000, 3)], marks=slow),
        pytest.param(product, "f32[:], f32[:, :]", [(1_000_000,), (1_000_000, 9)], marks=slow),
        pytest.param(product, "f32[:], f32[:]", [(3_000_000,), (3_000_000,)], marks=slow),
        pytest.param(over_two_axes, "f32[:, :, :], f32[:, :, :]", [(7, 9001, 70), (9001, 70, 5)], marks=slow),
    ],
)
def test_other_spellings(function, signature, shapes):
    check(function, kernelbuild.compile(function, signature), *(RANDOM.random(shape, "f4") for shape in shapes))
