"""Making arrays and scalars, and choosing between elements."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing, nested, orders, sharing, ufuncs
from kernelbuild.core.frontend.operations import iteration, operators, subscripts
from kernelbuild.core.frontend.primitives import python
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import OMITTED, Array, DType, Misuse, Mixed, ScalarType, Shape, Value
from kernelbuild.core.rewrite import simplify

_NO_COPY = "Unable to avoid copy while creating an array as requested."


def integers(ctx: Context, given: Value, what: str) -> Shape:
    """An argument that is an integer or a sequence of them."""
    single = values.is_number(given) or isinstance(given, Mixed) or (isinstance(given, Array) and not given.ndim)
    return tuple(mixing.index(ctx, item, what) for item in ([given] if single else iteration.unpack(ctx, given)))


def extents(ctx: Context, shape: Value) -> Shape:
    found = integers(ctx, shape, "an extent")
    ctx.check(arrays.all_of(*(extent >= 0 for extent in found)), "ValueError", "negative dimensions are not allowed")
    return found


def is_fortran(order: Value) -> bool:
    if order not in (None, "C", "F", "K", "A"):
        raise BuildError("`order` must be one of the constants 'C', 'F', 'A' and 'K'")
    return bool(order == "F")


def order_of_copy(ctx: Context, order: Value, like: Array) -> orders.Order:
    """What an `order` argument means for a copy of an array."""
    if is_fortran(order) or order == "C":
        return orders.fixed(like.ndim, order == "F")
    return orders.fortran_if(ctx, like) if order == "A" else orders.kept(ctx, like)


@primitive("numpy.empty", "numpy.ndarray", mixed=True)
def _empty(ctx: Context, shape: Value, dtype: Value = float, order: Value = "C") -> Array:
    found = extents(ctx, shape)
    return orders.allocate(ctx, nested.dtype_of(dtype), found, orders.fixed(len(found), is_fortran(order)))


@primitive("numpy.empty_like", mixed=True)
def _empty_like(
    ctx: Context, prototype: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> Value:
    def like(array: Array) -> Array:
        found = array.shape if shape is None else extents(ctx, shape)
        wanted = order_of_copy(ctx, order, array)
        if len(found) != array.ndim:
            wanted = orders.fixed(len(found), order == "F")
        return orders.allocate(ctx, array.dtype if dtype is None else nested.dtype_of(dtype), found, wanted)

    return control.split(ctx, like, nested.discover(ctx, prototype))


def _filled(number: int, ctx: Context, shape: Value, dtype: Value = float, order: Value = "C") -> Array:
    made = _empty(ctx, shape, dtype, order)
    nested.assign(ctx, made, number)
    return made


primitive("numpy.zeros", mixed=True)(partial(_filled, 0))
primitive("numpy.ones", mixed=True)(partial(_filled, 1))


@primitive("numpy.full", mixed=True)
def _full(ctx: Context, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C") -> Value:
    def full(value: Value) -> Value:
        own = values.type_of(value).dtype if dtype is None else dtype
        return _fill(ctx, value, _empty(ctx, shape, own, order))

    value = fill_value if isinstance(fill_value, Mixed) else ufuncs.operand(ctx, fill_value)
    return control.split(ctx, full, mixing.as_element(ctx, value) if dtype is None else value, mixed=dtype is None)


@primitive("numpy.full_like", mixed=True)
def _full_like(
    ctx: Context, a: Value, fill_value: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> Value:
    made = _empty_like(ctx, a, dtype, order, shape=shape)
    value = fill_value if isinstance(fill_value, Mixed) else ufuncs.operand(ctx, fill_value)
    return control.split(ctx, partial(_fill, ctx, value), made)


def _fill(ctx: Context, value: Value, array: Array) -> Array:
    """Only a Python int has its range checked."""
    kind = ScalarType(array.dtype)

    def element(number: Value) -> values.Parts:
        checked = values.type_of(number) == values.INT
        return casts.for_storing(ctx, number, kind.dtype) if checked else casts.cast(values.parts_of(number), kind)

    nested.assign(ctx, array, value if isinstance(value, Array) else mixing.unmixed(ctx, value, kind, element))
    return array


@primitive("numpy.array", mixed=True)
def _array(
    ctx: Context, object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K", ndmin: int = 0
) -> Value:
    if not values.is_static(ndmin):
        raise BuildError("ndmin must be known at build time")
    made = nested.discover(ctx, object, None if dtype is None else nested.dtype_of(dtype))
    return control.split(ctx, partial(_as_asked, ctx, object, copy, order, ndmin), made)


def _as_asked(ctx: Context, object: Value, copy: Value, order: Value, ndmin: int, made: Array) -> Value:
    if copy is False and made is not object:
        raise ctx.fail("ValueError", _NO_COPY)

    def duplicate() -> Array:
        wanted = order_of_copy(ctx, order, object if isinstance(object, Array) else made)
        return orders.build(ctx, made.dtype, made.shape, wanted, lambda index: arrays.load(made, index))

    fresh = made is not object
    needed = simplify(ir.Const(not fresh, ir.BOOL) & operators.truth(ctx, copy))
    if order not in ("C", "F") or needed is ir.TRUE:
        result = values.expect(control.fork(ctx, needed | (fresh and order == "A"), duplicate, lambda: made), Array)
    else:
        turned = arrays.transposed(made, range(made.ndim)[:: -1 if order == "F" else 1])
        if copy is False:
            ctx.check(orders.is_contiguous(ctx, turned), "ValueError", _NO_COPY)
        stored = made if made.numpy_strides is None else replace(made, numpy_strides=None)
        needed |= ~arrays.is_contiguous(ctx, turned)
        result = values.expect(control.fork(ctx, needed, duplicate, lambda: stored), Array)
        if not fresh:
            sharing.may_share(ctx, made, result)
    return indexing.get(ctx, result, (None,) * (ndmin - made.ndim)) if ndmin > made.ndim else result


@primitive("numpy.asarray", "numpy.asanyarray", mixed=True)
def _asarray(ctx: Context, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None) -> Value:
    return _array(ctx, a, dtype, copy=copy, order=order)


@primitive("ndarray.astype", "numpy.astype")
def _astype(
    ctx: Context, a: Value, dtype: Value, order: Value = "K", casting: Value = "unsafe", copy: Value = True
) -> Value:
    target = nested.dtype_of(dtype)
    if not operators.fold(ctx, np.can_cast, values.type_of(a).dtype, target, casting):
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
        target, *(casts.for_storing(ctx, value, target.dtype) if weak else casts.cast(values.parts_of(value), target))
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
        a = subscripts.get(ctx, a, key) if isinstance(key, tuple) else calls.call_named(ctx, "flat.__getitem__", a, key)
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


@primitive("numpy.where", mixed=True)
def _where(ctx: Context, condition: Value, x: Value = OMITTED, y: Value = OMITTED, /) -> Value:
    if x is OMITTED and y is OMITTED:
        return control.split(ctx, partial(_nonzero, ctx), condition, deep=False)
    x, y = (item if isinstance(item, Mixed) else ufuncs.operand(ctx, item) for item in (x, y))
    dtype = control.split(ctx, partial(result_type, ctx), x, y)
    return control.split(ctx, partial(_choose, ctx, x, y), condition, dtype, deep=False)


def _choose(ctx: Context, x: Value, y: Value, condition: Value, dtype: DType) -> Value:
    condition, kind = ufuncs.operand(ctx, condition), ScalarType(dtype)
    shape = arrays.broadcast(ctx, [item.shape for item in (condition, x, y) if isinstance(item, Array)])

    def reader(item: Value) -> ufuncs.Reader:
        if isinstance(item, Array) or (type(item) is int and not casts.fits(item, values.INT.dtype)):
            return ufuncs.reader(ctx, item, kind, shape)
        # Unlike a ufunc, it casts a Python int that is out of range.
        parts = mixing.converted(ctx, item, kind)
        return lambda _: parts

    test, then, otherwise = ufuncs.reader(ctx, condition, values.BOOL, shape), reader(x), reader(y)

    def element(index: arrays.Index) -> values.Parts:
        return tuple(map(ir.select, test(index) * 2, then(index), otherwise(index)))

    if ctx.pure:
        return values.scalar(kind, *element(()))
    return orders.build(ctx, kind.dtype, shape, orders.iterated(ctx, shape, (condition, x, y)), element)


@primitive("numpy.nonzero", "ndarray.nonzero")
def _nonzero(ctx: Context, a: Value) -> tuple[Array, ...]:
    array = nested.as_array(ctx, a)
    if not array.ndim:
        raise ctx.fail("ValueError", "Calling nonzero on 0d arrays is not allowed.")
    return indexing.nonzero(ctx, array)
