"""The option `convert`."""

import numpy as np
import pytest

import kernelbuild


def accumulate(out, x, scale=2):
    out += x * scale
    return x[1:]


@pytest.fixture(scope="module")
def converting():
    return kernelbuild.compile(accumulate, "f64[:], f64[::1]", convert=True)


@pytest.mark.parametrize(
    "x",
    [
        [1, 2, 3],
        (1.0, 2.0, 3.0),
        np.arange(1, 4, dtype=np.int16),
        np.array([3.0, 2, 1])[::-1],
        np.array([1, 2, 3], ">f8"),
    ],
)
def test_what_is_only_read_is_converted(converting, x):
    out = np.zeros(3)
    assert converting(out, x=x).tolist() == [2, 3]
    assert out.tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("out", "x"),
    [
        (np.zeros(2, np.float32), np.ones(2)),
        ([0.0, 0.0], np.ones(2)),
        (np.zeros(2), [1j, 2]),
        (np.zeros(2), [[1], [2, 3]]),
        (np.zeros(2), np.ma.array([1, 2], mask=[True, False])),
    ],
)
def test_what_is_written_or_would_lose_meaning_is_refused(converting, out, x):
    with pytest.raises(TypeError, match="no signature"):
        converting(out, x)


def test_nothing_is_converted_by_default():
    with pytest.raises(TypeError, match="convert = true"):
        kernelbuild.compile(accumulate, "f64[:], f64[:]")(np.zeros(2), [1.0, 2.0])
