"""Work that is skipped: the rest of an `any` or a search, empty words of a mask, and the clearing of unused pages."""

import numpy as np
import pytest
from compiling import WIDE, program_of

import kernelbuild
from kernelbuild.core.ir import I64, Allocate
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same, interpreted

PLACES = (0, 63, 64, 1023, 1024, 10_667, 32_001, 299_999)


def applied(function, signature):
    return {remark.source for remark in program_of(function, signature, WIDE).remarks if remark.applied}


def one_set(place, *shape):
    flags = np.zeros(shape, bool)
    flags.flat[place] = True
    return flags


def answers(flags):
    return flags.any(), (~flags).all(), flags.argmax(), np.argmin(~flags), np.flatnonzero(flags)


def test_a_flag_is_found_wherever_it_lies():
    compiled = kernelbuild.compile(answers, "bool[:]")
    for place in (*PLACES, [], list(PLACES), slice(5, None, 13), slice(None, None, 2)):
        assert_same(answers, compiled, one_set(place, 300_000))
    assert_same(answers, compiled, one_set(1000, 3000)[::-2])
    assert_same(answers, compiled, one_set([], 0))


@pytest.mark.parametrize("order", "CF")
def test_a_flag_is_found_along_any_axes(order):
    def positions(flags):
        return flags.argmax(), flags.argmax(0), (~flags).argmin(1, keepdims=True), flags.any(1), flags.any()

    stepped = interpreted(positions, "bool[:, :]", stage="fuse")
    for place in ([], 0, 34, [9, 20, 22]):
        assert_same(positions, stepped, np.asarray(one_set(place, 5, 7), order=order))


def extremes(a):
    return a.argmax(), a.argmin()


@pytest.mark.parametrize(
    ("signature", "shape"), [("f32[:]", (3000,)), pytest.param("f32[:, :]", (200, 15), marks=pytest.mark.slow)]
)
def test_the_first_extreme_is_found_in_any_block(signature, shape):
    compiled, random = kernelbuild.compile(extremes, signature), np.random.default_rng(0)
    for value in (2.0, -1.0, np.nan, np.inf, 0.5):
        for places in ([0], [1023, 1024], [1990, 2999], [2047, 2048], [2999], slice(None)):
            a = random.random(shape, np.float32)
            a.flat[places] = value
            for view in (a, np.asfortranarray(a), a[::-3], a[:1]):
                assert_same(extremes, compiled, view)


def checked(x, k):
    return (x[k] > 0).any()


def counted(x):
    found, count = False, 0
    for value in x:
        found |= value > 0
        count += 1
    return found, count


def toggled(x):
    found = np.False_
    for value in x:
        found ^= value > 0
    return found


@pytest.mark.parametrize(
    ("function", "signature", "stops"),
    [
        (lambda x: (x > 0).any(), "f64[:]", True),
        (lambda x: np.all(x * x < 2), "f64[:, :]", True),
        (lambda x: (x > 0).any(), "f64[8]", False),
        (counted, "f64[:]", False),
        (toggled, "f64[:]", False),
    ],
)
def test_a_loop_stops_only_if_nothing_else_comes_of_it(function, signature, stops):
    assert ("stop-when-decided" in applied(function, signature)) == stops


def test_no_error_is_skipped():
    compiled = kernelbuild.compile(checked, "f64[:], i64[:]")
    assert_same(checked, compiled, np.ones(4), np.r_[np.zeros(100_000, int), 4])


def marked(n, k):
    out = np.zeros(n)
    out[:k] += 1.0
    out[-1] = 2.0
    return out


def summed(a):
    out = np.zeros(len(a))
    for row in a.T:
        out += row
    return out


def test_zeros_are_zero_in_new_pages_and_in_reused_ones():
    compiled = kernelbuild.compile(marked, "int, int")
    for n, k in [(1_000_000, 1_000_000), (1_000_000, 3), (1_000_000, 1_000_000), (10, 3), (0, 0), (-1, 0)]:
        assert_same(marked, compiled, n, k)


@pytest.mark.parametrize(
    ("function", "signature", "is_lazy"),
    [(marked, "int, int", True), (summed, "f64[:, :]", False), (lambda n: np.full(n, -0.0), "int", False)],
)
def test_new_pages_are_for_zeros_that_may_stay_untouched(function, signature, is_lazy):
    assert ("use-zero-pages" in applied(function, signature)) == is_lazy


def selected(a, mask):
    return a[mask]


def test_a_selection_lists_no_indices():
    stepped, random = interpreted(selected, "f64[:, :], bool[:, :]", stage="fuse"), np.random.default_rng(0)
    a = random.random((2, 128))
    for mask in (a < 0.5, a < 0.02, a < 2, a[:0] < 1, a[:, :0] < 1, a[:, 1:] < 1):
        assert_same(selected, stepped, a, mask)
    host = program_of(selected, "f64[:, :], bool[:, :]", WIDE).host
    assert all(stmt.buffer.dtype is not I64 for stmt in statements(host.body) if isinstance(stmt, Allocate))


def test_a_count_of_bytes_does_not_wrap_round():
    def count(a):
        return np.count_nonzero(a)

    compiled = kernelbuild.compile(count, "bool[::1]", parallel=False)
    for length in (0, 127, 128, 255 * 128, 255 * 256 + 1, 300_001):
        assert_same(count, compiled, np.ones(length, bool))
        assert_same(count, compiled, np.arange(length) % 3 == 0)
