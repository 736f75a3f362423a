"""Operators on Python's own numbers, which raise where NumPy's wrap or give infinity."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import complexes, elements
from kernelbuild.core.frontend.values import BOOL, COMPLEX, FLOAT, INT, Misuse, Parts, Scalar, Value
from kernelbuild.core.ir import Const, Expr, op
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import interval

_LOW, _HIGH = ir.INT.limits
_RING = ("add", "sub", "mul")
_BITWISE = {"and_": "and", "or_": "or", "xor": "xor"}
_MIRRORED = {"gt": "lt", "ge": "le"}
_EXACT_IN_FLOAT = 1 << 53


def binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """`name` is the function's in the `operator` module. The result may be an int that is yet to be settled."""
    kind = max(values.type_of(a), values.type_of(b), key=lambda kind: "bifc".index(kind.kind))
    if kind == BOOL and name in _BITWISE:
        return values.boolean(op(_BITWISE[name], *values.parts_of(a), *values.parts_of(b)))
    if kind.kind in "bi" and (made := _modular(ctx, name, a, b)) is not None:
        return made
    a, b = casts.settle(ctx, a), casts.settle(ctx, b)
    if name in ("lt", "le", "gt", "ge", "eq", "ne"):
        return values.boolean(_compare(ctx, _MIRRORED[name], b, a) if name in _MIRRORED else _compare(ctx, name, a, b))
    if kind.kind in "bi":
        if name == "pow" and isinstance(b, int) and b < 0:
            return binary(ctx, name, a, float(b))
        return _integers(ctx, name, *casts.convert(ctx, a, INT), *casts.convert(ctx, b, INT))
    x, y = casts.convert(ctx, a, kind), casts.convert(ctx, b, kind)
    made = _floats(ctx, name, x[0], y[0]) if kind == FLOAT else _complexes(ctx, name, x, y)
    if made is None:
        raise Misuse(f"unsupported operand types: {values.describe(a)} and {values.describe(b)}")
    return values.scalar(kind, *made)


def unary(ctx: Context, name: str, value: Scalar) -> Value:
    if value.type.kind in "bi":
        if name == "abs":
            (x,) = casts.convert(ctx, casts.settle(ctx, value), INT)
            return _unsettled(op("abs", x), op("abs", ir.cast(x, ir.I64)), [op("eq", x, _LOW)])
        return binary(ctx, "add" if name == "pos" else "sub", -1 if name == "invert" else 0, value)
    if name == "invert":
        raise Misuse(f"bad operand type for unary ~: {value.type}")
    if name == "abs" and value.type == COMPLEX:
        size, (x, y) = op("hypot", *value.parts), value.parts
        blown = elements.is_inf(size) & elements.is_finite(x) & elements.is_finite(y)
        ctx.check_range(~blown, "OverflowError", "absolute value too large")
        return values.scalar(FLOAT, size)
    if name == "abs":
        return values.scalar(FLOAT, op("abs", value.expr))
    return value if name == "pos" else values.scalar(value.type, *(-part for part in value.parts))


def _unsettled(exact: Expr, wrapped: Expr, overflows: Sequence[Expr]) -> Value:
    pending = tuple(dict.fromkeys(x for x in map(simplify, overflows) if x is not ir.FALSE))
    return Scalar(INT, (simplify(exact),), pending, wrapped) if pending else values.integer(exact)


def _open(ctx: Context, value: Value) -> tuple[Expr, Expr, tuple[Expr, ...]]:
    """An int's value, its low 64 bits, and the conditions under which only those are right."""
    if not isinstance(value, Scalar):
        known = values.expect(value, int)
        return Const(known), Const(known, ir.I64), () if _LOW <= known <= _HIGH else (ir.TRUE,)
    exact = ir.cast(value.expr, ir.INT)
    return exact, ir.cast(exact, ir.I64) if value.wrapped is None else value.wrapped, value.overflows


