"""Every ufunc under NumPy's promotion, and Python's own numbers."""

import cmath
import math
import operator

import numpy as np
import pytest

from kernelbuild.core import ir
from kernelbuild.core.frontend import trace_scalar
from kernelbuild.core.library.intrinsics import raw
from kernelbuild.testing import interpreted

UFUNCS = sorted(
    {item for item in vars(np).values() if isinstance(item, np.ufunc) and not item.signature} - {np.isnat},
    key=lambda item: item.__name__,
)
REALS = [0.0, -0.0, 0.5, -1.0, 2.5, -7.0, np.inf, np.nan]
SAMPLES = [
    np.array([True, False]),
    np.array([0, 1, -1, 7, -128], np.int8),
    np.array([0, 3, 70, 2**64 - 1], np.uint64),
    np.array([0, 2, -5, 65, -(2**63)]),
    *(np.array(REALS, dtype) for dtype in ("f2", "f8")),
    np.array([0.5 + 2j, -3 - 0.25j, 0.1j + 0.3, 2 - 1j]),
]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda item: item.__name__)
def test_ufunc(same, refusal, ufunc):
    function = (lambda a: ufunc(a)) if ufunc.nin == 1 else (lambda a, b: ufunc(a, b))
    calls = [(a,) if ufunc.nin == 1 else (a[:, None], a) for a in SAMPLES]
    if ufunc.nin == 2:
        calls += [(SAMPLES[1][:, None], SAMPLES[2]), (SAMPLES[1], 3), (SAMPLES[1], 300), (2.5, SAMPLES[4]), (2, 3)]
        calls += [(SAMPLES[2], -1), (SAMPLES[5][:, None], SAMPLES[1]), (SAMPLES[1][:, None], np.abs(SAMPLES[1][:4]))]
    legal = []
    for args in calls:
        try:
            with np.errstate(all="ignore"):
                function(*args)
        except TypeError:
            continue
        except (ValueError, OverflowError):
            pass
        halves = ufunc in (np.nextafter, np.spacing) and np.result_type(*args, np.float16) == np.float16
        # NumPy's integer reciprocal of 0 casts an infinity, which has no defined value.
        if not halves and not (ufunc is np.reciprocal and args[0].dtype.kind in "biu"):
            legal.append(args)
    assert legal
    same(function, *legal)


OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le eq ne".split()  # noqa: SIM905


@pytest.mark.parametrize("name", OPERATORS)
def test_python_operator(same, name):
    function = getattr(operator, name)
    numbers = [True, 0, 3, -7, 0.0, -2.0, 1e300, math.inf, 1.5 - 2j]
    calls = []
    for a in numbers:
        for b in numbers:
            try:
                result = function(a, b)
            except TypeError:
                continue
            except (ArithmeticError, ValueError):
                result = None
            # The documented exception: where the type of a power hangs on a value.
            usual = max(type(a), type(b), int, key=[bool, int, float, complex].index)
            if name != "pow" or (type(result) in (usual, type(None)) and (usual is not complex or abs(b) < 9 > abs(a))):
                calls.append((a, b))
    same(lambda a, b: function(a, b), *calls)


def test_an_int_is_compared_exactly_with_a_float(same):
    big = 2**53 + 1
    same(lambda n, x: (n < x, n == x, x <= n, n > 2**70), (big, float(big)), (2**63 - 1, 2.0**63), (-big, -(2.0**53)))


@pytest.mark.parametrize(
    "function",
    [lambda n: n * n, lambda n: n + n + n, lambda n: n << 2, lambda n: 3 ** (n % 99 + 40), lambda n: -n - n - 1],
)
def test_leaving_64_bits_raises(function):
    with pytest.raises(OverflowError):
        interpreted(function, "int")(2**62)


def test_a_power_whose_type_would_change_raises():
    for signature, args in (("int, int", (2, -1)), ("float, float", (-8.0, 0.5))):
        with pytest.raises(ValueError, match="would be"):
            interpreted(lambda a, b: a**b, signature)(*args)


def test_arithmetic_that_feeds_a_mask_wraps(same):
    def scramble(state, n):
        for _ in range(n):
            state = state * 6364136223846793005 + 0x9E3779B97F4A7C15
            state ^= state << 13
            state &= (1 << 61) - 1
        return state, (state * state) % 2**32, ~(state << 40) & 0xFF

    same(scramble, (12345, 5), (-3, 1))


@pytest.mark.parametrize(
    "name",
    """sqrt exp expm1 log log2 log10 log1p sin tan asin acosh atanh sinh erf gamma lgamma floor ceil trunc fabs isnan
    isinf modf frexp degrees cbrt""".split(),  # noqa: SIM905
)
def test_math(same, name):
    function = getattr(math, name)
    same(lambda x: function(x), *((x,) for x in [*REALS, -np.inf, 1.0, 800.0, 5e-324, 3, np.float64(0.3)]))


@pytest.mark.parametrize("name", ["pow", "fmod", "remainder", "atan2", "hypot", "copysign", "log", "isclose"])
def test_math_of_two(same, name):
    function = getattr(math, name)
    same(lambda x, y: function(x, y), *((x, y) for x in REALS for y in [*REALS, 1.0]))


@pytest.mark.parametrize("name", ["sqrt", "exp", "log", "sin", "acos", "atanh", "phase", "polar", "isnan"])
def test_cmath(same, name):
    function = getattr(cmath, name)
    same(lambda z: function(z), (0.5 - 2j,), (-4 + 0j,), (complex(-4, -0.0),), (0j,), (-1.0,))


def test_integer_functions(same):
    def functions(n, k):
        found = math.gcd(n, k), math.lcm(n, k), pow(n, k, 2**61 - 1), pow(3, -k, 7), divmod(n, k), n.bit_length()
        return found, round(n, -1), math.isqrt(n), math.comb(n, k), math.factorial(k), abs(-n), ~n, int(n / 3)

    same(functions, (45, 6), (60, 19), (25, 1), (0, 3), (-4, 2), (3, 0))


def test_round(same):
    numbers = [2.675, 0.125, 0.375, -0.285, 1234.5, 1e300, 2.5, 25.0, np.nan, np.float64(2.675), np.float32(0.26)]
    same(lambda x: (round(x, 2), round(x, 0), round(x, -1)), *((x,) for x in numbers), rtol=0)


def test_constructors(same):
    same(
        lambda x: (np.float32(x), np.uint8(x), np.bool_(x), complex(x, 1), float(x), int(x)),
        (3,),
        (300,),
        (2.5,),
        (np.int64(300),),
    )


def test_a_python_complex_takes_a_float64_as_a_float(same):
    same(lambda x: (1j * x, x * 1j, x == 1j), (np.float64(2),), (np.float32(2),))


def test_trace_scalar():
    def polynomial(x):
        total = 0.0
        for coefficient in (2.0, 3.0):
            total = raw("fma", x, total, coefficient)
        return np.where(x.view(np.int64) < 0, total, x)

    x = ir.Var("x", ir.F64)
    expected = ir.select(ir.bitcast(x, ir.I64) < 0, ir.op("fma", x, ir.op("fma", x, 0.0, 2.0), 3.0), x)
    assert trace_scalar(polynomial, x) is expected
