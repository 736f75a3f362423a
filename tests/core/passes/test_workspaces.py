"""A scratch array that is made before a loop does not keep it on one thread, and never changes what it computes."""

import numpy as np
import pytest
from compiling import SCALAR, program_of

import kernelbuild
from kernelbuild.testing import assert_same, interpreted

SMALL_PARTS = ("set thread-loops grain 1",)


def prefixes(a):
    out, t = np.zeros(len(a)), np.zeros(a.shape[1] + 5)
    for row in range(len(a)):
        t[0] = 1.0
        for j in range(1, a.shape[1] + 1):
            t[j] = t[j - 1] / 2 + a[row, j - 1]
        for j in range(a.shape[1], 0, -1):
            out[row] = out[row] / 2 + t[j]
    return out


def backwards(a):
    out, n = np.zeros(len(a)), a.shape[1]
    t = np.zeros((2, n + 1))
    for row in range(len(a)):
        for side in range(2):
            t[side, n] = side
            for j in range(n - 1, -1, -1):
                t[side, j] = t[side, j + 1] / 2 + a[row, j]
        out[row] = t[0, 0] - t[1, 0]
    return out


def one_too_far(a):
    out, t = np.zeros(len(a)), np.zeros(a.shape[1] + 1)
    for row in range(len(a)):
        for j in range(a.shape[1]):
            t[j] = a[row, j]
        for j in range(a.shape[1] + 1):
            out[row] += t[j]
        t[a.shape[1]] = row
    return out


def filled_unless_stopped(a):
    out, t = np.zeros(len(a)), np.zeros(a.shape[1])
    for row in range(len(a)):
        for j in range(a.shape[1]):
            if a[row, j] > 7:
                break
            t[j] = a[row, j]
        out[row] = t.sum()
    return out