def _modular(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """The operations whose low bits depend only on the low bits of their operands."""
    if name == "mod" and type(b) is int and 0 < b <= 1 << 64 and b.bit_count() == 1 and _open(ctx, a)[2]:
        name, b = "and_", b - 1
    (x, low_x, pending_x), (y, low_y, pending_y) = _open(ctx, a), _open(ctx, b)
    pending = [*pending_x, *pending_y]
    if name in _RING:
        return _unsettled(op(name, x, y), op(name, low_x, low_y), [*pending, op(f"{name}_overflows", x, y)])
    if name in _BITWISE:
        low = op(_BITWISE[name], low_x, low_y)
        if name == "and_" and pending:
            for mask, exact, doubts in ((a, x, pending_x), (b, y, pending_y)):
                if type(mask) is int and 0 <= mask < 1 << 64:
                    return _unsettled(ir.cast(low, ir.INT), low, [low < 0] if mask > _HIGH else [])
                if not doubts:
                    pending = [doubt & (exact < 0) for doubt in pending]
            return _unsettled(ir.cast(low, ir.INT), low, pending)
        return _unsettled(op(_BITWISE[name], x, y), low, pending)
    if name == "lshift":
        (count,) = casts.convert(ctx, casts.settle(ctx, b), INT)
        ctx.check(count >= 0, "ValueError", "negative shift count")
        if isinstance(count, Const) and count.value < 63:
            return _modular(ctx, "mul", a, 1 << count.value)
        low = ir.select(count < 64, op("shl", low_x, ir.cast(count, ir.I64)), 0)
        lost = op("ne", op("shr", low, ir.cast(op("min", count, 63), ir.I64)), low_x)
        return _unsettled(ir.cast(low, ir.INT), low, [*pending_x, lost])
    if name == "pow" and type(b) is int and 0 <= b <= 8:
        return 1 if b == 0 else _modular(ctx, "mul", _modular(ctx, "pow", a, b - 1), a)
    return None


def _integers(ctx: Context, name: str, x: Expr, y: Expr) -> Value:
    if name == "truediv":
        ctx.check(op("ne", y, 0), "ZeroDivisionError", "division by zero")
        return values.scalar(FLOAT, ir.cast(x, ir.F64) / ir.cast(y, ir.F64))
    if name == "floordiv":
        ctx.check(op("ne", y, 0), "ZeroDivisionError", "integer division or modulo by zero")
        ctx.check_range(op("ne", x, _LOW) | op("ne", y, -1), "OverflowError", casts.OVERFLOW)
        return values.integer(x // y)
    if name == "mod":
        ctx.check(op("ne", y, 0), "ZeroDivisionError", "integer modulo by zero")
        return values.integer(x % y)
    if name == "rshift":
        ctx.check(y >= 0, "ValueError", "negative shift count")
        return values.integer(op("shr", x, op("min", y, 63)))
    if name != "pow":
        raise Misuse("unsupported operand types: int and int")
    ctx.check((y >= 0) | op("ne", x, 0), "ZeroDivisionError", "0.0 cannot be raised to a negative power")
    ctx.check(y >= 0, "ValueError", Limit("an int to a negative power would be a float: write float(base) ** exponent"))
    low = elements.integer_power(ir.cast(x, ir.I64), simplify(ir.cast(y, ir.I64)))
    # A result that wrapped is at least 2**64 from the true one, and the estimate is far closer than that.
    estimate = op("pow", ir.cast(x, ir.F64), ir.cast(y, ir.F64))
    lost = y >= 63 if x is Const(2) else op("abs", estimate - ir.cast(low, ir.F64)) > 2.0**62
    return _unsettled(ir.cast(low, ir.INT), low, [lost])


def _floats(ctx: Context, name: str, x: Expr, y: Expr) -> Parts | None:
    if name in _RING:
        return (op(name, x, y),)
    if name in ("truediv", "floordiv", "mod"):
        text = {"truediv": "float division by zero", "floordiv": "float floor division by zero"}
        ctx.check(op("ne", y, 0), "ZeroDivisionError", text.get(name, "float modulo"))
        if name == "truediv":
            return (x / y,)
        quotient, remainder = elements.float_divmod(x, y)
        return (remainder if name == "mod" else quotient,)
    if name == "pow":
        ctx.check(~(op("eq", x, 0) & (y < 0) & elements.is_finite(y)), "ZeroDivisionError", _ZERO_POWER)
        return (real_power(ctx, x, y, Limit("a negative number to a fractional power would be complex")),)
    return None


_ZERO_POWER = "0.0 cannot be raised to a negative power"


def real_power(ctx: Context, x: Expr, y: Expr, complaint: str) -> Expr:
    finite = elements.is_finite(x) & elements.is_finite(y)
    ctx.check(~((x < 0) & op("ne", y, op("floor", y)) & finite), "ValueError", complaint)
    result = elements.float_power(x, y, ctx.options.math == "strict")
    if not (isinstance(y, Const) and 0 <= y.value <= 1):
        ctx.check_range(~(elements.is_inf(result) & finite), "OverflowError", "Numerical result out of range")
    return result


def _complexes(ctx: Context, name: str, x: Parts, y: Parts) -> Parts | None:
    if name in ("add", "sub"):
        return op(name, x[0], y[0]), op(name, x[1], y[1])
    if name == "truediv":
        ctx.check(casts.nonzero(y), "ZeroDivisionError", "complex division by zero")
        return complexes.divide(x, y, by_reciprocal=False)
    if name == "pow":
        result, undefined = complexes.python_power(x, y)
        ctx.check(~undefined, "ZeroDivisionError", _ZERO_POWER)
        ctx.check_range(
            ~(elements.is_inf(result[0]) | elements.is_inf(result[1])), "OverflowError", "complex exponentiation"
        )
        return result
    return complexes.multiply(x, y) if name == "mul" else None


def _compare(ctx: Context, name: str, a: Value, b: Value) -> Expr:
    kinds = values.type_of(a).kind + values.type_of(b).kind
    if "c" in kinds:
        if name in ("lt", "le"):
            raise Misuse("complex numbers have no order")
        equal = complexes.equal(casts.convert(ctx, a, COMPLEX), casts.convert(ctx, b, COMPLEX))
        return equal if name == "eq" else ~equal
    if "f" not in kinds:
        for constant, sign in ((a, 1), (b, -1)):
            if isinstance(constant, int) and not _LOW <= constant <= _HIGH:
                return op(name, 1 if constant * sign > 0 else -1, 0)
        return op(name, *casts.convert(ctx, a, INT), *casts.convert(ctx, b, INT))
    (x,), (y,) = casts.convert(ctx, a, FLOAT), casts.convert(ctx, b, FLOAT)
    whole, real = (a, y) if kinds == "if" else (b, x)
    if "i" not in kinds or (isinstance(real, Const) and abs(real.value) < _EXACT_IN_FLOAT):
        return op(name, x, y)
    exact = _open(ctx, whole)[0]
    if isinstance(whole, int) and (float(whole) == whole or _open(ctx, whole)[2]):
        return op(name, x, y)
    if max(map(abs, interval(exact))) <= _EXACT_IN_FLOAT:
        return op(name, x, y)
    # The int may have been rounded. That can matter only if it was rounded to the float itself.
    sides = ir.select(real >= 2.0**63, 0, exact), ir.select(real >= 2.0**63, 1, ir.cast(real, ir.INT))
    return ir.select(op("eq", x, y), op(name, *(sides if kinds == "if" else sides[::-1])), op(name, x, y))
