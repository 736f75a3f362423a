"""Conversions between number types, with the checks that Python and NumPy make."""

from __future__ import annotations

import math
import operator
from dataclasses import replace

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.values import INT, Array, DType, Misuse, Mixed, Parts, Scalar, ScalarType, Value
from kernelbuild.core.ir import Const, Expr, op
from kernelbuild.core.process import ignoring_warnings
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import interval

OVERFLOW = Limit("Python int does not fit in 64 bits")


def settle(ctx: Context, value: Value) -> Value:
    """A value that is ready for use: if it is a Python int, it has been checked for overflow."""
    if isinstance(value, Mixed) and getattr(main := value.alternatives[value.main], "wrapped", None) is not None:
        return replace(
            value, alternatives=tuple(settle(ctx, one) if one is main else one for one in value.alternatives)
        )
    if not isinstance(value, Scalar) or value.wrapped is None:
        return value
    for overflows in value.overflows:
        ctx.check_range(~overflows, "OverflowError", OVERFLOW)
    return values.integer(value.expr)


def fits(number: Value, dtype: DType) -> bool:
    """Whether a dtype holds a Python constant exactly, and is of its kind or above."""
    if not isinstance(number, int | float | complex | np.generic) or np.result_type(type(number)(0), dtype) != dtype:
        return False
    try:
        with np.errstate(all="ignore"):
            return bool(dtype.type(number).item() == number or number != number)
    except OverflowError:
        return False


def nonzero(parts: Parts) -> Expr:
    return ir.fold("or", [x if x.dtype is ir.BOOL else op("ne", x, 0) for x in parts], ir.FALSE)


def cast(parts: Parts, target: ScalarType) -> Parts:
    """NumPy's unsafe cast."""
    if target.kind == "b":
        return (nonzero(parts),)
    made = tuple(_cast(part, target.ir) for part in parts[: target.width])
    return made + (Const(0, target.ir),) * (target.width - len(made))


def _cast(value: Expr, dtype: ir.DType) -> Expr:
    if value.dtype.is_float and dtype.is_integer and dtype.bits < 64 and dtype is not ir.I32:
        # C leaves these undefined out of range, where NumPy's builds go through a wider integer and wrap.
        value = ir.cast(value, ir.I64 if dtype is ir.U32 else ir.I32)
    made = ir.cast(value, dtype)
    return simplify(made) if isinstance(value, Const) or (dtype.is_integer and value.dtype.is_integer) else made


def convert(ctx: Context, value: Value, target: ScalarType) -> Parts:
    """A number as an operand of another type. A Python int must be in its range."""
    if not isinstance(value, Scalar):
        if target.weak and target.kind == "i" and isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
            raise ctx.fail("OverflowError", OVERFLOW)
        try:
            with np.errstate(all="ignore"), ignoring_warnings():
                known = (
                    np.array(value).astype(target.dtype)[()] if isinstance(value, np.generic) else target.python(value)
                )
        except (OverflowError, ValueError) as error:
            raise ctx.fail(type(error).__name__, str(error)) from None
        return values.constant_parts(known, target.ir, target.width)
    if value.type == INT and target.kind in "iu":
        _check_bounds(ctx, value.expr, target)
    if value.type == INT and target.kind in "fc":
        return cast((ir.cast(value.expr, ir.F64),), target)
    return cast(value.parts, target)


def _check_bounds(ctx: Context, value: Expr, target: ScalarType) -> None:
    (low, high), (least, greatest) = target.ir.limits, interval(value)
    holds = arrays.all_of(*([value >= low] if least < low else []), *([value <= high] if greatest > high else []))
    shown = ir.cast(value, ir.INT)
    ctx.check_range(holds, "OverflowError", f"Python integer {{}} out of bounds for {target.dtype.name}", shown)


def truncate(ctx: Context, value: Expr, dtype: ir.DType = ir.INT, stored: bool = False) -> Expr:
    """Python's `int` of a float. Python has no limit for a finite one, unless it is to be `stored` in an array."""
    value = ir.cast(value, ir.F64)
    ctx.check(op("eq", value, value), "ValueError", "cannot convert float NaN to integer")
    inside = (value > -1.0) & (value < 2.0**64) if dtype is ir.U64 else (value >= -(2.0**63)) & (value < 2.0**63)
    if ctx.catches:
        ctx.check(op("ne", op("abs", value), math.inf), "OverflowError", "cannot convert float infinity to integer")
    complaint = "cannot convert this float to an integer of 64 bits"
    ctx.check_range(inside, "OverflowError", complaint if stored else Limit(complaint))
    return ir.cast(value, dtype)


def for_storing(ctx: Context, value: Value, dtype: DType) -> Parts:
    """A number as `array[i] = value` converts it."""
    source, target = values.type_of(value), ScalarType(dtype)
    if source.weak and source.kind == "c" and target.kind in "iuf":
        raise Misuse(f"cannot store a complex number in an array of {dtype.name}", help="take .real or abs() of it")
    # NumPy sends its own scalars through Python's int when the array is signed, and simply casts them otherwise.
    if source.kind in "iuf" and (target.kind == "i" or (target.kind == "u" and source.weak)) and source != INT:
        (number,) = values.parts_of(value)
        if source.kind == "f":
            number = truncate(ctx, number, ir.U64 if target.ir is ir.U64 else ir.INT, stored=True)
        _check_bounds(ctx, number, target)
        return cast((number,), target)
    return convert(ctx, value, target)


def index(ctx: Context, value: Value, what: str = "an index") -> Expr:
    """A value that Python takes as an integer, as an `int`. One that is too great for that is clamped."""
    if isinstance(value, Array) and value.ndim == 0:
        value = arrays.read(ctx, value, ())
    if isinstance(value, int | np.integer):
        return Const(min(max(operator.index(value), ir.INT.limits[0]), ir.INT.limits[1]))
    if isinstance(value, Scalar) and (value.type.kind in "iu" or value.type == values.BOOL):
        return as_index(value.expr)
    advice = "convert it with int(), or divide with //" if values.is_number(value) else None
    raise Misuse(f"{what} must be an integer, not {values.describe(value)}", help=advice)


def as_index(value: Expr) -> Expr:
    return simplify(ir.cast(op("min", value, ir.INT.limits[1]) if value.dtype is ir.U64 else value, ir.INT))
