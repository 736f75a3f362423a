"""Circular functions, from x = n * pi / 2 + r; their inverses, from the arctangent on [0, 1]; and hypot."""

from __future__ import annotations

import math

from kernelbuild.core.ir import Expr, bitcast, op, select
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic, unless
from kernelbuild.core.library.vector_math.coefficients import ATAN, COS, HALF_PI, SIN

_REDUCIBLE = {32: 2.0**13, 64: 2.0**20}
"""Below it, the products of n and the short pieces of pi / 2 are exact."""


def _quadrant(m: Arithmetic, x: Expr) -> tuple[Expr, Expr, Expr]:
    """An integer whose low bits hold n, sin(r) and cos(r), for |x|."""
    r = op("abs", x)
    shifted = m.mad(r, 2 / math.pi, m.shifter)
    for piece in HALF_PI[m.width]:
        r = m.mad(shifted - m.shifter, -piece, r)
    z = r * r
    return m.bits(shifted), m.mad(r * z, m.polynomial(z, SIN[m.width]), r), m.mad(z, m.polynomial(z, COS[m.width]), 1)


def _flipped(m: Arithmetic, value: Expr, sign: Expr) -> Expr:
    """The value, negated where the top bit of `sign` is set."""
    return bitcast(m.bits(value) ^ sign & 1 << (m.width - 1), m.dtype)


def _reduced(m: Arithmetic, name: str, fast: Expr, x: Expr) -> Expr:
    return unless(op("abs", x) > _REDUCIBLE[m.width], name, fast, x)


def sin(m: Arithmetic, x: Expr) -> Expr:
    n, s, c = _quadrant(m, x)
    return _reduced(m, "sin", _flipped(m, select(op("eq", n & 1, 0), s, c), op("shl", n, m.width - 2) ^ m.bits(x)), x)


def cos(m: Arithmetic, x: Expr) -> Expr:
    n, s, c = _quadrant(m, x)
    return _reduced(m, "cos", _flipped(m, select(op("eq", n & 1, 0), c, s), op("shl", n + 1, m.width - 2)), x)


def tan(m: Arithmetic, x: Expr) -> Expr:
    n, s, c = _quadrant(m, x)
    even = op("eq", n & 1, 0)
    return _reduced(m, "tan", _flipped(m, select(even, s, -c) / select(even, c, s), m.bits(x)), x)


def _angle(m: Arithmetic, y: Expr, x: Expr) -> Expr:
    """atan2 in the first quadrant, unless both are 0 or both infinite."""
    steep = x < y
    t = select(steep, x, y) / select(steep, y, x)
    angle = m.mad(t * t * t, m.polynomial(t * t, ATAN[m.width]), t)
    return select(steep, math.pi / 2 - angle, angle)


def _other_side(x: Expr) -> Expr:
    return op("sqrt", (1 - x) * (1 + x))


def atan(m: Arithmetic, x: Expr) -> Expr:
    return op("copysign", _angle(m, op("abs", x), m.number(1)), x)


def atan2(m: Arithmetic, y: Expr, x: Expr) -> Expr:
    angle, size = _angle(m, op("abs", y), op("abs", x)), op("abs", x) + op("abs", y)
    fast = op("copysign", select(x < 0, math.pi - angle, angle), y)
    return unless(~((size > 0) & (size <= m.greatest)), "atan2", fast, y, x)


def asin(m: Arithmetic, x: Expr) -> Expr:
    return op("copysign", _angle(m, op("abs", x), _other_side(x)), x)


def acos(m: Arithmetic, x: Expr) -> Expr:
    angle = _angle(m, _other_side(x), op("abs", x))
    return select(x < 0, math.pi - angle, angle)


def hypot(m: Arithmetic, x: Expr, y: Expr) -> Expr:
    square = m.mad(x, x, y * y)
    safe = (square >= m.least * 2.0**m.fraction_bits) & (square <= m.greatest) | op("eq", x, 0) & op("eq", y, 0)
    return unless(~safe, "hypot", op("sqrt", square), x, y)
