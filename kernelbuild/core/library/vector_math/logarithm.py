"""Logarithms and inverse hyperbolic functions, from x = 2**n * (1 + f) with 1 + f within a factor sqrt(2) of 1."""

from __future__ import annotations

import math

from kernelbuild.core.ir import Expr, bitcast, op
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic, unless
from kernelbuild.core.library.vector_math.coefficients import ATANH, LOG, LOG10_2


def _split(m: Arithmetic, x: Expr) -> tuple[Expr, Expr]:
    """n and log(1 + f), for a positive normal number."""
    start, whole = m.bits_of(math.sqrt(0.5)), 2.0**m.fraction_bits
    moved = m.bits(x) + (m.bits_of(1) - start)
    n = bitcast(op("shr", moved, m.fraction_bits) | m.bits_of(whole), m.dtype) - (whole + m.bias)
    f = bitcast((moved & (1 << m.fraction_bits) - 1) + start, m.dtype) - 1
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
