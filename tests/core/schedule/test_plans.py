"""The planner sees through what stands around a nest's inner loop, and a schedule can name what it chooses."""

import numpy as np
import pytest
from compiling import FUSING, program_of

import kernelbuild
from kernelbuild import BuildError
from kernelbuild.testing import assert_same, interpreted

SMALL = ["set tile-time kilobytes 2", "set tile-time columns 3", "set tile-time sweeps 6", "set tile-time bands 2"]
SMALL += ["set tile-contractions panels 1", "set tile-contractions slab 3", "set tile-contractions tiny 1"]


def insulated(u):
    v, heard = u + 1, np.zeros(7)
    for t in range(7):
        v[1:-1, 1:-1] = u[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2]
        v[0], v[-1] = v[1], v[-2]
        u[1:-1, 1:-1] = v[2:, 1:-1] - v[:-2, 1:-1] + v[1:-1, 2:]
        u[:, 0] = u[:, 1]
        u[len(u) // 2, 1] += t
        heard[t] = u[1, -1]
    return heard


def periodic(u):
    v = u + 1
    for _ in range(5):
        v[1:-1] = u[2:] - u[:-2]
        u[1:-1] = v[2:] - v[:-2]
        u[0] = u[-2]


def history(h):
    for t in range(len(h) - 1):
        h[t + 1, 1:-1] = np.abs(h[t, 2:] - h[t, :-2])


def banded(t):
    for i in range(1, len(t)):
        x = t[0, 0] * i
        for j in range(max(1, i - 9), min(t.shape[1], i + 30)):
            t[i, j] = min(t[i - 1, j], t[i, j - 1]) + x


def one_row(a):
    row, best = np.zeros(a.shape[1] + 1), np.float64(0)
    for i in range(len(a)):
        diagonal, row[0] = row[0], i
        for j in range(1, len(row)):
            diagonal, row[j] = row[j], min(row[j], row[j - 1], diagonal) + a[i, j - 1]
            best = max(best, row[j])
    return row, best


def backwards(t):
    for i in range(1, len(t)):
        for j in range(1, t.shape[1]):
            t[i, j] = max(t[i - 1, t.shape[1] - j], t[i, j - 1]) - 1


def triangle(a):
    out = np.zeros((len(a), len(a)))
    for row in range(len(a)):
        for j in range(row + 1):
            for k in range(a.shape[1]):
                out[row, j] += a[row, k] * a[j, k]
    return out


def mirrored(a):
    out = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            out[i, j] = out[j, i] = np.abs(a[i] - a[j]).sum()
    return out


def far_rows(a):
    sums = np.empty_like(a)
    for row in range(len(a)):
        sums[row] = np.cumsum(a[row])
    out = np.zeros_like(a)
    for line in range(20, len(a)):
        out[line] = sums[line] - sums[line - 20]
    return out


def remarks_on(function, schedule=()):
    return program_of(function, "f64[:, :]", FUSING, schedule=tuple(schedule)).remarks


def grid(shape):
    return np.random.default_rng(0).integers(9, size=shape).astype(float)


@pytest.mark.parametrize(
    ("function", "step"),
    [
        (insulated, "tile-time"),
        (history, "tile-time"),
        (banded, "skew-recurrences"),
        (one_row, "skew-recurrences"),
        (triangle, "tile-contractions"),
        (mirrored, "tile-contractions"),
    ],
)
def test_the_plan_survives_what_stands_around_the_inner_loop(function, step):
    assert step in {remark.source for remark in remarks_on(function) if remark.applied}
    native = kernelbuild.compile(function, "f64[:, :]", schedule=SMALL)
    for shape in [(0, 4), (2, 2), (3, 70), (9, 5), (77, 13), (131, 41)]:
        assert_same(function, native, grid(shape))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (periodic, "not tiled in time: not all that a step reads lies a fixed distance from what it writes"),
        (backwards, "not skewed: a row may need any element of `t` from those before it"),
    ],
)
def test_a_rejection_has_its_reason(function, reason):
    assert reason in {remark.text for remark in remarks_on(function) if not remark.applied}


@pytest.mark.parametrize(
    ("function", "action", "remark"),
    [
        (insulated, "time-tile t 2", "tiled in time"),
        (banded, "skew i 3", "skewed, 3 rows at a time"),
        (triangle, "register-tile row 2", "tiled 2 by 8 in registers (wide)"),
        (triangle, "pack row 32", "scheduled: pack row 32"),
        (far_rows, "compute-at line", "computed as it is needed, some rows at a time"),
    ],
)
def test_a_schedule_can_name_each_action(function, action, remark):
    schedule = [action, "skip buffer-lines"]
    assert remark in {one.text for one in remarks_on(function, schedule)}
    assert_same(function, interpreted(function, "f64[:, :]", stage="tile", schedule=schedule), grid((70, 4)))


@pytest.mark.parametrize(
    ("function", "action", "message"),
    [
        (periodic, "time-tile t 2", "a fixed distance"),
        (backwards, "skew i 2", "any element of `t`"),
        (banded, "pack i 64", "not three loops"),
        (banded, "compute-at i", "no loop before it fills"),
    ],
)
def test_an_illegal_one_is_refused(function, action, message):
    with pytest.raises(BuildError, match=message):
        remarks_on(function, [action])


def tallies(a):
    counts = np.zeros(9)
    for row in range(len(a)):
        counts[int(a[row, 0])] += a[row, 1]
    return counts


def test_a_schedule_can_give_a_scatter_its_copies():
    schedule = ["privatise row 3"]
    assert "threaded" in {remark.text for remark in remarks_on(tallies, schedule)}
    compiled = interpreted(tallies, "f64[:, :]", stage="schedule", schedule=schedule)
    for rows in (0, 1, 2, 50):
        assert_same(tallies, compiled, grid((rows, 2)))
    with pytest.raises(BuildError, match="accumulate into no array"):
        remarks_on(triangle, ["privatise row 3"])


def test_a_few_rows_get_the_bits_that_they_get_among_many():
    def layer(a, b):
        return np.maximum(a @ b, -1.0)

    native, random = kernelbuild.compile(layer, "f64[:, :], f64[:, :]"), np.random.default_rng(0)
    a, b = random.normal(size=(40, 11)), random.normal(size=(11, 700))
    assert_same(layer, native, a[:3], b)
    for rows in (1, 3, 8):
        np.testing.assert_array_equal(native(a[:rows], b), native(a, b)[:rows])
