"""Subscripts of arrays: integers and slices, which make views; and integer arrays and masks, which gather."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeGuard, TypeVar

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, nested, orders, ufuncs
from kernelbuild.core.frontend.numpy.arrays import Index
from kernelbuild.core.frontend.values import Array, Misuse, ScalarType, Shape, Value
from kernelbuild.core.ir import ONE, ZERO, Const, Expr, op, select
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import interval

Held = TypeVar("Held")
_OUT_OF_BOUNDS = "index {} is out of bounds for axis %d with size {}"


def checked(ctx: Context, index: Expr, extent: Expr, complaint: str, *numbers: Expr) -> Expr:
    """A Python index, as one that counts from the start. Where only an expression can stand, it must do so already."""
    if ctx.pure and not isinstance(index, Const):
        return index
    ctx.check_range((-extent <= index) & (index < extent), "IndexError", complaint, *numbers)
    return simplify(op("wrap", index, extent))


def slice_range(ctx: Context, key: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, the step and the length of a slice. The start of an empty one may lie anywhere."""
    start, stop = (None if x is None else casts.index(ctx, x, "a slice's bound") for x in (key.start, key.stop))
    step = ONE if key.step is None else casts.index(ctx, key.step, "a slice's step")
    ctx.check(op("ne", step, 0), "ValueError", "slice step cannot be zero")
    step = simplify(op("max", op("min", step, ir.MAX_SIZE), -ir.MAX_SIZE))
    # Going up.
    first = ZERO if start is None else op("max", op("wrap", start, extent), 0)
    end = extent if stop is None else op("min", op("wrap", stop, extent), extent)
    # A bound that is far out on one side is clamped there, lest the difference overflow.
    if stop is not None and interval(simplify(first))[1] - interval(simplify(end))[0] > ir.INT.limits[1]:
        end = op("max", end, 0)
    # Going down.
    top = extent - 1 if start is None else op("max", op("min", op("wrap", start, extent), extent - 1), -1)
    bottom = Const(-1) if stop is None else op("min", op("max", op("wrap", stop, extent), -1), extent)
    size, span = simplify(op("abs", step)), op("max", select(step > 0, end - first, top - bottom), 0)
    length = (span + size - 1) // size
    # `k:k + 1` is a way to keep an axis for broadcasting, which a guard must be able to tell.
    single = start is not None and stop is not None and simplify(stop - start) is ONE and step is ONE
    return simplify(select(step > 0, first, top)), step, simplify(op("min", length, 1) if single else length)


def _moved(origin: Shape, step: Shape, count: Expr) -> Shape:
    return tuple(arrays.dot(start, [count], [along]) for start, along in zip(origin, step, strict=True))


def row(array: Array, index: Expr) -> Array:
    return arrays.derive(array, array.shape[1:], array.steps[1:], _moved(array.origin, array.steps[0], index))


def nonzero(ctx: Context, array: Array) -> tuple[Array, ...]:
    marks = arrays.build(ctx, np.dtype(bool), array.shape, lambda index: (casts.nonzero(arrays.load(array, index)),))
    axes = ctx.axes(array.ndim)
    count = ctx.let("count", ir.Reduce("add", axes, array.shape, ir.cast(arrays.load(marks, axes)[0], ir.INT)), "size")
    found = tuple(arrays.allocate(ctx, np.dtype(np.int64), (count + ir.Nonzero.SPARE,), "nonzero") for _ in axes)
    ctx.emit(ir.Nonzero(marks.buffer, count, tuple(target.buffer for target in found)))
    return tuple(arrays.derive(target, (count,), target.steps) for target in found)


