"""Python's built-in functions, the `operator` module, and the methods of lists and strings."""

from __future__ import annotations

import numbers
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, ufuncs
from kernelbuild.core.frontend.operations import attributes, iteration, operators, subscripts
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import (
    COMPLEX,
    FLOAT,
    OMITTED,
    Array,
    Misuse,
    Value,
    kind_of,
    list_memory,
    lists,
    objects,
    text,
)
from kernelbuild.core.wording import counted


def _operator(name: str, ctx: Context, /, *operands: Value) -> Value:
    apply, count = (operators.unary, 1) if name in operators.UNARY else (operators.binary, 2)
    if len(operands) != count:
        raise Misuse(f"{name}() takes {counted(count, 'argument')} ({len(operands)} given)")
    return casts.settle(ctx, apply(ctx, name, *operands))


for _name in (*operators.BINARY, *operators.UNARY):
    primitive(f"operator.{_name}", mixed=True)(partial(_operator, _name))
primitive("builtins.abs")(partial(_operator, "abs"))
primitive("operator.getitem", mixed=True)(subscripts.get)


@primitive("builtins.len")
def _len(ctx: Context, value: Value, /) -> Value:
    return values.integer(iteration.length(ctx, value))


@primitive("operator.index")
def _index(ctx: Context, value: Value, /) -> Value:
    return values.integer(casts.index(ctx, value, "this argument"))


def number(ctx: Context, value: Value, complex_too: bool = False) -> Value:
    """The argument of a conversion to a Python number."""
    if isinstance(value, Array) and not value.ndim:
        value = arrays.read(ctx, value, ())
    if isinstance(value, Array):
        raise Misuse(
            "only 0-dimensional arrays can be converted to Python scalars", help="index it, or use NumPy's function"
        )
    if value is None:
        raise Misuse("expected a number, not None")
    if values.type_of(value) == COMPLEX and not complex_too:
        raise Misuse("expected a real number, not a complex one")
    return value


@primitive("builtins.int")
def to_int(ctx: Context, value: Value, /) -> Value:
    value = number(ctx, value)
    if not isinstance(value, values.Scalar):
        return operators.fold(ctx, int, operators.fold(ctx, np.real, value))
    x = value.expr
    if x.dtype is ir.U64:
        ctx.check_range(x <= ir.INT.limits[1], "OverflowError", casts.OVERFLOW)
    return values.integer(casts.truncate(ctx, x) if x.dtype.is_float else ir.cast(x, ir.INT))


@primitive("builtins.float")
def to_float(ctx: Context, value: Value, /) -> Value:
    return values.scalar(FLOAT, *casts.convert(ctx, number(ctx, value), FLOAT))


@primitive("builtins.bool")
def _bool(ctx: Context, value: Value, /) -> Value:
    return values.boolean(operators.truth(ctx, value))


@primitive("builtins.complex")
def _complex(ctx: Context, real: Value = 0.0, imag: Value = OMITTED) -> Value:
    x, y = casts.convert(ctx, number(ctx, real, True), COMPLEX)
    if imag is not OMITTED:
        u, v = casts.convert(ctx, number(ctx, imag, True), COMPLEX)
        x = x - v if values.type_of(imag).kind == "c" else x
        y = y + u if values.type_of(real).kind == "c" else u
    return values.scalar(COMPLEX, x, y)


@primitive("builtins.divmod")
def _divmod(ctx: Context, a: Value, b: Value, /) -> Value:
    if all(values.type_of(x).weak for x in (a, b)):
        return _operator("floordiv", ctx, a, b), _operator("mod", ctx, a, b)
    return ufuncs.apply(ctx, np.divmod, a, b)


@primitive("builtins.isinstance")
def _isinstance(ctx: Context, value: Value, classes: Value, /) -> bool:
    kind = kind_of(value).python_type(value)
    if kind is None or not values.is_static(classes):
        raise BuildError(f"a kernel cannot test the class of {values.describe(value)}")
    return bool(operators.fold(ctx, issubclass, kind, classes))


@primitive("numpy.isscalar")
def _isscalar(ctx: Context, element: Value) -> bool:
    return _isinstance(ctx, element, (numbers.Number, np.generic, str))


