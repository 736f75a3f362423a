"""Arrays as views of buffers: making them, reading and writing elements, and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.analysis.memory import overlaps_itself
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import tables
from kernelbuild.core.frontend.values import (
    NOT_AN_ARGUMENT,
    Array,
    DType,
    Parts,
    ScalarType,
    Shape,
    Value,
    native,
    scalar,
)
from kernelbuild.core.ir import ONE, ZERO, Const, Expr, op
from kernelbuild.core.rewrite import simplify

Index = Sequence[Expr]
_PAIR = Const(2)


def product(extents: Sequence[Expr]) -> Expr:
    return simplify(ir.fold("mul", extents, ONE))


def all_of(*conditions: Expr) -> Expr:
    return simplify(ir.fold("and", conditions, ir.TRUE))


def dot(start: Expr, factors: Index, others: Index) -> Expr:
    terms = [a * b for a, b in zip(factors, others, strict=True) if ZERO not in (a, b)]
    return simplify(ir.fold("add", [start, *terms], ZERO))


def c_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def width_of(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def whole(ctx: Context, buffer: ir.Buffer, dtype: DType, shape: Shape, strides: Shape) -> Array:
    """The array over all of a buffer that has this layout, which for a complex dtype includes the parts' axis."""
    ctx.layouts[buffer] = shape, strides
    rank = len(shape) - 1 if dtype.kind == "c" else len(shape)
    steps = tuple(tuple(ONE if row == column else ZERO for column in range(rank)) for row in range(rank))
    return Array(buffer, dtype, shape[:rank], (ZERO,) * rank, steps)


def allocate(ctx: Context, dtype: DType, shape: Shape, hint: str = "t") -> Array:
    buffer = ctx.buffer(hint, ir.from_numpy(dtype))
    full = (*shape, _PAIR) if dtype.kind == "c" else shape
    ctx.emit(ir.Allocate(buffer, full))
    ctx.allocated.add(buffer)
    return whole(ctx, buffer, dtype, full, c_strides(full))


def view(ctx: Context, source: ir.Buffer, offset: Expr, dtype: DType, shape: Shape, strides: Shape) -> Array:
    """An array over a buffer's memory. Strides count real elements."""
    buffer = ctx.buffer(source.name, ir.from_numpy(dtype))
    if dtype.kind == "c":
        shape, strides = (*shape, _PAIR), (*strides, ONE)
    ctx.emit(ir.View(buffer, source, offset, shape, strides))
    return whole(ctx, buffer, dtype, shape, strides)


def constant_array(ctx: Context, data: np.ndarray[Any, Any]) -> Array:
    dtype = native(data.dtype)
    real = np.stack([data.real, data.imag], axis=-1) if dtype.kind == "c" else data
    shape = tuple(Const(extent) for extent in real.shape)
    return replace(whole(ctx, ctx.table(real), dtype, shape, c_strides(shape)), writable=ir.FALSE)


def derive(array: Array, shape: Sequence[Expr], steps: Sequence[Shape], origin: Shape | None = None) -> Array:
    """Another view of the same buffer."""
    origin = array.origin if origin is None else origin
    return replace(array, shape=tuple(shape), steps=tuple(steps), origin=origin, argument=NOT_AN_ARGUMENT)


def transposed(array: Array, order: Sequence[int]) -> Array:
    return derive(array, [array.shape[axis] for axis in order], [array.steps[axis] for axis in order])


def still(array: Array) -> Shape:
    """The step of an axis along which the element stays the same."""
    return (ZERO,) * len(array.origin)


def part(array: Array, which: int) -> Array:
    """The real or the imaginary part of a complex array."""
    made = derive(array, array.shape, [(*step, ZERO) for step in array.steps], (*array.origin, Const(which)))
    strides = array.numpy_strides and (*array.numpy_strides, ONE)
    return replace(made, dtype=np.dtype(f"f{array.dtype.itemsize // 2}"), numpy_strides=strides)


def offset_of(ctx: Context, array: Array) -> Expr:
    return dot(ZERO, array.origin, ctx.layouts[array.buffer][1][: len(array.origin)])


def strides_of(ctx: Context, array: Array) -> Shape:
    """Strides, in real elements."""
    return tuple(dot(ZERO, step, ctx.layouts[array.buffer][1][: len(step)]) for step in array.steps)


def is_contiguous(ctx: Context, array: Array, strides: Shape | None = None) -> Expr:
    """Whether it is C-contiguous, as NumPy's flag has it, with its own strides or with others."""
    wanted = c_strides((*array.shape, Const(width_of(array.dtype))))
    axes = zip(array.shape, strides or strides_of(ctx, array), wanted, strict=False)
    packed = all_of(*(op("eq", extent, 1) | op("eq", stride, step) for extent, stride, step in axes))
    return simplify(packed | op("eq", product(array.shape), 0))


def may_alias(ctx: Context, a: Array, b: Array) -> bool:
    if a.buffer in ctx.tables or b.buffer in ctx.tables:
        return False
    pair = {a.buffer, b.buffer}
    return not (len(pair) == 2 and pair & ctx.allocated and all(x in ctx.allocated or x in ctx.inputs for x in pair))


def require_distinct(ctx: Context, array: Array) -> None:
    """For a write through a mask. It stores the other elements back, which must not undo it under another index."""
    if array.buffer in ctx.allocated:
        return
    if array.buffer in ctx.inputs:
        # A fast path knows this, and so has no check.
        overlaps = ir.op("overlaps", array.buffer, array.buffer)
    else:
        overlaps = overlaps_itself(array.shape, strides_of(ctx, array))
    complaint = "a kernel cannot write through a mask to an array whose elements overlap: pass a copy"
    ctx.check(~overlaps | ir.op("eq", product(array.shape), 0), "ValueError", Limit(complaint))


