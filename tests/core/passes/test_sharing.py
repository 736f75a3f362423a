"""Kernels that differ in their names alone are built once."""

import numpy as np
import pytest
from compiling import WIDE, program_of

from kernelbuild.testing import assert_same, interpreted

MATRICES = "f64[:, :], f64[:, :], f64[:, :], f64[:, :]"


def products(a, b, c, d):
    first = a @ b
    second = c @ d
    return first, second, b @ a


def program(function, signature, **options):
    return program_of(function, signature, WIDE, **options)


def test_products_of_other_shapes_share_a_kernel_and_each_line_is_explained():
    shared, apart = program(products, MATRICES), program(products, MATRICES, debug=True)
    assert len(shared.kernels["wide"]) <= len(apart.kernels["wide"]) - 4

    def tiled(one):
        return {remark.at.line for remark in one.remarks if remark.source == "tile-contractions"}

    assert tiled(shared) == tiled(apart) and len(tiled(shared)) == 3


def parts(a, b, c, d):
    return a[1:] @ b[:, 2:], b.T @ a.T, c[:, 1:] @ d[1:], (a @ b)[1:] + 1, a @ a.T


@pytest.mark.parametrize("stage", ["split", "linearise"])
def test_shared_products_keep_their_own_offsets_and_orders(stage):
    compiled, rng = interpreted(parts, MATRICES, stage=stage), np.random.default_rng(0)
    arrays = [rng.random(shape) for shape in ((3, 4), (4, 5), (2, 3), (3, 6))]
    assert_same(parts, compiled, *arrays)
    assert_same(parts, compiled, *map(np.asfortranarray, arrays))


def test_a_shared_kernel_is_given_each_launchs_own_extents_and_strides():
    compiled, rng = interpreted(products, MATRICES, stage="split"), np.random.default_rng(0)
    arrays = [rng.random(shape) for shape in ((2, 3), (3, 2), (4, 5), (5, 1))]
    assert_same(products, compiled, *arrays)
    assert_same(products, compiled, *(np.repeat(array, k, 1)[:, ::k] for k, array in enumerate(arrays, 2)))
