"""What each NumPy ufunc computes from complex elements, which are pairs of real expressions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.frontend.numbers.casts import nonzero
from kernelbuild.core.frontend.numpy import complex_functions as functions
from kernelbuild.core.frontend.numpy.complex_functions import any_inf, any_nan, choose, direction, rotated, scaled
from kernelbuild.core.frontend.numpy.elements import is_finite, is_inf, is_nan
from kernelbuild.core.frontend.values import Parts
from kernelbuild.core.ir import Const, Expr, op, select
from kernelbuild.core.rewrite import simplify

_PRODUCTS_UP_TO = 100


def _real(value: float, like: Parts) -> Parts:
    return Const(value, like[0].dtype), Const(0, like[0].dtype)


def multiply(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def divide(a: Parts, b: Parts, by_reciprocal: bool = True) -> Parts:
    """Smith's method. NumPy multiplies by the denominator's reciprocal, and Python divides by it."""
    wide = op("abs", b[0]) >= op("abs", b[1])
    great, small = choose(wide, b, b[::-1])
    ratio = small / great
    denominator = great + small * ratio
    x, y = choose(wide, (a[0] + a[1] * ratio, a[1] - a[0] * ratio), (a[0] * ratio + a[1], a[1] * ratio - a[0]))
    if not by_reciprocal:
        return x / denominator, y / denominator
    zero = op("abs", great)
    return choose(nonzero(b), scaled((x, y), op("div", 1, denominator)), (a[0] / zero, a[1] / zero))


def _recovered_product(a: Parts, b: Parts) -> Parts:
    """C's product, which is infinite where a factor or a term is, and the formula gives NaN for both parts."""

    def boxed(z: Parts) -> Parts:
        return choose(any_inf(z), direction(z), tuple(select(is_nan(x), 0, x) for x in z))

    x, y = multiply(a, b)
    lost = (
        is_nan(x) & is_nan(y) & ir.fold("or", [any_inf(z) for z in (a, b, scaled(a, b[0]), scaled(a, b[1]))], ir.FALSE)
    )
    return choose(lost, scaled(multiply(boxed(a), boxed(b)), math.inf), (x, y))


def _either(condition: Expr, a: Callable[[], Parts], b: Callable[[], Parts]) -> Parts:
    """Like `choose`, but what a constant exponent rules out is never made."""
    condition = simplify(condition)
    if condition is ir.TRUE:
        return a()
    if condition is ir.FALSE:
        return b()
    return choose(condition, a(), b())


def _is_whole(exponent: Parts, limit: int) -> Expr:
    real, imaginary = exponent
    return op("eq", imaginary, 0) & op("eq", real, op("floor", real)) & (op("abs", real) <= limit)


def _repeated(z: Parts, exponent: Expr) -> Parts:
    """`z` to the size of a small whole number. Like NumPy and Python it starts from 1, which shows at infinity."""
    count, result = ir.cast(op("fmin", op("abs", exponent), _PRODUCTS_UP_TO), ir.I32), _real(1, z)
    for bit in range(_PRODUCTS_UP_TO.bit_length()):
        result = _either(op("ne", count & (1 << bit), 0), partial(multiply, result, z), partial(tuple, result))
        z = multiply(z, z)
    return result


def power(base: Parts, exponent: Parts) -> Parts:
    """NumPy's."""
    real = exponent[0]

    def whole() -> Parts:
        product, square = _repeated(base, real), multiply(base, base)
        result = choose(real < 0, divide(_real(1, base), product), product)
        for count, short in enumerate((base, square, multiply(base, square)), 1):
            result = choose(op("eq", real, count), short, result)
        return result

    def general() -> Parts:
        return functions.exp(_recovered_product(exponent, functions.log(base)))

    is_whole = _is_whole(exponent, _PRODUCTS_UP_TO - 1)
    result = _either(is_whole, whole, general)
    at_zero = choose(real > 0, _real(0, base), (Const(math.nan, real.dtype),) * 2)
    needs_no_case = nonzero(base) | (is_whole & (real > 0))
    return choose(nonzero(exponent), choose(needs_no_case, result, at_zero), _real(1, base))


