"""The `math` and `cmath` modules, which raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts, pynumbers
from kernelbuild.core.frontend.numpy import complexes, elements
from kernelbuild.core.frontend.numpy.complex_functions import any_inf
from kernelbuild.core.frontend.numpy.elements import is_finite, is_inf, is_nan
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.primitives.python import number, to_int
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import COMPLEX, FLOAT, OMITTED, Parts, Value
from kernelbuild.core.ir import Expr, op

_DOMAIN, _RANGE = "math domain error", "math range error"


def _at_pole(x: Expr) -> Expr:
    return (x <= 0) & op("eq", x, op("floor", x))


def _has_no_remainder(x: Expr, y: Expr) -> Expr:
    return (is_inf(x) & ~is_nan(y)) | (op("eq", y, 0) & ~is_nan(x))


_OUTSIDE: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("sin", "cos", "tan"), is_inf),
    **dict.fromkeys(("asin", "acos"), lambda x: op("abs", x) > 1),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
    "fmod": _has_no_remainder,
    "remainder": _has_no_remainder,
    "sqrt": lambda x: x < 0,
    "log1p": lambda x: x <= -1,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: op("abs", x) >= 1,
    "tgamma": _at_pole,
    "lgamma": lambda x: _at_pole(x) & is_finite(x),
}
"""Where each function raises ValueError."""

_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "tgamma", "lgamma")
_TOTAL = ("atan", "asinh", "tanh", "erf", "erfc", "cbrt", "atan2", "copysign", "nextafter")


def _real(ctx: Context, value: Value) -> Expr:
    return casts.convert(ctx, number(ctx, value), FLOAT)[0]


def _finite_result(ctx: Context, result: Expr, x: Expr) -> Value:
    ctx.check_range(~(is_inf(result) & is_finite(x)), "OverflowError", _RANGE)
    return values.scalar(FLOAT, result)


def _function(name: str, ctx: Context, /, *given: Value) -> Value:
    if len(given) != len(ir.ops.OPS[name].operands):
        raise values.Misuse(f"this function takes {len(ir.ops.OPS[name].operands)} arguments")
    args = [_real(ctx, item) for item in given]
    if name in _OUTSIDE:
        ctx.check(~_OUTSIDE[name](*args), "ValueError", _DOMAIN)
    result = op(name, *args)
    return _finite_result(ctx, result, args[0]) if name in _OVERFLOWING else values.scalar(FLOAT, result)


def _total(name: str, ctx: Context, x: Value, /) -> Value:
    result = elements.REAL[name](_real(ctx, x))
    if isinstance(result, tuple):
        return tuple(
            values.scalar(FLOAT, p) if p.dtype.is_float else values.integer(ir.cast(p, ir.INT)) for p in result
        )
    return values.scalar(values.BOOL if result.dtype is ir.BOOL else FLOAT, result)


def _rounded(name: str, ctx: Context, x: Value, /) -> Value:
    x = number(ctx, x)
    return to_int(ctx, x if values.type_of(x).kind in "biu" else values.scalar(FLOAT, op(name, _real(ctx, x))))


for _name in (*_OUTSIDE, *_OVERFLOWING, *_TOTAL):
    primitive("math.gamma" if _name == "tgamma" else f"math.{_name}")(partial(_function, _name))
for _name in ("fabs", "degrees", "radians", "isnan", "isinf", "isfinite", "modf", "frexp"):
    primitive(f"math.{_name}")(partial(_total, _name))
for _name in ("floor", "ceil", "trunc"):
    primitive(f"math.{_name}")(partial(_rounded, _name))


@primitive("math.log")
def _log(ctx: Context, x: Value, base: Value = OMITTED, /) -> Value:
    result = _function("log", ctx, x)
    if base is OMITTED:
        return result
    is_known = isinstance(base, int | float) and base > 0
    divisor = operators.fold(ctx, math.log, base) if is_known else _function("log", ctx, base)
    return pynumbers.binary(ctx, "truediv", result, divisor)


@primitive("math.pow")
def _pow(ctx: Context, x: Value, y: Value, /) -> Value:
    base, exponent = _real(ctx, x), _real(ctx, y)
    ctx.check(~(op("eq", base, 0) & (exponent < 0) & is_finite(exponent)), "ValueError", _DOMAIN)
    return values.scalar(FLOAT, pynumbers.real_power(ctx, base, exponent, _DOMAIN))


@primitive("math.hypot")
def _hypot(ctx: Context, *coordinates: Value) -> Value:
    sizes = [op("abs", _real(ctx, item)) for item in coordinates]
    return values.scalar(FLOAT, ir.fold("hypot", sizes, ir.Const(0, ir.F64)))


@primitive("math.ldexp")
def _ldexp(ctx: Context, x: Value, exponent: Value, /) -> Value:
    return _finite_result(ctx, elements.ldexp(_real(ctx, x), casts.index(ctx, exponent, "the exponent")), _real(ctx, x))


def _pair(ctx: Context, value: Value) -> Parts:
    return casts.convert(ctx, number(ctx, value, complex_too=True), COMPLEX)


def _on_circle(growing: int) -> Callable[[Parts], Expr]:
    return lambda z: is_inf(z[1 - growing]) & ~is_nan(z[growing])


def _at_unit(along: int) -> Callable[[Parts], Expr]:
    return lambda z: op("eq", op("abs", z[along]), 1) & op("eq", z[1 - along], 0)


_COMPLEX_OUTSIDE: dict[str, Callable[[Parts], Expr]] = {
    **dict.fromkeys(("sinh", "cosh"), _on_circle(0)),
    **dict.fromkeys(("sin", "cos"), _on_circle(1)),
    **dict.fromkeys(("log", "log10"), lambda z: ~casts.nonzero(z)),
    "exp": lambda z: is_inf(z[1]) & (z[0] > -math.inf),
    "tanh": lambda z: is_inf(z[1]) & is_finite(z[0]),
    "tan": lambda z: is_inf(z[0]) & is_finite(z[1]),
    "arctanh": _at_unit(0),
    "arctan": _at_unit(1),
}
"""Where each function of `cmath` raises ValueError."""

_STEEPEST = math.log(sys.float_info.max) + 1
_COMPLEX_STEEP: dict[str, Callable[[Parts], Expr]] = {
    "exp": lambda z: z[0] > _STEEPEST,
    **dict.fromkeys(("sinh", "cosh"), lambda z: op("abs", z[0]) > _STEEPEST + math.log(2)),
    **dict.fromkeys(("sin", "cos"), lambda z: op("abs", z[1]) > _STEEPEST + math.log(2)),
}
"""The functions that can overflow, and where `cmath` says that they do whatever the angle."""


def _complex_function(name: str, ctx: Context, value: Value, /) -> Value:
    z = _pair(ctx, value)
    result = complexes.COMPLEX[name](z)
    if isinstance(result, Expr):
        return values.boolean(result)
    if name in _COMPLEX_OUTSIDE:
        ctx.check(~_COMPLEX_OUTSIDE[name](z), "ValueError", _DOMAIN)
    if name in _COMPLEX_STEEP:
        blown = (any_inf(result) | _COMPLEX_STEEP[name](z)) & is_finite(z[0]) & is_finite(z[1])
        ctx.check(~blown, "OverflowError", _RANGE)
    return values.scalar(COMPLEX, *result)


for _name in ("sqrt", "exp", "log10", "isnan", "isinf", "isfinite"):
    primitive(f"cmath.{_name}")(partial(_complex_function, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    primitive(f"cmath.{_name}")(partial(_complex_function, _name))
    primitive(f"cmath.a{_name}")(partial(_complex_function, f"arc{_name}"))


@primitive("cmath.log")
def _complex_log(ctx: Context, z: Value, base: Value = OMITTED, /) -> Value:
    result = _complex_function("log", ctx, z)
    if base is OMITTED:
        return result
    divisor = _complex_function("log", ctx, base)
    ctx.check(casts.nonzero(values.parts_of(divisor)), "ValueError", _DOMAIN)
    return pynumbers.binary(ctx, "truediv", result, divisor)
