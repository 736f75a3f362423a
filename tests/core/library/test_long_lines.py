"""Sorting, selecting and searching in lines long enough for buckets, pivots, tables and strips."""

import ctypes
import threading

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.ir import externs
from kernelbuild.core.signature import dtype_name
from kernelbuild.testing import assert_same

OTHERS = ("float32", "float16", "int64", "uint64", "int32", "int16", "uint8", "int8", "bool")
DTYPES = ["float64", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("float64", *OTHERS)]
LENGTHS = (0, 1, 2, 7, 9, 17, 33, 64, 300, 700, 9000, 70_001)


def lines(dtype, lengths=LENGTHS):
    """Lines of many distributions, among them those that defeat a sample or tie in their top bits."""
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    for n in lengths:
        bell, steps = random.normal(size=n), np.arange(n)
        shapes = [bell * 40, np.exp(bell * 3), random.integers(0, 3, n), random.integers(-n, n + 1, n) // 8]
        shapes += [steps, -steps, -steps // 2, np.zeros(n), steps % 64, np.where(steps % 50, 1, bell)]
        if dtype.kind == "f":
            odd = random.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42], n)
            close = 1 + random.integers(0, 99, n) * np.finfo(dtype).eps
            shapes += [odd, np.where(bell > 2, odd, bell), np.where(bell > 2.5, -1e30, close), np.full(n, np.nan)]
        elif dtype.kind != "b":
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
            near = random.integers(0, 99, n).astype(dtype)
            shapes += [random.integers(least, most, n, dtype), most - near, np.where(bell > 2, most, least + near)]
        with np.errstate(all="ignore"):
            converted = [line.astype(dtype) for line in shapes]
        yield from converted


def built(function, dtype, *others):
    line = f"{dtype_name(np.dtype(dtype))}[:]"
    return kernelbuild.compile(function, ", ".join([line, *(other or line for other in others)]))


def sorts(a):
    return np.sort(a), np.sort(a, stable=True), np.argsort(a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts(dtype):
    native = built(sorts, dtype)
    for line in lines(dtype):
        quick, stable, order = native(line)
        np.testing.assert_array_equal(order, np.argsort(line, stable=True), strict=True)
        np.testing.assert_array_equal(quick, line[order], strict=True)
        assert stable.tobytes() == line[order].tobytes()


def test_a_numpy_that_exports_no_sort_is_called_through_python(monkeypatch):
    monkeypatch.setattr(externs, "_sort_slot", lambda dtype: None)
    address, _callback = externs.c_function("numpy.dtypes:Float64DType", "int (double *, Py_ssize_t, size_t)")
    line = np.array([3, np.nan, 1, 2])
    ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_size_t)(address)(line.ctypes.data, 3, 0)
    np.testing.assert_array_equal(line, [1, 3, np.nan, 2])


def of_a_changing_line(a):
    return np.sort(a, stable=True), np.argsort(a), np.argpartition(a, len(a) // 2), np.unique(a)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_another_thread_that_writes_the_line_corrupts_no_memory(dtype):
    native, done = built(of_a_changing_line, dtype), threading.Event()
    states = list(lines(dtype, [200_000]))
    line = states[0].copy()

    def write():
        while not done.is_set():
            for state in states:
                line[:] = state

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(100):
            order = native(line)[1]
            assert order.min() >= 0 and order.max() < len(line)
    finally:
        done.set()
        writer.join()


def partitions(a, k):
    own = a.copy()
    own.partition(k)
    return np.partition(a, k), own, np.argpartition(a, k)


@pytest.mark.parametrize("dtype", DTYPES)
def test_partitions(dtype):
    native = built(partitions, dtype, "int")
    for line in lines(dtype, LENGTHS[1:]):
        ordered, n = np.sort(line), len(line)
        for k in {0, min(5, n - 1), n // 17, n // 2, max(n - 8, 0), n - 1}:
            copy, own, order = native(line, k)
            np.testing.assert_array_equal(np.sort(order), np.arange(n))
            for parted in (copy, own, line[order]):
                np.testing.assert_array_equal(
                    np.hstack((np.sort(parted[:k]), parted[k], np.sort(parted[k + 1 :]))), ordered
                )


def middles(a):
    return np.median(a), np.nanmedian(a), np.nanquantile(a, (0.0, 0.3, 1.0), method="lower")


@pytest.mark.parametrize("dtype", SLOW)
def test_medians(dtype):
    native = built(middles, dtype)
    for line in lines(dtype, LENGTHS[1:]):
        assert_same(middles, native, line + line.dtype.type(0))


def searches(a, table):
    return np.searchsorted(table, a), np.searchsorted(table, a, "right"), np.isin(a, table)


@pytest.mark.parametrize("dtype", DTYPES)
def test_searches(dtype):
    native = built(searches, dtype, None)
    for line in lines(dtype, (0, 3, 300, 9000)):
        for step in (1, 2, 19, 1000, 3000):
            assert_same(searches, native, line, np.sort(line[1::step]))


def distinct(a):
    return np.unique(a, True, True, True), np.unique(a, return_counts=True), np.unique(a)


@pytest.mark.parametrize("dtype", SLOW)
def test_unique(dtype):
    native = built(distinct, dtype)
    for line in lines(dtype):
        assert_same(distinct, native, line + line.dtype.type(0))


def resampled(a, knots, heights):
    return np.interp(a, knots, heights, -7.0)


@pytest.mark.slow
def test_interpolation():
    native = built(resampled, "float64", None, None)
    for line in lines("float64", (3, 300, 9000)):
        for step in (1, 19, 1000, 3000):
            knots = np.sort(np.nan_to_num(line[1::step], posinf=np.inf, neginf=-np.inf))
            assert_same(resampled, native, line, knots, np.cos(np.arange(len(knots))))
            assert_same(resampled, native, line, np.unique(knots), line[: len(np.unique(knots))])


def many_lines(a):
    own = a.copy()
    own.sort(1)
    return np.sort(a), own, np.median(a, 0), np.nanquantile(a, (0.2, 1), 2, method="lower")


@pytest.mark.parametrize("dtype", SLOW)
def test_short_lines_side_by_side(dtype):
    native = kernelbuild.compile(many_lines, f"{dtype_name(np.dtype(dtype))}[:, :, :]")
    for shape in [(2, 35, n) for n in range(1, 36)] + [(5, 70, 67), (1, 65, 128)]:
        for line in lines(dtype, [np.prod(shape)]):
            assert_same(many_lines, native, line.reshape(shape) + line.dtype.type(0))