def location(array: Array, index: Index) -> Shape:
    return tuple(dot(start, index, [step[k] for step in array.steps]) for k, start in enumerate(array.origin))


def _places(array: Array, index: Index) -> list[Shape]:
    place = location(array, index)
    return [(*place, ZERO), (*place, ONE)] if array.dtype.kind == "c" else [place]


def load(array: Array, index: Index) -> Parts:
    return tuple(ir.Load(array.buffer, place) for place in _places(array, index))


def read(ctx: Context, array: Array, index: Index) -> Value:
    """One element, as a NumPy scalar."""
    parts: list[Expr] = []
    for place in _places(array, index):
        known = tables.element(ctx, array.buffer, place)
        parts.append(ctx.let(array.buffer.name, ir.Load(array.buffer, place)) if known is None else known)
    return scalar(ScalarType(array.dtype), *parts)


def write(ctx: Context, array: Array, index: Index, parts: Parts) -> None:
    # Both parts are read before either is written.
    parts = tuple(ctx.let("t", item) for item in parts) if len(parts) == 2 else parts
    for place, value in zip(_places(array, index), parts, strict=True):
        ctx.emit(ir.Store(array.buffer, place, value))


def fill(ctx: Context, arrays: Sequence[Array], element: Callable[[Index], Sequence[Parts]]) -> None:
    """Assign every element of some arrays of one shape. All reads see the old contents."""
    shape = arrays[0].shape
    axes = ctx.axes(len(shape))
    stores = [
        ir.Store(array.buffer, place, value, at=ctx.at)
        for array, parts in zip(arrays, element(axes), strict=True)
        for place, value in zip(_places(array, axes), parts, strict=True)
    ]
    ctx.emit(ir.Map(axes, shape, tuple(stores)))


def build(ctx: Context, dtype: DType, shape: Shape, element: Callable[[Index], Parts]) -> Array:
    """A new array, from a function of the index."""
    array = allocate(ctx, dtype, shape)
    fill(ctx, [array], lambda index: [element(index)])
    return array


def copy(ctx: Context, array: Array) -> Array:
    return build(ctx, array.dtype, array.shape, lambda index: load(array, index))


def require_writable(ctx: Context, array: Array, what: str = "assignment destination") -> None:
    if array.buffer in ctx.tables:
        raise BuildError("a kernel cannot change a module-level array", help="pass it as an argument, or copy it")
    # Any other read-only array may show a global, which Python would have written.
    complaint = f"{what} is read-only"
    ctx.check(array.writable, "ValueError", complaint if array.buffer in ctx.inputs else Limit(complaint))


def spelling(shape: Shape) -> str:
    """A template for a shape, as NumPy's messages write it."""
    return "({},)" if len(shape) == 1 else f"({','.join(['{}'] * len(shape))})"


def check_shapes(ctx: Context, condition: Expr, template: str, *shapes: Shape, exception: str = "ValueError") -> None:
    """A check whose message has a %s for each shape."""
    extents = [extent for shape in shapes for extent in shape]
    if len(extents) > ir.statements.MAX_MESSAGE_VALUES:
        ctx.check(condition, exception, template % (("(...)",) * len(shapes)))
    else:
        ctx.check(condition, exception, template % tuple(map(spelling, shapes)), *extents)


def _sources(extent: Expr) -> set[Expr]:
    """An extent, and all that are known to broadcast to it."""
    found: set[Expr] = {ONE}
    stack = [extent]
    while stack:
        if (item := stack.pop()) not in found:
            found.add(item)
            stack += item.args if isinstance(item, ir.Op) and item.name == "broadcast" else ()
    return found


def broadcast(ctx: Context, shapes: Sequence[Shape], exception: str = "ValueError") -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[Expr] = [ONE] * rank
    template = "operands could not be broadcast together with shapes " + "%s " * len(shapes)
    for shape in shapes:
        for axis, own in enumerate(shape, rank - len(shape)):
            joint = result[axis]
            if own in _sources(joint):
                continue
            if joint not in _sources(own):
                fits = op("eq", joint, own) | op("eq", joint, 1) | op("eq", own, 1)
                check_shapes(ctx, fits, template, *shapes, exception=exception)
                constants = [extent for extent in (joint, own) if isinstance(extent, Const)]
                own = constants[0] if constants else simplify(op("broadcast", joint, own))
            result[axis] = own
    return tuple(result)


def require_broadcasts_to(ctx: Context, shape: Shape, target: Shape, template: str) -> None:
    padded = (ONE,) * (len(shape) - len(target)) + target
    for own, wanted in zip(reversed(shape), reversed(padded), strict=False):
        if own not in _sources(wanted):
            check_shapes(ctx, op("eq", own, wanted) | op("eq", own, 1), template, shape, target)


def stretched(own: Shape, shape: Shape, index: Index) -> Shape:
    """The index into an operand of shape `own` that broadcasts to `shape`."""
    result = [ZERO] * max(len(own) - len(shape), 0)
    count = min(len(own), len(shape))
    for extent, wanted, i in zip(*(items[len(items) - count :] for items in (own, shape, index)), strict=True):
        exact = extent is wanted or isinstance(extent, Const)
        if extent is ONE:
            result.append(ZERO)
        else:
            result.append(i if exact else op("stretch", i, extent))  # type: ignore[arg-type]
    return tuple(result)
