"""Arrays from numbers and from nested tuples and lists, and assignment of any of those to an array."""

from __future__ import annotations

from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import arrays, casts, control, indexing, iteration, loops, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.values import Array, DType, Misuse, ScalarType, Shape, Value

SEQUENCES = (tuple, values.StaticList, values.DynamicList, values.Range)
_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
_STORED_ONE_BY_ONE = 16


def dtype_of(value: Value) -> DType:
    """What a `dtype` argument names."""
    if not values.is_static(value):
        raise BuildError(f"a dtype must be known at build time, and this is {values.describe(value)}")
    try:
        return values.native(np.dtype(value))
    except TypeError as error:
        raise Misuse(str(error)) from None


def as_array(ctx: Context, value: Value, dtype: DType | None = None) -> Array:
    """`numpy.asarray`."""
    if isinstance(value, values.Lazy) and value.kind == "flat":
        raise BuildError("a kernel cannot use .flat as an array", help="use .ravel()")
    if isinstance(value, Array) and (dtype is None or dtype == value.dtype):
        return value
    known = _constant(ctx, value)
    if known is not None and np.size(known) > _STORED_ONE_BY_ONE:
        return arrays.copy(ctx, arrays.constant_array(ctx, np.array(known, dtype)))
    found, shape = _survey(ctx, value)
    dtype = dtype if dtype is not None else found if found is not None else np.dtype(float)
    result = arrays.allocate(ctx, dtype, shape)
    _place(ctx, result, value)
    return result


def _constant(ctx: Context, value: Value) -> Value:
    """Nested tuples of numbers, if all are known and the nesting is regular."""
    if isinstance(value, tuple | values.StaticList):
        items = [_constant(ctx, item) for item in (value if isinstance(value, tuple) else ctx.contents(value))]
        regular = all(item is not None for item in items) and len({np.shape(item) for item in items}) == 1
        return tuple(items) if regular else None
    return value if values.is_number(value) and values.is_static(value) else None


def _survey(ctx: Context, value: Value) -> tuple[DType | None, Shape]:
    """The dtype and the shape that NumPy would discover, going by the first item of each sequence."""
    if isinstance(value, values.Union):
        found = [_survey(ctx, item) for item in value.alternatives if values.is_number(item)]
        if len(found) == len(value.alternatives):
            return np.result_type(*(dtype for dtype, _ in found)), ()
    if isinstance(value, Array):
        return value.dtype, value.shape
    if not isinstance(value, SEQUENCES):
        return np.dtype(np.uint64) if type(value) is int and value >= 1 << 63 else values.type_of(value).dtype, ()
    items = iteration.indexed(ctx, value)
    if isinstance(value, values.Range):
        return np.dtype(np.int64), (items.count,)
    if isinstance(value, values.DynamicList):
        seen: list[tuple[DType | None, Shape]] = []

        def first() -> Value:
            seen.append(_survey(ctx, items.get(ir.ZERO)))
            return tuple(map(values.integer, seen[0][1]))

        def none() -> Value:
            inner = seen[0][1] if seen else ()
            return tuple(extent.value if isinstance(extent, ir.Const) else 0 for extent in inner)

        inner = control.fork(ctx, items.count > 0, first, none)
        return seen[0][0] if seen else None, (items.count, *(casts.index(ctx, extent) for extent in inner))
    found = [_survey(ctx, item) for item in iteration.unpack(ctx, value)]
    dtypes = [dtype for dtype, _ in found if dtype is not None]
    return np.result_type(*dtypes) if dtypes else None, (items.count, *(found[0][1] if found else ()))


def _place(ctx: Context, target: Array, value: Value) -> None:
    if isinstance(value, values.Union):
        control.split(ctx, partial(_place, ctx, target), value, deep=False)
    elif isinstance(value, SEQUENCES):
        if not target.ndim:
            raise ctx.fail("ValueError", _RAGGED)
        items = iteration.indexed(ctx, value)
        ctx.check(ir.op("eq", items.count, target.shape[0]), "ValueError", _RAGGED)
        loops.count(ctx, items, lambda i: _place(ctx, indexing.row(target, i), items.get(i)), {})
    else:
        shape = value.shape if isinstance(value, Array) else ()
        equal = [ir.op("eq", a, b) for a, b in zip(shape, target.shape, strict=False)]
        ctx.check(arrays.all_of(ir.Const(len(shape) == target.ndim, ir.BOOL), *equal), "ValueError", _RAGGED)
        if isinstance(value, Array):
            arrays.fill(ctx, [target], lambda index: [casts.cast(arrays.load(value, index), ScalarType(target.dtype))])
        else:
            arrays.write(ctx, target, (), casts.for_storing(ctx, value, target.dtype))


def assign(ctx: Context, target: Array, value: Value) -> None:
    """`target[...] = value`, for a target that is known to be writable."""
    if values.is_number(value):
        parts = casts.for_storing(ctx, value, target.dtype)
        arrays.fill(ctx, [target], lambda _: [parts])
        return
    source = value if isinstance(value, Array) else as_array(ctx, value, target.dtype)
    complaint = "could not broadcast input array from shape %s into shape %s"
    arrays.require_broadcasts_to(ctx, source.shape, target.shape, complaint)
    if all(getattr(source, name) == getattr(target, name) for name in ("buffer", "origin", "steps", "shape")):
        return

    def element(index: arrays.Index) -> list[values.Parts]:
        parts = arrays.load(source, arrays.stretched(source.shape, target.shape, index))
        return [casts.cast(parts, ScalarType(target.dtype))]

    arrays.fill(ctx, [target], element)
