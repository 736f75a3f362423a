"""Python's operators and truth tests, on values of any kind."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numba import divergence
from kernelbuild.core.frontend.numbers import casts, mixed_arithmetic, mixing, pynumbers
from kernelbuild.core.frontend.numpy import arrays, orders, ufuncs
from kernelbuild.core.frontend.values import (
    Array,
    DynamicList,
    Formatted,
    Misuse,
    Mutable,
    Range,
    Scalar,
    StaticDict,
    StaticList,
    Text,
    Value,
    iteration,
    lists,
    raising,
    text,
)

BINARY: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul},
    **{"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
_SPECIAL_EXPONENTS = {("b", "i"): (2,), ("c", "i"): (2, -1), ("c", "f"): (0.5,)}
"""By the kinds of an array and of a Python exponent, the values for which NumPy's `**` is not `power`."""
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LISTS = (StaticList, DynamicList)
_LARGEST_CONSTANT = 1 << 16


def fold(ctx: Context, function: Callable[..., Any], *args: Value, **keywords: Value) -> Value:
    """Call a pure function now. A fault of the values is raised at run time, and one of their types at once."""
    given = [*values.leaves((*args, *keywords.values()))]
    reads = next((reads for reads in ctx.reads if any(map(reads.knows, given))), None)
    try:
        with np.errstate(all="ignore"):
            return reads.apply(function, args, keywords) if reads else function(*args, **keywords)
    except (ArithmeticError, ValueError, LookupError) as error:
        plain = type(error).__module__ == "builtins" and not isinstance(error, UnicodeError)
        raising.throw(ctx, raising.make(type(error), error.args if plain else [str(error)], {}))
        raise
    except (TypeError, AttributeError) as error:
        raise Misuse(str(error)) from None


def binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """`name` is the function's in the `operator` module. The result may be an int that is yet to be settled."""
    return _on_each(ctx, name, partial(_binary, ctx, name), a, b)


