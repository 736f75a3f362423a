"""The option `schedule`: legal actions keep the result, and illegal ones are refused with the reason."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild import BuildError
from kernelbuild.testing import assert_same


def blend(a, out):
    for row in range(1, a.shape[0]):
        for column in range(a.shape[1]):
            out[row, column] = a[row, column] * row - a[row - 1, column]


def drift(a, out):
    for row in range(1, a.shape[0]):
        for column in range(a.shape[1] - 1):
            a[row, column] = a[row - 1, column + 1] + 1


def total(a, out):
    s = np.float64(0)
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            s += a[row, column] * column
    return s


def build(function, schedule, **options):
    return kernelbuild.compile(function, "f64[:, :], f64[:, :]", schedule=schedule, **options)


@pytest.mark.parametrize(
    ("function", "schedule"),
    [
        (blend, ["swap row", "vectorise row 2", "balance column"]),
        (blend, ["tile row 3 5", "collapse row.tile", "stream column"]),
        (blend, ["upcast row 3", "pad column 8", "serial row"]),
        (blend, ["split column 7", "unroll column 2", "scalar *", "skip stream-stores"]),
        (drift, ["try swap row", "try thread *", "split row 4"]),
        (total, ["upcast row 2", "thread row", "vectorise column 4"]),
        (total, ["collapse row"]),
    ],
)
def test_a_legal_schedule_keeps_the_result(function, schedule):
    native = build(function, schedule)
    for shape in [(0, 3), (3, 0), (1, 1), (8, 17), (150, 701)]:
        assert_same(function, native, np.random.default_rng(0).integers(9, size=shape) * 1.0, np.zeros(shape))


@pytest.mark.parametrize(
    ("function", "action", "message"),
    [
        (drift, "swap row", "the order in which an element of `a` is written and read would change"),
        (drift, "tile row 4 4", "would change"),
        (drift, "thread row", "may touch an element of `a` that another writes"),
        (drift, "upcast row 2", "may touch an element of `a` that another writes"),
        (blend, "collapse column", "its body is not just one loop"),
        (total, "vectorise column 1", "each iteration needs the previous one's `s`"),
        (total, "swap row", "each iteration needs a value from the previous one"),
        (blend, "swap rwo", "names no loop"),
        (blend, "twist row", "not a schedule action"),
        (blend, "split row", "write `split LOOP LENGTH`"),
        (blend, "unroll row 0", "from 1 to 16"),
        (blend, "skip simplify", "names no tunable pass"),
        (blend, "set tile-time swoops 2", "sweeps"),
    ],
)
def test_a_bad_action_is_refused(function, action, message):
    with pytest.raises(BuildError) as caught:
        build(function, [action], math="strict")
    assert message in str(caught.value)


def test_an_illegal_action_shows_the_loop():
    with pytest.raises(BuildError, match=r"for row in range\(1"):
        build(drift, ["swap row"])


def test_explain_names_the_loops_and_shows_the_actions(project, python):
    source = "def f(a):\n    for k in range(len(a)):\n        a[k] = k\n"
    root = project('f = { signatures = "f64[:]", schedule = ["split k 64", "try swap k"] }', source)
    text = python("-m", "kernelbuild", "explain", "f", "--project", root)
    assert "loops: k" in text
    assert "+ scheduled: split k 64" in text
    assert "- not `swap k`" in text
