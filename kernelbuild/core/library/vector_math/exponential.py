"""Exponentials and hyperbolic functions, from exp(x) = 2**n * exp(r) with |r| <= log(2) / 2."""

from __future__ import annotations

import math

from kernelbuild.core.ir import Expr, op
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic, clamp, two_sum, unless
from kernelbuild.core.library.vector_math.coefficients import EXP, LN2

_LN2 = math.log(2)
_SATURATED = 40.0
"""Beyond it, 1 and exp(-x) do not overlap."""


def _reduce(m: Arithmetic, x: Expr, offset: int) -> tuple[Expr, Expr]:
    """An integer whose low bits hold n + offset, and r."""
    shifted = m.mad(x, 1 / _LN2, m.shifter + offset)
    n = shifted - (m.shifter + offset)
    high, low = LN2[m.width]
    return m.bits(shifted), m.mad(n, -low, m.mad(n, -high, x))


def _scaled(m: Arithmetic, exponent: Expr, r: Expr) -> Expr:
    """2**n comes in two factors, so results overflow and fade into subnormals with no branch."""
    near_one = m.mad(m.mad(m.polynomial(r, EXP[m.width]), r, 1), r, 1)
    half = op("shr", exponent, 1)
    return near_one * m.power(half) * m.power(exponent - half)


def _range(m: Arithmetic) -> int:
    return m.bias + m.fraction_bits + 4


def exp(m: Arithmetic, x: Expr) -> Expr:
    return _scaled(m, *_reduce(m, clamp(x, -_range(m) * _LN2, _range(m) * _LN2), 2 * m.bias))


def long_exp(m: Arithmetic, x: Expr, low: Expr) -> Expr:
    """exp(x + low), where that is a normal number. A result that a float can hold comes out exact."""
    shifted = m.mad(x, 1 / _LN2, m.shifter + m.bias)
    n = shifted - (m.shifter + m.bias)
    r, r_low = two_sum(m.mad(n, -LN2[m.width][0], x), m.mad(n, -LN2[m.width][1], low))
    near_one, lost = two_sum(m.number(1), r)
    rest = m.mad(r * r, m.polynomial(r, EXP[m.width]), m.mad(r_low, near_one, lost))
    return (near_one + rest) * m.power(m.bits(shifted))


def exp2(m: Arithmetic, x: Expr) -> Expr:
    x = clamp(x, -_range(m), _range(m))
    shifted = x + (m.shifter + 2 * m.bias)
    return _scaled(m, m.bits(shifted), (x - (shifted - (m.shifter + 2 * m.bias))) * _LN2)


def _expm1(m: Arithmetic, x: Expr) -> Expr:
    """For x where 2**n is a normal number."""
    exponent, r = _reduce(m, x, m.bias)
    scale = m.power(exponent)
    return m.mad(scale, m.mad(r * r, m.polynomial(r, EXP[m.width]), r), scale - 1)


def _huge(m: Arithmetic, x: Expr) -> Expr:
    return x > m.bias * _LN2


def expm1(m: Arithmetic, x: Expr) -> Expr:
    return unless(_huge(m, x), "expm1", op("copysign", _expm1(m, op("max", -_SATURATED, x)), x), x)


def sinh(m: Arithmetic, x: Expr) -> Expr:
    e = _expm1(m, op("abs", x))
    return unless(_huge(m, op("abs", x)), "sinh", op("copysign", (e + e / (e + 1)) * 0.5, x), x)


def cosh(m: Arithmetic, x: Expr) -> Expr:
    e = exp(m, op("abs", x))
    return unless(_huge(m, op("abs", x)), "cosh", m.mad(e, 0.5, m.number(0.5) / e), x)


def tanh(m: Arithmetic, x: Expr) -> Expr:
    e = _expm1(m, op("min", _SATURATED, op("abs", x) * 2))
    return op("copysign", e / (e + 2), x)
