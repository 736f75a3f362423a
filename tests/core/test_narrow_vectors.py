"""Small integers, flags, complex numbers and choices, which are packed or spelt out to fill vectors."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.signature import dtype_name
from kernelbuild.testing import assert_same

RANDOM = np.random.default_rng(0)
slow = pytest.mark.slow


def samples(dtype):
    """Every byte; or the ends of the range, the neighbours of powers of two, and numbers of every length."""
    info = np.iinfo(dtype)
    if info.bits == 8:
        return np.arange(256).astype(dtype)
    near = [sign * ((1 << bit) + step) for bit in range(info.bits + 1) for step in (-1, 0, 1) for sign in (1, -1)]
    spread = RANDOM.integers(info.min, info.max, 300) >> RANDOM.integers(info.bits, size=300)
    return np.array([*near, *spread]).astype(dtype)


def integer_tables(x):
    quotients, rests = np.empty((len(x), len(x)), x.dtype), np.empty((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        quotients[i] = x // x[i]
        rests[i] = x % x[i]
    return quotients, rests, x[:, None] // x, x[:, None] % x, np.bitwise_count(x), x << (x & 15), x.astype(np.int8)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", *(pytest.param(x, marks=slow) for x in ("u1", "i2", "u4"))])
def test_narrow_integers_divide_as_numpys_do(dtype):
    native = kernelbuild.compile(integer_tables, f"{dtype_name(np.dtype(dtype))}[::1]")
    with np.errstate(all="ignore"):
        assert_same(integer_tables, native, samples(dtype))


def test_powers_of_integers_with_exponents_of_every_length():
    def powers(x, y):
        return x**y

    native, bases = kernelbuild.compile(powers, "i64[::1], i64[::1]"), RANDOM.integers(-9, 9, 203)
    for limit in (8, 9, 64, 65, 1 << 62):
        assert_same(powers, native, bases, RANDOM.integers(limit, size=203))


def flags_and_pairs(x, y, z):
    turned = np.empty_like(z)
    for i in range(len(z)):
        turned[i] = z[i] * i
    return x < 0.5, np.isnan(y), z * z[::-1], z.conj() * z + 1j, z.astype(np.complex128) * z, turned


def test_flags_and_complex_numbers_keep_their_places():
    native = kernelbuild.compile(flags_and_pairs, "f64[::1], f32[::1], c64[::1]")
    for n in (3, 15, 16, 33, 64, 205):
        y = np.where(RANDOM.random(n + 1) < 0.5, np.nan, 0).astype(np.float32)
        z = RANDOM.integers(9, size=2 * n).astype(np.float32).view(np.complex64)
        assert_same(flags_and_pairs, native, RANDOM.random(n), y, z)


def best_choices(values, weights, capacity):
    best, taken = np.zeros(capacity + 1), np.zeros((len(values), capacity + 1), np.bool_)
    for item in range(len(values)):
        for room in range(capacity, weights[item] - 1, -1):
            if (candidate := best[room - weights[item]] + values[item]) > best[room]:
                best[room] = candidate
                taken[item, room] = True
    return best, taken


def test_stores_that_data_decides_leave_the_other_elements_alone():
    native = kernelbuild.compile(best_choices, "f64[::1], i64[::1], i64")
    assert_same(best_choices, native, np.array([3, np.nan, 1, 7, 0, 2.5]), np.array([5, 2, 1, 9, 0, 70]), np.int64(61))
