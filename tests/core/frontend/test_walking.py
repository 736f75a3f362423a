"""Numbered walks over several axes, the bounds of slices, and exact sums."""

import itertools
import math

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same

GRID = np.arange(12.0).reshape(3, 4)


def weighted(a, start):
    total, seen = 0.0, []
    for number, (i, j) in enumerate(np.ndindex(a.shape), start):
        if a[i, j] == 5:
            continue
        if a[i, j] > 9:
            break
        total += number * a[i, j]
    for number, pair in enumerate(itertools.product(range(2, 9, 3), a[:, 0])):
        seen.append(number * pair[0] + pair[1])
    return total, seen


def test_a_product_of_ranges_is_numbered(same):
    same(weighted, (GRID, 0), (GRID.T, -4), (GRID[:0], 1))


def running(a):
    for index, x in np.ndenumerate(a):
        a[index[0], -1] += x
    return [(number, index, x) for number, (index, x) in enumerate(np.ndenumerate(a[::-1]))]


def test_each_element_is_read_in_its_turn(same):
    same(running, (GRID,), (GRID.T,), (GRID[:, :0],))
    same(lambda x: list(np.ndenumerate(x)), (1.5,), (np.arange(3, dtype=np.int8),))


@pytest.mark.parametrize(
    "case", [lambda a, b, c, n: slice(a, b, c).indices(n), lambda a, b, c, n: np.s_[::c].indices(n)]
)
def test_the_bounds_of_a_slice(same, case):
    same(case, *itertools.product((-9, -2, 0, 7), (-9, 1, 7), (-2, 0, 1), (-1, 0, 4)))


def test_the_bounds_of_a_constant_slice_are_constants(same):
    same(lambda a: (a, 1, "c")[slice(1, None).indices(3)[0]], (GRID,))


def exact(x, y):
    return math.fsum(a * b for a, b in zip(x, y, strict=True))


SUMS = [[], [0.1] * 10, [1e100, 1.0, -1e100], [1e-16, 1.0, 1e16], [2.0**53, -0.5, -(2.0**-54)], [-0.0], [5e-324] * 3]
SUMS += [[math.inf, 1.0], [math.inf, -math.inf], [math.nan, math.inf], [1e308, 1e308, -1e308], [1e308, math.inf, 1e308]]


def test_a_sum_is_rounded_once(same):
    same(exact, *((np.array(terms, float), np.ones(len(terms))) for terms in SUMS), rtol=0)
    same(lambda x: (math.fsum(x), math.fsum((1, 2.5, True))), (GRID[0].astype(np.float32),), (np.arange(4),), rtol=0)


def test_no_optimisation_spoils_an_exact_sum():
    compiled, random = kernelbuild.compile(exact, "f64[:], f64[:]"), np.random.default_rng(0)
    for _ in range(200):
        x = random.normal(size=40) * 2.0 ** random.integers(-200, 200, 40)
        assert_same(exact, compiled, np.r_[x, 0.1, -x[1:]], np.full(80, 0.3), rtol=0)
