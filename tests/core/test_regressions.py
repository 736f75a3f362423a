"""Calls whose answers the optimiser and the runtime could easily get wrong, run as native code."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernelbuild
from kernelbuild.testing import assert_same, interpreted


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


def test_an_index_from_data_does_not_wrap_round_into_range():
    def gather(a, keys, far):
        total = 0.0
        for i in range(len(keys)):
            total = total * 0.5 + a[4 * int(keys[i, 0])] + a[int(keys[i, 1]) + int(keys[i, 2])]
            total += far[int(keys[i, 3]) * 8 // 3]
        return total

    compiled, a = interpreted(gather, "f64[:], i64[:, :], f64[:]", stage="linearise"), random(9)
    assert_same(gather, compiled, a, np.array([[1, -3, 5, 1], [-1, 2**62, -(2**62), 2]]), a)
    for keys in ([2**62, 0, 0, 0], [0, -(2**63), -(2**63), 0], [0, 0, 0, 2**61]):
        with pytest.raises(OverflowError):
            compiled(a, np.array([keys]), a)


def test_a_loop_is_padded_at_the_end_of_the_ints():
    def mix(start, stop):
        total = 0
        for i in range(start, stop):
            total ^= i
        return total

    compiled = interpreted(mix, "int, int", stage="linearise", schedule=["pad i 8"])
    for bounds in ((2**63 - 4, 2**63 - 1), (-5, 14), (2**63 - 1, -(2**63))):
        assert_same(mix, compiled, *bounds)


def test_loops_whose_product_overflows_are_not_collapsed():
    def search(x):
        for i in range(2**32):
            for j in range(2**32):
                if x < i + j:
                    return j
        return -1

    assert_same(search, interpreted(search, "int", stage="schedule", schedule=["try collapse i"]), 3)


@pytest.mark.parametrize("action", ["try swap i", "try upcast i 2"])
def test_a_schedule_keeps_the_first_of_two_zeros(action):
    def greatest(a, bins):
        best = -1.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                best = max(best, a[i, j])
        return 1 / np.float64(best)

    def binned(a, bins):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                bins[i + j] = max(bins[i + j], a[i, j])
        return 1 / bins

    for function in (greatest, binned):
        compiled = interpreted(function, "f64[:, :], f64[:]", stage="schedule", schedule=[action])
        assert_same(function, compiled, np.array([[-1, 0.0], [-0.0, -1]]), np.full(3, -1.0))


def test_time_tiles_do_not_travel_to_an_empty_sweep():
    def relax(u, v, start, stop):
        for _ in range(30):
            for i in range(1, u.shape[0] - 1):
                for j in range(u.shape[1]):
                    v[i, j] = u[i - 1, j] + u[i + 1, j]
            for i in range(start, stop):
                for j in range(u.shape[1]):
                    if 0 <= i < u.shape[0]:
                        u[i, j] = v[i, j] * 0.5

    compiled = interpreted(relax, "f64[:, :], f64[:, :], int, int", stage="schedule")
    for edge in (10**15, -(2**63)):
        assert_same(relax, compiled, random(4, 2), random(4, 2), edge, edge)


def test_a_parallel_loop_that_writes_through_a_view_of_its_own_runs_once_for_each_row():
    def mark_and_blur(a, marks):
        n, m = a.shape
        twice, blurred = np.empty((n, m)), np.zeros((n, m))
        for i in range(n):  # kernelbuild: parallel
            bits = marks[i].view(np.int64)
            for j in range(m):
                twice[i, j] = a[i, j] * 2
                bits[j] += 1
        for i in range(2, n - 3):
            for j in range(m):
                blurred[i, j] = twice[i - 1, j] + twice[i + 1, j]
        return blurred

    compiled = interpreted(mark_and_blur, "f64[:, ::1], f64[:, ::1]", stage="schedule")
    assert_same(mark_and_blur, compiled, random(9, 3), np.zeros((9, 3)), rtol=0)


def test_a_loop_that_skips_its_diagonal_fails_only_where_python_does():
    def pairs(x, weights):
        total = np.float64(0)
        for i in range(len(x)):
            for j in range(len(x)):
                if i != j:
                    total += weights[j] * weights[i] / (x[i] - x[j]) ** 2
        return total

    compiled = kernelbuild.compile(pairs, "f64[:], f64[:]")
    for count, weights in ((21, 21), (21, 20), (1, 0), (2, 1), (0, 0)):
        assert_same(pairs, compiled, random(count), random(weights))


def test_a_branch_that_suits_only_an_empty_array_does_not_spoil_the_guard(monkeypatch):
    def shifted(a, flags, out):
        for i in range(len(flags)):
            out[i] = (a + np.zeros(0)).sum() if flags[i] else a.sum()

    made = []
    monkeypatch.setattr("kernelbuild.testing.interpretation.interpret", lambda code, *_: made.append(code))
    interpreted(shifted, "f64[:], bool[:], f64[:]", stage="version")(random(3), np.zeros(2, bool), random(2))
    [guard] = [stmt.condition for stmt in made[0].body if getattr(stmt, "versioned", False) and stmt.then]
    assert "a_s0 == 1" in repr(guard) and "a_n0 ==" not in repr(guard)


def validated(a, k):
    for i in range(len(k)):
        if not 0 <= k[i] < len(a):
            raise ValueError("no such element")
    out = np.empty(len(k))
    for i in range(len(k)):
        out[i] = a[k[len(k) - 1 - i]]
    return out


def up_to_a_zero(a, k):
    counts, state = np.zeros(11), 0
    for i in range(len(k) * 100):
        x = a[i]
        state = (state * 3 + int(np.sqrt(x) / 0.7)) % 11
        counts[state] += 1
        if counts[state] > 100 or x == 0:
            break
    return counts


@pytest.mark.parametrize("function", [validated, up_to_a_zero])
def test_without_checks_nothing_is_read_ahead_of_the_authors_own_test(function):
    compiled = interpreted(function, "f64[:], i64[:]", stage="tile", checks=False, isa=["avx2"])
    for k in ([2, 0, 1], [2, 0, 10**12]):
        assert_same(function, compiled, np.array([3.0, 1.0, 0.0]), np.array(k))


def less_one_element(a, k):
    for i in range(len(a)):
        if 0 <= k < len(a):
            a[i] -= a[k]
        a[i] += 1


def test_a_pivot_that_is_never_used_may_be_any_int():
    compiled = interpreted(less_one_element, "f64[:], int", stage="schedule")
    for k in (2, -1, sys.maxsize, -sys.maxsize - 1):
        assert_same(less_one_element, compiled, np.arange(5.0), k)


def over_a_window(a, low, high):
    out = np.zeros(len(a))
    for i in range(len(a)):
        s = a[i]
        for j in range(i + low, i + high):
            s = s * 0.5 + j
        out[i] = s
    return out


def test_a_window_that_is_empty_by_far_stays_empty_in_vectors():
    compiled = kernelbuild.compile(over_a_window, "f64[:], int, int", checks=False)
    for low, high in ((-1, 3), (3, -1), (3 << 61, -3 << 61)):
        assert_same(over_a_window, compiled, random(70), low, high)
