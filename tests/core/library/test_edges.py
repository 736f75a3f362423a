"""Inputs for which NumPy or Python does something that the usual formula does not."""

import math

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import interpreted

nan, inf = np.nan, np.inf
RAMP, NONE, NO_INTS = np.arange(4.0), np.zeros(0), np.zeros(0, int)
SQUARE, BYTES = np.arange(9.0).reshape(3, 3), np.array([200, 0, 255, 3], np.uint8)
HOLES = np.array([[nan, nan], [1, 2]], np.float32)


def assigned_flat(a):
    a.flat[1:] = a[:-1]


def first_in_range(start, stop):
    last = 0.5
    for last in range(start, stop):  # noqa: B007
        break
    return last


SAME = [
    (lambda x, w: np.bincount(x, w, 3) * 2, [(NO_INTS, NONE), (np.arange(4), RAMP)]),
    (lambda p, x: np.polyval(p, x), [(NONE, RAMP)]),
    (lambda x: np.polyval([], x), [(BYTES,)]),
    (lambda b: np.digitize(RAMP, b), [(np.array(b),) for b in ([0, 1, nan], [nan, 2, 0], [nan, nan], [1.0, 1, 0])]),
    (lambda a: np.nanquantile(a, [0.2, 0.5], 1), [(HOLES,), (HOLES[::-1],)]),
    (lambda a, q: (np.quantile(a, q), np.nanquantile(a, q)), [(a, np.float64(0.5)) for a in (HOLES, *HOLES)]),
    (lambda a: np.nanquantile(a, 0.5, 0), [(HOLES[:0],), (np.zeros((0, 2), int),)]),
    (lambda c: (np.nanmedian(c, (0, 2)), np.median(c, (0, 2))), [(np.ones((2, 0, 3)),), (np.ones((0, 2, 3)),)]),
    (lambda m: np.average(m, 0), [(SQUARE[:, :0],), (SQUARE[:0],)]),
    (lambda a: np.std(a, dtype=int), [(RAMP * 9,)]),
    (lambda a: a.sum(initial=None), [(RAMP,), (NONE,)]),
    (lambda a, k: np.var(a, ddof=k), [(RAMP, np.uint8(200)), (RAMP, np.uint8(1))]),
    (lambda w: np.histogram(RAMP, [1, 2, 3, 9], weights=w), [(np.roll([inf, 1, 2, 3], k),) for k in range(4)]),
    (lambda a, n: np.round(a, n), [(RAMP / 3, n) for n in (-400, -30, 30, 400)] + [(RAMP > 1, 0), (RAMP > 1, 1)]),
    (lambda a, k: np.round(a, k), [(RAMP, np.int8(-128))]),
    (lambda a, k: np.pad(a, k), [(RAMP, 1), (RAMP, np.uint8(1)), (RAMP, True)]),
    (lambda a, x: np.pad(a, 1, constant_values=x), [(np.arange(2), 2.5), (np.arange(2), nan)]),
    (lambda a: np.concatenate((a, 3), axis=None), [(BYTES,), (HOLES,)]),
    (lambda a, k: np.put(a, k, a[::-1]), [(RAMP, np.arange(4)), (RAMP, np.arange(4, dtype="u8"))]),
    (lambda a: np.put(a, [9], a[:0]), [(RAMP,), (NONE,)]),
    (lambda k: np.put(k, k, [3, 0]), [(np.array([1, 2, 0, -1]),), (np.array([1, 0, 7]),)]),
    (lambda a, k: np.compress(k, a), [(RAMP, np.arange(n) == at) for n in (0, 2, 40) for at in (1, 39)]),
    (lambda a, out: np.take(a, [0], out=out), [(RAMP, np.zeros(1, "f4")), (BYTES, np.zeros(1))]),
    (lambda m: np.fill_diagonal(m, m[::-1, ::-1].diagonal()), [(SQUARE,)]),
    (assigned_flat, [(RAMP,)]),
    (lambda m: np.stack((m[1], m[0]), out=m[:2]), [(SQUARE,)]),
    (lambda a: (np.meshgrid(a, a, copy=False, sparse=True), np.meshgrid(a, copy=False)[0].fill(1)), [(RAMP,)]),
    (lambda a, b: np.arange(a, b, -1), [(3, np.uint8(0)), (3, np.int8(0))]),
    (lambda x: np.arange(0, 1e-300, x), [(1e300,), (inf,), (-inf,)]),
    (lambda a, n: np.linspace(a, 9, n, retstep=True), [(RAMP, 1), (RAMP, 2)]),
    (lambda x: np.mgrid[0:x:1j], [(inf,)]),
    (lambda a: np.cross(np.array([a[0], a[1]]), [1, 5]), [(RAMP + 1,)]),
    (lambda m: np.linalg.matrix_power(m, -2), [(np.array([[2, 1], [1, 3]]),)]),
    (lambda a, n: a**n, [(RAMP > 1, 2), (RAMP > 1, 3)]),
    (lambda z, p: z**p, [(np.array([inf, complex(1, inf), -4]), p) for p in (0.5, -1, 2, 3)]),
    (lambda a: (np.transpose(a[0]), np.reshape(a[0], ()), np.moveaxis(a[0], [], []), np.transpose(1.0)), [(RAMP,)]),
    (lambda m, k: m.diagonal(k), [(SQUARE, 2**31 - 1), (SQUARE, 2**31)]),
    (first_in_range, [(-5, 2**63 - 1), (2**63 - 1, -5)]),
    (lambda n: np.indices((n, 1)), [(1,), (True,)]),
    (lambda a, b: len(range(a, b)), [(1, 5), (-(2**63), 0)]),
    (lambda i, n: round(i, n), [(i, n) for i in (7, -5 * 10**18) for n in (-18, -19, -400)]),
]