def python_power(base: Parts, exponent: Parts) -> tuple[Parts, Expr]:
    """Python's, and whether that raises ZeroDivisionError."""
    real, imaginary = exponent
    whole, product = _is_whole(exponent, _PRODUCTS_UP_TO), _repeated(base, real)
    modulus, angle, turns = op("hypot", *base), op("atan2", base[1], base[0]), op("ne", imaginary, 0)
    length, phase = op("pow", modulus, real), angle * real
    length = select(turns, length / op("exp", angle * imaginary), length)
    phase = select(turns, phase + imaginary * op("log", modulus), phase)
    general = choose(nonzero(base), scaled((op("cos", phase), op("sin", phase)), length), _real(0, base))
    inverse = divide(_real(1, base), product, by_reciprocal=False)
    result = _either(whole, lambda: choose(real < 0, inverse, product), lambda: general)
    undefined = select(nonzero(base), is_inf(phase), turns | (real < 0))
    return result, select(whole, (real < 0) & ~nonzero(product), undefined)


def _reciprocal(z: Parts) -> Parts:
    wide = op("abs", z[1]) <= op("abs", z[0])
    great, small = choose(wide, z, z[::-1])
    ratio = small / great
    denominator = great + small * ratio
    return select(wide, 1, ratio) / denominator, -select(wide, ratio, 1) / denominator


def equal(a: Parts, b: Parts) -> Expr:
    return op("eq", a[0], b[0]) & op("eq", a[1], b[1])


def _ordered(name: str, a: Parts, b: Parts) -> Expr:
    return ((a[0] < b[0]) & ~is_nan(a[1]) & ~is_nan(b[1])) | (op("eq", a[0], b[0]) & op(name, a[1], b[1]))


def _sign(z: Parts) -> Parts:
    size = op("hypot", *z)
    usual = choose(nonzero(z), (z[0] / size, z[1] / size), _real(0, z))
    real, imaginary = (op("copysign", 1, x) for x in z)
    along_axis = choose(is_inf(z[0]), (real, Const(0, real.dtype)), (Const(0, real.dtype), imaginary))
    return choose(is_inf(size) & ~(is_inf(z[0]) & is_inf(z[1])), along_axis, usual)


COMPLEX: dict[str, Callable[..., Parts | Expr]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "multiply": multiply,
    "divide": divide,
    "power": power,
    "float_power": power,
    "negative": lambda z: (-z[0], -z[1]),
    "positive": lambda z: z,
    "conjugate": lambda z: (z[0], -z[1]),
    "absolute": lambda z: op("hypot", *z),
    "sign": _sign,
    "rint": lambda z: (op("rint", z[0]), op("rint", z[1])),
    "square": lambda z: multiply(z, z),
    "reciprocal": _reciprocal,
    "sqrt": functions.sqrt,
    "exp": functions.exp,
    "exp2": lambda z: functions.exp(scaled(z, math.log(2))),
    "expm1": functions.expm1,
    "log": functions.log,
    "log2": lambda z: scaled(functions.log(z), math.log2(math.e)),
    "log10": lambda z: scaled(functions.log(z), math.log10(math.e)),
    "log1p": lambda z: (op("log", op("hypot", z[0] + 1, z[1])), op("atan2", z[1], z[0] + 1)),
    "sinh": functions.sinh,
    "cosh": functions.cosh,
    "tanh": functions.tanh,
    "sin": rotated(functions.sinh),
    "cos": lambda z: functions.cosh((-z[1], z[0])),
    "tan": rotated(functions.tanh),
    "arcsin": functions.arcsin,
    "arccos": functions.arccos,
    "arctan": rotated(functions.arctanh),
    "arcsinh": rotated(functions.arcsin),
    "arccosh": functions.arccosh,
    "arctanh": functions.arctanh,
    "isnan": any_nan,
    "isinf": any_inf,
    "isfinite": lambda z: is_finite(z[0]) & is_finite(z[1]),
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": lambda a, b: _ordered("lt", a, b),
    "less_equal": lambda a, b: _ordered("le", a, b),
    "greater": lambda a, b: _ordered("lt", b, a),
    "greater_equal": lambda a, b: _ordered("le", b, a),
    "maximum": lambda a, b: choose(any_nan(a) | _ordered("le", b, a), a, b),
    "minimum": lambda a, b: choose(any_nan(a) | _ordered("le", a, b), a, b),
    "fmax": lambda a, b: choose(any_nan(b) | _ordered("le", b, a), a, b),
    "fmin": lambda a, b: choose(any_nan(b) | _ordered("le", a, b), a, b),
    "logical_and": lambda a, b: nonzero(a) & nonzero(b),
    "logical_or": lambda a, b: nonzero(a) | nonzero(b),
    "logical_xor": lambda a, b: ir.op("xor", nonzero(a), nonzero(b)),
    "logical_not": lambda z: ~nonzero(z),
}
