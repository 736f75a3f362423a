"""Reshapes, transposes and other views of the same memory."""

from __future__ import annotations

from dataclasses import replace

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, nested, orders, sharing
from kernelbuild.core.frontend.operations import iteration
from kernelbuild.core.frontend.primitives.creation import extents, integers, is_fortran
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import Array, ScalarType, Shape, Value
from kernelbuild.core.ir import ONE, ZERO, Const, Expr, op, select
from kernelbuild.core.rewrite import simplify


@primitive("intrinsic.axes_of")
def axes_of(ctx: Context, axis: Value, ndim: int) -> tuple[int, ...]:
    found = []
    for item in integers(ctx, tuple(range(ndim)) if axis is None else axis, "an axis"):
        if ndim <= ctx[calls.StrayAxes].get(item, -1) or (isinstance(item, Const) and not -ndim <= item.value < ndim):
            ctx.check(ir.FALSE, "numpy.exceptions:AxisError", "", item, Const(ndim))
        if not isinstance(item, Const):
            ctx.prefer_constant(item)
            raise BuildError(
                "an axis must be known at build time", help="branch on it, and use a constant in each branch"
            )
        found.append(item.value % ndim)
    if len(set(found)) < len(found):
        raise ctx.fail("ValueError", "repeated axis")
    return tuple(found)


def _is_numpy_scalar(a: Value) -> bool:
    """Such a one has the methods of an array, which give it back where they would give an array of no axes."""
    return values.is_number(a) and not values.type_of(a).weak


@primitive("numpy.transpose", "numpy.permute_dims")
def _transpose(ctx: Context, a: Value, axes: Value = None) -> Value:
    array = nested.as_array(ctx, a)
    order = axes_of(ctx, axes, array.ndim)[:: -1 if axes is None else 1]
    if len(order) != array.ndim:
        raise ctx.fail("ValueError", "axes don't match array")
    return a if _is_numpy_scalar(a) else arrays.transposed(array, order)


@primitive("ndarray.transpose")
def _transpose_method(ctx: Context, a: Value, /, *axes: Value) -> Value:
    return _transpose(ctx, a, axes[0] if len(axes) == 1 else axes or None)


@primitive("numpy.broadcast_to", mixed=True)
def _broadcast_to(ctx: Context, array: Value, shape: Value) -> Value:
    target = extents(ctx, shape)
    return control.split(ctx, lambda source: _broadcast(ctx, source, target), nested.discover(ctx, array))


def _broadcast(ctx: Context, source: Array, target: Shape) -> Array:
    if (extra := len(target) - source.ndim) < 0:
        raise ctx.fail("ValueError", "input operand has more dimensions than allowed by the axis remapping")
    arrays.require_broadcasts_to(ctx, source.shape, target, "cannot broadcast an array of shape %s to shape %s")
    steps = [
        step if own is wanted else tuple(simplify(select(op("eq", own, 1), 0, x)) for x in step)
        for own, wanted, step in zip(source.shape, target[extra:], source.steps, strict=True)
    ]
    return replace(arrays.derive(source, target, [arrays.still(source)] * extra + steps), writable=ir.FALSE)


@primitive("numpy.broadcast_shapes", mixed=True)
def _broadcast_shapes(ctx: Context, *shapes: Value) -> Value:
    return tuple(map(values.integer, arrays.broadcast(ctx, [extents(ctx, shape) for shape in shapes])))


@primitive("intrinsic.reindex", mixed=True)
def _reindex(ctx: Context, array: Array, shape: Value, origin: Value, steps: Value, writable: bool = True) -> Array:
    rows = [integers(ctx, step, "a step") for step in iteration.unpack(ctx, steps)]
    based = replace(array, origin=arrays.still(array))
    start = arrays.location(array, integers(ctx, origin, "an index"))
    made = arrays.derive(array, integers(ctx, shape, "an extent"), [arrays.location(based, row) for row in rows], start)
    return made if writable else replace(made, writable=ir.FALSE)


