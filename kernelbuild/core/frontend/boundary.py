"""Where a kernel meets Python: its inputs from a signature, and its result as objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Abandoned, Context
from kernelbuild.core.frontend.flow import control, loops
from kernelbuild.core.frontend.numbers import scalars
from kernelbuild.core.frontend.numpy import arrays, sharing, tables
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, ScalarType, Value, iteration
from kernelbuild.core.watches import tag_of

Made = Mapping[int, tuple[int, str]]
"""By their identity, values whose objects are on the stack: where, and of what type."""

_PYTHON = {"bool": values.BOOL, "int": values.INT, "float": values.FLOAT, "complex": values.COMPLEX}


class Named(list[SourceFunction]):
    """The functions that the signature names."""


class Records(dict[str, type]):
    """The classes of the named tuples that are returned, by their tags in the IR."""


def receive(ctx: Context, name: str, kind: types.ArgumentType, inputs: list[ir.Var | ir.ArrayInput]) -> Value:
    """The value of an argument. Its inputs are added to the list."""
    match kind:
        case types.FunctionType():
            ctx[Named].append(kind.load())
            ctx.reads.append(ctx[Named][-1].namespace.reads)
            return ctx[Named][-1]
        case types.ConstantType(value):
            return value
        case types.TupleType(items):
            return tuple(receive(ctx, name, item, inputs) for item in items)
        case types.StringType():
            inputs.append(code := ctx.var(name))
            return values.Text(code)
        case types.ArrayType():
            return _receive_array(ctx, name, kind, inputs)
    number = _PYTHON[kind.kind] if isinstance(kind, types.PythonScalar) else ScalarType(values.native(kind.dtype))
    parts = tuple(ctx.var(name, number.ir) for _ in range(number.width))
    inputs += parts
    made = values.Scalar(number, parts)
    if number.weak and ctx.decisions[scalars.Choices].takes_numpy_scalars:
        inputs.append(code := ctx.var(f"{name}_type", role="type"))
        ctx[scalars.Passed].parameters.append(scalars.Parameter(name, made, code))
    return made


def _receive_array(ctx: Context, name: str, kind: types.ArrayType, inputs: list[ir.Var | ir.ArrayInput]) -> Array:
    dtype = values.native(kind.dtype)
    buffer, width = ctx.buffer(name, ir.from_numpy(dtype)), arrays.width_of(dtype)
    shape: list[ir.Expr] = []
    strides: list[ir.Expr] = []
    for index, axis in enumerate(kind.axes):
        shape.append(ctx.var(f"{name}_n{index}", role="size") if axis.extent is None else ir.Const(axis.extent))
        strides.append(ir.Const(width) if axis.contiguous else ctx.var(f"{name}_s{index}"))
    if width == 2:
        shape.append(ir.Const(2))
        strides.append(ir.ONE)
    writable = ctx.var(f"{name}_writable", ir.BOOL)
    position = ir.Const(len(ctx.inputs))
    inputs.append(ir.ArrayInput(buffer, tuple(shape), tuple(strides), writable))
    ctx.inputs.add(buffer)
    return replace(arrays.whole(ctx, buffer, dtype, tuple(shape), tuple(strides)), writable=writable, argument=position)


def push_result(ctx: Context, value: Value) -> str:
    """An array, list or dict that the result holds twice is one object, which is made first and stays on the stack."""
    counts, parts, made = Counter[int](), list[Value](), dict[int, tuple[int, str]]()

    def visit(part: Value) -> None:
        for leaf in values.leaves(part):
            if isinstance(leaf, Array | values.Mutable | values.DynamicList | values.Union):
                counts[id(leaf)] += 1
                if counts[id(leaf)] == 1:
                    visit(ctx.contents(leaf) if isinstance(leaf, values.Mutable) else ())
                    parts.append(leaf)

    visit(value)
    each = (one for part in parts for one in (part.alternatives if isinstance(part, values.Union) else (part,)))
    sharing.returned_together(ctx, [leaf for one in each for leaf in values.leaves(one) if isinstance(leaf, Array)])
    for part in parts:
        if counts[id(part)] > 1:
            made[id(part)] = len(made), push(ctx, part, made)
    return push(ctx, value, made)


def push(ctx: Context, value: Value, made: Made) -> str:
    """Make the Python object for a value, and tell its type as a stub spells it."""
    if id(value) in made:
        position, spelling = made[id(value)]
        ctx.emit(ir.Push("again", "", (ir.Const(position),)))
        return spelling
    match value:
        case values.Mixed():
            spellings: dict[ScalarType, str] = {}
            ctx[scalars.Passed].reporting += 1
            try:
                control.split(ctx, lambda item: spellings.update({values.type_of(item): push(ctx, item, made)}), value)
            finally:
                ctx[scalars.Passed].reporting -= 1
            # A stub describes the call with the types that the signature names.
            named = (
                kind
                for kind, flag in zip(value.types, value.flags, strict=True)
                if scalars.if_weak(ctx, flag) is not ir.FALSE
            )
            return either([spellings[kind] for kind in named if kind in spellings])
        case values.Union():
            seen: list[str] = []
            control.split(ctx, lambda item: seen.append(push(ctx, item, made)), value, deep=False)
            return either(seen)
        case Array():
            is_constant = value.buffer in ctx.tables and value.buffer not in ctx[tables.Globals].sources
            sharing.in_numpy_order(ctx, arrays.copy(ctx, value) if is_constant else value, partial(_push_array, ctx))
            return f"numpy.typing.NDArray[numpy.{value.dtype.name}]"
        case values.Text():
            ctx.emit(ir.Push("scalar", "str", (value.code,)))
            return "str"
        case tuple():
            items = [push(ctx, item, made) for item in value]
            tag = _record_tag(ctx, type(value)) if hasattr(value, "_fields") else ""
            ctx.emit(ir.Push("tuple", tag, (ir.Const(len(value)),)))
            return f"tuple[{', '.join(items) or '()'}]"
        case values.StaticDict():
            pairs = [(push(ctx, key.value, made), push(ctx, item, made)) for key, item in ctx.contents(value)]
            ctx.emit(ir.Push("dict", "", (ir.Const(len(pairs)),)))
            return f"dict[{either([key for key, _ in pairs])}, {either([item for _, item in pairs])}]"
        case values.DynamicList() if values.is_deque(value):
            raise BuildError("a kernel cannot return a deque", help="make a list or an array of it")
        case values.StaticList() | values.DynamicList():
            seen = []
            source = replace(iteration.indexed(ctx, value), recount=None)
            loops.count(ctx, source, lambda index: seen.append(push(ctx, source.get(index), made)), {})
            ctx.emit(ir.Push("list", "", (source.count,)))
            return f"list[{either(seen)}]"
        case None | str():
            ctx.emit(ir.Push("constant", repr(value)))
            return "None" if value is None else "str"
        case int() if not ir.INT.limits[0] <= value <= ir.INT.limits[1]:
            ctx.emit(ir.Push("constant", repr(value)))
            return "int"
        case values.POISON:
            raise Abandoned
    if not values.is_number(value):
        advice = "return numbers, arrays, strings or None, or tuples, lists or dicts of those"
        raise BuildError(f"a kernel cannot return {values.describe(value)}", help=advice)
    kind = values.type_of(value)
    ctx.emit(ir.Push("scalar", str(kind), values.parts_of(value)))
    return str(kind)


def _record_tag(ctx: Context, kind: type) -> str:
    tag = tag_of(kind)
    while ctx[Records].setdefault(tag, kind) is not kind:
        tag = f"_{tag}"
    return tag


def _push_array(ctx: Context, array: Array) -> None:
    offset = arrays.offset_of(ctx, array)
    layout = (*array.shape, *arrays.strides_of(ctx, array))
    ctx.emit(ir.Push("array", array.dtype.name, (array.buffer, offset, array.argument, array.writable, *layout)))


def either(spellings: list[str]) -> str:
    return " | ".join(dict.fromkeys(spellings)) or "typing.Any"
