"""Ufuncs, functions as arguments and Numba's threads, in one native module."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelbuild.cli import main

pytestmark = pytest.mark.xdist_group("ufuncs")

SOURCE = '''
import numpy as np
import numba as nb
from . import metrics
from .metrics import manhattan

def scaled(x, by):
    """Scale a row."""
    if by < 0:
        raise ValueError("negative")
    return x / x.sum() * by

def gap(a, b):
    return a - b if a > b else np.sqrt(b - a)

def extremes(z):
    return z[0], abs(z).max()

@nb.guvectorize(["void(f8[:, :], f8[:], f8[:])"], "(m,n),(n)->(m)")
def apply(matrix, vector, out):
    for i in range(len(out)):
        out[i] = (matrix[i] * vector).sum()

@nb.vectorize(["f8(i8, i8)"])
def plus(a, b):
    return a + b

@nb.guvectorize(["void(f8[:], f8[:])"], "()->()")
def successor(x, out):
    out[0] = 1
    out[0] += x[0]

def distance(x, y, metric=manhattan):
    return metric(x, y)

@nb.njit(parallel=True)
def tally(x, at, bins):
    own = np.zeros((nb.get_num_threads(), bins))
    for i in nb.prange(len(at)):
        own[nb.get_thread_id(), at[i]] += 1
    columns, total, count = np.zeros(x.shape[1]), 0.0, 0
    for i in nb.prange(len(x)):
        columns += x[i]
        total += x[i, 0]
        count += 1
    return own, columns, total, count

@nb.njit(parallel=True)
def scatter(x, at):
    out, sums, counts = np.zeros(len(x)), np.zeros(x.shape[1]), np.zeros(2)
    for i in nb.prange(len(x)):
        out[at[i]] = x[i].sum()
    for i in nb.prange(len(x)):
        sums += x[i]
    for i in nb.prange(len(at)):
        counts[at[i] % 2] += 1
    return out, sums, counts
'''
METRICS = "def manhattan(x, y):\n    return abs(x - y).sum()\n\ndef largest(x, y):\n    return abs(x - y).max()\n"
TABLES = """
[tool.kernelbuild]
isa = ["baseline"]
[[tool.kernelbuild.modules]]
name = "moved._fast"
source = "moved/kernels.py"
[tool.kernelbuild.modules.kernels]
scaled = { signatures = "f64[:], float", layout = "(n),()->(n)" }
gap = { signatures = ["f32, f32", "f64, f64"], layout = "(),()->()" }
extremes = { signatures = "c64[:]", layout = "(3)->(),()" }
apply = "f64[:, :], f64[:], f64[:]"
plus = "i64, i64"
successor = "f64[:], f64[:]"
distance = "f64[:], f64[:], manhattan | metrics.largest"
scatter = "f64[:, ::1], int[::1]"
tally = "f64[:, :], int[:], int"
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("moved")
    (root / "moved").mkdir()
    for name, text in {"__init__": "", "kernels": SOURCE, "metrics": METRICS}.items():
        (root / "moved" / f"{name}.py").write_text(text)
    (root / "pyproject.toml").write_text(TABLES)
    assert main(["build", str(root), "--inplace"]) == 0
    return root


