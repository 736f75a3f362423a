"""The intrinsics of `library/intrinsics.py` that no other file has a use for."""

from __future__ import annotations

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import arrays, calls, casts, mixing, nested, recursion, values
from kernelbuild.core.frontend.arrays import Index
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.primitives.creation import integers
from kernelbuild.core.frontend.primitives.reductions import reduce_parts
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import Array, Parts, ScalarType, Value
from kernelbuild.core.ir.expressions import Order
from kernelbuild.core.ir.ops import OPS


def _element(ctx: Context, function: Value, index: Index) -> Value:
    with ctx.expression_only():
        return calls.call(ctx, function, *map(values.integer, index))


@primitive("intrinsic.build", mixed=True)
def _build(ctx: Context, shape: Value, dtype: Value, element: Value) -> Array:
    kind = ScalarType(nested.dtype_of(dtype))
    extents = integers(ctx, shape, "an extent")
    return arrays.build(ctx, kind.dtype, extents, lambda i: mixing.converted(ctx, _element(ctx, element, i), kind))


@primitive("intrinsic.reduce", mixed=True)
def _reduce(ctx: Context, name: str, shape: Value, element: Value, order: Order = "any") -> Value:
    kinds: list[ScalarType] = []

    def term(index: Index) -> Parts:
        value = mixing.widened(ctx, _element(ctx, element, index))
        kinds.append(ScalarType(values.type_of(value).dtype))
        if kinds[0].kind == "c" and name != "add":
            raise BuildError("complex numbers can be reduced only by adding")
        return casts.cast(values.parts_of(value), kinds[0])

    parts = reduce_parts(ctx, name, integers(ctx, shape, "an extent"), term, order)
    return values.scalar(kinds[0], *(ctx.let(name, part) for part in parts))


@primitive("intrinsic.raw")
def _raw(ctx: Context, name: str, *operands: Value) -> Value:
    letters = OPS[name].operands
    given = [item if type(item) in (bool, int, float) else values.parts_of(item)[0] for item in operands]
    if not any(isinstance(item, ir.Expr) for item in given):
        given[letters.find("T")] = values.parts_of(operands[letters.find("T")])[0]
    result = ir.op(name, *given)
    return values.scalar(ScalarType(result.dtype.numpy, weak=result.dtype is ir.INT), result)


primitive("intrinsic.outlined")(recursion.call_on_line)


@primitive("intrinsic.is_constant", mixed=True)
def _is_constant(ctx: Context, value: Value) -> bool:
    return values.is_static(value)


@primitive("intrinsic.refuse")
def _refuse(ctx: Context, message: str, help: str | None = None) -> None:
    raise BuildError(message, help=help)
