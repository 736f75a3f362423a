"""The methods of ufuncs that combine elements: `reduce` and `at`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, indexing, nested, orders, ufuncs
from kernelbuild.core.frontend.numpy.arrays import Index
from kernelbuild.core.frontend.primitives.views import axes_of
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import OMITTED, Array, DType, Misuse, Parts, ScalarType, Shape, Value
from kernelbuild.core.ir.expressions import Order

_NUMERIC = {"add": "add", "multiply": "mul", "minimum": "min", "maximum": "max", "fmin": "fmin", "fmax": "fmax"}
_LOGICAL = {f"{family}_{name}": name for family in ("bitwise", "logical") for name in ("and", "or", "xor")}
_ON_BOOLEANS = {"add": "or", "mul": "and", "min": "and", "max": "or"}


def reduce_parts(ctx: Context, name: str, shape: Shape, element: Callable[[Index], Parts], order: Order) -> Parts:
    """A reduction by an IR operation, of each part on its own."""
    if not shape:
        return element(())
    result: list[ir.Expr] = []
    while True:
        axes = ctx.axes(len(shape), "k")
        parts = element(axes)
        body = parts[len(result)]
        how = name if body.dtype.is_float else name.removeprefix("f")
        how = _ON_BOOLEANS.get(how, how) if body.dtype is ir.BOOL else how
        wide = ir.cast(body, ir.F32) if body.dtype is ir.F16 else body
        orders_by_name: dict[str, Order] = {"add": order, "mul": "sequential"} if body.dtype.is_float else {}
        if how == "min" and order == "sequential":
            orders_by_name[how] = order
        total = ir.Reduce(how, axes, shape, wide, orders_by_name.get(how, "any"))
        result.append(ir.cast(total, body.dtype))
        if len(result) == len(parts):
            return tuple(result)


@primitive("intrinsic.accumulator_dtype")
def accumulator_dtype(ctx: Context, ufunc: np.ufunc, dtype: DType, requested: Value = None) -> DType:
    try:
        sample = ufunc.reduce(np.ones(1, dtype), dtype=None if requested is None else nested.dtype_of(requested))
    except (TypeError, ValueError) as error:
        raise Misuse(str(error), type(error).__name__ if type(error) is ValueError else "TypeError") from None
    return values.native(sample.dtype)


@primitive("ufunc.reduce")
def _reduce(
    ctx: Context,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = ...,
    where: Value = True,
) -> Value:
    source, name = nested.as_array(ctx, array), ufunc.__name__
    if not isinstance(keepdims, int):
        raise BuildError("keepdims must be known at build time")
    if not (out is None or isinstance(out, Array)):
        raise values.Misuse("output must be an array")
    axes = sorted(axes_of(ctx, None if not source.ndim and axis in (0, -1) else axis, source.ndim))
    kept = [k for k in range(source.ndim) if k not in axes]
    if dtype is None and out is not None and name in ("add", "multiply"):
        dtype = np.promote_types(out.dtype, source.dtype)
    kind = ScalarType(accumulator_dtype(ctx, ufunc, source.dtype, dtype))
    has_initial = initial is not ... and initial is not None
    inner = tuple(source.shape[k] for k in axes)
    if (ufunc.identity is None or initial is None) and not has_initial:
        if where is not True:
            raise ctx.fail(
                "ValueError", f"reduction operation '{name}' does not have an identity, so specify 'initial'"
            )
        complaint = f"zero-size array to reduction operation {name} which has no identity"
        ctx.check(arrays.all_of(*(extent > 0 for extent in inner)), "ValueError", complaint)
    shape = tuple(map(values.integer, source.shape))
    mask = None if where is True else values.expect(calls.call(ctx, np.broadcast_to, where, shape), Array)
    order = orders.iterated(ctx, source.shape, [source, mask] if len(kept) > 1 else []).of(kept)
    order = order if mask else orders.unless_empty(ctx, order, source)
    # Whether a product of floats overflows depends on the order of its factors, which NumPy takes as they lie.
    in_order = name == "multiply" and kind.kind in "fc" and len(axes) > 1
    visits = orders.iterated(ctx, source.shape, [source, mask]).of(axes) if in_order else None
    source, mask = arrays.transposed(source, [*kept, *axes]), mask and arrays.transposed(mask, [*kept, *axes])
    if visits:
        source, mask = orders.outermost_first(source, visits), mask and orders.outermost_first(mask, visits)
        inner = source.shape[len(kept) :]
    outer = source.shape[: len(kept)]
    how = _NUMERIC.get(name) or _LOGICAL.get(name)
    # A product of floats starts from `initial`: multiplied in last, that could come too late to prevent an overflow.
    if how is None or (kind.kind == "c" and how != "add") or (kind.kind == "f" and how == "mul" and has_initial):
        start = initial if has_initial else ufunc.identity
        made = calls.call_named(ctx, "ufunc.reduce_in_order", ufunc, source, len(kept), kind.dtype, start, mask)
        result = orders.relabelled(ctx, values.expect(made, Array), order)
    else:
        first = casts.for_storing(ctx, initial, kind.dtype) if has_initial else None

        def term(index: Index) -> Parts:
            parts = casts.cast(arrays.load(source, index), kind)
            if mask is None:
                return parts
            neutral = first if first and ufunc.identity is None else (ir.identity(how, kind.ir),) * 2
            return tuple(map(ir.select, arrays.load(mask, index) * 2, parts, neutral))

        def element(index: Index) -> Parts:
            total = reduce_parts(ctx, how, inner, lambda rest: term([*index, *rest]), "accurate")
            return total if first is None else ufuncs.compute(ctx, name, [first, total], [kind.dtype])[0]

        if outer or keepdims or out is not None:
            result = orders.build(ctx, kind.dtype, outer, order, element)
        else:
            return values.scalar(kind, *(ctx.let(how, part) for part in element(())))
    if keepdims:
        key = (*(None if k in axes else slice(None) for k in range(source.ndim)), ...)
        result = values.expect(indexing.get(ctx, result, key), Array)
    if out is None:
        return ufuncs.operand(ctx, result)
    arrays.require_writable(ctx, out, "output array")
    equal = arrays.all_of(*(ir.op("eq", a, b) for a, b in zip(out.shape, result.shape, strict=False)))
    ctx.check(
        equal & (out.ndim == result.ndim),
        "ValueError",
        f"output parameter for reduction operation {name} has the wrong shape",
    )
    nested.assign(ctx, out, result)
    return out


@primitive("ufunc.at")
def _at(ctx: Context, ufunc: np.ufunc, a: Value, indices: Value, b: Value = OMITTED, /) -> None:
    if not isinstance(a, Array) or (b is OMITTED) != (ufunc.nin == 1) or not ufuncs.is_supported(ufunc):
        raise BuildError(f"a kernel cannot call numpy.{ufunc.__name__}.at like this")
    arrays.require_writable(ctx, a, "output array")
    others = [] if b is OMITTED else [ufuncs.operand(ctx, b)]
    types = ufuncs.resolve(ufunc, [a.dtype, *(values.type_of(item).dtype for item in others), None], None, "unsafe")
    if ufunc is np.power and types[1].kind == "i":
        ufuncs.apply(ctx, np.power, 1, others[0])

    def combine(old: Parts, other: Parts) -> Parts:
        operands = [casts.cast(old, ScalarType(types[0])), other][: ufunc.nin]
        return casts.cast(ufuncs.compute(ctx, ufunc.__name__, operands, types[-1:])[0], ScalarType(a.dtype))

    indexing.scatter(
        ctx, indexing.select_from(ctx, a, indices), others[0] if others else 0, ScalarType(types[-2]), combine
    )
