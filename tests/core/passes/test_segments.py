"""A loop that writes the segments which a table of offsets gives is threaded, whatever that table holds."""

import numpy as np
import pytest
from compiling import SCALAR, program_of

from kernelbuild.testing import assert_same, interpreted

SIGNATURE, SMALL_PARTS = "i64[:], f64[:]", ("set thread-loops grain 1",)


def smoothed(starts, a):
    for row in range(len(starts) - 1):
        mean = 0.0
        for k in range(starts[row], starts[row + 1]):
            mean = mean / 2 + a[k]
            a[k] = mean


def counted(starts, a):
    out, counts = np.zeros(len(a)), starts % 3
    for row in range(len(starts)):
        for k in range(starts[row], starts[row] + counts[row]):
            out[k] = out[k] / 2 + row
    return out


def filled(starts, a):
    out = np.zeros(len(a))
    for row in range(len(starts) - 1):
        k = starts[row]
        for j in range(len(a) // 10):
            if a[row + j] > 4:
                out[k] = row + out[k] / 2
                k += 1
    return out


def each_sorted(starts, a):
    for row in range(len(starts) - 1):
        for i in range(starts[row] + 1, starts[row + 1]):
            value, j = a[i], i - 1
            while j >= starts[row] and a[j] > value:
                a[j + 1] = a[j]
                j -= 1
            a[j + 1] = value


def looks_back(starts, a):
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            a[k] = a[k - 1] / 2 + 1


def spills_over(starts, a):
    untouched = np.zeros(len(starts))
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            if a[k] >= 0:
                untouched[row] = 1.0
            a[k + 1] = -1.0
    return untouched


@pytest.mark.parametrize("function", [smoothed, counted, filled, each_sorted, looks_back, spills_over])
def test_any_offsets_give_what_python_does(function):
    program = program_of(function, SIGNATURE, SCALAR, schedule=SMALL_PARTS)
    assert {"free-segments", "thread-loops"} <= {remark.source for remark in program.remarks}
    compiled = interpreted(function, SIGNATURE, stage="schedule", schedule=SMALL_PARTS)
    a = np.random.default_rng(0).integers(9, size=30).astype(float)
    for starts in [[], [4], [0, 3, 6, 9, 20], [0, 1, 1, 2, 25], [0, 9, 4, 12, 2, 7], [-6, -2, 5, 26], [0, 5, 40]]:
        assert_same(function, compiled, np.array(starts, np.int64), a.copy())


def handed_on(starts, a):
    places, out = np.full(len(a) + 1, len(a) << 30), np.zeros(len(starts))
    places[0] = 0
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            out[row] += a[places[k]]
            places[k + 1] = k
    return out


def test_without_checks_no_index_is_read_that_a_stray_store_would_have_replaced():
    compiled = interpreted(handed_on, SIGNATURE, stage="schedule", schedule=SMALL_PARTS, checks=False)
    assert_same(handed_on, compiled, np.array([0, 3, 6, 9]), np.arange(9.0))
