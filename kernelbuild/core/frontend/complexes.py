"""What each NumPy ufunc computes from complex elements, which are pairs of real expressions."""

from __future__ import annotations

import math
from collections.abc import Callable

from kernelbuild.core import ir
from kernelbuild.core.frontend.casts import nonzero
from kernelbuild.core.frontend.elements import is_finite, is_inf, is_nan
from kernelbuild.core.frontend.values import Parts
from kernelbuild.core.ir import Const, Expr, op, select

_PRODUCTS_UP_TO = 100


def _choose(condition: Expr, a: Parts, b: Parts) -> Parts:
    return select(condition, a[0], b[0]), select(condition, a[1], b[1])


def _real(value: float, like: Parts) -> Parts:
    return Const(value, like[0].dtype), Const(0, like[0].dtype)


def _scaled(z: Parts, factor: Expr | float) -> Parts:
    return z[0] * factor, z[1] * factor


def multiply(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def divide(a: Parts, b: Parts, by_reciprocal: bool = True) -> Parts:
    """Smith's method. NumPy multiplies by the denominator's reciprocal, and Python divides by it."""
    wide = op("abs", b[0]) >= op("abs", b[1])
    great, small = _choose(wide, b, b[::-1])
    ratio = small / great
    denominator = great + small * ratio
    x, y = _choose(wide, (a[0] + a[1] * ratio, a[1] - a[0] * ratio), (a[0] * ratio + a[1], a[1] * ratio - a[0]))
    if not by_reciprocal:
        return x / denominator, y / denominator
    zero = op("abs", great)
    return _choose(nonzero(b), _scaled((x, y), op("div", 1, denominator)), (a[0] / zero, a[1] / zero))


def sqrt(z: Parts) -> Parts:
    x, y = z
    size = op("max", op("abs", x), op("abs", y))
    # An even power of two brings the parts to where their sum neither overflows nor loses digits.
    root = select(size > 2.0**60, 2.0**-16, select(size < 2.0**-60, 2.0**30, Const(1, x.dtype)))
    a, b = _scaled(z, root * root)
    great = op("sqrt", (op("abs", a) + op("hypot", a, b)) * 0.5) / root
    small = select(op("eq", size, 0), 0, op("abs", y) / (great * 2))
    real, imaginary = _choose(x >= 0, (great, small), (small, great))
    return select(is_inf(y), math.inf, real), op("copysign", select(is_inf(y), math.inf, imaginary), y)


def _times(factor: Expr, other: Expr) -> Expr:
    """A product in which a zero factor wins over an infinite one."""
    return select(op("eq", factor, 0) & ~is_finite(other), factor * op("copysign", 1, other), factor * other)


def exp(z: Parts) -> Parts:
    size = op("exp", z[0])
    return _times(size, op("cos", z[1])), select(op("eq", z[1], 0), z[1], _times(size, op("sin", z[1])))


def log(z: Parts) -> Parts:
    x, y = op("abs", z[0]), op("abs", z[1])
    great, small, size = op("max", x, y), op("min", x, y), op("hypot", x, y)
    near_one = op("log1p", (great - 1) * (great + 1) + small * small) * 0.5
    return select((size > 0.71) & (size < 1.73), near_one, op("log", size)), op("atan2", z[1], z[0])


def _expm1(z: Parts) -> Parts:
    half = op("sin", z[1] * 0.5)
    return op("expm1", z[0]) * op("cos", z[1]) - half * half * 2, op("exp", z[0]) * op("sin", z[1])


def power(base: Parts, exponent: Parts) -> Parts:
    real, imaginary = exponent
    if isinstance(real, Const) and isinstance(imaginary, Const) and imaginary.value == 0:
        count = abs(real.value)
        if count < _PRODUCTS_UP_TO and count == int(count):
            result = _repeated(base, int(count))
            return result if real.value >= 0 else divide(_real(1, base), result)
    at_zero = _choose(real > 0, _real(0, base), (Const(math.nan, real.dtype),) * 2)
    general = _choose(nonzero(base), exp(multiply(exponent, log(base))), at_zero)
    return _choose(nonzero(exponent), general, _real(1, base))


def _repeated(z: Parts, count: int) -> Parts:
    if count < 2:
        return z if count else _real(1, z)
    rest = _repeated(multiply(z, z), count // 2)
    return multiply(z, rest) if count % 2 else rest


def _sinh(z: Parts) -> Parts:
    return _times(op("sinh", z[0]), op("cos", z[1])), _times(op("sin", z[1]), op("cosh", z[0]))


def _cosh(z: Parts) -> Parts:
    return op("cosh", z[0]) * op("cos", z[1]), _times(op("sin", z[1]), op("sinh", z[0]))


def _tanh(z: Parts) -> Parts:
    x, y = z
    tangent, sinh = op("tan", y), op("sinh", x)
    secant = 1 + tangent * tangent
    denominator = 1 + secant * sinh * sinh
    usual = secant * op("cosh", x) * sinh / denominator, tangent / denominator
    far = op("copysign", 1, x), tangent / secant * 4 * op("exp", op("abs", x) * -2)
    return _choose(op("abs", x) > 22, far, usual)


def _rotated(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """-i f(iz): a circular function from its hyperbolic twin, or the reverse."""

    def rotated(z: Parts) -> Parts:
        x, y = function((-z[1], z[0]))
        return y, -x

    return rotated


# The inverse functions follow Kahan, "Branch cuts for complex elementary functions".


def _arcsin(z: Parts) -> Parts:
    a, b = sqrt((1 - z[0], -z[1])), sqrt((1 + z[0], z[1]))
    return op("atan2", z[0], a[0] * b[0] - a[1] * b[1]), op("asinh", a[0] * b[1] - a[1] * b[0])


def _arccos(z: Parts) -> Parts:
    a, b = sqrt((1 - z[0], -z[1])), sqrt((1 + z[0], z[1]))
    return op("atan2", a[0], b[0]) * 2, op("asinh", b[0] * a[1] - b[1] * a[0])


def _arccosh(z: Parts) -> Parts:
    a, b = sqrt((z[0] - 1, z[1])), sqrt((z[0] + 1, z[1]))
    return op("asinh", a[0] * b[0] + a[1] * b[1]), op("atan2", a[1], b[0]) * 2


def _arctanh(z: Parts) -> Parts:
    x, y = op("abs", z[0]), z[1]
    distance = op("hypot", 1 - x, y)
    real = op("log1p", x / distance * 4 / distance) * 0.25
    return op("copysign", real, z[0]), op("atan2", y * 2, (1 - x) * (1 + x) - y * y) * 0.5


def _any_nan(z: Parts) -> Expr:
    return is_nan(z[0]) | is_nan(z[1])


def equal(a: Parts, b: Parts) -> Expr:
    return op("eq", a[0], b[0]) & op("eq", a[1], b[1])


def _ordered(name: str, a: Parts, b: Parts) -> Expr:
    return ((a[0] < b[0]) & ~is_nan(a[1]) & ~is_nan(b[1])) | (op("eq", a[0], b[0]) & op(name, a[1], b[1]))


def _sign(z: Parts) -> Parts:
    size = op("hypot", *z)
    return _choose(nonzero(z), (z[0] / size, z[1] / size), _real(0, z))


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
    "reciprocal": lambda z: divide(_real(1, z), z, by_reciprocal=False),
    "sqrt": sqrt,
    "exp": exp,
    "exp2": lambda z: exp(_scaled(z, math.log(2))),
    "expm1": _expm1,
    "log": log,
    "log2": lambda z: _scaled(log(z), math.log2(math.e)),
    "log10": lambda z: _scaled(log(z), math.log10(math.e)),
    "log1p": lambda z: (op("log", op("hypot", z[0] + 1, z[1])), op("atan2", z[1], z[0] + 1)),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _rotated(_sinh),
    "cos": lambda z: _cosh((-z[1], z[0])),
    "tan": _rotated(_tanh),
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _rotated(_arctanh),
    "arcsinh": _rotated(_arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    "isnan": _any_nan,
    "isinf": lambda z: is_inf(z[0]) | is_inf(z[1]),
    "isfinite": lambda z: is_finite(z[0]) & is_finite(z[1]),
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": lambda a, b: _ordered("lt", a, b),
    "less_equal": lambda a, b: _ordered("le", a, b),
    "greater": lambda a, b: _ordered("lt", b, a),
    "greater_equal": lambda a, b: _ordered("le", b, a),
    "maximum": lambda a, b: _choose(_any_nan(a) | _ordered("le", b, a), a, b),
    "minimum": lambda a, b: _choose(_any_nan(a) | _ordered("le", a, b), a, b),
    "fmax": lambda a, b: _choose(_any_nan(b) | _ordered("le", b, a), a, b),
    "fmin": lambda a, b: _choose(_any_nan(b) | _ordered("le", a, b), a, b),
    "logical_and": lambda a, b: nonzero(a) & nonzero(b),
    "logical_or": lambda a, b: nonzero(a) | nonzero(b),
    "logical_xor": lambda a, b: ir.op("xor", nonzero(a), nonzero(b)),
    "logical_not": lambda z: ~nonzero(z),
}
