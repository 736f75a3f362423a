"""Calls whose answers the optimiser and the runtime could easily get wrong, run as native code."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernelbuild
from kernelbuild.testing import assert_same


def random(*shape):
    return np.random.default_rng(0).random(shape)


def one_element(length):
    return as_strided(np.zeros(1), (length,), (0,))


def test_a_store_that_is_repeated_happens():
    def repeat(out):
        for _ in range(3):
            out[0] = 1.0

    assert_same(repeat, kernelbuild.compile(repeat, "f64[:]"), np.zeros(3))


def test_a_store_that_a_later_statement_reads_is_kept():
    def update(c, d):
        c += d
        c[:-1] -= d[:0:-1]

    compiled, strided = kernelbuild.compile(update, "f64[3], f64[3]"), random(6)[::2]
    assert_same(update, compiled, strided, random(3))
    assert_same(update, compiled, strided, strided)


def test_a_store_is_seen_through_another_index_of_the_same_element():
    def overwrite(a):
        a[0] = 1.0
        a[1] = 2.0
        return a[0]

    assert_same(overwrite, kernelbuild.compile(overwrite, "f64[:]"), one_element(3))


def test_an_array_that_overlaps_itself_is_written_in_order():
    def add_roots(a):
        for i in range(len(a)):
            a[i] += np.sqrt(i)

    assert_same(add_roots, kernelbuild.compile(add_roots, "f64[:]"), one_element(300_000))


@pytest.mark.parametrize("bounds", [(2**62, -(2**62) - 5), (2**63 - 1, -(2**63)), (5, -(2**63)), (3, 40)])
def test_a_range_is_empty_however_far_its_stop_is_below_its_start(bounds):
    def tally(first, last):
        total, mixed = 0.0, 0
        for i in range(first, last):
            total += 1.5
            mixed ^= i
        return total, mixed

    def sweep(a, b, first, last):
        for _ in range(first, last):
            b[1:-1] = a[2:] + a[:-2]
            a[1:-1] = b[2:] - b[:-2]

    assert_same(tally, kernelbuild.compile(tally, "int, int"), *bounds)
    compiled = kernelbuild.compile(sweep, "f64[:, :], f64[:, :], int, int")
    assert_same(sweep, compiled, random(50, 9), random(50, 9), *bounds)


def test_a_guard_is_not_fooled_by_arithmetic_that_overflows_outside_its_branch():
    def mark(a, k):
        small = 0
        for i in range(len(a)):
            if -i <= k and k < i:
                a[k * 4] = 1.0
            if k < 1 << 60:
                small += 1
        return small

    compiled = kernelbuild.compile(mark, "f64[:], int")
    for k in (1, 1 << 62):
        assert_same(mark, compiled, random(10), k)


def test_an_element_of_an_array_equals_itself_inside_and_outside_a_loop():
    def from_first(x, a, b):
        y = x * a + b
        return y - y[0]

    compiled = kernelbuild.compile(from_first, "f64[:], float, float")
    assert all(compiled(x, 0.3, 0.7)[0] == 0 for x in random(100, 50))


def test_a_strided_argument_reports_its_own_strides():
    def with_stride(a, out):
        for i in range(len(a)):
            out[i] = np.exp(a[i]) + a.strides[0]

    assert_same(with_stride, kernelbuild.compile(with_stride, "f64[:], f64[:]"), random(20_000)[::2], random(10_000))


def test_a_view_of_a_strided_argument_sees_writes_to_it():
    def through_view(a, out):
        pairs = a.reshape(-1, 2)
        for i in range(len(pairs)):
            a[2 * i] = np.exp(a[2 * i])
            out[i] = pairs[i, 0]

    assert_same(through_view, kernelbuild.compile(through_view, "f64[:], f64[:]"), random(20_000)[::2], random(5000))


def test_a_strided_argument_in_read_only_memory_is_not_written_back(tmp_path):
    def drain(a, out, clear):
        for i in range(len(a)):
            out[i] = np.exp(a[i])
            if clear:
                a[i] = 0

    random(20_000).tofile(tmp_path / "data")
    mapped, out = np.asarray(np.memmap(tmp_path / "data", np.float64, "r"))[::2], np.zeros(10_000)
    kernelbuild.compile(drain, "f64[:], f64[:], bool")(mapped, out, False)
    np.testing.assert_allclose(out, np.exp(mapped), 1e-11)


def test_python_threads_may_fill_parts_of_one_transposed_array():
    def fill(out, x, first, last):
        for i in range(first, last):
            for j in range(out.shape[1]):
                out[i, j] = np.exp(x[i, j])

    compiled, x = kernelbuild.compile(fill, "f64[:, :], f64[:, :], int, int"), random(800, 800)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            out = np.zeros(x.shape, order="F")
            list(pool.map(compiled, [out] * 4, [x] * 4, range(0, 800, 200), range(200, 801, 200)))
            np.testing.assert_allclose(out, np.exp(x), 1e-11)


def test_python_threads_may_count_into_different_bins_of_one_array():
    def count(bins, keys):
        for key in keys:
            bins[key] += 1

    compiled, bins = kernelbuild.compile(count, "i64[:], i64[:]"), np.zeros(4000, np.int64)
    keys = [np.arange(200_000) % 1000 * 4 + own for own in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda own: [compiled(bins, own) for _ in range(200)], keys))
    np.testing.assert_array_equal(bins, 200 * 200)


FORK = """
import os, signal
import numpy as np
import kernelbuild

def grow(x):
    return np.exp(x)

x = np.zeros(1_000_000)
kernelbuild.compile(grow, "f64[:]")(x)
if not (child := os.fork()):
    loaded_later = kernelbuild.compile(grow, "f32[:]")
    signal.alarm(20)
    os._exit(int(loaded_later(x.astype(np.float32)).min() != 1))
print("status", os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_run_a_module_that_it_loads_itself(python, tmp_path):
    (tmp_path / "script.py").write_text(FORK)
    assert "status 0" in python(tmp_path / "script.py", OMP_NUM_THREADS=2)
