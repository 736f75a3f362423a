"""Arrays as values. What NumPy does with them is in `frontend/numpy/`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numba import divergence
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing, nested, orders, sharing, tables, ufuncs
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.values import Array, DType, Misuse, Mixed, Scalar, Shape, Value, flat, forms
from kernelbuild.core.frontend.values.forms import Form, Leaf, Place, Slot
from kernelbuild.core.frontend.values.protocol import Indexed, Inputs, Kind, Pusher
from kernelbuild.core.signature import dtype_name

PROPERTIES = ("shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides", "T", "mT", "real", "imag", "flat")
_SPECIAL_EXPONENTS = {("b", "i"): (2,), ("c", "i"): (2, -1), ("c", "f"): (0.5,)}
"""By the kinds of an array and of a Python exponent, the values for which NumPy's `**` is not `power`."""


class Arrays(Kind[Array], of=Array):
    counts = has_identity = True
    priority = 2
    adopts = (np.ndarray,)
    receives = (types.ArrayType,)

    def describe(self, value: Array) -> str:
        return f"an array {dtype_name(value.dtype)}[{', '.join(':' * value.ndim) or '()'}]"

    def python_type(self, value: Array) -> type:
        return np.ndarray

    def family(self, value: Array) -> str:
        return "ndarray"

    def attribute(self, ctx: Context, value: Array, name: str) -> Value:
        if name == "flags":
            return flat.Flags(value)
        return _property(ctx, value, name) if name in PROPERTIES else NotImplemented

    def set_attribute(self, ctx: Context, value: Array, name: str, item: Value) -> None:
        if name in ("real", "imag"):
            if name == "imag" and value.dtype.kind != "c":
                raise Misuse("array does not have imaginary part to set")
            arrays.require_writable(ctx, value)
            nested.assign(ctx, _part(ctx, value, name), item)
        elif name == "flat":
            calls.call_named(ctx, "flat.__setitem__", value, slice(None), item)
        elif name == "shape":
            _set_shape(ctx, value, item)
        else:
            super().set_attribute(ctx, value, name, item)

    def item(self, ctx: Context, value: Array, key: Value) -> Value:
        return indexing.get(ctx, value, key)

    def set_item(self, ctx: Context, value: Array, key: Value, item: Value) -> None:
        def store(one: Value) -> None:
            control.split(ctx, partial(indexing.put, ctx, value, key), _for_storing(ctx, value, key, one), deep=False)

        control.split(ctx, store, item, deep=False, mixed=False)

    def length(self, ctx: Context, value: Array) -> ir.Expr:
        return value.shape[0] if value.ndim else super().length(ctx, value)

    def indexed(self, ctx: Context, value: Array, by_bounds: bool) -> Indexed:
        if value.ndim == 1:
            return Indexed(value.shape[0], lambda index: arrays.read(ctx, value, [index]))
        if value.ndim:
            return Indexed(value.shape[0], partial(indexing.row, value))
        return super().indexed(ctx, value, by_bounds)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if name in ("eq", "ne") and (a is None or b is None) and isinstance(one := a or b, Array):
            order = orders.iterated(ctx, one.shape, [one])
            return orders.build(ctx, np.dtype(bool), one.shape, order, lambda _: (ir.Const(name == "ne", ir.BOOL),))
        if name == "pow" and isinstance(a, Array):
            return _power(ctx, a, b)
        return calls.call(ctx, operators.BINARY[name], a, b)

    def in_place(self, ctx: Context, name: str, value: Array, other: Value) -> Value:
        return calls.call(ctx, operators.BINARY[name], value, casts.settle(ctx, other), out=value)

    def unary(self, ctx: Context, name: str, value: Array) -> Value:
        return unary(ctx, name, value)

    def truth(self, ctx: Context, value: Array) -> ir.Expr:
        complaint = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
        ctx.check(ir.op("eq", arrays.product(value.shape), 1), "ValueError", complaint)
        return operators.truth(ctx, arrays.read(ctx, value, (ir.ZERO,) * value.ndim))

    def contains(self, ctx: Context, value: Array, item: Value) -> Value:
        return calls.call_named(ctx, "ndarray.__contains__", value, item)

    def identical(self, ctx: Context, a: Array, b: Array) -> Value:
        return NotImplemented if (a.dtype, a.ndim) == (b.dtype, b.ndim) and arrays.may_alias(ctx, a, b) else False

    def form(self, ctx: Context, value: Array, birth: int) -> Form:
        layout = (x for step in (*value.steps, value.numpy_strides or ()) for x in step)
        visible = birth > 0 and ctx.predates(birth, value.buffer, *layout)
        home = (value.buffer, value.steps, len(value.origin), value.numpy_strides) if visible else None
        return ArrayForm(value.dtype, value.ndim, home, value.numpy_strides is not None)

    def summary(self, value: Array) -> Hashable:
        return value.dtype, value.ndim

    def adopt(self, ctx: Context, constant: np.ndarray[Any, Any]) -> Value:
        return tables.adopt(ctx, constant)

    def receive(self, ctx: Context, name: str, declared: types.ArrayType, inputs: Inputs) -> Array:
        dtype = values.native(declared.dtype)
        buffer, width = ctx.buffer(name, ir.from_numpy(dtype)), arrays.width_of(dtype)
        shape: list[ir.Expr] = []
        strides: list[ir.Expr] = []
        for index, axis in enumerate(declared.axes):
            shape.append(ctx.var(f"{name}_n{index}", role="size") if axis.extent is None else ir.Const(axis.extent))
            strides.append(ir.Const(width) if axis.contiguous else ctx.var(f"{name}_s{index}"))
        if width == 2:
            shape.append(ir.Const(2))
            strides.append(ir.ONE)
        writable = ctx.var(f"{name}_writable", ir.BOOL)
        position = ir.Const(len(ctx.inputs))
        inputs.append(ir.ArrayInput(buffer, tuple(shape), tuple(strides), writable))
        ctx.inputs.add(buffer)
        return replace(
            arrays.whole(ctx, buffer, dtype, tuple(shape), tuple(strides)), writable=writable, argument=position
        )

    def push(self, ctx: Context, value: Array, inner: Pusher) -> str:
        is_constant = value.buffer in ctx.tables and value.buffer not in ctx[tables.Globals].sources
        sharing.in_numpy_order(ctx, arrays.copy(ctx, value) if is_constant else value, partial(_push, ctx))
        return f"numpy.typing.NDArray[numpy.{value.dtype.name}]"


