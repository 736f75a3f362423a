"""Chains of whole-array operations make few passes over memory, and give what NumPy gives."""

import numpy as np
import pytest
from compiling import SCALAR, program_of

import kernelbuild
from kernelbuild.testing import assert_same, interpreted

SMALL = ("set strip-batches least 1",)


def running(a):
    total = np.cumsum(a, axis=0)
    gap = np.maximum.accumulate(total, axis=0) - total
    return gap.sum(axis=0), gap[1:] - gap[:-1]


def trimmed(a):
    keep = a > 0
    for _ in range(a.shape[0] % 4):
        keep &= a * keep.sum(axis=0) <= 2 * np.where(keep, a, 0).sum(axis=0)
    return keep


def picked(a):
    table, out = np.sqrt(a * a * 4), np.zeros((len(a), 3))
    for part in range(a.shape[1] % 4):
        out[:, part] = table[:, np.arange(a.shape[1]) % 3 == part].sum(axis=1)
    return out


def coupled(a):
    keep = a > 0
    for _ in range(a.shape[0] % 4):
        keep &= a * keep.sum(axis=0) <= 2 * np.where(keep, a, 0).sum(axis=0)[::-1]
    return keep


def neighbours(a):
    out = 4 * a
    out[1:] -= a[:-1]
    out[:-1] -= a[1:]
    out[:, 1:] -= a[:, :-1]
    return out, out.sum()


def feeds_back(a):
    out = 4 * a
    out[1:] -= a[:-1]
    a[:-1] -= out[1:]
    return out


def recurrence(a):
    x, last, before = a.sum(axis=1), np.zeros(len(a)), np.ones(len(a))
    for k in range(len(a) % 7):
        last, before = k + x * last - before, last
    return last, before


def passes_on(function):
    remarks = program_of(function, "f64[:, :]", SCALAR, schedule=SMALL).remarks
    return {remark.source for remark in remarks if remark.applied}


def grid(shape):
    return np.random.default_rng(0).integers(-2, 9, size=shape).astype(float)


@pytest.mark.parametrize(
    ("function", "step"),
    [
        (running, "fuse-scans"),
        (trimmed, "strip-batches"),
        (picked, "strip-batches"),
        (neighbours, "fuse-slices"),
        (recurrence, "update-in-place"),
        (coupled, None),
        (feeds_back, None),
    ],
)
def test_the_result_is_numpys(function, step):
    assert step is None or step in passes_on(function)
    compiled = interpreted(function, "f64[:, :]", stage="schedule", schedule=SMALL)
    for shape in [(0, 40), (1, 33), (3, 0), (7, 70), (38, 3)]:
        assert_same(function, compiled, grid(shape))


def test_threads_share_the_strips():
    assert_same(running, kernelbuild.compile(running, "f64[:, :]"), grid((50, 4100)))


def test_a_squared_magnitude_is_infinite_beside_nan():
    def power(z):
        return np.abs(z) ** 2

    z = np.array([3 + 4j, complex(np.inf, np.nan), complex(np.nan, -np.inf), complex(np.nan, 1), 1e200j, 0] * 5)
    with np.errstate(all="ignore"):
        assert_same(power, kernelbuild.compile(power, "c128[:]"), z)


def carried_round(a):
    for _ in range(len(a)):
        a[:] = np.abs(np.roll(a, 1, axis=1) - np.roll(a, -1, axis=0))


def window(a):
    out = np.zeros((len(a) // 2, a.shape[1] // 2))
    for i in range(len(a) // 2):
        for j in range(a.shape[1] // 2):
            out += a[i, j] * a[i : i + len(out), j : j + out.shape[1]]
    return out


@pytest.mark.parametrize(("function", "step"), [(carried_round, "alternate-buffers"), (window, "sink-updates")])
def test_stencils_keep_their_results(function, step):
    assert step in passes_on(function)
    compiled = interpreted(function, "f64[:, :]", stage="schedule")
    for shape in [(1, 1), (4, 3), (7, 9)]:
        assert_same(function, compiled, grid(shape))
