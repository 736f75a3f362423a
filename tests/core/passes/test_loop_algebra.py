"""Load collapse, dead axes, simpler reductions and range splitting, from source: each applies and changes no result."""

from functools import cache

import numpy as np
import pytest
from compiling import SCALAR, program_of

from kernelbuild.testing import assert_same, interpreted

SIGNATURE = "f64[:, :], i64[:], int"


def masked(a, k, p):
    return np.where(np.arange(a.shape[1]) == k[:, None], a, 0).sum(axis=1)


def multiplied(a, k, p):
    return (a * (np.arange(a.shape[1]) == k[:, None])).sum(axis=1)


def integers(a, k, p):
    return (k * (np.arange(len(k)) == p)).sum()


def one_trip(a, k, p):
    for i in range(1, len(k)):
        if i == p:
            k[i] += k[i - 1]


def spread(a, k, p):
    t = np.sqrt(np.broadcast_to(abs(k)[:, None], a.shape))
    return t @ a.T, t.max(initial=-1), (t > 1).any()


def repeated(a, k, p):
    return np.broadcast_to(a, (3, len(k), *a.shape)).sum(axis=1), np.ones(a.shape, np.int8).sum(dtype=np.int8)


def scaled(a, k, p):
    return (k[:, None] * k * 3).sum(axis=1)


def unravelled(a, k, p):
    n, m, out = len(a), a.shape[1], np.empty(a.size * len(k))
    for i in range(len(out)):
        out[i] = a[i // (m * len(k)), i // len(k) % m] + k[i % len(k)]
    return out, n


def cyclic(a, k, p):
    for i in range(len(k)):
        k[i] += k[i // 2] + i % p


@cache
def remarks(function, math):
    return program_of(function, SIGNATURE, SCALAR, math=math).remarks


@pytest.mark.parametrize(
    ("function", "math", "source", "applies"),
    [
        (masked, "strict", "collapse-loads", True),
        (multiplied, "default", "collapse-loads", False),
        (integers, "strict", "collapse-loads", True),
        (one_trip, "strict", "collapse-loads", True),
        (spread, "strict", "remove-dead-axes", True),
        (repeated, "default", "simplify-reductions", True),
        (scaled, "strict", "simplify-reductions", True),
        (unravelled, "strict", "split-ranges", True),
        (cyclic, "strict", "split-ranges", True),
    ],
)
def test_results_are_numpys(function, math, source, applies):
    assert any(remark.source == source and remark.applied for remark in remarks(function, math)) == applies
    compiled, random = interpreted(function, SIGNATURE, math=math, stage="linearise"), np.random.default_rng(0)
    for shape in ((0, 0), (3, 0), (0, 3), (1, 1), (7, 5)):
        a = random.choice([np.nan, np.inf, -0.0, -0.0, 1.5, -2], shape)
        k = random.integers(-1, shape[1] + 1, shape[0])
        for p in (-(2**63), -2, 0, 1, 3, 7, 2**63 - 1):
            assert_same(function, compiled, a, k, p)


def test_a_collapsed_sum_of_a_negative_zero_is_positive():
    compiled = interpreted(masked, SIGNATURE, stage="linearise")
    assert not np.signbit(compiled(np.full((2, 3), -0.0), np.array([1, 5]), 0)).any()


def test_a_mask_that_multiplies_floats_collapses_only_with_fast_math():
    (declined,) = (remark for remark in remarks(multiplied, "default") if remark.source == "collapse-loads")
    assert "np.where" in declined.text
    assert any(remark.source == "collapse-loads" and remark.applied for remark in remarks(multiplied, "fast"))
    compiled = interpreted(multiplied, SIGNATURE, math="fast", stage="linearise")
    assert_same(multiplied, compiled, np.arange(12.0).reshape(4, 3), np.array([2, -1, 0, 3]), 0)
