"""Where Python raises in one iteration so does compiled code, though a later one would never end or would fail too."""

from pathlib import Path

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.testing import assert_same, interpreted, require_target


def before(x, out):
    for i in range(len(x)):
        value, count = x[i], 0
        if value < 0:
            raise ValueError("negative")
        while value > 1.0:
            value *= 0.9999
            count += 1
        out[i] = count


def afterwards(x, out):
    for i in range(len(x)):
        value = x[i]
        while value > 1.0:
            value *= 0.9999
        if value < 0:
            raise ValueError("negative")
        out[i] = value


def summed(x, out):
    total = np.float64(0)
    for i in range(len(x)):
        value = x[i]
        while value > 1.0:
            value *= 0.9999
        total += value
        if value < 0:
            raise ValueError("negative")
    return total


def after_a_store(x, out):
    for i in range(len(x)):
        out[i] += x[i]
        while out[i] > 1.0:
            out[i] *= 0.9999
        if x[i] < 0:
            raise ValueError("negative")


def later_loop(x, out):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError("negative")
        out[i] = x[len(x) - 1 - i]
    for i in range(len(x)):
        value = out[i]
        while value > 1.0:
            value *= 0.9999
        out[i] = value


def down_columns(x, out):
    grid, result = x.reshape(4, -1), out.reshape(4, -1)
    for j in range(grid.shape[1]):
        for i in range(4):
            value = grid[i, j]
            if value < 0:
                raise ValueError("negative")
            while value > 1.0:
                value *= 0.9999
            result[i, j] = value


def with_a_step(x, out):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError("negative")
        k, step, total = 0, int(x[i] < np.inf), 0.0
        while k < len(x):
            total += x[k]
            k += step
        out[i] = total


ENDLESS = [before, afterwards, summed, after_a_store, later_loop, down_columns, with_a_step]


def call_each(target):
    """The first iteration takes a moment, in which other threads begin."""
    for function in ENDLESS:
        with lowered({"patient_trips": 1 << 18}):
            native = kernelbuild.compile(function, "f64[::1], f64[::1]", target)
        x = np.full(20_000, np.inf)
        x[[0, len(x) // 4] if function is down_columns else [0, 1]] = 1e300, -1.0
        for _ in range(3):
            with pytest.raises(ValueError, match="negative"):
                native(x, np.zeros(len(x)))
        assert_same(function, native, np.linspace(0, 1.01, 300), np.zeros(300))
        print(function.__name__, flush=True)


@pytest.mark.parametrize(
    "target", ["cpu_openmp", *(pytest.param(x, marks=pytest.mark.slow) for x in ("llvm", "opencl"))]
)
def test_a_later_iteration_that_never_ends_does_not_hang_the_call(python, target):
    require_target(target)
    script = f"import faulthandler, {Path(__file__).stem} as tests\n"
    script += f"faulthandler.dump_traceback_later(120, exit=True)\ntests.call_each({target!r})"
    python("-c", script, cwd=Path(__file__).parent, OMP_NUM_THREADS=7)


def test_lanes_that_wait_too_long_run_one_by_one():
    for function in (afterwards, summed):
        with lowered({"patient_trips": 5}):
            compiled = interpreted(function, "f64[::1], f64[::1]", stage="linearise")
        assert_same(function, compiled, np.linspace(0.999, 1.001, 23), np.zeros(23))


def test_lanes_stop_when_the_last_has_left_a_counted_loop():
    def halvings(x, out):
        for i in range(len(x)):
            value = x[i]
            for _ in range(10**18):
                if value < 1:
                    break
                value /= 2
            out[i] = value

    compiled = interpreted(halvings, "f64[::1], f64[::1]", stage="linearise")
    assert_same(halvings, compiled, np.arange(19.0), np.zeros(19))


def in_one_loop(x, out):
    for i in range(len(x)):
        if x[i] == 1:
            raise KeyError
        if x[i] == 2:
            raise ValueError
        out[i] = x[i] * x[i] + 1


def in_two_loops(x, out):
    for i in range(len(x)):
        if x[i] == 1:
            raise KeyError
        out[i] = x[i]
    for i in range(len(x)):
        if x[i] == 2:
            raise ValueError
        out[i] += 1


@pytest.mark.parametrize("function", [in_one_loop, in_two_loops])
def test_the_earliest_of_two_errors_is_raised(function):
    compiled = interpreted(function, "f64[::1], f64[::1]", stage="linearise", isa=["avx2"])
    for at in range(11):
        for pair in ((1, 2), (2, 1), (0, 0)):
            x = np.zeros(12)
            x[at : at + 2] = pair
            assert_same(function, compiled, x, np.zeros(12))
