"""A scatter gives what Python gives into a target of any size."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same


def spread(x, weights, grid):
    for p in range(len(x)):
        i = int(x[p])
        grid[i] += weights[p] * (1 - (x[p] - i))
        grid[i + 1] += weights[p] * (x[p] - i)


@pytest.fixture(scope="module")
def compiled():
    return kernelbuild.compile(spread, "f64[::1], f64[::1], f64[::1]", schedule=["set prefetch-scatters megabytes 1"])


@pytest.mark.parametrize(("cells", "count"), [(2, 9), (3000, 30_000), (200_000, 0), (200_000, 16_001)])
def test_each_plan(compiled, cells, count):
    random = np.random.default_rng(0)
    x, weights = random.uniform(0, cells - 1, count), random.random(count)
    assert_same(spread, compiled, x, weights, np.ones(cells))
    for odd in (-1.5, cells - 0.5, np.nan, 1e15) if count else ():
        x[-1] = odd
        assert_same(spread, compiled, x, weights, np.ones(cells))
