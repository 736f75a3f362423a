"""The usual operators on mixed numbers, worked out once and not for each pair of types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts, mixing, pynumbers, scalars
from kernelbuild.core.frontend.numpy import arrays, ufuncs
from kernelbuild.core.frontend.values import Mixed, Scalar, ScalarType, Value
from kernelbuild.core.ir import Expr, Op, op
from kernelbuild.core.rewrite import simplify

_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lshift", "rshift")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ON_FLOATS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_DOUBLE, *_NARROW = (ScalarType(np.dtype(name)) for name in ("float64", "float32", "float16"))


class _Unranked(dict[object, Mapping[ScalarType, Expr]]):
    """Simpler conditions than the flags of mixed floats."""


def binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """None if the operands have to be taken type by type."""
    made = _on_ints(ctx, name, a, b)
    return _on_floats(ctx, name, a, b) if made is None else made


def _on_floats(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """For floats that may be Python's. The result has the widest of NumPy's types that either has."""
    if name not in _ON_FLOATS or not (_may_be_weak_float(a) and _may_be_weak_float(b)):
        return None
    mains = [x.alternatives[x.main] if isinstance(x, Mixed) else casts.settle(ctx, x) for x in (a, b)]

    def computed(kind: ScalarType) -> Value:
        return ufuncs.apply(ctx, _ON_FLOATS[name], *(values.scalar(kind, *mixing.bits(x, kind)) for x in mains))

    each = [_unranked(ctx, x) for x in (a, b) if isinstance(x, Mixed)]
    kinds = [kind for kind in (_DOUBLE, *_NARROW) if any(kind in one for one in each)]
    either = {kind: _union(one[kind] for one in each if kind in one) for kind in kinds}
    flags: dict[ScalarType, Expr] = {}
    weak: Expr = ir.TRUE
    for kind in kinds:
        flags[kind], weak = simplify(weak & either[kind]), weak & ~either[kind]
    if name == "truediv":
        (divisor,) = mixing.bits(mains[1], _DOUBLE)
        ctx.check(~weak | op("ne", divisor, 0), "ZeroDivisionError", "float division by zero")
    narrow = {kind: computed(kind) for kind in _NARROW if kind in flags}
    (main,) = values.parts_of(computed(_DOUBLE))
    for kind, number in narrow.items():
        (value,) = mixing.bits(number, _DOUBLE)
        if scalars.origins(ctx, flags[kind]):
            scalars.spend(ctx, 4)
        if scalars.repeats(ctx) and not scalars.is_of_inputs(ctx, flags[kind], value, main):
            scalars.blame(ctx, flags[kind], kind)
        main = ir.select(flags[kind], value, main)
    numbers = [narrow[kind] if kind in narrow else values.scalar(kind, main) for kind in (values.FLOAT, *flags)]
    made = mixing.mix(ctx, [weak, *flags.values()], numbers, 0)
    if isinstance(made, Mixed):
        ctx[_Unranked][*made.types, *made.flags] = either
    return made


def _unranked(ctx: Context, number: Mixed) -> Mapping[ScalarType, Expr]:
    """For each type, a condition that is the same as its flag wherever no wider type's flag holds."""
    return ctx[_Unranked].get((*number.types, *number.flags), dict(zip(number.types, number.flags, strict=True)))


def _may_be_weak_float(number: Value) -> bool:
    """A Python int counts, as the other operand is mixed and so makes a float of it."""
    if isinstance(number, Mixed):
        floats = values.FLOAT in number.types and all(kind.kind == "f" for kind in number.types)
        return floats and number.types[number.main].dtype == np.float64
    if type(number) is int:
        return casts.fits(number, values.INT.dtype)
    return values.is_number(number) and values.type_of(number) in (values.FLOAT, values.INT)


def _union(flags: Iterable[Expr]) -> Expr:
    """One spelling for each set of flags, so that those of a long formula do not grow."""
    found, pending = set[Expr](), list(flags)
    while pending:
        match pending.pop():
            case Op("or", both):
                pending += both
            case flag:
                found.add(flag)
    return simplify(ir.fold("or", sorted(found, key=lambda flag: flag.key), ir.FALSE))


def _on_ints(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """For operands that equal a Python int whichever types are passed."""
    x, y = scalars.exact_int(ctx, a), scalars.exact_int(ctx, b)
    known = name in (*_ARITHMETIC, *_COMPARISONS) or (name == "pow" and type(b) is int and b >= 0)
    if x is None or y is None or not known:
        return None
    each = [zip(v.flags, v.types, strict=True) if isinstance(v, Mixed) else [(ir.TRUE, values.INT)] for v in (a, b)]
    pairs = [(p & q, (s, t)) for (p, s), (q, t) in product(*each) if not (s.weak and t.weak)]
    scalars.spend(ctx, len(pairs) if len(pairs) > 4 else 0)
    flags: dict[np.dtype[Any], Expr] = {}
    for flag, kinds in pairs:
        dtype = np.dtype(bool) if name in _COMPARISONS else np.result_type(*(0 if k.weak else k.dtype for k in kinds))
        flags[dtype] = simplify(flags.get(dtype, ir.FALSE) | flag)
    weak = ~ir.fold("or", flags.values(), ir.FALSE)
    result = _divided(ctx, name, x, y, weak) if name in ("floordiv", "mod") else pynumbers.binary(ctx, name, x, y)
    for dtype, flag in flags.items():
        if dtype.kind == "f":
            scalars.blame(ctx, flag)
        elif dtype.kind != "b":
            fits = arrays.all_of(*(_fits(one, dtype) for one in (result, x, y)))
            if scalars.is_of_inputs(ctx, flag, fits):
                scalars.require(ctx, ~flag | fits)
            elif fits is not ir.TRUE:
                scalars.blame(ctx, flag, ScalarType(dtype))
    wrapped = result.wrapped if isinstance(result, Scalar) else None
    low = result if wrapped is None else Scalar(ScalarType(values.INT.dtype), (wrapped,))
    numbers = [values.scalar(ScalarType(dtype), *mixing.bits(low, ScalarType(dtype))) for dtype in flags]
    return mixing.mix(ctx, [weak, *flags.values()], [result, *numbers], 0)


def _fits(number: Value, dtype: np.dtype[Any]) -> Expr:
    if not isinstance(number, Scalar):
        return ir.Const(casts.fits(number, dtype), ir.BOOL)
    if dtype == np.int64:
        return ir.TRUE
    low, high = ir.from_numpy(dtype).limits
    return (number.expr >= low) & (number.expr <= min(high, ir.INT.limits[1]))


def _divided(ctx: Context, name: str, x: Value, y: Value, weak: Expr) -> Value:
    """NumPy's integers give 0 for a divisor of 0, as the operation itself does."""
    if not isinstance(y, Scalar):
        return pynumbers.binary(ctx, name, x, y)
    ((a,), (b,)) = (casts.convert(ctx, casts.settle(ctx, one), values.INT) for one in (x, y))
    ctx.check(~weak | op("ne", b, 0), "ZeroDivisionError", "integer division or modulo by zero")
    if name == "floordiv":
        ctx.check_range(op("ne", a, ir.INT.limits[0]) | op("ne", b, -1), "OverflowError", casts.OVERFLOW)
    return values.integer(op(name, a, b))
