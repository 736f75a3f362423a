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
from kernelbuild.core.frontend.numbers import casts, mixed_arithmetic, mixing
from kernelbuild.core.frontend.numpy import arrays, ufuncs
from kernelbuild.core.frontend.values import Misuse, Value, array, exceptions, kind_of

BINARY: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul},
    **{"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LARGEST_CONSTANT = 1 << 16


def fold(ctx: Context, function: Callable[..., Any], *args: Value, **keywords: Value) -> Any:
    """Call a pure function now. A fault of the values is raised at run time, and one of their types at once."""
    given = [*values.leaves((*args, *keywords.values()))]
    reads = next((reads for reads in ctx.reads if any(map(reads.knows, given))), None)
    try:
        with np.errstate(all="ignore"):
            return reads.apply(function, args, keywords) if reads else function(*args, **keywords)
    except (ArithmeticError, ValueError, LookupError) as error:
        plain = type(error).__module__ == "builtins" and not isinstance(error, UnicodeError)
        exceptions.throw(ctx, exceptions.make(type(error), error.args if plain else [str(error)], {}))
        raise
    except (TypeError, AttributeError) as error:
        raise Misuse(str(error)) from None


def binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """`name` is the function's in the `operator` module. The result may be an int that is yet to be settled."""
    return _on_each(ctx, name, partial(_binary, ctx, name), a, b)


def _on_each(ctx: Context, name: str, action: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    def apply(a: Value, b: Value) -> Value:
        if name == "mod" and isinstance(a, str) and isinstance(b, values.Mixed):
            return kind_of(a).binary(ctx, name, a, b)
        if isinstance(a, values.Mixed) or isinstance(b, values.Mixed):
            if name == "mul" and any(kind_of(x).is_sequence for x in (a, b)):
                a, b = (x if isinstance(x, tuple) else mixing.as_index(ctx, casts.settle(ctx, x)) for x in (a, b))
            if (made := mixed_arithmetic.binary(ctx, name, a, b)) is not None:
                return made
            a, b = (casts.settle(ctx, x) if isinstance(x, values.Mixed) else x for x in (a, b))
        # A special exponent is special only as Python's own number.
        if not (name == "pow" and array.has_special_exponents(a)):
            a, b = ufuncs.unmixed(ctx, BINARY[name], (a, b))
        return control.split(ctx, action, a, b, deep=False)

    return control.split(ctx, apply, a, b, deep=False, mixed=False)


def _binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    if values.is_static((a, b)):
        _limit_size(name, a, b)
        made = fold(ctx, getattr(operator, name), a, b)
        return arrays.copy(ctx, arrays.constant_array(ctx, made)) if isinstance(made, np.ndarray) else made
    divergence.note_arithmetic(ctx, name, a, b)
    if not (values.is_python_number(a) and values.is_python_number(b)):
        a, b = casts.settle(ctx, a), casts.settle(ctx, b)
    kinds = sorted(dict.fromkeys(map(kind_of, (a, b))), key=lambda kind: -kind.priority)
    # A ufunc cannot tell whether NumPy would take None, but no operator on a number does.
    lacks_a_number = (a is None and values.is_number(b)) or (b is None and values.is_number(a))
    for kind in () if lacks_a_number and name not in ("eq", "ne") else kinds:
        if (made := kind.binary(ctx, name, a, b)) is not NotImplemented:
            return made
    if name not in ("eq", "ne"):
        raise Misuse(f"unsupported operand types: {values.describe(a)} and {values.describe(b)}")
    is_one = truth(ctx, _identical(ctx, a, b))
    return values.boolean(is_one if name == "eq" else ~is_one)


def _limit_size(name: str, a: Value, b: Value) -> None:
    size = 0
    if name in ("pow", "lshift", "mul") and type(a) is type(b) is int:
        size = {"pow": (abs(a).bit_length() - 1) * b, "lshift": b, "mul": a.bit_length() + b.bit_length()}[name]
    elif name in ("mul", "add") and (isinstance(a, tuple | str) or isinstance(b, tuple | str)):
        size = getattr(operator, name)(_length_or_count(a), _length_or_count(b))
    if size > _LARGEST_CONSTANT:
        raise BuildError("this constant is too large to work out at build time")


def in_place(ctx: Context, name: str, a: Value, b: Value) -> Value:
    def apply(a: Value, b: Value) -> Value:
        made = kind_of(a).in_place(ctx, name, a, b)
        return _binary(ctx, name, a, b) if made is NotImplemented else made

    return _on_each(ctx, name, apply, a, b)


def unary(ctx: Context, name: str, value: Value) -> Value:
    def apply(value: Value) -> Value:
        if values.is_static(value):
            return fold(ctx, getattr(operator, name), value)
        return kind_of(value).unary(ctx, name, value)

    return control.split(ctx, apply, casts.settle(ctx, value) if isinstance(value, values.Mixed) else value, deep=False)


def truth(ctx: Context, value: Value) -> ir.Expr:
    def apply(value: Value) -> Value:
        return fold(ctx, bool, value) if values.is_static(value) else values.boolean(kind_of(value).truth(ctx, value))

    return values.parts_of(control.split(ctx, apply, value, deep=False))[0]


def identical(ctx: Context, a: Value, b: Value) -> Value:
    return control.split(ctx, partial(_identical, ctx), a, b, deep=False)


def _identical(ctx: Context, a: Value, b: Value) -> Value:
    if a is b or kind_of(a) is not kind_of(b):
        return a is b
    if (found := kind_of(a).identical(ctx, a, b)) is NotImplemented:
        advice = "compare what they hold, or test for None"
        raise BuildError("a kernel cannot tell whether these are the same object", help=advice)
    return found


def contains(ctx: Context, container: Value, item: Value) -> Value:
    def apply(container: Value, item: Value) -> Value:
        if values.is_static((container, item)):
            return fold(ctx, operator.contains, container, item)
        found = kind_of(container).contains(ctx, container, item)
        return calls.call_named(ctx, "sequence.__contains__", container, item) if found is NotImplemented else found

    return control.split(ctx, apply, container, item, deep=False)


def _length_or_count(operand: object) -> int:
    if isinstance(operand, tuple | str):
        return len(operand)
    return operand if type(operand) is int else 0
