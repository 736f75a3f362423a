"""What each NumPy ufunc computes from real elements, once they have been cast to its loop's types."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.ir import Const, Expr, op, select
from kernelbuild.core.rewrite.ranges import interval

_UNSIGNED = {8: ir.U8, 16: ir.U16, 32: ir.U32, 64: ir.U64}
_SIGNED = {16: ir.I16, 32: ir.I32, 64: ir.I64}
_USUAL_EXPONENT_BITS = (6, 3)


def is_nan(x: Expr) -> Expr:
    return op("ne", x, x) if x.dtype.is_float else ir.FALSE


def is_inf(x: Expr) -> Expr:
    return op("eq", op("abs", x), math.inf) if x.dtype.is_float else ir.FALSE


def is_finite(x: Expr) -> Expr:
    return op("abs", x) < math.inf if x.dtype.is_float else ir.TRUE


def sign_bit(x: Expr) -> Expr:
    return ir.bitcast(x, _SIGNED[x.dtype.bits]) < 0


def truth(x: Expr) -> Expr:
    return x if x.dtype is ir.BOOL else op("ne", x, 0)


def compare(name: str, a: Expr, b: Expr) -> Expr:
    """`lt`, `le`, `eq` or `ne`, exactly, also between a signed and an unsigned integer."""
    if a.dtype is ir.BOOL and name in ("lt", "le"):
        return ~a & b if name == "lt" else ~a | b
    if a.dtype is b.dtype:
        return op(name, a, b)
    if ir.U64 not in (a.dtype, b.dtype):
        return op(name, ir.cast(a, ir.INT), ir.cast(b, ir.INT))
    unsigned = op(name, ir.cast(a, ir.U64), ir.cast(b, ir.U64))
    if b.dtype is ir.U64:
        return select(a < 0, name != "eq", unsigned)
    return select(b < 0, name == "ne", unsigned)


def float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Python's and NumPy's, which agree wherever the divisor is not 0."""
    rest = op("fmod", a, b)
    adjust = op("ne", rest, 0) & op("ne", b < 0, rest < 0)
    modulus = select(op("eq", rest, 0), op("copysign", 0, b), select(adjust, rest + b, rest))
    exact = (a - rest) / b
    exact = select(adjust, exact - 1, exact)
    floor = op("floor", exact)
    quotient = select(op("eq", exact, 0), op("copysign", 0, a / b), select(exact - floor > 0.5, floor + 1, floor))
    return select(op("eq", b, 0), a / b, quotient), modulus


