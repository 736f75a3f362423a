"""A sum down columns is as accurate as NumPy's is at its best, in whatever order the elements lie."""

import numpy as np
import pytest

import kernelbuild

COLUMNS = np.array([0, 2])


def spreads(x):
    stacked = x.reshape(-1, 4, x.shape[1])
    return x.std(axis=0), x[:, COLUMNS].std(axis=0), stacked.mean(axis=(0, 1)), (x * 1j).mean(axis=0).imag


@pytest.fixture(scope="module")
def compiled():
    return kernelbuild.compile(spreads, "f32[:, :]", math="strict")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(2_000_000, 3), (132, 40), (300_000, 17)])
def test_the_error_does_not_grow_with_the_rows(compiled, shape, order):
    x = (np.random.default_rng(0).random(shape) + 100).astype(np.float32, order)
    for ours, exact in zip(compiled(x), spreads(x.astype(np.float64)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=2e-6)


def test_an_infinite_sum_stays_infinite(compiled):
    x = np.ones((1000, 3), np.float32)
    x[5, 0], x[700, 1] = np.inf, -np.inf
    assert compiled(x)[2].tolist() == [np.inf, -np.inf, 1.0]
