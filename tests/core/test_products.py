"""A product of floats overflows and underflows where the source's order does, and nowhere else."""

import itertools
import math

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.testing import assert_same, interpreted


def whole(a):
    return a.prod(), np.nanprod(a), np.cumprod(a)[-1], math.prod(a), np.multiply.reduce(a[:20], initial=2.0**-1000)


def by_hand(a):
    plain = picked = 1.0
    for i in range(len(a)):
        plain *= a[i]
        if a[i] != 3:
            picked = a[i] * picked
    return plain, picked


def along_axes(a):
    rows = a.reshape(-1, 4)
    return rows.prod(), rows.prod(axis=1), a.reshape(4, -1).T.prod(axis=0), a.reshape(4, -1).T.prod()


def short(a):
    return np.prod(np.array([a[0], a[0], a[1], a[1], a[1], a[1], a[0], a[0]]) ** 300)


def scattered(a):
    out = np.ones(3)
    for i in range(len(a)):
        out[i // 2 % 3] *= a[i]
    return out


def costly(a):
    product, total = np.float64(1), np.float64(0)
    for x in a:
        product *= np.exp2(np.rint(np.log2(x)))
        total += x
    return product, total, np.exp2(np.rint(np.log2(a))).prod()


def factors(length):
    """Each is tame in one order and wild in another."""
    return [
        np.tile([2.0, 0.5], length // 2),
        np.repeat([2.0, 0.5], length // 2),
        np.repeat([0.5, 2.0], length // 2),
        np.append([0.0] * 4, np.full(length - 4, 2.0**100)),
    ]


@pytest.mark.parametrize("function", [whole, by_hand, along_axes, short, scattered, costly])
def test_products_keep_the_order_of_the_source(function):
    native = kernelbuild.compile(function, "f64[:]")
    for a in (*factors(4000), *factors(70_000)):
        assert_same(function, native, a)


def test_factors_are_taken_as_they_lie_in_memory():
    def products(a):
        return a.prod(), (a * 1).prod(axis=(0, 2)), a.T.prod(where=a.T > 0), (a[0] + 0j).prod(), a[1].prod(initial=2)

    compiled = interpreted(products, "f64[:, :, :]", stage="linearise")
    exponents = np.random.default_rng(0).choice([-400, 400], (12, 2, 3, 4))
    for block in 2.0**exponents:
        for axes in itertools.permutations(range(3)):
            assert_same(products, compiled, block.transpose(axes))


def test_costly_factors_are_computed_side_by_side():
    with lowered({"stage-factors.length": 7}):
        compiled = interpreted(costly, "f64[:]", stage="linearise")
    for length in (0, 6, 7, 30):
        assert_same(costly, compiled, 2.0 ** np.arange(-9, length - 9))
