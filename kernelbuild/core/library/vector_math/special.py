"""Powers, cube roots and error functions, which build on the exponential and the logarithm; and remainders."""

from __future__ import annotations

from kernelbuild.core.ir import F64, Expr, bitcast, cast, op, select
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic, unless
from kernelbuild.core.library.vector_math.coefficients import ERF, ERFC
from kernelbuild.core.library.vector_math.exponential import exp, long_exp
from kernelbuild.core.library.vector_math.logarithm import long_log, normal_log


def pow(m: Arithmetic, x: Expr, y: Expr) -> Expr | None:
    """The logarithm needs more precision than the result has. For f64 that is cheap only with `fma`."""
    if m.width == 64:
        return _long_pow(m, x, y) if m.fused else None
    wide = Arithmetic(F64, m.fused)
    fast = cast(exp(wide, normal_log(wide, cast(x, F64)) * cast(y, F64)), m.dtype)
    return unless(~((x > 0) & (x <= m.greatest) & (op("abs", y) <= m.greatest)), "pow", fast, x, y)


def _long_pow(m: Arithmetic, x: Expr, y: Expr) -> Expr:
    high, low = long_log(m, x)
    exponent, lost = m.product(y, high)
    usual = (x >= m.least) & (x <= m.greatest) & (op("abs", exponent) < 700)
    return unless(~usual, "pow", long_exp(m, exponent, m.mad(y, low, lost)), x, y)


def cbrt(m: Arithmetic, x: Expr) -> Expr:
    a = op("abs", x)
    guess = exp(m, normal_log(m, a) * (1 / 3))
    better = m.mad(a / (guess * guess) - guess, 1 / 3, guess)
    return unless(~((a >= m.least) & (a <= m.greatest)), "cbrt", op("copysign", better, x), x)


def _tail(m: Arithmetic, x: Expr) -> Expr:
    """erfc(|x|). The exponential magnifies the rounding error of the square, so that is taken out again."""
    a = op("min", 28, op("abs", x))
    square, high = a * a, bitcast(m.bits(a) & -1 << (m.fraction_bits // 2 + 1), m.dtype)
    error = op("fma", -a, a, square) if m.fused else (square - high * high) - (a - high) * (a + high)
    rest = m.polynomial((a - 3) / (a + 3), ERFC[m.width])
    return exp(m, -square) * ((m.mad(rest + 1, error, rest) + 1) / m.mad(a, 2, 1))


def _near_zero(m: Arithmetic, x: Expr) -> Expr:
    return m.mad(x, m.polynomial(x * x, ERF[m.width]), x)


def erf(m: Arithmetic, x: Expr) -> Expr:
    return op("copysign", select(op("abs", x) < 1, _near_zero(m, x), 1 - _tail(m, x)), x)


def erfc(m: Arithmetic, x: Expr) -> Expr:
    tail = _tail(m, x)
    return select(op("abs", x) < 0.5, 1 - _near_zero(m, x), select(x < 0, 2 - tail, tail))


def fmod(m: Arithmetic, x: Expr, y: Expr) -> Expr | None:
    """Exact. A quotient that has rounded up to a whole number leaves a rest just below 0, which `y` puts right."""
    if not m.fused:
        return None
    size, step = op("abs", x), op("abs", y)
    whole = op("floor", size / step)
    rest = op("fma", -whole, step, size)
    ordinary = (whole < 2.0 ** (m.fraction_bits - 1)) & (step <= m.greatest)
    return unless(~ordinary, "fmod", op("copysign", select(rest < 0, rest + step, rest), x), x, y)