def chosen(a):
    out, t, total = np.zeros(len(a)), np.zeros(a.shape[1]), 0
    for row in range(len(a)):
        count = 0
        for j in range(a.shape[1]):
            if a[row, j] > 3:
                t[count] = a[row, j]
                count += 1
        for k in range(count):
            out[row] = t[k] - t[count // 2]
        total += count
    return out, total


def sometimes_stale(a):
    out, t, total = np.zeros(len(a)), np.zeros(a.shape[1] + 1), 0
    for row in range(len(a)):
        count = 0
        for j in range(a.shape[1]):
            if a[row, j] > 3:
                t[count] = a[row, j]
                count += 1
        total += count
        out[row] = t[int(a[row, 0]) // 2]
    return out, total


def said_of_rows(function):
    program = program_of(function, "f64[:, :]", SCALAR, schedule=SMALL_PARTS)
    [rows] = (loop.at for loop in program.loops if loop.name == "row")
    return [remark.text for remark in program.remarks if remark.at == rows]


def threads_rows(function):
    return "threaded" in said_of_rows(function)


def grid(shape):
    return np.random.default_rng(0).integers(9, size=shape).astype(float)


@pytest.mark.parametrize(
    ("function", "threaded"),
    [(prefixes, True), (backwards, True), (chosen, True), (sometimes_stale, True), (one_too_far, True)],
)
def test_rows_are_threaded_where_they_need_nothing_of_each_other(function, threaded):
    assert threads_rows(function) == threaded


@pytest.mark.parametrize("function", [prefixes, backwards, one_too_far, filled_unless_stopped, chosen, sometimes_stale])
def test_what_an_earlier_row_left_is_still_read(function):
    compiled = interpreted(function, "f64[:, :]", stage="schedule", schedule=SMALL_PARTS)
    for shape in [(0, 3), (3, 0), (9, 1), (20, 4), (7, 30)]:
        assert_same(function, compiled, grid(shape))


def test_a_loop_that_starts_again_counts_once():
    native = kernelbuild.compile(sometimes_stale, "f64[:, :]", schedule=SMALL_PARTS)
    for shape in [(500, 6), (500, 60), (500, 2)]:
        assert_same(sometimes_stale, native, grid(shape))


def doubles(n):
    total = 0
    for _ in range(n):
        step = total + 1
        total += step
    return total


def test_only_a_count_that_starts_again_is_spared_its_overflow_check():
    compiled = interpreted(doubles, "int", stage="schedule")
    assert compiled(62) == doubles(62)
    with pytest.raises(OverflowError):
        compiled(64)


def marks(a):
    out, seen = np.zeros(len(a)), np.zeros(9, np.bool_)
    for row in range(len(a)):
        for x in a[row]:
            out[row] += seen[int(x)]
            seen[int(x)] = True
        for x in a[row]:
            seen[int(x)] = False
    return out


def marks_left(a):
    total, seen = 0, np.zeros(9, np.bool_)
    for row in range(len(a)):
        for j in range(a.shape[1]):
            k = int(a[row, j])
            if seen[k]:
                total += 1
                a[row, j] += 0.25
            seen[k] = True
        for x in a[row, 1:]:
            seen[int(x)] = False
    return total


def marks_left_for_good(a):
    out, seen = np.zeros(len(a)), np.zeros(10, np.bool_)
    for row in range(len(a)):
        for x in a[row]:
            seen[int(x) if row else 9] = True
        if not seen[9]:
            out[row] = 1.0
        for x in a[row]:
            seen[int(x)] = False
    return out


def stamps(a):
    out, last = np.zeros(len(a), np.int64), np.full(9, -1, np.int32)
    for row in range(len(a)):
        for x in a[row]:
            if last[int(x)] != row:
                last[int(x)] = row
                out[row] += 1
    return out


def stamps_from_the_middle(a):
    out, last = np.zeros(len(a), np.int64), np.full(9, 5)
    for row in range(len(a)):
        for x in a[row]:
            if last[int(x)] != row:
                last[int(x)] = row
                out[row] += 1
    return out


def ages(a):
    out, last = np.zeros(len(a), np.int64), np.full(9, -1)
    for row in range(len(a)):
        for x in a[row]:
            if last[int(x)] != row:
                out[row] += last[int(x)]
                last[int(x)] = row
    return out


def bordered(a):
    out, n = np.zeros(len(a)), a.shape[1]
    table = np.full((n + 1, n + 1), 3.0)
    table[0, 0] = 0.0
    for row in range(len(a)):
        for i in range(1, n + 1):
            for j in range(1, n + 1):
                table[i, j] = a[row, i - 1] - a[row, j - 1] + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
        out[row] = table[n, n]
    return out


def read_back(a):
    out, t = np.ones(9), np.zeros(a.shape[1] + 2)
    for row in range(len(a)):
        count = 0
        for x in a[row]:
            if x > 2:
                t[count] = x
                count += 1
        for j in range(2):
            out[int(t[j])] += row
    return out


KEPT = [marks, marks_left, marks_left_for_good, stamps, bordered, read_back, stamps_from_the_middle, ages]


@pytest.mark.parametrize("function", KEPT)
def test_arrays_whose_first_contents_matter(function):
    assert threads_rows(function) == (function not in (stamps_from_the_middle, ages))
    compiled = interpreted(function, "f64[:, :]", stage="schedule", schedule=SMALL_PARTS)
    for shape in [(0, 3), (3, 0), (9, 1), (400, 2), (40, 9)]:
        assert_same(function, compiled, grid(shape))
    bad = grid((60, 9))
    bad[-1, 0] = np.nan
    assert_same(function, compiled, bad)


def tallied(a):
    totals, last = np.zeros(3, np.int64), np.full(9, -1)
    for row in range(len(a)):
        count = 0
        for x in a[row]:
            count += int(last[int(x)] != row)
            last[int(x)] = row
        for j in range(a.shape[1]):
            totals[count % 3] += np.int64(a[row, j] > 3)
    return totals


def test_parts_do_not_race_for_a_sum_that_is_then_kept_in_a_variable():
    assert any(text.startswith("not threaded: one iteration may touch") for text in said_of_rows(tallied))
    assert_same(tallied, interpreted(tallied, "f64[:, :]", stage="schedule", schedule=SMALL_PARTS), grid((40, 9)))
