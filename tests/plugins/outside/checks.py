"""The plugin's own tests, which test_plugin_guide.py runs where the plugin is installed."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same
from kernelbuild.testing.conformance import Conformance


class TestMini(Conformance):
    target = "minicl"
    fuzzed = 2


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def product(a, b):
    return a @ b


def histogram(bins, weights, totals):
    for i in range(len(bins)):
        totals[bins[i]] += weights[i]


def mirrored(a):
    return a.T.copy() + 1


RANDOM = np.random.default_rng(0)
MATRIX, BINS = RANDOM.random((70, 300)), RANDOM.integers(0, 50, 9000)


@pytest.mark.parametrize(
    ("function", "signature", "calls"),
    [
        (softmax, "f32[:, :]", [(MATRIX.astype(np.float32),), (MATRIX.astype(np.float32)[3:, ::2],)]),
        (product, "f64[:, ::1], f64[:, ::1]", [(MATRIX, MATRIX.T.copy())]),
        (mirrored, "f64[:, ::1]", [(MATRIX,)]),
        # The second call fails on the device.
        (histogram, "i64[:], i64[:], i64[:]", [(BINS, BINS, np.zeros(50, int)), (BINS + 50, BINS, np.zeros(50, int))]),
    ],
)
def test_kernel(function, signature, calls):
    compiled = kernelbuild.compile(function, signature, "minicl", minicl={"streams": 2})
    for arguments in calls:
        assert_same(function, compiled, *arguments)


def test_kernel_calls_go_to_the_plugins_driver(monkeypatch):
    compiled = kernelbuild.compile(mirrored, "f64[:, ::1]", "minicl")
    monkeypatch.setenv("KERNELBUILD_MINI_DEVICE", "absent")
    with pytest.raises(RuntimeError, match=r"no Mini device matches 'absent': the devices are 0 \(the first\)"):
        compiled(MATRIX)
