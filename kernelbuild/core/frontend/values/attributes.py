"""Attributes and methods of any value."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from functools import partial
from types import GeneratorType, ModuleType

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import registry, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control, variables
from kernelbuild.core.frontend.numpy import arrays, nested, orders, tables
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.sources import Namespace, SourceFunction, suggestion
from kernelbuild.core.frontend.values import Array, Lazy, Method, Misuse, Scalar, ScalarType, Value, operators

_PLAIN_DATA = (np.dtype, np.finfo, np.iinfo, slice, values.Range)
_PROPERTIES = ("shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides", "T", "mT", "real", "imag", "flat")


def get(ctx: Context, owner: Value, name: str) -> Value:
    return control.split(ctx, partial(_get, ctx, name), owner, deep=False)


def family(value: Value) -> str | None:
    """The prefix of the registered names of a value's methods."""
    if isinstance(value, Array) or (values.is_number(value) and not values.type_of(value).weak):
        return "ndarray"
    if values.is_number(value):
        return "number"
    if values.is_deque(value):
        return "deque"
    families: dict[type, str] = {values.StaticList: "list", values.DynamicList: "list", values.StaticDict: "dict"}
    families |= {tuple: "tuple", str: "str", np.ufunc: "ufunc"}
    return next((name for kind, name in families.items() if isinstance(value, kind)), None)


def _get(ctx: Context, name: str, owner: Value) -> Value:
    if isinstance(owner, values.Foreign | Namespace | ModuleType):
        try:
            return variables.adopt(ctx, constants.member(owner, name))
        except KeyError:
            known = owner.names() if isinstance(owner, Namespace) else dir(owner)
            raise BuildError(f"this module has no attribute {name}", help=suggestion(name, known)) from None
    if isinstance(owner, SourceFunction) and owner.declared and owner.declared.layout and hasattr(np.ufunc, name):
        raise BuildError(
            f"a kernel cannot use .{name} of {owner.name}, which is a ufunc of its own", help="write the loop"
        )
    if isinstance(owner, _Flags):
        return owner.read(ctx, name)
    prefix = family(owner)
    if prefix == "ndarray" and name == "flags" and isinstance(owner, Array):
        return _Flags(owner)
    if (prefix == "ndarray" and name in _PROPERTIES) or (prefix == "number" and name in ("real", "imag")):
        return _array_property(ctx, owner, name) if isinstance(owner, Array) else _scalar_property(ctx, owner, name)
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if registry.find(f"{prefix}.{name}") or (prefix == "str" and hasattr(owner, name)):
        return Method(f"{prefix}.{name}", owner)
    is_data = isinstance(owner, _PLAIN_DATA) or (values.is_static(owner) and not values.is_number(owner))
    if is_data and not name.startswith("_") and hasattr(owner, name):
        return variables.adopt(ctx, operators.fold(ctx, getattr, owner, name))
    real = real_type(owner)
    if real is None or hasattr(real, name):
        known = [item.partition(".")[2] for item in registry.names() if item.startswith(f"{prefix}.")]
        offered = ", ".join(item for item in known if hasattr(real, item) and not item.startswith("_"))
        advice = f"the methods that it can call are {offered}" if offered else None
        raise BuildError(f"a kernel cannot use .{name} of {values.describe(owner)}", help=advice)
    raise Misuse(
        f"{values.describe(owner)} has no attribute {name}", "AttributeError", help=suggestion(name, dir(real))
    )


def real_type(value: Value) -> type | None:
    """The class of the object that a value stands for."""
    if isinstance(value, Scalar):
        python: type = value.type.python
        return python
    if values.is_deque(value):
        return deque
    types: dict[type, type] = {Array: np.ndarray, values.StaticList: list, values.DynamicList: list}
    types |= {
        values.StaticDict: dict,
        values.Text: str,
        values.Formatted: str,
        values.Range: range,
        Lazy: GeneratorType,
    }
    return types.get(type(value), None if isinstance(value, values.RUN_TIME) else type(value))


def _scalar_property(ctx: Context, number: Value, name: str) -> Value:
    kind = values.type_of(number)
    if values.is_static(number) and name != "flat":
        return getattr(number, name)
    if name in ("real", "imag") and kind.kind == "c":
        half = ScalarType(np.dtype(f"f{kind.dtype.itemsize // 2}"), kind.weak)
        return values.scalar(values.FLOAT if kind.weak else half, number.parts[name == "imag"])
    if name in ("real", "T"):
        return number
    if name == "flat":
        return _array_property(ctx, nested.as_array(ctx, number), name)
    return operators.fold(ctx, getattr, kind.python(0), name)


def _array_property(ctx: Context, array: Array, name: str) -> Value:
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
        case "real" | "imag" if array.dtype.kind == "c":
            return arrays.part(array, int(name == "imag"))
        case "real":
            return array
        case "imag":
            order = orders.fortran_if(ctx, array)
            zeros = orders.build(ctx, array.dtype, array.shape, order, lambda _: (ir.Const(0, array.buffer.dtype),))
            return replace(zeros, writable=ir.FALSE)
        case "flat":
            return Lazy("flat", (array,), ctx.loop_depth)
    return array.dtype.itemsize if name == "itemsize" else getattr(array, name)


class _Flags(Lazy):
    def __init__(self, array: Array) -> None:
        super().__init__("flags", (array,), -1)

    def read(self, ctx: Context, name: str) -> Value:
        (array,) = self.operands
        if name == "writeable" and array.buffer not in ctx[tables.Globals].sources:
            return values.boolean(array.writable)
        if name in ("c_contiguous", "contiguous", "f_contiguous"):
            return values.boolean(orders.is_contiguous(ctx, get(ctx, array, "T") if name[0] == "f" else array))
        raise BuildError(f"a kernel cannot read flags.{name}")


def put(ctx: Context, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Array) and name in ("real", "imag"):
        if name == "imag" and owner.dtype.kind != "c":
            raise Misuse("array does not have imaginary part to set")
        arrays.require_writable(ctx, owner)
        nested.assign(ctx, get(ctx, owner, name), value)
    elif isinstance(owner, Array) and name == "flat":
        calls.call_named(ctx, "flat.__setitem__", owner, slice(None), value)
    elif isinstance(owner, Array) and name == "shape":
        _set_shape(ctx, owner, value)
    else:
        raise BuildError(f"a kernel cannot assign .{name} of {values.describe(owner)}")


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
