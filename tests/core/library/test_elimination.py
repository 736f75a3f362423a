"""Factorisations agree with NumPy on both sides of each change of method and each edge of a block."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same

RANDOM = np.random.default_rng(0)
ORDERS = (0, 1, 5, 23, 24, 31, 32, 33, 70, 301)


def factorised(a, b, method):
    if method == 0:
        return np.linalg.solve(a, b)
    if method == 1:
        return np.linalg.inv(a)
    if method == 2:
        sign, logarithm = np.linalg.slogdet(a)
        return np.full((1, 1), sign * np.exp(logarithm / max(len(a), 1)))
    return np.linalg.cholesky(a, upper=method == 4)


@pytest.fixture(scope="module", params=["f64", pytest.param("c128", marks=pytest.mark.slow)])
def built(request):
    def normal(*shape):
        a = RANDOM.normal(size=shape)
        return a + 1j * RANDOM.normal(size=shape) if request.param == "c128" else a

    return kernelbuild.compile(factorised, f"{request.param}[:, :], {request.param}[:, :], int"), normal


@pytest.mark.parametrize("order", ORDERS)
def test_results_agree(built, order):
    native, normal = built
    rotation = np.linalg.qr(normal(order, order)).Q
    a = rotation * RANDOM.uniform(1, 2, order)
    for width in (0, 1, 19):
        assert_same(factorised, native, a, normal(order, width), 0)
    for method in (1, 2):
        assert_same(factorised, native, a, a, method)
        assert_same(factorised, native, a.T, a, method)
    # The triangle that is not asked for is never read.
    definite = a @ a.conj().T + np.triu(np.full(a.shape, np.nan), 1)
    assert_same(factorised, native, definite, a, 3)
    assert_same(factorised, native, definite.T, a, 4)


@pytest.mark.parametrize("place", [0, 17, 49])
def test_failures_are_found_in_any_block(built, place):
    native, normal = built
    singular, indefinite = normal(50, 50), np.eye(50) + normal(50, 50) / 100
    singular[:, place], indefinite[place, place] = 0, -1
    for method in range(3):
        assert_same(factorised, native, singular, singular, method)
    assert_same(factorised, native, indefinite, singular, 3)


def test_the_bits_do_not_depend_on_threads(built, same_on_any_threads):
    native, normal = built
    a = normal(400, 400) + 60 * np.eye(400)
    for method in range(4):
        same_on_any_threads(native, a, a, method)


@pytest.mark.slow
def test_a_repeated_row_of_reals_cancels_exactly():
    a = RANDOM.normal(size=(70, 70))
    a[61] = a[3]
    assert kernelbuild.compile(lambda a: np.linalg.det(a), "f64[:, :]")(a) == 0
