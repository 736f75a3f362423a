"""Python's built-in functions, the `operator` module, and the methods of lists, dicts and strings."""

from __future__ import annotations

import numbers
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Closure, Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, ufuncs
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import (
    COMPLEX,
    FLOAT,
    OMITTED,
    Array,
    Lazy,
    Misuse,
    Range,
    Value,
    attributes,
    iteration,
    lists,
    operators,
    subscripts,
    text,
)


def _operator(name: str, ctx: Context, /, *operands: Value) -> Value:
    apply, count = (operators.unary, 1) if name in operators.UNARY else (operators.binary, 2)
    if len(operands) != count:
        raise Misuse(f"{name}() takes {count} argument{'s' * (count > 1)} ({len(operands)} given)")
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


@primitive("builtins.range", mixed=True)
def _range(ctx: Context, first: Value, stop: Value = OMITTED, step: Value = 1, /) -> Range:
    given = (0, first, 1) if stop is OMITTED else (first, stop, step)
    bounds = [mixing.index(ctx, item, "an argument of range") for item in given]
    ctx.check(ir.op("ne", bounds[2], 0), "ValueError", "range() arg 3 must not be zero")
    return Range(*map(values.integer, bounds))


@primitive("builtins.enumerate", mixed=True)
def _enumerate(ctx: Context, iterable: Value, start: Value = 0) -> Lazy:
    return Lazy("enumerate", (iterable, values.integer(mixing.index(ctx, start, "this argument"))), ctx.loop_depth)


@primitive("builtins.zip")
def _zip(ctx: Context, *iterables: Value, strict: bool = False) -> Lazy:
    return Lazy("zip", (strict, *iterables), ctx.loop_depth)


@primitive("builtins.reversed")
def _reversed(ctx: Context, sequence: Value, /) -> Lazy:
    if isinstance(sequence, Lazy):
        raise Misuse("an iterator is not reversible")
    # It starts from where a list ends now, whatever happens to the list before the first item is taken.
    end = [_len(ctx, sequence)] if isinstance(sequence, values.StaticList | values.DynamicList) else []
    return Lazy("reversed", (sequence, *end), ctx.loop_depth)


@primitive("builtins.map")
def _map(ctx: Context, function: Value, first: Value, /, *rest: Value) -> Lazy:
    return Lazy("map", (function, _zip(ctx, first, *rest)), ctx.loop_depth)


@primitive("itertools.product")
def _product(ctx: Context, *iterables: Value, repeat: int = 1) -> Lazy:
    # It takes all the items before it gives any.
    pools = [item if isinstance(item, tuple | Range) else lists.collect(ctx, item) for item in iterables]
    return Lazy("product", tuple(pools) * repeat, ctx.loop_depth)


@primitive("numpy.ndindex", mixed=True)
def _ndindex(ctx: Context, *shape: Value) -> Lazy:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(ctx, *(_range(ctx, extent) for extent in extents))


def number(ctx: Context, value: Value, complex_too: bool = False) -> Value:
    """The argument of a conversion to a Python number."""
    if isinstance(value, Array) and not value.ndim:
        value = arrays.read(ctx, value, ())
    if isinstance(value, Array):
        raise Misuse(
            "only 0-dimensional arrays can be converted to Python scalars", help="index it, or use NumPy's function"
        )
    if values.type_of(value) == COMPLEX and not complex_too:
        raise Misuse("expected a real number, not a complex one")
    return value


@primitive("builtins.int")
def to_int(ctx: Context, value: Value, /) -> Value:
    value = number(ctx, value)
    if values.is_static(value):
        return operators.fold(ctx, int, value.real)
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
    kind = attributes.real_type(value)
    if kind is None or not values.is_static(classes):
        raise BuildError(f"a kernel cannot test the class of {values.describe(value)}")
    return bool(operators.fold(ctx, issubclass, kind, classes))


@primitive("numpy.isscalar")
def _isscalar(ctx: Context, element: Value) -> bool:
    return _isinstance(ctx, element, (numbers.Number, np.generic, str))


@primitive("builtins.type")
def _type(ctx: Context, value: Value, /) -> type:
    if (kind := attributes.real_type(value)) is None:
        raise BuildError(f"a kernel cannot take the type of {values.describe(value)}")
    return kind


@primitive("builtins.callable")
def _callable(ctx: Context, value: Value, /) -> bool:
    return isinstance(value, SourceFunction | Closure | values.Method) or callable(value)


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


@primitive("intrinsic.resize")
def _resize(ctx: Context, items: Value, count: Value) -> None:
    lists.resize(ctx, items, casts.index(ctx, count))


primitive("intrinsic.move_start")(lists.move_start)


@primitive("intrinsic.new_deque")
def _new_deque(ctx: Context, limit: Value) -> Value:
    return lists.new_deque(ctx, casts.index(ctx, limit, "maxlen"))


@primitive("intrinsic.limit_of")
def _limit_of(ctx: Context, items: Value) -> Value:
    return values.integer(lists.limit_of(ctx, items))


@primitive("builtins.dict", "dict.copy")
def _dict(ctx: Context, source: Value = (), /, **more: Value) -> Value:
    items = _items(ctx, source) if isinstance(source, values.StaticDict) else iteration.unpack(ctx, source)
    pairs = [*(iteration.unpack(ctx, item, 2) for item in items), *more.items()]
    return lists.new_dict(ctx, ((subscripts.dict_key(key), value) for key, value in pairs))


@primitive("dict.items")
def _items(ctx: Context, table: values.StaticDict) -> tuple[Value, ...]:
    return tuple((key.value, value) for key, value in ctx.contents(table))


@primitive("dict.keys")
def _keys(ctx: Context, table: values.StaticDict) -> Value:
    return tuple(key for key, _ in _items(ctx, table))


@primitive("dict.values")
def _values(ctx: Context, table: values.StaticDict) -> Value:
    return tuple(value for _, value in _items(ctx, table))


@primitive("dict.get", mixed=True)
def _get(ctx: Context, table: values.StaticDict, key: Value, default: Value = None, /) -> Value:
    return control.split(ctx, lambda one: subscripts.lookup(ctx, table, one, lambda: default), key)


@primitive("tuple._replace")
def _replace(ctx: Context, record: Value, /, **fields: Value) -> Value:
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
    return calls.NO_EFFECT
