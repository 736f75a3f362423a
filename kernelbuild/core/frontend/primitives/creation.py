"""Making arrays and scalars, and choosing between elements."""

from __future__ import annotations

from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import (
    arrays,
    calls,
    casts,
    control,
    indexing,
    iteration,
    nested,
    operators,
    ufuncs,
    values,
)
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.primitives import python
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import OMITTED, Array, DType, Misuse, ScalarType, Shape, Value


def integers(ctx: Context, given: Value, what: str) -> Shape:
    """An argument that is an integer or a sequence of them."""
    single = values.is_number(given) or (isinstance(given, Array) and not given.ndim)
    items = [given] if single else iteration.unpack(ctx, given)
    return tuple(
        values.parts_of(control.split(ctx, lambda x: values.integer(casts.index(ctx, x, what)), x))[0] for x in items
    )


def extents(ctx: Context, shape: Value) -> Shape:
    found = integers(ctx, shape, "an extent")
    ctx.check(arrays.all_of(*(extent >= 0 for extent in found)), "ValueError", "negative dimensions are not allowed")
    return found


def is_fortran(order: Value) -> bool:
    if order not in (None, "C", "F", "K", "A"):
        raise BuildError("`order` must be one of the constants 'C', 'F', 'A' and 'K'")
    return bool(order == "F")


def _allocate(ctx: Context, dtype: DType, shape: Shape, order: Value) -> Array:
    if not is_fortran(order):
        return arrays.allocate(ctx, dtype, shape)
    return arrays.transposed(arrays.allocate(ctx, dtype, shape[::-1]), range(len(shape))[::-1])


@primitive("numpy.empty", "numpy.ndarray")
def _empty(ctx: Context, shape: Value, dtype: Value = float, order: Value = "C") -> Array:
    return _allocate(ctx, nested.dtype_of(dtype), extents(ctx, shape), order)


def _filled(number: int, ctx: Context, shape: Value, dtype: Value = float, order: Value = "C") -> Array:
    made = _empty(ctx, shape, dtype, order)
    nested.assign(ctx, made, number)
    return made


primitive("numpy.zeros")(partial(_filled, 0))
primitive("numpy.ones")(partial(_filled, 1))


