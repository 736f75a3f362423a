"""What must run in order at the end of a costly loop does not keep the rest on one thread."""

import numpy as np
import pytest
from compiling import SCALAR, program_of

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import For
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same, interpreted

SMALL = ("set thread-loops grain 1", "set defer-tails length 7")


def best_row(a):
    best, at = -1.0, -1
    for row in range(len(a) * len(a) // 20):
        s = 0.0
        for x in a[row]:
            s = s / 2 + x
        if s > best:
            best, at = s, row
    return best, at


def appended(a):
    found = [0]
    for row in range(len(a)):
        if row % 3 == 0:
            continue
        s = 0.0
        for x in a[row]:
            s = s / 2 + x
        if s > 7:
            found.append(row)
    return found


def packed(a):
    out, count = np.zeros(8), 0
    for row in range(len(a)):
        s = 0.0
        for x in a[row]:
            s = s / 2 + x
        if s > 7:
            out[count] = s
            count += 1
    return out, count


def python_sum(a):
    total = 0
    for row in range(len(a)):
        for j in range(a.shape[1]):
            if a[row, j] > 3:
                total += int(a[row, j]) * row
    return total


def nearest_pair(a):
    best, first, second = np.inf, -1, -1
    for row in range(len(a)):
        for j in range(a.shape[1]):
            if a[row, j] < best and j != row:
                best, first, second = a[row, j], row, j
    return best, first, second


def last_pair(a):
    best, first, second = np.inf, -1, -1
    for row in range(len(a)):
        for j in range(a.shape[1]):
            if a[row, j] <= best:
                best, first, second = a[row, j], row, j
    return best, first, second


def stale_limit(a):
    best, at = np.inf, -1
    for row in range(len(a)):
        limit = best
        for j in range(a.shape[1]):
            if a[row, j] < limit:
                best, at = a[row, j], j
    return best, at


def fed_back(a):
    best, at = 0.0, -1
    for row in range(len(a)):
        s = best
        for x in a[row]:
            s = s / 2 + x
        if s > best:
            best, at = s, row
    return best, at


DEFERRED = [best_row, appended, packed, python_sum, nearest_pair]


@pytest.mark.parametrize("function", [*DEFERRED, last_pair, stale_limit, fed_back])
def test_the_order_is_kept(function):
    program = program_of(function, "f64[:, :]", SCALAR, schedule=SMALL)
    said = {remark.text for remark in program.remarks}
    deferred = "threaded" in said and any("afterwards, in order" in text for text in said)
    assert deferred == (function in DEFERRED)
    compiled = interpreted(function, "f64[:, :]", stage="schedule", schedule=SMALL)
    for shape in [(0, 3), (3, 0), (9, 1), (20, 4), (40, 5)]:
        a = np.random.default_rng(0).integers(9, size=shape).astype(float)
        assert_same(function, compiled, a)
        a[1::4, :1] = np.nan
        assert_same(function, compiled, a)


def test_a_sum_that_overflows_still_raises():
    compiled = interpreted(python_sum, "f64[:, :]", stage="schedule", schedule=SMALL)
    with pytest.raises(OverflowError):
        compiled(np.full((20, 1), 2.0**57))


def best_and_totals(a):
    totals, best, at = np.zeros(3), 0.0, -1
    for row in range(len(a)):
        for j in range(a.shape[1]):
            x = a[row, j]
            if x > best:
                best, at = x, row + j
        for j in range(a.shape[1]):
            totals[row % 3] += a[row, j]
    return totals, best, at


def test_parts_do_not_race_for_a_sum_that_is_then_kept_in_a_variable(staged):
    code = staged(best_and_totals, "f64[:, :]", "schedule", (np.arange(80.0).reshape(40, 2) % 7,))
    threaded = [stmt for stmt in statements(code.body) if isinstance(stmt, For) and stmt.is_threaded]
    assert not any(effects(loop).reads & effects(loop).writes for loop in threaded)