@primitive("builtins.type")
def _type(ctx: Context, value: Value, /) -> type:
    if (kind := kind_of(value).python_type(value)) is None:
        raise BuildError(f"a kernel cannot take the type of {values.describe(value)}")
    return kind


@primitive("builtins.callable")
def _callable(ctx: Context, value: Value, /) -> bool:
    return kind_of(value).is_callable(value)


def _attribute_name(name: Value) -> str:
    if not isinstance(name, str):
        raise BuildError(f"an attribute's name must be a constant string, not {values.describe(name)}")
    return name


@primitive("builtins.hasattr")
def _hasattr(ctx: Context, value: Value, name: Value, /) -> bool:
    owner = value if values.is_static(value) else _type(ctx, value)
    return bool(operators.fold(ctx, hasattr, owner, _attribute_name(name)))


@primitive("builtins.getattr")
def _getattr(ctx: Context, value: Value, name: Value, default: Value = OMITTED, /) -> Value:
    wanted = _attribute_name(name)
    return attributes.get(ctx, value, wanted) if default is OMITTED or _hasattr(ctx, value, wanted) else default


@primitive("builtins.slice", mixed=True)
def _slice(ctx: Context, *bounds: Value) -> Value:
    return operators.fold(ctx, slice, *bounds)


@primitive("builtins.tuple")
def _tuple(ctx: Context, iterable: Value = (), /) -> Value:
    return tuple(iteration.unpack(ctx, iterable))


@primitive("builtins.list", "list.copy")
def _list(ctx: Context, iterable: Value = (), /) -> Value:
    return lists.collect(ctx, iterable)


primitive("intrinsic.append", mixed=True)(lists.append)


@primitive("intrinsic.truncate")
def _truncate(ctx: Context, items: lists.List, count: Value) -> None:
    lists.truncate(ctx, items, casts.index(ctx, count))


@primitive("intrinsic.item_at")
def _item_at(ctx: Context, items: lists.List, index: Value) -> Value:
    return iteration.indexed(ctx, items).get(casts.index(ctx, index))


@primitive("intrinsic.put_at", mixed=True)
def _put_at(ctx: Context, items: lists.List, index: Value, value: Value) -> None:
    lists.set_item(ctx, items, casts.index(ctx, index), value)


primitive("intrinsic.move_start")(lists.move_start)


@primitive("intrinsic.new_deque")
def _new_deque(ctx: Context, limit: Value) -> Value:
    return lists.new_deque(ctx, casts.index(ctx, limit, "maxlen"))


@primitive("intrinsic.limit_of")
def _limit_of(ctx: Context, items: values.DynamicList) -> Value:
    return values.integer(list_memory.limit_of(ctx, items))


@primitive("tuple._replace")
def _replace(ctx: Context, record: NamedTuple, /, **fields: Value) -> Value:
    return operators.fold(ctx, lambda: record._replace(**fields))


@primitive("builtins.str", mixed=True)
def _str(ctx: Context, value: Value, /) -> Value:
    return value if isinstance(value, values.Text) else text.formatted(ctx, value, "", "s")


@primitive("builtins.repr", mixed=True)
def _repr(ctx: Context, value: Value, /) -> Value:
    return text.formatted(ctx, value, "", "r")


@primitive("str.format", mixed=True)
def _format(ctx: Context, template: str, /, *args: Value, **keywords: Value) -> Value:
    return text.format_method(ctx, template, args, keywords)


@primitive("str.join")
def _join(ctx: Context, separator: str, pieces: Value, /) -> Value:
    return text.joined(separator, [text.formatted(ctx, piece) for piece in iteration.unpack(ctx, pieces)])


@primitive("builtins.print", mixed=True)
def _print(ctx: Context, *items: Value, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    line = text.joined(sep, [text.formatted(ctx, item, "", "s") for item in items])
    text.write(ctx, text.concatenate([line, end]))


@primitive("numpy.errstate")
def _errstate(ctx: Context, **settings: Value) -> Value:
    if any(setting not in ("ignore", "warn", None) for setting in settings.values()):
        raise BuildError("a kernel cannot act on floating-point errors", help="test the result with np.isfinite")
    return objects.NO_EFFECT