def _new_shape(ctx: Context, array: Array, shape: Value) -> Shape:
    """The extents that `reshape` is given, with the negative one worked out."""
    wanted, size = integers(ctx, shape, "an extent"), arrays.product(array.shape)
    unknown = [simplify(extent < 0) for extent in wanted]
    count = simplify(ir.fold("add", [ir.cast(flag, ir.INT) for flag in unknown], ZERO))
    ctx.check(count <= 1, "ValueError", "can only specify one unknown dimension")
    factors = [simplify(select(flag, 1, extent)) for flag, extent in zip(unknown, wanted, strict=True)]
    complaint = "cannot reshape array of size {} into shape " + arrays.spelling(wanted)
    known: Expr = ONE
    for factor in factors:
        if not set(factors) <= {*array.shape, ONE} or len(set(factors)) < len(factors):
            ctx.check(~op("mul_overflows", known, factor), "ValueError", complaint, size, *wanted)
        known = simplify(known * factor)
    rest = list(array.shape)
    for factor in factors:
        if factor in rest:
            rest.remove(factor)
    divides = arrays.product([*rest, known]) is size
    missing = arrays.product(rest) if divides else simplify(size // known)
    fits = select(count > 0, (known > 0) & op("eq", missing * known, size), op("eq", known, size))
    ctx.check(fits, "ValueError", complaint, size, *wanted)
    return tuple(simplify(select(flag, missing, extent)) for flag, extent in zip(unknown, wanted, strict=True))


def _strides_in_place(array: Array, own: Shape, shape: Shape) -> tuple[Expr, Shape]:
    """Whether a reshape needs no copy, by NumPy's rule, and the strides if so.

    That is when any two neighbouring axes either run on as one or stay apart in the new shape.
    """
    old = [(n, s) for n, s in zip(array.shape, own, strict=True) if n is not ONE]
    spans = arrays.c_strides(shape)
    if len(old) < 2:
        return ir.TRUE, tuple(simplify(span * (old[0][1] if old else ONE)) for span in spans)
    possible: Expr = ir.TRUE
    inner, strides = old[-1][0], [span * old[-1][1] for span in spans]
    follows = old[-1][0] * old[-1][1]
    for extent, stride in reversed(old[:-1]):
        apart = ir.fold("or", [op("eq", span, inner) for span in spans], ir.FALSE)
        breaks = op("ne", extent, 1) & (op("eq", inner, 1) | op("ne", stride, follows))
        possible &= ~breaks | op("eq", inner, 1) | apart
        pairs = zip(spans, strides, strict=True)
        strides = [select(breaks & (span >= inner), span // inner * stride, s) for span, s in pairs]
        inner, follows = simplify(inner * extent), select(op("eq", extent, 1), follows, extent * stride)
    return simplify(possible | op("eq", inner, 0)), tuple(map(simplify, strides))


def _viewed(ctx: Context, array: Array, shape: Shape, strides: Shape | None = None) -> Array:
    strides = strides or arrays.c_strides((*shape, Const(arrays.width_of(array.dtype))))[:-1]
    made = arrays.view(ctx, array.buffer, arrays.offset_of(ctx, array), array.dtype, shape, strides)
    return replace(made, writable=array.writable)


def _reshaped(ctx: Context, array: Array, shape: Shape, only_if_contiguous: bool = False) -> Array:
    real = [step for extent, step in zip(array.shape, array.steps, strict=True) if extent is not ONE]
    if [n for n in array.shape if n is not ONE] == [n for n in shape if n is not ONE] and not only_if_contiguous:
        return arrays.derive(array, shape, [arrays.still(array) if n is ONE else real.pop(0) for n in shape])
    made = _view_or_copy(ctx, array, shape, only_if_contiguous)
    sharing.may_share(ctx, array, made)
    if array.numpy_strides is None or len(shape) < 2:
        return replace(made, numpy_strides=None) if made.numpy_strides else made
    possible, strides = _strides_in_place(array, orders.strides_of(ctx, array), shape)
    pairs = zip(strides, orders.dense_strides(orders.fixed(len(shape)).actual, shape, array.dtype), strict=True)
    return replace(made, numpy_strides=tuple(simplify(select(possible, a, b)) for a, b in pairs))


def _view_or_copy(ctx: Context, array: Array, shape: Shape, only_if_contiguous: bool) -> Array:
    contiguous, own = arrays.is_contiguous(ctx, array), arrays.strides_of(ctx, array)
    if contiguous is ir.TRUE:
        return _viewed(ctx, array, shape) if shape != array.shape else arrays.derive(array, shape, array.steps)
    possible, strides = (contiguous, None) if only_if_contiguous else _strides_in_place(array, own, shape)
    made = control.fork(
        ctx, possible, lambda: _viewed(ctx, array, shape, strides), lambda: _viewed(ctx, arrays.copy(ctx, array), shape)
    )
    return values.expect(made, Array)


def _reversed(array: Array) -> Array:
    return arrays.transposed(array, range(array.ndim)[::-1])


def _needs_layout(order: Value) -> bool:
    if order in ("A", "K"):
        raise BuildError(f"a kernel cannot read elements in order {order!r}", help="use 'C' or 'F'")
    return is_fortran(order)


@primitive("numpy.reshape", mixed=True)
def _reshape(ctx: Context, a: Value, shape: Value, order: Value = "C") -> Value:
    if isinstance(a, values.Mixed):
        return control.split(ctx, lambda one: _reshape(ctx, one, shape, order), a)
    array = nested.as_array(ctx, a)
    wanted = _new_shape(ctx, array, shape)
    if not wanted and _is_numpy_scalar(a):
        return a
    if _needs_layout(order):
        return _reversed(_reshaped(ctx, _reversed(array), wanted[::-1]))
    return _reshaped(ctx, array, wanted)


@primitive("ndarray.reshape", mixed=True)
def _reshape_method(ctx: Context, a: Value, first: Value, /, *rest: Value, order: Value = "C") -> Value:
    return _reshape(ctx, a, (first, *rest) if rest else first, order)


@primitive("intrinsic.reshape_in_place")
def _reshape_in_place(ctx: Context, array: Array, shape: Value) -> Array:
    wanted = _new_shape(ctx, array, shape)
    sharing.needs_exact(ctx, array)
    if arrays.is_contiguous(ctx, array) is ir.TRUE:
        return _viewed(ctx, array, wanted)
    possible, strides = _strides_in_place(array, arrays.strides_of(ctx, array), wanted)
    ctx.check(possible, "AttributeError", "Incompatible shape for in-place modification.")
    return _viewed(ctx, array, wanted, strides)


@primitive("numpy.ravel", "ndarray.ravel")
def _ravel(ctx: Context, a: Value, order: Value = "C") -> Value:
    array = nested.as_array(ctx, a)
    array = _reversed(array) if _needs_layout(order) else array
    return _reshaped(ctx, array, (arrays.product(array.shape),), only_if_contiguous=True)


@primitive("ndarray.view")
def _view(ctx: Context, a: Value, dtype: Value = None) -> Value:
    old = values.type_of(a).dtype
    new = old if dtype is None else nested.dtype_of(dtype)
    if not isinstance(a, Array):
        if new.itemsize != old.itemsize or "c" in old.kind + new.kind or new.kind == "b":
            raise BuildError("a scalar can be viewed only as an integer or a float of the same size")
        (bits,) = casts.cast(values.parts_of(a), ScalarType(new)) if old.kind == "b" else values.parts_of(a)
        return values.scalar(ScalarType(new), ir.bitcast(bits, ir.from_numpy(new)))
    if new == old:
        return arrays.derive(a, a.shape, a.steps)
    if new.itemsize != old.itemsize or "c" in old.kind + new.kind:
        sharing.needs_exact(ctx, a)
    shape, size = a.shape, a.buffer.dtype.itemsize
    strides = [simplify(stride * size) for stride in arrays.strides_of(ctx, a)]
    if new.itemsize != old.itemsize:
        if not a.ndim:
            raise ctx.fail(
                "ValueError", "Changing the dtype of a 0d array is only supported if the itemsize is unchanged"
            )
        packed = op("eq", strides[-1], old.itemsize) | op("eq", shape[-1], 1) | op("eq", arrays.product(shape), 0)
        ctx.check(packed, "ValueError", "To change to a dtype of a different size, the last axis must be contiguous")
        length = shape[-1] * old.itemsize
        ctx.check(
            op("eq", length % new.itemsize, 0), "ValueError", "the last axis does not hold a whole number of elements"
        )
        shape, strides[-1] = (*shape[:-1], simplify(length // new.itemsize)), Const(new.itemsize)
    unit = ir.from_numpy(new).itemsize
    offset = arrays.offset_of(ctx, a)
    start = op("address", a.buffer) + offset * size if unit > size else ZERO
    aligned = arrays.all_of(*(op("eq", x % unit, 0) for x in (start, *strides)))
    ctx.check(aligned, "ValueError", Limit("a kernel cannot make a view whose elements are not aligned"))
    made = arrays.view(ctx, a.buffer, offset, new, shape, tuple(simplify(stride // unit) for stride in strides))
    noted = orders.strides_of(ctx, a) if a.numpy_strides and unit == size else None
    return replace(made, writable=a.writable, numpy_strides=noted)
