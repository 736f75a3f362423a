"""Arrays from numbers and from nested tuples and lists, and assignment of any of those to an array."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit, Region, Unreachable
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import control, loops
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing, orders
from kernelbuild.core.frontend.operations import iteration
from kernelbuild.core.frontend.values import Array, DType, Misuse, ScalarType, Shape, Value, flat, kind_of
from kernelbuild.core.frontend.values.protocol import Indexed
from kernelbuild.core.rewrite import simplify

_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
_UNSETTLED = Limit(
    "a kernel cannot use this sequence as an array if it is empty or its items' types vary: call np.array on it"
)
_STORED_ONE_BY_ONE = 16


def dtype_of(value: Value) -> DType:
    """What a `dtype` argument names."""
    if not values.is_static(value):
        raise BuildError(f"a dtype must be known at build time, and this is {values.describe(value)}")
    try:
        return values.native(np.dtype(cast("DTypeLike", value)))
    except TypeError as error:
        raise Misuse(str(error)) from None


def discover(ctx: Context, value: Value, dtype: DType | None = None) -> Value:
    """`numpy.asarray`: an array, or a union of those where the items that turn up decide the dtype or the rank."""
    return _convert(ctx, value, dtype, exactly=True)


def array_like(ctx: Context, value: Value) -> Value:
    """An array for a sequence, and any other value as it is."""
    return discover(ctx, value) if kind_of(value).is_sequence else value


def as_array(ctx: Context, value: Value, dtype: DType | None = None) -> Array:
    """The same for a user that needs one kind of array. The call raises if the items would give another."""
    return values.expect(_convert(ctx, value, dtype, exactly=False), Array)


def as_indices(ctx: Context, value: Value) -> Array:
    """A sequence in a subscript, where one with no items counts as integers, and the width of those is no matter."""
    kinds = {dtype.kind for dtype in _dtypes(ctx, value)}
    if kinds <= set("iu"):
        return as_array(ctx, value, np.dtype(np.int64))
    return as_array(ctx, value, np.dtype(bool) if kinds == {"b"} else None)


def _convert(ctx: Context, value: Value, dtype: DType | None, exactly: bool) -> Value:
    if isinstance(value, flat.Flat):
        raise BuildError("a kernel cannot use .flat as an array", help="use .ravel()")
    if isinstance(value, Array) and (dtype is None or dtype == value.dtype):
        return value
    known = _constant(ctx, value)
    if known is not None and np.size(known) > _STORED_ONE_BY_ONE:
        return arrays.copy(ctx, arrays.constant_array(ctx, np.array(known, dtype)))
    open_axes: set[int] = set()
    shape = _shape(ctx, value, 0, open_axes)
    dtypes = _promoted(_dtypes(ctx, value)) if dtype is None else {dtype: ir.TRUE}
    # With no items, nothing tells of their dtype, or of the axes that they would have had.
    bare = np.dtype(float) if dtype is None else dtype
    choices = [
        (ir.op("eq", shape[axis], 0), bare, (*shape[:axis], ir.ZERO))
        for axis in sorted(open_axes)
        if axis < len(shape) - 1 or [*dtypes] not in ([], [bare])
    ]
    choices += [(holds, found, shape) for found, holds in (dtypes or {bare: ir.TRUE}).items()]

    def make(dtype: DType, shape: Shape) -> Array:
        order = orders.kept(ctx, value) if isinstance(value, Array) else orders.fixed(len(shape))
        result = orders.allocate(ctx, dtype, shape, order)
        if shape != (ir.ZERO,):
            _place(ctx, result, value)
        return result

    def choose(index: int) -> Value:
        holds, dtype, shape = choices[index]
        if index == len(choices) - 1:
            return make(dtype, shape)
        if exactly:
            return control.fork(ctx, holds, lambda: make(dtype, shape), lambda: choose(index + 1))
        ctx.check(~holds, "ValueError", _UNSETTLED)
        return choose(index + 1)

    return choose(0)


def _constant(ctx: Context, value: Value) -> Any:
    """Nested tuples of numbers, if all are known and the nesting is regular."""
    if isinstance(value, tuple | values.StaticList):
        items = [_constant(ctx, item) for item in (value if isinstance(value, tuple) else ctx.contents(value))]
        regular = all(item is not None for item in items) and len({np.shape(item) for item in items}) == 1
        return tuple(items) if regular else None
    return value if values.is_number(value) and values.is_static(value) else None


def _shape(ctx: Context, value: Value, axis: int, open_axes: set[int]) -> Shape:
    """The shape that NumPy would discover, going by first items. It notes the axes of sequences that may be empty."""
    if not kind_of(value).is_sequence:
        return value.shape if isinstance(value, Array) else ()
    items = iteration.indexed(ctx, value)
    if isinstance(items.count, ir.Const):
        return items.count, *(_shape(ctx, items.get(ir.ZERO), axis + 1, open_axes) if items.count.value else ())
    open_axes.add(axis)
    seen: list[Shape] = []

    def first() -> Value:
        seen.append(_shape(ctx, items.get(ir.ZERO), axis + 1, open_axes))
        return tuple(map(values.integer, seen[0]))

    def none() -> Value:
        return tuple(extent.value if isinstance(extent, ir.Const) else 0 for extent in (seen[0] if seen else ()))

    extents = values.expect(control.fork(ctx, items.count > 0, first, none), tuple)
    return items.count, *(casts.index(ctx, extent) for extent in extents)


def _dtypes(ctx: Context, value: Value) -> dict[DType, ir.Expr]:
    """For each dtype, whether some item has it, given that there are items."""
    if isinstance(value, values.Union):
        parts = [(value.holds(k), _dtypes(ctx, item)) for k, item in enumerate(value.alternatives)]
        return _either([{dtype: holds & there for dtype, there in found.items()} for holds, found in parts])
    if isinstance(value, tuple | values.StaticList):
        return _either([_dtypes(ctx, item) for item in iteration.unpack(ctx, value)])
    if kind_of(value).is_sequence:
        return _scanned(ctx, iteration.indexed(ctx, value))
    return {np.dtype(np.uint64) if type(value) is int and value >= 1 << 63 else values.type_of(value).dtype: ir.TRUE}


def _either(parts: list[dict[DType, ir.Expr]]) -> dict[DType, ir.Expr]:
    found: dict[DType, ir.Expr] = {}
    for dtype, there in (pair for part in parts for pair in part.items()):
        found[dtype] = simplify(found.get(dtype, ir.FALSE) | there)
    return dict.fromkeys(found, ir.TRUE) if len(found) == 1 else found


def _scanned(ctx: Context, items: Indexed) -> dict[DType, ir.Expr]:
    possible: dict[DType, ir.Expr] = {}
    with ctx.inside(Region()), suppress(Unreachable):
        possible = _dtypes(ctx, items.get(ctx.var("any")))
    if all(there is ir.TRUE for there in possible.values()):
        return possible
    cells = {dtype: ctx.cell("found", ir.FALSE) for dtype in possible}
    with ctx.each([items.count]) as (index,):
        for dtype, there in _dtypes(ctx, items.get(index)).items():
            ctx.emit(ir.Assign(cells[dtype], cells[dtype] | there))
    return {dtype: ctx.let("found", cell) for dtype, cell in cells.items()}


def _promoted(present: dict[DType, ir.Expr]) -> dict[DType, ir.Expr]:
    """For each dtype that the items may promote to, whether they do. The widest comes last."""
    outcomes: dict[DType | None, ir.Expr] = {None: ir.TRUE}
    for dtype, there in present.items():
        before, outcomes = outcomes, {}
        for old, holds in before.items():
            for new, test in ((old, ~there), (dtype if old is None else np.promote_types(old, dtype), there)):
                outcomes[new] = simplify(outcomes.get(new, ir.FALSE) | (holds & test))
    found = [dtype for dtype, holds in outcomes.items() if dtype is not None and holds is not ir.FALSE]
    return {dtype: outcomes[dtype] for dtype in sorted(found, key=lambda one: mixing.precedence(ScalarType(one)))}


def _place(ctx: Context, target: Array, value: Value) -> None:
    if isinstance(value, values.Mixed):
        store = partial(casts.for_storing, ctx, dtype=target.dtype)
        _place(ctx, target, mixing.unmixed(ctx, value, ScalarType(target.dtype), store))
    elif isinstance(value, values.Union):
        control.split(ctx, partial(_place, ctx, target), value, deep=False, mixed=False)
    elif kind_of(value).is_sequence:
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
    with ctx.half_done(target.dtype.kind in "iu"):
        source = value if isinstance(value, Array) else as_array(ctx, value, target.dtype)
    complaint = "could not broadcast input array from shape %s into shape %s"
    arrays.require_broadcasts_to(ctx, source.shape, target.shape, complaint)
    if all(getattr(source, name) == getattr(target, name) for name in ("buffer", "origin", "steps", "shape")):
        return

    def element(index: arrays.Index) -> list[values.Parts]:
        parts = arrays.load(source, arrays.stretched(source.shape, target.shape, index))
        return [casts.cast(parts, ScalarType(target.dtype))]

    arrays.fill(ctx, [target], element)
