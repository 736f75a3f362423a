"""The elementary functions of a complex number, with the limits that C's Annex G gives them at infinity and NaN.

NumPy and `cmath` both follow that annex. The inverse functions follow Kahan, "Branch cuts for complex elementary
functions". Nothing branches, so all of it vectorises.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kernelbuild.core.frontend.numpy.elements import is_finite, is_inf, is_nan
from kernelbuild.core.frontend.values import Parts
from kernelbuild.core.ir import Const, Expr, op, select


def choose(condition: Expr, a: Parts, b: Parts) -> Parts:
    return select(condition, a[0], b[0]), select(condition, a[1], b[1])


def scaled(z: Parts, factor: Expr | float) -> Parts:
    return z[0] * factor, z[1] * factor


def any_inf(z: Parts) -> Expr:
    return is_inf(z[0]) | is_inf(z[1])


def any_nan(z: Parts) -> Expr:
    return is_nan(z[0]) | is_nan(z[1])


def direction(z: Parts) -> Parts:
    """Of an infinite number: each infinite part as 1, and any other as 0, with their signs."""
    return tuple(op("copysign", select(is_inf(x), Const(1, x.dtype), 0), x) for x in z)


def _greatest(like: Expr) -> float:
    return float(np.finfo(like.dtype.numpy).max)


def _beyond(z: Parts, limit: float) -> Expr:
    return (op("abs", z[0]) > limit) | (op("abs", z[1]) > limit)


def sqrt(z: Parts) -> Parts:
    x, y = z
    size = op("max", op("abs", x), op("abs", y))
    # An even power of two brings the parts to where their sum neither overflows nor loses digits.
    root = select(size > 2.0**60, 2.0**-16, select(size < 2.0**-60, 2.0**30, Const(1, x.dtype)))
    a, b = scaled(z, root * root)
    great = op("sqrt", (op("abs", a) + op("hypot", a, b)) * 0.5) / root
    small = select(op("eq", size, 0), 0, op("abs", y) / (great * 2))
    real, imaginary = choose(x >= 0, (great, small), (small, great))
    return select(is_inf(y), math.inf, real), op("copysign", select(is_inf(y), math.inf, imaginary), y)


def _quartered(x: Expr, size: Expr) -> tuple[Expr, Expr]:
    """Whether `exp(size)` is near overflow, and `x`, or then a quarter of it.

    The product of such a power with a sine or a cosine may well be finite, so it is applied in four steps.
    """
    far = size > math.floor(math.log(_greatest(x)))
    return far, select(far, x * 0.25, x)


def _stepped(z: Parts, far: Expr, step: Expr) -> Parts:
    factor = select(far, step, 1)
    return scaled(scaled(scaled(z, factor), factor), factor)


def exp(z: Parts) -> Parts:
    x, y = z
    far, part = _quartered(x, x)
    size = op("exp", part)
    real, imaginary = _stepped(scaled((op("cos", y), op("sin", y)), size), far, size)
    lost = is_inf(x) & ~is_finite(y)
    return select(lost, size, real), select(op("eq", y, 0), y, select(lost & (x < 0), op("copysign", 0, y), imaginary))


def expm1(z: Parts) -> Parts:
    half = op("sin", z[1] * 0.5)
    return op("expm1", z[0]) * op("cos", z[1]) - half * half * 2, op("exp", z[0]) * op("sin", z[1])


def _hyperbolic(z: Parts, odd: bool) -> Parts:
    x, y = z
    far, part = _quartered(x, op("abs", x))
    sines, cosines = op("sinh", part), op("cosh", part)
    along, across = (sines, cosines) if odd else (cosines, sines)
    real, imaginary = _stepped((along * op("cos", y), across * op("sin", y)), far, cosines * 2)
    # A factor that is 0 wins over one that is infinite or NaN, and an infinite one over NaN.
    real = select((is_inf(x) & ~is_finite(y)) | (op("eq", along, 0) & ~is_finite(y)), along, real)
    imaginary = select(op("eq", across, 0) & ~is_finite(y), across, imaginary)
    return real, select(op("eq", y, 0), y * op("copysign", 1, across), imaginary)


def sinh(z: Parts) -> Parts:
    return _hyperbolic(z, odd=True)


def cosh(z: Parts) -> Parts:
    return _hyperbolic(z, odd=False)


def tanh(z: Parts) -> Parts:
    x, y = z
    tangent, sines = op("tan", y), op("sinh", x)
    secant = 1 + tangent * tangent
    denominator = 1 + secant * sines * sines
    usual = secant * op("cosh", x) * sines / denominator, tangent / denominator
    far = op("copysign", 1, x), tangent / secant * 4 * op("exp", op("abs", x) * -2)
    real, imaginary = choose((op("abs", x) > 22) & (is_finite(y) | is_inf(x)), far, usual)
    flat = op("eq", y, 0) | (is_inf(x) & ~is_finite(y))
    return select(op("eq", x, 0), x, real), select(flat, op("copysign", 0, y), imaginary)


def log(z: Parts) -> Parts:
    x, y = op("abs", z[0]), op("abs", z[1])
    great, small = op("max", x, y), op("min", x, y)
    # A power of two keeps the modulus from overflowing, and from losing digits among the subnormals.
    huge, tiny = great > _greatest(x) / 2, great < 4 / _greatest(x)
    size = op("hypot", *scaled((x, y), select(huge, 0.5, select(tiny, 2.0**60, Const(1, x.dtype)))))
    shift = select(huge, math.log(2), select(tiny, -60 * math.log(2), Const(0, x.dtype)))
    near_one = op("log1p", (great - 1) * (great + 1) + small * small) * 0.5
    return select((size > 0.71) & (size < 1.73), near_one, op("log", size) + shift), op("atan2", z[1], z[0])


def rotated(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """-i f(iz): a circular function from its hyperbolic twin, or the reverse."""

    def turned(z: Parts) -> Parts:
        x, y = function((-z[1], z[0]))
        return y, -x

    return turned


def _drawn_in(z: Parts) -> tuple[Parts, Callable[[Expr], Expr]]:
    """A point in the same direction where Kahan's formulas do not overflow, and the way back for a logarithm.

    So far out, an inverse sine or cosine is the angle of its argument and the logarithm of twice the modulus.
    """
    limit = _greatest(z[0]) / 8
    huge, infinite = _beyond(z, limit), any_inf(z)
    near = choose(infinite & ~any_nan(z), scaled(direction(z), limit), choose(huge, scaled(z, 0.125), z))

    def restored(size: Expr) -> Expr:
        return select(infinite, math.inf, select(huge, op("abs", size) + math.log(8), op("abs", size)))

    return near, restored


def arcsin(z: Parts) -> Parts:
    (x, y), restored = _drawn_in(z)
    a, b = sqrt((1 - x, -y)), sqrt((1 + x, y))
    real = select(op("eq", z[0], 0), x, op("atan2", x, a[0] * b[0] - a[1] * b[1]))
    return real, op("copysign", restored(op("asinh", a[0] * b[1] - a[1] * b[0])), y)


def arccos(z: Parts) -> Parts:
    (x, y), restored = _drawn_in(z)
    a, b = sqrt((1 - x, -y)), sqrt((1 + x, y))
    real = select(op("eq", z[0], 0), math.pi / 2, select(is_nan(x), x, op("atan2", a[0], b[0]) * 2))
    return real, op("copysign", restored(op("asinh", b[0] * a[1] - b[1] * a[0])), -y)


def arccosh(z: Parts) -> Parts:
    angle, size = arccos(z)
    return op("abs", size), op("copysign", angle, z[1])


def arctanh(z: Parts) -> Parts:
    x, y = op("abs", z[0]), z[1]
    limit = math.sqrt(_greatest(x)) / 4
    far = _beyond(z, limit)
    # Halved, since the distance from 1 may itself overflow.
    half = op("hypot", *scaled((1 - x, y), 0.5))
    at_pole = op("eq", x, 1) & (op("abs", y) < 1 / limit)
    real = select(at_pole, (math.log(2) - op("log", op("abs", y))) * 0.5, op("log1p", x / half / half) * 0.25)
    angle = op("atan2", y * 2, (1 - x) * (1 + x) - y * y) * 0.5
    angle = select(is_inf(y) | (far & ~any_nan(z)), op("copysign", math.pi / 2, y), angle)
    return op("copysign", select(any_inf(z) | op("eq", x, 0), 0, real), z[0]), angle