def _on_each(ctx: Context, name: str, action: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    def apply(a: Value, b: Value) -> Value:
        if name == "mod" and isinstance(a, str) and isinstance(b, values.Mixed):
            return text.binary(ctx, name, a, b)
        if isinstance(a, values.Mixed) or isinstance(b, values.Mixed):
            if name == "mul" and any(isinstance(x, (tuple, *_LISTS)) for x in (a, b)):
                a, b = (x if isinstance(x, tuple) else mixing.as_index(ctx, casts.settle(ctx, x)) for x in (a, b))
            if (made := mixed_arithmetic.binary(ctx, name, a, b)) is not None:
                return made
            a, b = (casts.settle(ctx, x) if isinstance(x, values.Mixed) else x for x in (a, b))
        # A special exponent is special only as Python's own number.
        if not (name == "pow" and isinstance(a, Array) and any(a.dtype.kind == kind for kind, _ in _SPECIAL_EXPONENTS)):
            a, b = ufuncs.unmixed(ctx, BINARY[name], (a, b))
        return control.split(ctx, action, a, b, deep=False)

    return control.split(ctx, apply, a, b, deep=False, mixed=False)


def _refuse_deques(a: Value, b: Value) -> None:
    if any(map(values.is_deque, (a, b))) and not any(isinstance(x, Array) for x in (a, b)):
        raise BuildError("a kernel cannot apply this operator to a deque", help="use its methods, or make a list of it")


def _binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    _refuse_deques(a, b)
    if values.is_static((a, b)):
        _limit_size(name, a, b)
        made = fold(ctx, getattr(operator, name), a, b)
        return arrays.copy(ctx, arrays.constant_array(ctx, made)) if isinstance(made, np.ndarray) else made
    divergence.note_arithmetic(ctx, name, a, b)
    if isinstance(a, complex | Scalar) and values.type_of(a) == values.COMPLEX and isinstance(b, float | Scalar):
        # A numpy.float64 is a float, so Python's complex takes it before NumPy is asked.
        is_double = values.type_of(b).dtype == np.float64 and name not in _COMPARISONS
        b = values.scalar(values.FLOAT, *values.parts_of(b)) if is_double else b
    if all(values.is_number(x) and values.type_of(x).weak for x in (a, b)):
        return pynumbers.binary(ctx, name, a, b)
    a, b = casts.settle(ctx, a), casts.settle(ctx, b)
    if isinstance(a, str | Text | Formatted) or isinstance(b, str | Text | Formatted):
        return text.binary(ctx, name, a, b)
    if name in ("eq", "ne") and (a is None or b is None):
        if isinstance(array := a or b, Array):
            order = orders.iterated(ctx, array.shape, [array])
            return orders.build(ctx, np.dtype(bool), array.shape, order, lambda _: (ir.Const(name == "ne", ir.BOOL),))
        return name == "ne"
    if name == "mul" and isinstance(b, (tuple, *_LISTS)) and values.is_number(a):
        a, b = b, a
    if name == "mul" and isinstance(a, (tuple, *_LISTS)) and values.is_number(b):
        return lists.repeat(ctx, a, casts.index(ctx, b, "a count"))
    if any(isinstance(x, Array) or (values.is_number(x) and not values.type_of(x).weak) for x in (a, b)):
        return _power(ctx, a, b) if name == "pow" and isinstance(a, Array) else calls.call(ctx, BINARY[name], a, b)
    alike = (isinstance(a, tuple) and isinstance(b, tuple)) or (isinstance(a, _LISTS) and isinstance(b, _LISTS))
    if alike and name == "add":
        return a + b if isinstance(a, tuple) else calls.call_named(ctx, "list.__add__", a, b)
    if alike and name in _COMPARISONS:
        return calls.call_named(ctx, "sequence.compare", getattr(operator, name), a, b)
    if name in ("eq", "ne") and not any(isinstance(x, StaticDict | Range) for x in (a, b)):
        return name == "ne"
    raise Misuse(f"unsupported operand types: {values.describe(a)} and {values.describe(b)}")


def _power(ctx: Context, a: Array, b: Value) -> Value:
    """For some exponents `**` calls another ufunc, which shows in a boolean's dtype and in a complex infinity."""
    general: Callable[[], Value] = partial(calls.call, ctx, np.power, a, b)
    if isinstance(b, Scalar) and b.type.weak:
        for special in _SPECIAL_EXPONENTS.get((a.dtype.kind, b.type.kind), ()):
            general = partial(
                control.fork, ctx, ir.op("eq", b.expr, special), partial(_power, ctx, a, special), general
            )
        return general()
    if type(b) is int and (b == 2 or (b == -1 and a.dtype.kind == "c")):
        return ufuncs.apply(ctx, np.square if b == 2 else np.reciprocal, a)
    return ufuncs.apply(ctx, np.sqrt, a) if type(b) is float and b == 0.5 and a.dtype.kind == "c" else general()


def _limit_size(name: str, a: Value, b: Value) -> None:
    size = 0
    if name in ("pow", "lshift", "mul") and type(a) is type(b) is int:
        size = {"pow": (abs(a).bit_length() - 1) * b, "lshift": b, "mul": a.bit_length() + b.bit_length()}[name]
    elif name in ("mul", "add"):
        lengths = [len(x) if isinstance(x, tuple | str) else x if type(x) is int else 0 for x in (a, b)]
        if isinstance(a, tuple | str) or isinstance(b, tuple | str):
            size = getattr(operator, name)(*lengths)
    if size > _LARGEST_CONSTANT:
        raise BuildError("this constant is too large to work out at build time")


def in_place(ctx: Context, name: str, a: Value, b: Value) -> Value:
    def apply(a: Value, b: Value) -> Value:
        if isinstance(a, Array):
            return calls.call(ctx, BINARY[name], a, casts.settle(ctx, b), out=a)
        if isinstance(a, _LISTS) and name in ("add", "mul") and not values.is_deque(a):
            calls.call_named(ctx, "list.extend" if name == "add" else "list.__imul__", a, casts.settle(ctx, b))
            return a
        return _binary(ctx, name, a, b)

    return _on_each(ctx, name, apply, a, b)


def unary(ctx: Context, name: str, value: Value) -> Value:
    def apply(value: Value) -> Value:
        if values.is_static(value):
            return fold(ctx, getattr(operator, name), value)
        if isinstance(value, Scalar) and value.type.weak:
            return pynumbers.unary(ctx, name, value)
        if not isinstance(value, Scalar | Array):
            raise Misuse(f"bad operand type for {name}: {values.describe(value)}")
        if values.type_of(value).kind == "u":
            divergence.note_arithmetic(ctx, name, value)
        return ufuncs.apply(ctx, UNARY[name], value)

    return control.split(ctx, apply, casts.settle(ctx, value) if isinstance(value, values.Mixed) else value, deep=False)


def truth(ctx: Context, value: Value) -> ir.Expr:
    return values.parts_of(control.split(ctx, lambda item: values.boolean(_truth(ctx, item)), value, deep=False))[0]


def _truth(ctx: Context, value: Value) -> ir.Expr:
    match value:
        case Array():
            complaint = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
            ctx.check(ir.op("eq", arrays.product(value.shape), 1), "ValueError", complaint)
            return _truth(ctx, arrays.read(ctx, value, (ir.ZERO,) * value.ndim))
        case Scalar():
            return casts.nonzero(value.parts)
        case Text():
            return ir.op("ne", value.code, ctx.string(""))
        case Mutable() | DynamicList() | Range():
            return iteration.length(ctx, value) > 0
        case Formatted() | values.Foreign():
            raise BuildError(f"a kernel cannot test the truth of {values.describe(value)}")
    return ir.Const(fold(ctx, bool, value), ir.BOOL)


def identical(ctx: Context, a: Value, b: Value) -> Value:
    return control.split(ctx, partial(_identical, ctx), a, b, deep=False)


def _identical(ctx: Context, a: Value, b: Value) -> Value:
    if a is b:
        return True
    if isinstance(a, Array) and isinstance(b, Array):
        if (a.dtype, a.ndim) != (b.dtype, b.ndim) or not arrays.may_alias(ctx, a, b):
            return False
    elif isinstance(a, Scalar) or isinstance(b, Scalar):
        if not (values.is_number(a) and values.is_number(b)) or values.type_of(a) != values.type_of(b):
            return False
        if values.type_of(a).kind == "b":
            return values.boolean(ir.op("eq", *values.parts_of(a), *values.parts_of(b)))
    elif not (isinstance(a, tuple | DynamicList | Text) and type(a) is type(b)):
        return values.same(a, b)
    advice = "compare with ==, or test for None"
    raise BuildError("a kernel cannot tell whether these are the same object", help=advice)


def contains(ctx: Context, container: Value, item: Value) -> Value:
    def apply(container: Value, item: Value) -> Value:
        if values.is_static((container, item)):
            return fold(ctx, operator.contains, container, item)
        if isinstance(container, set | frozenset):
            container = tuple(sorted(container, key=repr))
        if isinstance(container, str | Text):
            raise BuildError("a kernel cannot search a run-time string", help="compare it with == to constants")
        if isinstance(container, Range) and values.is_number(item) and values.type_of(item).kind in "iu":
            return calls.call_named(ctx, "range.__contains__", container, item)
        name = "ndarray" if isinstance(container, Array) else "sequence"
        return calls.call_named(ctx, f"{name}.__contains__", container, item)

    return control.split(ctx, apply, container, item, deep=False)
