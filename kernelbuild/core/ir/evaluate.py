"""The value of each scalar operation. Constant folding and the reference interpreter share it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from kernelbuild.core.ir.dtypes import F64, INT, DType


def _fits(value: int) -> bool:
    return INT.limits[0] <= value <= INT.limits[1]


_ANY: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "lt", "le", "eq", "ne", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "min": lambda a, b: a if a < b or a != a else b,
    "max": lambda a, b: a if a > b or a != a else b,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "select": lambda condition, a, b: a if condition else b,
    "rarely": lambda condition, a, b: a if condition else b,
    "rounded": lambda a: a,
    "accumulate": operator.add,
    "greater": max,
    "lesser": min,
    "later_greater": lambda a, b: b if a <= b else a,
    "later_lesser": lambda a, b: b if b <= a else a,
    "wrap": lambda index, extent: index + extent if index < 0 else index,
    "stretch": lambda index, extent: 0 if extent == 1 else index,
    "broadcast": lambda a, b: max((extent for extent in (a, b) if extent != 1), default=1),
    "add_overflows": lambda a, b: not _fits(a + b),
    "sub_overflows": lambda a, b: not _fits(a - b),
    "mul_overflows": lambda a, b: not _fits(a * b),
}

_NUMPY_NAMES = {"div": "divide", "pow": "power"} | {
    name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
}


def _fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.copysign(math.inf, x) if x > -1 else math.nan


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _remainder(a: float, b: float) -> float:
    return math.nan if b == 0 or math.isinf(a) else math.remainder(a, b)


_FLOAT: dict[str, Callable[..., float]] = {
    "fma": _fma,
    "tgamma": _gamma,
    "lgamma": _lgamma,
    "remainder": _remainder,
    "erf": math.erf,
    "erfc": math.erfc,
}


def convert(value: Any, dtype: DType) -> Any:
    """A Python number, wrapped or rounded to a type."""
    if dtype.kind == "b":
        return bool(value)
    if dtype.is_integer:
        low, high = dtype.limits
        if isinstance(value, float) and not math.isfinite(value):
            return low
        return (int(value) - low) % (high - low + 1) + low
    if dtype is F64:
        return float(value)
    with np.errstate(all="ignore"):
        # Going through a Python float would round a large integer twice.
        return float(np.array(value).astype(dtype.numpy))


def evaluate(name: str, args: Sequence[Any], operand: DType, result: DType) -> Any:
    """Apply an operation to Python numbers. `operand` is the type that the operation calls T."""
    if name in _ANY:
        value = _ANY[name](*args)
    elif name == "cast":
        value = args[0]
    elif name == "bitcast":
        value = np.array(args[0], operand.numpy).view(result.numpy).item()
    elif name == "not":
        value = not args[0] if operand.kind == "b" else ~args[0]
    elif name in ("shl", "shr"):
        count = args[1] % operand.bits
        value = args[0] << count if name == "shl" else args[0] >> count
    elif name == "mul_high":
        value = args[0] * args[1] >> operand.bits
    elif name in ("popcount", "clz"):
        unsigned = args[0] % (1 << operand.bits)
        value = unsigned.bit_count() if name == "popcount" else operand.bits - unsigned.bit_length()
    elif name in _FLOAT:
        value = _FLOAT[name](*args)
    else:
        first, *rest = args
        with np.errstate(all="ignore"):
            rest = [np.int32(x) if name == "ldexp" else operand.numpy.type(x) for x in rest]
            value = getattr(np, _NUMPY_NAMES.get(name, name))(operand.numpy.type(first), *rest).item()
    return convert(value, result)
