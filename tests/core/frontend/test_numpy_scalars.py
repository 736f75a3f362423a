"""A NumPy scalar that is passed for a Python number promotes as it does in NumPy."""

import itertools
import math

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import If, walk
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted

FLOATS = [0.1, np.float64(0.1), np.float32(0.1), 0.0, np.float64(0)]
INTS = [3, np.int64(3), np.int32(3), np.int64(0)]
X = np.array([1.5, -2.0, 0.1, 7.0])


def scale(x, c):
    return x * c


def halved(x, c):
    return x / (2 * c), 1 / c, c > 0, math.sqrt(abs(c))


def compared(x, c):
    return x == c, np.where(x > c, x, c), np.clip(x, -c, c), np.full(2, c), np.array([c, 1.0])


def integrated(x, c):
    position, out = c, np.empty_like(x)
    for i in range(len(x)):
        position += c * i
        out[i] = position * x[i]
    return position, out


def updated(x, c):
    x += c * x
    return isinstance(c, float), np.quantile(x, c)


@pytest.mark.parametrize("function", [scale, halved, compared, integrated, updated])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_for_a_float(function, dtype):
    compiled = interpreted(function, f"{dtype}[:], float", math="strict")
    for c in FLOATS:
        assert_same(function, compiled, X.astype(dtype), c, rtol=0)


def shifted(x, n):
    return x + n, x[:n], n - 1, n / 2, np.zeros(n + 1), x < n


def flat_index(x, n):
    total = 0
    for i in range(n):
        total += i * n * 400_000_000
    return total


def halvings(x, n):
    count = 0
    while n > 1:
        n //= 2
        count += 1
    return n, count, 7 // n


def factorial(x, n):
    return _factorial(n)


def _factorial(n):
    return 1 if n < 2 else n * _factorial(n - 1)


@pytest.mark.parametrize("function", [shifted, flat_index, halvings, factorial])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_for_an_int(function, dtype):
    compiled = interpreted(function, f"{dtype}[:], int")
    for n in INTS:
        assert_same(function, compiled, abs(X).astype(dtype), n)


def blend(x, a, b, c):
    return a * x + b * x[::-1] + c


def test_each_of_many_parameters_has_its_own_type():
    compiled = interpreted(blend, "f32[:], float, float, float", math="strict")
    for numbers in itertools.product(FLOATS[:3], repeat=3):
        assert_same(blend, compiled, X.astype(np.float32), *numbers, rtol=0)


def pair(x, numbers):
    flag, z = numbers
    return x * z, flag + flag


def test_the_binding_tells_each_type():
    compiled = kernelbuild.compile(pair, "f32[:], (bool, complex)")
    x = X.astype(np.float32)
    for numbers in itertools.product([True, np.True_], [0.1j, np.complex128(0.1j), np.complex64(0.1j)]):
        assert_same(pair, compiled, x, numbers)
    compiled = kernelbuild.compile(scale, ["f32[:], float", "i32[:], int"])
    for c in (*FLOATS, np.float16(2), np.int64(3), np.uint32(3), np.int16(3), x.max()):
        assert_same(scale, compiled, x, c)
    for n in (*INTS, np.uint8(200), np.int16(-5)):
        assert_same(scale, compiled, X.astype(np.int32), n)


def test_a_rare_type_that_would_matter_is_refused():
    with pytest.raises(TypeError, match=r"`c` is a NumPy scalar.*pass float\(c\)"):
        interpreted(integrated, "f64[:], float")(X, np.float16(1))


def area(n):
    return n * 50_000


def test_a_small_integer_that_would_wrap_is_refused():
    assert_same(area, compiled := interpreted(area, "int"), np.int32(1000))
    with pytest.raises(OverflowError, match=r"pass int\(x\)"):
        compiled(np.int32(100_000))


def cube_if_small(n):
    if n > 1000:
        return 0
    return n * n * n


def test_what_would_wrap_on_another_path_is_no_matter():
    assert_same(cube_if_small, interpreted(cube_if_small, "int"), np.int32(100_000))


def padded(x, n):
    return np.pad(x, n), np.arange(1, 9, n)


