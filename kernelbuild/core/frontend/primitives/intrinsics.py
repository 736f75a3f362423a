"""The intrinsics of `library/intrinsics.py` that no other file has a use for."""

from __future__ import annotations

from kernelbuild.core import ir
from kernelbuild.core.analysis.facts import overlaps
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control, library_routines
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.numpy import arrays, nested, orders
from kernelbuild.core.frontend.numpy.arrays import Index
from kernelbuild.core.frontend.operations import iteration
from kernelbuild.core.frontend.primitives.creation import integers, order_of_copy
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


@primitive("intrinsic.ordered")
def _ordered(ctx: Context, result: Value, *operands: Value, core: int = 0, summed: int = 0) -> Value:
    if not isinstance(result, Array):
        return result
    count = result.ndim - core
    shape = (*result.shape[:count], *[ir.ZERO] * summed)
    outer = orders.iterated(ctx, shape, operands if count > 1 else ()).of(range(count))
    return orders.relabelled(ctx, result, orders.nested(outer, orders.fixed(core)))


@primitive("intrinsic.ordered_like")
def _ordered_like(ctx: Context, result: Value, prototype: Value, order: str = "K") -> Value:
    if isinstance(result, Array) and isinstance(prototype, Array) and result.ndim == prototype.ndim:
        return orders.relabelled(ctx, result, order_of_copy(ctx, order, prototype))
    return result


@primitive("intrinsic.empty_joined")
def _empty_joined(ctx: Context, shape: Value, dtype: Value, pieces: Value) -> Array:
    extents, items = integers(ctx, shape, "an extent"), iteration.indexed(ctx, pieces)
    rank, usual = len(extents), list[orders.Votes]()
    so_far = orders.pooled([], rank)

    def vote(piece: Array) -> tuple[Value, ...]:
        mine, expected = orders.votes(ctx, piece, rank, zeros_count=True) if piece.ndim == rank else ({}, {})
        usual.append(expected)
        return tuple(values.boolean(one) for both in orders.pooled([mine], rank).values() for one in both)

    def votes_of(index: ir.Expr) -> list[ir.Expr]:
        return [values.parts_of(one)[0] for one in values.expect(control.split(ctx, vote, items.get(index)), tuple)]

    if rank < 2:
        found = []
    elif isinstance(items.count, ir.Const):
        columns = zip(*(votes_of(ir.Const(k)) for k in range(items.count.value)), strict=True)
        found = [ir.fold("or", column, ir.FALSE) for column in columns]
    else:
        cells = [ctx.cell("vote", ir.FALSE) for _ in range(2 * len(so_far))]
        with ctx.each([items.count]) as (index,):
            for cell, one in zip(cells, votes_of(index), strict=True):
                ctx.emit(ir.Assign(cell, cell | one))
        found = [ctx.let("vote", cell) for cell in cells]
    actual = orders.pooled([dict(zip(so_far, zip(found[::2], found[1::2], strict=True), strict=True))], rank)
    swaps = (orders.elected(one, rank, from_last=False) for one in (actual, orders.pooled(usual, rank)))
    return orders.allocate(ctx, nested.dtype_of(dtype), extents, orders.Order(rank, *swaps))


@primitive("intrinsic.raw")
def _raw(ctx: Context, name: str, *operands: Value) -> Value:
    letters = OPS[name].operands
    given = [
        item if isinstance(item, int | float) and values.is_python_number(item) else values.parts_of(item)[0]
        for item in operands
    ]
    if not any(isinstance(item, ir.Expr) for item in given):
        given[letters.find("T")] = values.parts_of(operands[letters.find("T")])[0]
    result = ir.op(name, *given)
    return values.scalar(ScalarType(result.dtype.numpy, weak=result.dtype is ir.INT), result)


primitive("intrinsic.outlined")(library_routines.call)


@primitive("intrinsic.is_streamed")
def _is_streamed(ctx: Context, array: Array) -> bool:
    by_rows = ir.TRUE not in orders.kept(ctx, array).usual.values()
    return by_rows and array.buffer in ctx.inputs and not scalars.repeats(ctx)


@primitive("intrinsic.calls_out")
def _calls_out(ctx: Context) -> bool:
    return ctx.decisions[library_routines.Reach].calls_out


@primitive("intrinsic.is_constant", mixed=True)
def _is_constant(ctx: Context, value: Value) -> bool:
    return values.is_static(value)


@primitive("intrinsic.refuse")
def _refuse(ctx: Context, message: str, help: str | None = None) -> None:
    raise BuildError(message, help=help)


primitive("intrinsic.require_distinct")(arrays.require_distinct)


@primitive("intrinsic.may_overlap")
def _may_overlap(ctx: Context, a: Array, b: Array) -> Value:
    if a.buffer is b.buffer or not {a.buffer, b.buffer} <= ctx.inputs:
        return arrays.may_alias(ctx, a, b)
    return values.boolean(overlaps(a.buffer, b.buffer))


@primitive("intrinsic.give_up")
def _give_up(ctx: Context, kind: type[Exception], message: str) -> Value:
    raise ctx.fail(kind.__name__, Limit(message))