@dataclass(frozen=True)
class Selection:
    """What a subscript picks: the elements of `view`, whose axes in `picks` are indexed by arrays."""

    view: Array
    picks: dict[int, Array]
    position: int
    """Where the axes of the index arrays come in the result."""
    is_element: bool

    def resolve(self, ctx: Context) -> tuple[Shape, Callable[[Index], Index]]:
        """The result's shape, and the map from its indices to the view's."""
        joint = arrays.broadcast(ctx, [pick.shape for pick in self.picks.values()], "IndexError")
        rest = [extent for axis, extent in enumerate(self.view.shape) if axis not in self.picks]
        start, stop = self.position, self.position + len(joint)

        def locate(index: Index) -> Index:
            others = iter([*index[:start], *index[stop:]])
            picked = {}
            for axis, pick in self.picks.items():
                (value,) = arrays.load(pick, arrays.stretched(pick.shape, joint, index[start:stop]))
                picked[axis] = op("wrap", ir.cast(value, ir.INT), self.view.shape[axis])
            return [picked[axis] if axis in picked else next(others) for axis in range(self.view.ndim)]

        return (*rest[:start], *joint, *rest[start:]), locate

    def order(self, ctx: Context, shape: Shape) -> orders.Order:
        """NumPy puts the axes of the index arrays outermost in memory, wherever they stand in the result's shape."""
        rest = [axis for axis in range(self.view.ndim) if axis not in self.picks]
        count, start = len(shape) - len(rest), self.position
        joint = shape[start : start + count]
        alone = all(self.view.shape[axis] is ONE for axis in rest)
        outer = orders.iterated(ctx, joint, self.picks.values() if alone else ())
        both = orders.nested(outer, orders.kept(ctx, self.view).of(rest))
        return both.of([*range(count, count + start), *range(count), *range(count + start, len(shape))])


def _items(ctx: Context, key: Value) -> list[Value]:
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if values.kind_of(item).is_sequence:
            item = nested.as_indices(ctx, item)
        if isinstance(item, Array) or values.is_number(item):
            kind = values.type_of(item).kind
            if kind == "b" and not ufuncs.shape_of(item):
                raise BuildError("a kernel cannot index an array with a single bool", help="convert it with int()")
            if kind not in "biu":
                advice = "convert it with int() or astype(int), or divide with //"
                raise Misuse(f"an index must be an integer, not {values.describe(item)}", "IndexError", help=advice)
        items.append(item)
    return items


def _is_mask(item: Value) -> TypeGuard[Array]:
    return isinstance(item, Array) and item.dtype.kind == "b"


def _check_mask(ctx: Context, mask: Array, shape: Shape, first: int) -> None:
    complaint = "boolean index did not match indexed array along axis %d; size of axis is {} but size of corresponding "
    for axis, (extent, own) in enumerate(zip(shape[first:], mask.shape, strict=False), first):
        # NumPy lets an empty axis of a mask stand for an axis of any length.
        fits = op("eq", extent, own) | op("eq", own, 0)
        ctx.check(fits, "IndexError", complaint % axis + "boolean axis is {}", extent, own)


def _check_picks(ctx: Context, pick: Array, extent: Expr, axis: int) -> None:
    if ctx.options.checks:
        bounds = []
        for name in ("min", "max"):
            axes = ctx.axes(pick.ndim)
            value = ir.cast(arrays.load(pick, axes)[0], ir.INT)
            bounds.append(ctx.let(name, ir.Reduce(name, axes, pick.shape, value) if axes else value))
        low, high = bounds
        worst = select(high >= extent, high, low)
        ctx.check((-extent <= low) & (high < extent), "IndexError", _OUT_OF_BOUNDS % axis, worst, extent)


def select_from(ctx: Context, array: Array, key: Value) -> Selection:
    items = _items(ctx, key)
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
    ellipses = sum(item is ... for item in items)
    if used > array.ndim or ellipses > 1:
        complaint = f"too many indices for array: array is {array.ndim}-dimensional, but {used} were indexed"
        raise Misuse(complaint if ellipses < 2 else "an index can only have a single ellipsis", "IndexError")
    origin, axis = array.origin, 0
    shape: list[Expr] = []
    steps: list[Shape] = []
    picks: dict[int, Array] = {}
    advanced: dict[int, int] = {}
    for place, item in enumerate(items if ellipses else [*items, ...]):
        kept = 0
        if item is None:
            shape.append(ONE)
            steps.append(arrays.still(array))
        elif item is ...:
            kept = array.ndim - used
        elif isinstance(item, slice):
            start, step, length = slice_range(ctx, item, array.shape[axis])
            origin = _moved(origin, array.steps[axis], start)
            shape.append(length)
            steps.append(_moved(arrays.still(array), array.steps[axis], step))
            axis += 1
        elif isinstance(item, Array):
            advanced[place] = len(shape)
            if _is_mask(item):
                _check_mask(ctx, item, array.shape, axis)
            else:
                _check_picks(ctx, item, array.shape[axis], axis)
            found = nonzero(ctx, item) if _is_mask(item) else (item,)
            picks |= dict(enumerate(found, len(shape)))
            kept = len(found)
        else:
            advanced[place] = len(shape)
            index, extent = casts.index(ctx, item), array.shape[axis]
            if array.buffer in ctx.tables and ctx.tables[array.buffer].shape[0] <= limits.SHORT_LOOP:
                ctx.prefer_constant(index)
            origin = _moved(
                origin, array.steps[axis], checked(ctx, index, extent, _OUT_OF_BOUNDS % axis, index, extent)
            )
            axis += 1
        shape += array.shape[axis : axis + kept]
        steps += array.steps[axis : axis + kept]
        axis += kept
    adjacent = advanced and max(advanced) - min(advanced) == len(advanced) - 1
    position = advanced[min(advanced)] if adjacent else 0
    return Selection(arrays.derive(array, shape, steps, origin), picks, position, not shape and not ellipses)