@dataclass(frozen=True)
class ArrayForm(Form):
    dtype: DType
    ndim: int
    home: tuple[ir.Buffer, tuple[Shape, ...], int, Shape | None] | None
    """The buffer, the steps, the length of the origin and NumPy's strides, if all the values share them.

    Then no pointer is needed.
    """
    reordered: bool = False
    """Whether NumPy's strides may differ from the real ones, so that they travel beside the pointer."""

    @property
    def stride_count(self) -> int:
        return 2 * self.ndim if self.reordered else self.ndim

    def slots(self) -> list[Slot]:
        place = [Slot(ir.from_numpy(self.dtype), is_place=True), *[forms.INT] * self.stride_count]
        return [*[forms.SIZE] * self.ndim, forms.FLAG, forms.INT, *([forms.INT] * self.home[2] if self.home else place)]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        value = values.expect(value, Array)
        common = [*value.shape, value.writable, value.argument]
        if self.home:
            return [*common, *value.origin]
        strides = [*arrays.strides_of(ctx, value), *(orders.strides_of(ctx, value) if self.reordered else ())]
        return [*common, Place(value.buffer, arrays.offset_of(ctx, value)), *strides]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Array:
        shape, (writable, argument) = forms.take(leaves, self.ndim), forms.take(leaves, 2)
        if self.home:
            buffer, steps, rank, strides = self.home
            return Array(buffer, self.dtype, shape, forms.take(leaves, rank), steps, writable, argument, strides)
        place = next(leaves)
        assert isinstance(place, Place)
        made = arrays.view(ctx, place.buffer, place.offset, self.dtype, shape, forms.take(leaves, self.ndim))
        strides = forms.take(leaves, self.ndim) if self.reordered else None
        return replace(made, writable=writable, argument=argument, numpy_strides=strides)

    def absent(self, ctx: Context) -> list[Leaf]:
        if self.home:
            return super().absent(ctx)
        # A view is made of every alternative, so this one must point somewhere.
        nothing = arrays.constant_array(ctx, np.zeros(1, self.dtype))
        strides = [None] * self.stride_count
        return [*[ir.ZERO] * self.ndim, None, None, Place(nothing.buffer, ir.ZERO), *strides]

    def unify(self, ctx: Context, other: Form) -> Form | None:
        if not isinstance(other, ArrayForm) or (self.dtype, self.ndim) != (other.dtype, other.ndim):
            return None
        return self if self == other else ArrayForm(self.dtype, self.ndim, None, self.reordered or other.reordered)


