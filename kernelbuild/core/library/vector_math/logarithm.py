"""Logarithms and inverse hyperbolic functions, from x = 2**n * (1 + f) with 1 + f within a factor sqrt(2) of 1."""

from __future__ import annotations

import math
from fractions import Fraction

from kernelbuild.core.ir import Expr, bitcast, op
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic, two_sum, unless
from kernelbuild.core.library.vector_math.coefficients import ATANH, LN2, LOG, LOG10_2

_TWO_THIRDS_LOW = float(Fraction(2, 3) - Fraction(2 / 3))
_SERIES = tuple(2 / k for k in range(25, 3, -2))


def _reduce(m: Arithmetic, x: Expr) -> tuple[Expr, Expr]:
    """n and f, for a positive normal number."""
    start, whole = m.bits_of(math.sqrt(0.5)), 2.0**m.fraction_bits
    moved = m.bits(x) + (m.bits_of(1) - start)
    n = bitcast(op("shr", moved, m.fraction_bits) | m.bits_of(whole), m.dtype) - (whole + m.bias)
    return n, bitcast((moved & (1 << m.fraction_bits) - 1) + start, m.dtype) - 1


def _split(m: Arithmetic, x: Expr) -> tuple[Expr, Expr]:
    """n and log(1 + f)."""
    n, f = _reduce(m, x)
    if m.width == 32:
        return n, m.mad(f * f, m.polynomial(f, LOG[32]), f)
    # log(1 + f) is 2 * atanh(s), and 2 * s is f - s * f. That takes a third of the terms.
    s = f / (f + 2)
    return n, m.mad(s, m.mad(s * s, m.polynomial(s * s, ATANH[64]), -f), f)


def _odd(m: Arithmetic, x: Expr) -> Expr:
    return ~((x >= m.least) & (x <= m.greatest))


def normal_log(m: Arithmetic, x: Expr) -> Expr:
    n, rest = _split(m, x)
    return m.mad(n, math.log(2), rest)


def long_log(m: Arithmetic, x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a positive normal f64 as a sum of two, good to 64 bits: 2 * s + 2 * s**3 / 3 + ..."""
    n, f = _reduce(m, x)
    divisor, divisor_low = two_sum(m.number(2), f)
    inverse = m.number(1) / divisor
    s = op("rounded", f * inverse)
    s_low = m.mad(-s, divisor_low, m.mad(-s, divisor, f)) * inverse
    z, z_low = m.product(s, s)
    cube, cube_low = m.product(z, s)
    third, third_low = m.product(cube, 2 / 3)
    third_low = m.mad(m.mad(z_low, s, cube_low), 2 / 3, m.mad(cube, _TWO_THIRDS_LOW, third_low))
    high, low = two_sum(s + s, third)
    low = m.mad(s_low + s_low, m.mad(z, z + 1, 1), low + third_low)
    low = m.mad(cube * z, m.polynomial(z, _SERIES), low)
    high, carry = two_sum(op("rounded", n * LN2[64][0]), high)
    return two_sum(high, m.mad(n, LN2[64][1], carry) + low)


def _log1p(m: Arithmetic, x: Expr) -> Expr:
    rounded = x + 1
    return normal_log(m, rounded) + (x - (rounded - 1)) / rounded


def log(m: Arithmetic, x: Expr) -> Expr:
    return unless(_odd(m, x), "log", normal_log(m, x), x)


def log2(m: Arithmetic, x: Expr) -> Expr:
    n, rest = _split(m, x)
    return unless(_odd(m, x), "log2", m.mad(rest, math.log2(math.e), n), x)


def log10(m: Arithmetic, x: Expr) -> Expr:
    """Careful enough to be exact at powers of ten, which code that counts digits relies on."""
    n, rest = _split(m, x)
    high, low = LOG10_2[m.width]
    return unless(_odd(m, x), "log10", m.mad(n, high, m.mad(rest, math.log10(math.e), n * low)), x)


def log1p(m: Arithmetic, x: Expr) -> Expr:
    return unless(_odd(m, x + 1), "log1p", op("copysign", _log1p(m, x), x), x)


def asinh(m: Arithmetic, x: Expr) -> Expr:
    a = op("abs", x)
    fast = _log1p(m, a + a * a / (op("sqrt", m.mad(a, a, 1)) + 1))
    return unless(~(a < math.sqrt(m.greatest) / 2), "asinh", op("copysign", fast, x), x)


def acosh(m: Arithmetic, x: Expr) -> Expr:
    t = x - 1
    fast = _log1p(m, t + op("sqrt", m.mad(t, t, t + t)))
    return unless(~((x >= 1) & (x < math.sqrt(m.greatest) / 2)), "acosh", fast, x)


def atanh(m: Arithmetic, x: Expr) -> Expr:
    a = op("abs", x)
    return unless(~(a < 1), "atanh", op("copysign", _log1p(m, (a + a) / (1 - a)) * 0.5, x), x)