def numbered(x, n):
    return [i * value for i, value in enumerate(x[n:], n)]


def by_type(x, n):
    return x[: 1 if isinstance(n, int) else 2], n.bit_length()


def named_in_error(x, n):
    raise ValueError("too many", n)


def grids(x, n):
    return np.r_[n, x], np.mgrid[:n, :2], np.s_[n:].start


@pytest.mark.parametrize("function", [padded, numbered, by_type, named_in_error, grids])
def test_an_int_whose_type_decides_more_than_its_width(function):
    compiled = interpreted(function, "f32[:], int")
    for n in INTS[:3]:
        assert_same(function, compiled, X.astype(np.float32), n)


def diffuse(u, rate, steps):
    dt = 0.25 / rate
    for _ in range(steps - 1):
        for i in range(1, len(u) - 1):
            u[i] += dt * rate * (u[i - 1] - 2 * u[i] + u[i + 1])


def test_one_body_serves_types_that_come_to_the_same_loops():
    def versions(signature):
        body = translate(from_callable(diffuse), parse_signatures(signature)[0], Options()).body
        return 1 + sum(isinstance(stmt, If) for stmt in walk.statements(body))

    assert (versions("f64[:], float, int"), versions("f32[:], float, int")) == (1, 2)


def report(x, c):
    total = 0
    for value in x:
        total += value
    print(f"{total} {c!r}", "%s" % total, str(c))  # noqa: UP031
    if total > 5:
        raise ValueError(f"{total:.2f} is more than {c}")


def test_messages_show_mixed_numbers(capsys):
    compiled = interpreted(report, "f32[:], float")
    for x, c in itertools.product((X[:0], X[:2]), FLOATS[:3]):
        report(x.astype(np.float32), c)
        expected = capsys.readouterr().out
        compiled(x.astype(np.float32), c)
        assert capsys.readouterr().out == expected
    with pytest.raises(ValueError, match=r"6\.60 is more than 0\.5"):
        compiled(X.astype(np.float32), 0.5)


def out_of_range(k, n):
    least = math.inf
    for value in k:
        least = min(least, value)
    raise ValueError(f"{n + k[0]} {min(n, k[0])} {n - 1:d} {least:x}")


def test_messages_show_mixed_integers_as_integers():
    compiled = interpreted(out_of_range, "i64[:], int")
    for n in INTS[:3]:
        with pytest.raises(ValueError, match=r"^15 3 2 b$"):
            compiled(np.array([12, 11]), n)


def scrambled(seed, rounds):
    for _ in range(rounds):
        seed = (seed * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
        seed ^= seed >> 7
    return seed


def test_arithmetic_that_feeds_a_mask_still_wraps():
    compiled = interpreted(scrambled, "int, int")
    for seed in (12345, np.int64(12345)):
        assert_same(scrambled, compiled, seed, 5)


def bytes_added(start, marks):
    for mark in marks:
        start += mark
    return start, start + 100


def test_a_parameter_that_meets_bytes_wraps_as_they_do():
    compiled = interpreted(bytes_added, "int, uint8[:]")
    for start, count in itertools.product(INTS, range(3)):
        assert_same(bytes_added, compiled, start, np.full(count, 200, np.uint8))


def offset_if_asked(x, by, asked):
    if asked:
        x += by
    return x * by


@pytest.mark.parametrize("asked", [False, True])
def test_a_line_that_is_wrong_for_numpys_type_alone_raises_only_if_it_runs(asked):
    compiled = interpreted(offset_if_asked, "u64[:], int, bool")
    for by in (2, np.int64(2), np.int32(2)):
        assert_same(offset_if_asked, compiled, np.arange(3, dtype=np.uint64), by, asked)


def relaxed(a, b, c, steps):
    start = (a * b - c) / (b + 2)
    for _ in range(steps):
        a += c * (start - a) / b
    return start, a, float(a) * c


def test_a_formula_has_the_widest_type_of_its_operands():
    compiled = interpreted(relaxed, "float, float, float, int", math="strict")
    for numbers in itertools.product(FLOATS[:4], repeat=3):
        assert_same(relaxed, compiled, *numbers, 2, rtol=0)
