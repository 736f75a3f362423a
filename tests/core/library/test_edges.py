"""Inputs for which NumPy or Python does something that the usual formula does not."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import interpreted

ALONG_AN_AXIS = [
    lambda m, n: m.sum(axis=n),
    lambda m, n: np.argmax(m, n),
    lambda m, n: np.sort(m, n),
    lambda m, n: np.stack((m, m), n),
    lambda m, n: np.cumsum(m, np.int32(n)),
    lambda m, n: m.sum(axis=7),
]


def axis_error(function, *args):
    with pytest.raises(np.exceptions.AxisError) as caught:
        function(*args)
    return caught.value.axis, caught.value.ndim, str(caught.value)


@pytest.mark.parametrize("case", ALONG_AN_AXIS)
def test_an_axis_error_names_the_axis_that_was_passed(case):
    compiled = interpreted(case, "f64[:, :], int")
    for axis in (-9, -4, 3, 1000):
        assert axis_error(compiled, np.ones((2, 2)), axis) == axis_error(case, np.ones((2, 2)), axis)


def extremes(x):
    least, pairs = np.float64(0.0), np.empty(len(x) - 1)
    for value in x:
        least = min(value, least)
    for i in range(len(pairs)):
        pairs[i] = max(x[i], x[i + 1])
    return np.append(pairs, [least, min(x), max(x)])


def test_min_and_max_keep_the_zero_or_nan_that_python_keeps():
    compiled, random = kernelbuild.compile(extremes, "f64[:]"), np.random.default_rng(0)
    for pool in ([0.0, -0.0], [0.0, -0.0, np.nan], [0.0, -0.0, -1.0], [0.0, -0.0, 1.0]):
        for x in random.choice(pool, (8, 70)):
            assert compiled(x).tobytes() == extremes(x).tobytes()


def total(m, axis):
    return m.sum(axis=axis)


def test_native_code_raises_the_same_axis_error():
    compiled = kernelbuild.compile(total, "f64[:, :], int")
    assert axis_error(compiled, np.ones((2, 2)), -9) == axis_error(total, np.ones((2, 2)), -9)