def _divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    return float_divmod(a, b) if a.dtype.is_float else (a // b, a % b)


def _fmod(a: Expr, b: Expr) -> Expr:
    if a.dtype.is_float:
        return op("fmod", a, b)
    rest = a % b
    return select(op("ne", rest, 0) & op("ne", a < 0, b < 0), rest - b, rest)


def repeated_product(x: Expr, count: int) -> Expr:
    """`x` to a constant power that is not negative."""
    if count < 2:
        return x if count else Const(1, x.dtype)
    half = repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def integer_power(base: Expr, exponent: Expr) -> Expr:
    if isinstance(exponent, Const):
        return repeated_product(base, max(exponent.value, 0))
    if isinstance(base, Const) and base.value == 2:
        return _shift("shl", Const(1, base.dtype), exponent)
    products: list[Expr] = [Const(1, base.dtype)]
    for bit in range(max(interval(exponent)[1], 1).bit_length()):
        products.append(select(op("ne", op("shr", exponent, bit) & 1, 0), products[-1] * base, products[-1]))
        base = base * base
    result = products[-1]
    for bits in _USUAL_EXPONENT_BITS:
        if bits < len(products) - 1:
            result = op("rarely", exponent >= 1 << bits, result, products[bits])
    return result


def float_power(base: Expr, exponent: Expr, strict: bool) -> Expr:
    if isinstance(exponent, Const):
        if exponent.value == -1:
            return op("div", 1, base)
        if exponent.value in ((0, 1, 2) if strict else range(5)):
            return repeated_product(base, int(exponent.value))
        if exponent.value == 0.5:
            return select(op("eq", base, -math.inf), math.inf, op("abs", op("sqrt", base)))
    return op("pow", base, exponent)


def _shift(name: str, x: Expr, count: Expr) -> Expr:
    inside = ir.cast(count, _UNSIGNED[x.dtype.bits]) < x.dtype.bits
    if name == "shr" and x.dtype.kind == "i":
        return op("shr", x, select(inside, count, x.dtype.bits - 1))
    return select(inside, op(name, x, count), 0)


def _sign(x: Expr) -> Expr:
    rest = select(op("eq", x, 0), 0, x)
    return select(x > 0, 1, rest if x.dtype.kind == "u" else select(x < 0, -1, rest))


def _log_add_exp(power: str, scale: float, a: Expr, b: Expr) -> Expr:
    total = op("max", a, b) + op("log1p", op(power, -op("abs", a - b))) * scale
    return select(op("eq", a, b), a + math.log(2) * scale, total)


def _modf(x: Expr) -> tuple[Expr, Expr]:
    whole = op("trunc", x)
    return op("copysign", select(is_inf(x), 0, x - whole), x), whole


def frexp(x: Expr) -> tuple[Expr, Expr]:
    digits, bias = (52, 1022) if x.dtype is ir.F64 else (23, 126)
    tiny = op("abs", x) < 2.0**-bias
    bits = ir.bitcast(select(tiny, x * 2.0**64, x), _SIGNED[x.dtype.bits])
    field = 2 * bias + 3
    exponent = ir.cast(op("shr", bits, digits) & field, ir.I32) - select(tiny, Const(bias + 64, ir.I32), bias)
    fraction = ir.bitcast((bits & ~(field << digits)) | (bias << digits), x.dtype)
    special = op("eq", x, 0) | ~is_finite(x)
    return select(special, x, fraction), select(special, 0, exponent)


def ldexp(x: Expr, exponent: Expr) -> Expr:
    return op("ldexp", x, ir.cast(op("max", op("min", exponent, 1 << 20), -(1 << 20)), ir.I32))


def _spacing(x: Expr) -> Expr:
    """The next float away from zero has the next bit pattern. Both zeros count as positive."""
    start = select(op("eq", x, 0), Const(0, x.dtype), x)
    beyond = ir.bitcast(ir.bitcast(start, _SIGNED[x.dtype.bits]) + 1, x.dtype)
    return select(is_finite(x), beyond - start, math.nan)


def _on_booleans(logical: str, arithmetic: str) -> Callable[[Expr, Expr], Expr]:
    def apply(a: Expr, b: Expr) -> Expr:
        if a.dtype is ir.BOOL:
            return op(logical, a, b)
        return op(arithmetic if a.dtype.is_float else arithmetic.removeprefix("f"), a, b)

    return apply


def _rounding(name: str) -> Callable[[Expr], Expr]:
    return lambda x: op(name, x) if x.dtype.is_float else x


def _absolute(x: Expr) -> Expr:
    return x if x.dtype.kind in "bu" else op("abs", x)


_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p cbrt sqrt sin cos tan sinh cosh tanh hypot copysign nextafter"
_RENAMED = {"subtract": "sub", "divide": "div", "negative": "neg", "fabs": "abs", "invert": "not", "arctan2": "atan2"}

REAL: dict[str, Callable[..., Expr | tuple[Expr, Expr]]] = {
    **{name: partial(op, name) for name in _SAME_NAME.split()},
    **{name: partial(op, other) for name, other in _RENAMED.items()},
    **{f"arc{name}": partial(op, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"bitwise_{name}": partial(op, name) for name in ("and", "or", "xor")},
    **{name: _rounding(name) for name in ("rint", "floor", "ceil", "trunc")},
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "add": _on_booleans("or", "add"),
    "multiply": _on_booleans("and", "mul"),
    "maximum": _on_booleans("or", "max"),
    "minimum": _on_booleans("and", "min"),
    "fmax": _on_booleans("or", "fmax"),
    "fmin": _on_booleans("and", "fmin"),
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "divmod": _divmod,
    "fmod": _fmod,
    "absolute": _absolute,
    "sign": _sign,
    "square": lambda x: x * x,
    "reciprocal": lambda x: op("div", 1, x) if x.dtype.is_float else ir.cast(op("div", 1, ir.cast(x, ir.F64)), x.dtype),
    "logaddexp": partial(_log_add_exp, "exp", 1.0),
    "logaddexp2": partial(_log_add_exp, "exp2", math.log2(math.e)),
    "heaviside": lambda x, middle: select(op("eq", x, 0), middle, select(x > 0, 1, select(x < 0, 0, x))),
    "modf": _modf,
    "frexp": frexp,
    "ldexp": ldexp,
    "spacing": _spacing,
    "signbit": sign_bit,
    "isnan": is_nan,
    "isinf": is_inf,
    "isfinite": is_finite,
    "less": partial(compare, "lt"),
    "less_equal": partial(compare, "le"),
    "greater": lambda a, b: compare("lt", b, a),
    "greater_equal": lambda a, b: compare("le", b, a),
    "equal": partial(compare, "eq"),
    "not_equal": partial(compare, "ne"),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "logical_not": lambda x: ~truth(x),
    "left_shift": partial(_shift, "shl"),
    "right_shift": partial(_shift, "shr"),
    "bitwise_count": lambda x: ir.cast(op("popcount", _absolute(x)), ir.U8),
}