def unary(ctx: Context, name: str, value: Value) -> Value:
    """An operator on an array or on one of NumPy's scalars."""
    if values.type_of(value).kind == "u":
        divergence.note_arithmetic(ctx, name, value)
    return ufuncs.apply(ctx, operators.UNARY[name], value)


def _property(ctx: Context, array: Array, name: str) -> Value:
    match name:
        case "shape":
            return tuple(map(values.integer, array.shape))
        case "size" | "nbytes":
            return values.integer(arrays.product(array.shape) * (1 if name == "size" else array.dtype.itemsize))
        case "strides":
            return tuple(values.integer(x * array.buffer.dtype.itemsize) for x in orders.strides_of(ctx, array))
        case "T":
            return arrays.transposed(array, range(array.ndim)[::-1])
        case "mT":
            if array.ndim < 2:
                raise ctx.fail("ValueError", "matrix transpose with ndim < 2 is undefined")
            return arrays.transposed(array, [*range(array.ndim - 2), -1, -2])
        case "real" | "imag":
            return _part(ctx, array, name)
        case "flat":
            return flat.Flat(array, loops=ctx.loop_depth)
    return array.dtype.itemsize if name == "itemsize" else getattr(array, name)


def _part(ctx: Context, array: Array, name: str) -> Array:
    if array.dtype.kind == "c":
        return arrays.part(array, int(name == "imag"))
    if name == "real":
        return array
    zeros = arrays.build(ctx, array.dtype, array.shape, lambda _: (ir.Const(0, array.buffer.dtype),))
    if array.ndim > 1:
        # They are alike in any order, so only the view follows the array's.
        strides = orders.dense_strides(orders.fortran_if(ctx, array).actual, array.shape, array.dtype)
        zeros = arrays.view(ctx, zeros.buffer, ir.ZERO, array.dtype, array.shape, strides)
    return replace(zeros, writable=ir.FALSE)


def _set_shape(ctx: Context, array: Array, shape: Value) -> None:
    """The object itself changes, so every name for it must be known."""
    holders = [key for key, value in ctx.state.items() if value is array]
    others = [leaf for value in ctx.state.values() if value is not array for leaf in values.leaves(value)]
    hidden = any(leaf is array or isinstance(leaf, values.Union | values.DynamicList) for leaf in others)
    if (
        hidden
        or array.argument is not values.NOT_AN_ARGUMENT
        or not (array.buffer in ctx.allocated or (array.buffer, None) in ctx[orders.NewArrays].swaps)
    ):
        raise BuildError("a kernel can assign .shape only of an array that it has just made", help="use reshape")
    ctx.state |= dict.fromkeys(holders, calls.call_named(ctx, "intrinsic.reshape_in_place", array, shape))


def _for_storing(ctx: Context, array: Array, key: Value, value: Value) -> Value:
    """Index arrays and masks store NumPy's integers with no check of their range, so those are kept apart."""
    plain = all(values.is_number(item) or item in (None, ...) for item in values.leaves(key))
    if not isinstance(value, Mixed) or not (plain or array.dtype.kind != "i"):
        return value
    return mixing.unmixed(ctx, value, values.type_of(array), lambda one: casts.for_storing(ctx, one, array.dtype))


def has_special_exponents(value: Value) -> bool:
    return isinstance(value, Array) and any(value.dtype.kind == kind for kind, _ in _SPECIAL_EXPONENTS)


def _power(ctx: Context, a: Array, b: Value) -> Value:
    """For some exponents `**` calls another ufunc, which shows in a boolean's dtype and in a complex infinity."""
    general: Callable[[], Value] = partial(calls.call, ctx, np.power, a, b)
    if isinstance(b, Scalar) and b.type.weak:
        for special in _SPECIAL_EXPONENTS.get((a.dtype.kind, b.type.kind), ()):
            general = partial(
                control.fork, ctx, ir.op("eq", b.expr, special), partial(_power, ctx, a, special), general
            )
        return general()
    if type(b) is int and (b == 2 or (b == -1 and a.dtype.kind == "c")):
        return ufuncs.apply(ctx, np.square if b == 2 else np.reciprocal, a)
    return ufuncs.apply(ctx, np.sqrt, a) if type(b) is float and b == 0.5 and a.dtype.kind == "c" else general()


def _push(ctx: Context, array: Array) -> None:
    offset = arrays.offset_of(ctx, array)
    layout = (*array.shape, *arrays.strides_of(ctx, array))
    ctx.emit(ir.Push("array", array.dtype.name, (array.buffer, offset, array.argument, array.writable, *layout)))