# NumPy's result has a type that hangs on the values, or is junk.
ERRORS = [
    (lambda p, x: np.polyval(p, x), (NONE, BYTES), "at least one coefficient"),
    (lambda b: np.digitize(RAMP, b), (np.array([0, nan, 1]),), "monotonically"),
    (lambda a: np.nanquantile(a, [0.2, 0.5]), (NONE,), "empty array"),
    (lambda k: np.tri(3, 4, k), (np.uint8(200),), "wraps around"),
    (lambda m, k: np.triu(m, k), (SQUARE, np.uint8(0)), "wraps around"),
    (lambda a, k: np.tile(a, k), (RAMP, np.uint8(200)), "wraps around"),
    (lambda a, b, c: list(range(a, b, c)), (-5, 2**63 - 1, 2**62), "64 bits"),
    (lambda a, b, c: sum(range(a, b, c)), (5, -5, -(2**63)), "64 bits"),
    (lambda n: np.ravel_multi_index((1, 1), (7, n)), (2**62,), "64 bits"),
]


@pytest.mark.parametrize(("case", "calls"), SAME)
def test_agrees_with_numpy(agrees, case, calls):
    agrees(case, calls)


@pytest.mark.parametrize(("case", "args", "words"), ERRORS)
def test_what_cannot_agree_raises(translate, case, args, words):
    with pytest.raises((ValueError, OverflowError), match=words):
        translate(case, args)(*args)


def test_einsum_refuses_steps_in_which_integers_may_wrap(refused):
    refused(lambda v: np.einsum("i,i,i", v > 0, v > 1, v, optimize=True), "would wrap")


def rounded(x, places):
    return round(x, places)


def outcome(function, *args):
    try:
        return repr(function(*args))
    except OverflowError:
        return OverflowError


def test_round_takes_any_number_of_places():
    compiled, random = kernelbuild.compile(rounded, "float, int"), np.random.default_rng(0)
    odd = [0.0, -0.0, 5e-324, 2.0**-24, 3 * 2.0**-24, 1e23, -1.7e308, 2.0**-1022, math.inf, math.nan]
    calls = [(x, n) for x in odd for n in (-400, -309, -308, -23, 0, 23, 307, 323, 324, 2**62)]
    for places in range(-310, 326):
        # The floats nearest to ties, at any number of digits, and then any floats.
        ties = [float(f"{random.integers(10**digits)}.5e{-places}") for digits in range(1, 17)]
        others = [float(f"{random.normal():.17f}e{digits - places}") for digits in range(-1, 18)]
        calls += [(x, places) for x in (*ties, *others)]
    assert [args for args in calls if outcome(compiled, *args) != outcome(rounded, *args)] == []


ALONG_AN_AXIS = [
    lambda m, n: m.sum(axis=n),
    lambda m, n: np.argmax(m, n),
    lambda m, n: np.sort(m, n),
    lambda m, n: np.stack((m, m), n),
    lambda m, n: np.cumsum(m, np.int32(n)),
    lambda m, n: m.sum(axis=7),
]


def axis_error(function, *args):
    with pytest.raises(np.exceptions.AxisError) as caught:
        function(*args)
    return caught.value.axis, caught.value.ndim, str(caught.value)


@pytest.mark.parametrize("case", ALONG_AN_AXIS)
def test_an_axis_error_names_the_axis_that_was_passed(case):
    compiled = interpreted(case, "f64[:, :], int")
    for axis in (-9, -4, 3, 1000):
        assert axis_error(compiled, np.ones((2, 2)), axis) == axis_error(case, np.ones((2, 2)), axis)


def extremes(x):
    least, pairs = np.float64(0.0), np.empty(len(x) - 1)
    for value in x:
        least = min(value, least)
    for i in range(len(pairs)):
        pairs[i] = max(x[i], x[i + 1])
    return np.append(pairs, [least, min(x), max(x)])


def test_min_and_max_keep_the_zero_or_nan_that_python_keeps():
    compiled, random = kernelbuild.compile(extremes, "f64[:]"), np.random.default_rng(0)
    for pool in ([0.0, -0.0], [0.0, -0.0, np.nan], [0.0, -0.0, -1.0], [0.0, -0.0, 1.0]):
        for x in random.choice(pool, (8, 70)):
            assert compiled(x).tobytes() == extremes(x).tobytes()


def total(m, axis):
    return m.sum(axis=axis)


def test_native_code_raises_the_same_axis_error():
    compiled = kernelbuild.compile(total, "f64[:, :], int")
    assert axis_error(compiled, np.ones((2, 2)), -9) == axis_error(total, np.ones((2, 2)), -9)