@primitive("numpy.full")
def _full(ctx: Context, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C") -> Array:
    value = ufuncs.operand(ctx, fill_value)
    made = _empty(ctx, shape, values.type_of(value).dtype if dtype is None else dtype, order)
    if not isinstance(value, Array) and values.type_of(value) != values.INT:
        value = values.scalar(ScalarType(made.dtype), *casts.cast(values.parts_of(value), ScalarType(made.dtype)))
    nested.assign(ctx, made, value)
    return made


@primitive("numpy.array")
def _array(
    ctx: Context, object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K", ndmin: int = 0
) -> Value:
    made = nested.as_array(ctx, object, None if dtype is None else nested.dtype_of(dtype))
    if copy is False and made is not object:
        raise ctx.fail("ValueError", "Unable to avoid copy while creating an array as requested.")

    def duplicate() -> Array:
        other = _allocate(ctx, made.dtype, made.shape, order)
        nested.assign(ctx, other, made)
        return other

    fresh = made is not object
    needed = ir.Const(not fresh, ir.BOOL) & operators.truth(ctx, copy)
    if order in ("C", "F"):
        needed |= ~arrays.is_contiguous(ctx, arrays.transposed(made, range(made.ndim)[:: -1 if order == "F" else 1]))
    result = control.fork(ctx, needed, duplicate, lambda: made)
    return indexing.get(ctx, result, (None,) * (ndmin - made.ndim)) if ndmin > made.ndim else result


@primitive("numpy.asarray", "numpy.asanyarray")
def _asarray(ctx: Context, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None) -> Value:
    return _array(ctx, a, dtype, copy=copy, order=order)


@primitive("ndarray.astype", "numpy.astype")
def _astype(
    ctx: Context, a: Value, dtype: Value, order: Value = "K", casting: Value = "unsafe", copy: Value = True
) -> Value:
    target = nested.dtype_of(dtype)
    if not np.can_cast(values.type_of(a).dtype, target, casting):
        raise Misuse(f"Cannot cast array data from {values.type_of(a).dtype} to {target} under the rule {casting!r}")
    if isinstance(a, Array):
        return _array(ctx, a, target, copy=copy or None, order=order)
    return values.scalar(ScalarType(target), *casts.cast(values.parts_of(a), ScalarType(target)))


@primitive("intrinsic.construct")
def _construct(ctx: Context, kind: type, value: Value = 0, /) -> Value:
    """`np.float32(value)` and the like."""
    target = ScalarType(nested.dtype_of(kind))
    if values.is_static(value) and not isinstance(value, tuple):
        return operators.fold(ctx, kind, value)
    if not values.is_number(value):
        return ufuncs.operand(ctx, nested.as_array(ctx, value, target.dtype))
    weak = values.type_of(value).weak
    return values.scalar(
        target, *(casts.for_storing(ctx, value, target.dtype) if weak else casts.cast(value.parts, target))
    )


@primitive("ndarray.item")
def _item(ctx: Context, a: Value, /, *index: Value) -> Value:
    if isinstance(a, Array) and not index:
        ctx.check(
            ir.op("eq", arrays.product(a.shape), 1),
            "ValueError",
            "can only convert an array of size 1 to a Python scalar",
        )
        a = arrays.read(ctx, a, (ir.ZERO,) * a.ndim)
    elif index:
        key = index[0] if len(index) == 1 else index
        a = indexing.get(ctx, a, key) if isinstance(key, tuple) else calls.call_named(ctx, "flat.__getitem__", a, key)
    kind = values.type_of(a).kind
    if kind in "iu":
        return python.to_int(ctx, a)
    target = {"b": values.BOOL, "f": values.FLOAT, "c": values.COMPLEX}[kind]
    return values.scalar(target, *casts.convert(ctx, a, target))


@primitive("numpy.result_type")
def result_type(ctx: Context, *given: Value) -> DType:
    def sample(item: Value) -> Value:
        if isinstance(item, Array) or values.is_number(item):
            kind = values.type_of(item)
            return kind.python(0) if kind.weak else kind.dtype
        return nested.dtype_of(item)

    return values.native(operators.fold(ctx, np.result_type, *map(sample, given)))


@primitive("numpy.where")
def _where(ctx: Context, condition: Value, x: Value = OMITTED, y: Value = OMITTED, /) -> Value:
    if x is OMITTED and y is OMITTED:
        return _nonzero(ctx, condition)
    condition, x, y = (ufuncs.operand(ctx, item) for item in (condition, x, y))
    kind = ScalarType(result_type(ctx, x, y))
    shape = arrays.broadcast(ctx, [item.shape for item in (condition, x, y) if isinstance(item, Array)])

    def wrapped(item: Value) -> Value:
        # Unlike a ufunc, it casts a Python int that is out of range.
        if (
            values.type_of(item) == values.INT
            and kind.kind in "iu"
            and (isinstance(item, values.Scalar) or item < 1 << 63)
        ):
            return values.scalar(kind, *casts.cast(values.parts_of(item), kind))
        return item

    test = ufuncs.reader(ctx, condition, values.BOOL, shape)
    then, otherwise = (ufuncs.reader(ctx, wrapped(item), kind, shape) for item in (x, y))

    def element(index: arrays.Index) -> values.Parts:
        return tuple(map(ir.select, test(index) * 2, then(index), otherwise(index)))

    return values.scalar(kind, *element(())) if ctx.pure else arrays.build(ctx, kind.dtype, shape, element)


@primitive("numpy.nonzero", "ndarray.nonzero")
def _nonzero(ctx: Context, a: Value) -> tuple[Array, ...]:
    array = nested.as_array(ctx, a)
    if not array.ndim:
        raise ctx.fail("ValueError", "Calling nonzero on 0d arrays is not allowed.")
    return indexing.nonzero(ctx, array)