@pytest.fixture(scope="module")
def fast(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        from moved import _fast

        yield _fast
    assert "moved.kernels" not in sys.modules


def test_leading_axes_broadcast(fast):
    x, by = np.random.default_rng(0).random((40, 1, 500)), np.arange(7.0)
    assert isinstance(fast.scaled, np.ufunc) and "Scale a row." in fast.scaled.__doc__
    assert_allclose(fast.scaled(x, by), x / x.sum(-1, keepdims=True) * by[:, None])
    assert_allclose(fast.scaled(x[:, 0], 2, axis=0), x[:, 0] / x[:, 0].sum(0) * 2)
    assert_allclose(fast.scaled([1, 3], 4), [1, 3])
    assert fast.scaled(x[:0], 1).shape == (0, 1, 500)
    expected = fast.scaled(x, 3.0)
    assert fast.scaled(x, 3.0, out=x) is x
    assert_allclose(x, expected)
    assert pickle.loads(pickle.dumps(fast.scaled)) is fast.scaled


def test_errors_come_out_of_a_ufunc(fast):
    for by in (-1.0, np.linspace(1, -1, 3000), np.linspace(-1, 1, 2)[:, None]):
        with pytest.raises(ValueError, match="negative"):
            fast.scaled(np.ones((3000, 50)), by)
    with pytest.raises(ValueError, match="core dimension"):
        fast.extremes(np.ones(4, np.complex64))


@pytest.mark.filterwarnings("error")
def test_a_scalar_function_becomes_elementwise(fast):
    a, b = np.random.default_rng(1).random((2, 100_001)).astype(np.float32)
    for left, right in ((a, b), (a, 0.5), (0.5, b), (a[:5, None], b[::-999]), (a.astype(float), b)):
        expected = np.where(left > right, left - right, np.sqrt(abs(right - left)))
        assert_array_equal(fast.gap(left, right), expected, strict=True)
    steps = np.arange(200_000.0)[::-1] % 7 / 1e3
    steps[0] = 1e6
    assert_array_equal(fast.gap.accumulate(steps), np.subtract.accumulate(steps))
    assert fast.gap.reduce(steps) == np.subtract.accumulate(steps)[-1]


def test_several_outputs_and_numbas_decorators(fast):
    z = np.array([[1j, 2, -3], [4, 0, 1]], np.complex64)
    first, largest = fast.extremes(z)
    assert_array_equal(first, z[:, 0], strict=True)
    assert_array_equal(largest, np.float32([3, 4]), strict=True)
    matrices, vector = np.arange(24.0).reshape(2, 3, 4), np.arange(4.0)
    assert_array_equal(fast.apply(matrices, vector), matrices @ vector)
    assert_array_equal(fast.plus(np.arange(3), 1), np.arange(1.0, 4), strict=True)


def test_an_output_may_be_an_input(fast):
    matrix, vectors = np.arange(9.0).reshape(3, 3), np.arange(12.0).reshape(4, 3)
    expected = vectors @ matrix.T
    assert_array_equal(fast.apply(matrix, vectors, out=np.empty((4, 3), np.float32)), expected)
    assert fast.apply(matrix, vectors, out=vectors) is vectors
    assert_array_equal(vectors, expected)
    assert_array_equal(fast.successor(vectors, out=vectors), expected + 1)
    expected = fast.scaled(matrix, 2).T
    assert_array_equal(fast.scaled(matrix, 2, out=matrix, axes=[1, (), 0]), expected)


def test_a_function_is_a_constant(fast):
    from moved import metrics

    def largest(x, y):
        return 0

    x, y = np.array([1.0, 5]), np.zeros(2)
    assert (fast.distance(x, y), fast.distance(x, y, metrics.manhattan)) == (6, 6)
    assert fast.distance(x, y, metric=metrics.largest) == fast.distance(x, y, "largest") == 5
    with pytest.raises(TypeError, match=r"test_ufuncs_and_threads\.largest"):
        fast.distance(x, y, largest)


def test_threads_and_reductions(root, python, capsys):
    script = """
import numpy as np
from moved._fast import scatter, tally
x, at = np.arange(600_000.0).reshape(-1, 20), np.arange(900_000) % 5
own, columns, total, count = tally(x, at, 5)
assert own.tolist() == [[60_000] * 5] * 3, own
assert (columns == x.sum(0)).all() and (total, count) == (x[:, 0].sum(), len(x))
out, sums, counts = scatter(x, np.arange(len(x))[::-1].copy())
assert (out[::-1] == x.sum(1)).all() and (sums == columns).all() and counts.tolist() == [15_000] * 2
"""
    python("-c", script, cwd=root, OMP_NUM_THREADS=3)
    for kernel, count in (("tally", 2), ("scatter", 3), ("apply", 1), ("scaled", 1)):
        assert main(["explain", kernel, "--project", str(root), "--isa", "baseline"]) == 0
        told = capsys.readouterr().out
        loops = told.split("nb.prange")[1:] or [told]
        assert ["+ threaded" in text for text in loops] == [True] * count and "not threaded" not in told, told