def get(ctx: Context, array: Array, key: Value) -> Value:
    selection = select_from(ctx, array, key)
    view = selection.view
    if not selection.picks:
        return arrays.read(ctx, view, ()) if selection.is_element else view
    shape, locate = selection.resolve(ctx)
    if not shape:
        return arrays.read(ctx, view, locate(()))
    order = selection.order(ctx, shape)
    return orders.build(ctx, array.dtype, shape, order, lambda index: arrays.load(view, locate(index)))


def whole_mask(ctx: Context, array: Value, key: Value) -> tuple[Array, Array] | None:
    """For a subscript that is one mask: the part of the array that it covers, and the mask in that shape."""
    if not (isinstance(array, Array) and _is_mask(key) and 0 < key.ndim <= array.ndim):
        return None
    _check_mask(ctx, key, array.shape, 0)
    extra = array.ndim - key.ndim
    shape = (*key.shape, *array.shape[key.ndim :])
    return arrays.derive(array, shape, array.steps), arrays.derive(
        key, shape, [*key.steps, *[arrays.still(key)] * extra]
    )


def put(ctx: Context, array: Array, key: Value, value: Value) -> None:
    arrays.require_writable(ctx, array)
    kind = ScalarType(array.dtype)
    if values.is_number(value) and (masked := whole_mask(ctx, array, key)):
        array, mask = masked
        new = (
            casts.for_storing(ctx, value, array.dtype)
            if values.type_of(value).weak
            else casts.convert(ctx, value, kind)
        )
        arrays.require_distinct(ctx, array)
        arrays.fill(ctx, [array], lambda i: [tuple(map(select, arrays.load(mask, i) * 2, new, arrays.load(array, i)))])
        return
    selection = select_from(ctx, array, key)
    if selection.picks:
        if not (isinstance(value, Array) or (values.is_number(value) and not values.type_of(value).weak)):
            value = ufuncs.operand(ctx, nested.as_array(ctx, value, array.dtype))
        scatter(ctx, selection, value, kind, lambda _, new: new)
    elif not selection.is_element:
        nested.assign(ctx, selection.view, value)
    else:
        value = value if values.is_number(value) else ufuncs.operand(ctx, value)
        if isinstance(value, Array):
            raise ctx.fail("ValueError", "setting an array element with a sequence.")
        arrays.write(ctx, selection.view, (), casts.for_storing(ctx, value, array.dtype))


def scatter(
    ctx: Context,
    selection: Selection,
    value: Value,
    kind: ScalarType,
    combine: Callable[[values.Parts, values.Parts], values.Parts],
) -> None:
    """Replace each selected element in turn, by a function of it and of the value's element, cast to `kind`."""
    view = selection.view

    def apart(item: Held) -> Held | Array:
        return arrays.copy(ctx, item) if isinstance(item, Array) and arrays.may_alias(ctx, item, view) else item

    picks = {axis: apart(pick) for axis, pick in selection.picks.items()}
    shape, locate = Selection(view, picks, selection.position, False).resolve(ctx)
    complaint = "shape mismatch: value array of shape %s could not be broadcast to indexing result of shape %s"
    arrays.require_broadcasts_to(ctx, ufuncs.shape_of(value), shape, complaint)
    read = ufuncs.reader(ctx, apart(value), kind, shape)
    with ctx.each(shape) as index:
        place = [ctx.let("index", item) for item in locate(index)]
        arrays.write(ctx, view, place, combine(arrays.load(view, place), read(index)))
