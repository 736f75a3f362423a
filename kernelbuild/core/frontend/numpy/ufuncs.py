"""Calls of NumPy's ufuncs: promotion, broadcasting, `out` and `where`. NumPy itself picks the loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.numpy import arrays, complexes, elements, nested, orders
from kernelbuild.core.frontend.numpy.arrays import Index
from kernelbuild.core.frontend.values import INT, Array, DType, Misuse, Mixed, Parts, ScalarType, Shape, Value

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_POWERS = ("power", "float_power")
Reader = Callable[[Index], Parts]


def operand(ctx: Context, value: Value) -> Value:
    """A number, or an array of at least one axis."""
    if not values.is_number(value):
        value = nested.as_array(ctx, value)
    return arrays.read(ctx, value, ()) if isinstance(value, Array) and not value.ndim else value


def shape_of(value: Value) -> Shape:
    return value.shape if isinstance(value, Array) else ()


def reader(ctx: Context, value: Value, kind: ScalarType, shape: Shape) -> Reader:
    """An operand's element, cast to a type, as a function of the index in the broadcast result."""
    if isinstance(value, Array):
        return lambda index: casts.cast(arrays.load(value, arrays.stretched(value.shape, shape, index)), kind)
    parts = casts.convert(ctx, value, kind)
    return lambda _: parts


def promotion_key(value: Value) -> Any:
    kind = values.type_of(value)
    return kind.python if kind.weak and kind.kind != "b" else kind.dtype


def resolve(ufunc: np.ufunc, keys: Sequence[Any], dtype: DType | None, casting: Any, **more: Any) -> list[DType]:
    if dtype is not None:
        more["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    try:
        found = ufunc.resolve_dtypes(tuple(keys), casting=casting, **more)
    except TypeError as error:
        raise Misuse(str(error), help="convert the operands with astype") from None
    # NumPy compares two Python ints as objects.
    return [values.native(np.dtype(np.int64) if item.kind == "O" else item) for item in found]


def unmixed(ctx: Context, ufunc: np.ufunc, operands: Sequence[Value]) -> Sequence[Value]:
    """The inputs of a call on arrays, with one type for each mixed number if all its types lead to the same loop."""
    if not any(isinstance(x, Mixed) for x in operands) or not any(isinstance(x, Array) for x in operands):
        return operands
    if not all(isinstance(x, Array | Mixed) or values.is_number(x) for x in operands):
        return operands
    choices = [zip(x.flags, x.alternatives, strict=True) if isinstance(x, Mixed) else [(ir.TRUE, x)] for x in operands]
    loops: dict[tuple[DType, ...], ir.Expr] = {}
    for chosen in product(*choices):
        try:
            keys = [*(promotion_key(x) for _, x in chosen), *[None] * ufunc.nout]
            loop = tuple(resolve(ufunc, keys, None, "same_kind"))
        except BuildError:
            loop = ()
        loops[loop] = loops.get(loop, ir.FALSE) | arrays.all_of(*(flag for flag, _ in chosen))
    if len(loops) > 1 or () in loops:
        for holds in loops.values() if len(loops) > 1 else ():
            if scalars.if_weak(ctx, holds) is ir.FALSE:
                scalars.blame(ctx, holds, by_arrays=True)
        return operands

    def one(value: Value, dtype: DType) -> Value:
        if not isinstance(value, Mixed):
            return value
        exact = ufunc.__name__ in COMPARISONS and dtype.kind in "iu" and INT in value.types
        if exact and dtype == np.uint64:
            return value
        kind = INT if exact else ScalarType(dtype)
        return mixing.unmixed(ctx, value, kind, lambda number: casts.convert(ctx, number, kind))

    return [*map(one, operands, next(iter(loops)))]


def is_supported(ufunc: np.ufunc) -> bool:
    return getattr(np, ufunc.__name__, None) is ufunc and (ufunc.__name__ in (*elements.REAL, *_POWERS))


def compute(ctx: Context, name: str, operands: Sequence[Parts], results: Sequence[DType]) -> list[Parts]:
    """The results for one element."""
    if len(operands[0]) == 2:
        made = complexes.COMPLEX[name](*operands)
        return [made if isinstance(made, tuple) else (made,)]
    halves = operands[0][0].dtype is ir.F16
    if halves and name in ("nextafter", "spacing"):
        raise BuildError(f"a kernel cannot call numpy.{name} on float16", help="convert to float32 first")
    args = [ir.cast(x, ir.F32) if x.dtype is ir.F16 else x for (x,) in operands]
    if name not in _POWERS:
        made = elements.REAL[name](*args)
    elif args[0].dtype.is_float:
        made = elements.float_power(args[0], args[1], ctx.options.math == "strict")
    else:
        made = elements.integer_power(*args)
    outputs = made if isinstance(made, tuple) else (made,)
    return [(ir.cast(x, ir.from_numpy(dtype)),) for x, dtype in zip(outputs, results, strict=True)]


def _operand_type(name: str, value: Value, dtype: DType) -> ScalarType:
    """An integer array is compared with any Python int, in range or not."""
    if name not in COMPARISONS or dtype.kind not in "iu" or values.type_of(value) != INT:
        return ScalarType(dtype)
    if not isinstance(value, int):
        return INT
    if casts.fits(value, dtype):
        return ScalarType(dtype)
    return INT if value < 1 << 63 else ScalarType(np.dtype("u8"))


def apply(
    ctx: Context,
    ufunc: np.ufunc,
    *given: Value,
    out: Value = None,
    where: Value = True,
    dtype: Value = None,
    casting: str = "same_kind",
) -> Value:
    name = ufunc.__name__
    if not ufunc.nin <= len(given) <= ufunc.nargs:
        raise Misuse(f"numpy.{name} takes {ufunc.nin} operands, but was given {len(given)}")
    named = given[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    outs = [item for item in named if item is None or isinstance(item, Array)]
    if len(outs) < len(named):
        raise Misuse(f"the output of numpy.{name} must be an array")
    outs += [None] * (ufunc.nout - len(outs))
    inputs = [operand(ctx, item) for item in given[: ufunc.nin]]
    keys = [*map(promotion_key, inputs), *(item and item.dtype for item in outs)]
    types = resolve(ufunc, keys, None if dtype is None else nested.dtype_of(dtype), casting)
    results = types[ufunc.nin :]
    masks = [] if where is True else [operand(ctx, where)]
    if masks and values.type_of(masks[0]).kind != "b":
        raise Misuse("`where` must be boolean")
    shape = _result_shape(ctx, [shape_of(item) for item in (*inputs, *masks)], [item for item in outs if item])
    readers = [reader(ctx, x, _operand_type(name, x, kind), shape) for x, kind in zip(inputs, types, strict=False)]
    mask = reader(ctx, masks[0], values.BOOL, shape) if masks else lambda _: (ir.TRUE,)
    if name == "power" and types[1].kind == "i":
        with ctx.half_done(bool(outs) and isinstance(inputs[1], Array)):
            _check_exponent(ctx, inputs[1], readers[1], mask, shape)

    def element(index: Index) -> list[Parts]:
        parts = [read(index) for read in readers]
        made = compute(ctx, name, parts, results)
        if name == "power" and shape and results[0].kind == "f" and not isinstance(inputs[1], Array):
            # Given one exponent for a whole array, NumPy takes the root, which differs at -0.0 and -inf.
            root = compute(ctx, "sqrt", parts[:1], results)[0][0]
            made = [(_if_half(parts[1][0], root, made[0][0]),)]
        return made

    if not shape and not any(outs):
        made = [values.scalar(ScalarType(kind), *parts) for kind, parts in zip(results, element(()), strict=True)]
        return made[0] if ufunc.nout == 1 else tuple(made)
    order = orders.iterated(ctx, shape, () if all(outs) else (*inputs, *outs, *masks))
    targets = [item or orders.allocate(ctx, kind, shape, order) for item, kind in zip(outs, results, strict=True)]

    def stored(index: Index) -> list[Parts]:
        rows = [casts.cast(parts, ScalarType(t.dtype)) for t, parts in zip(targets, element(index), strict=True)]
        if not masks:
            return rows
        (chosen,) = mask(index)
        olds = [arrays.load(target, index) for target in targets]
        return [tuple(map(ir.select, (chosen,) * 2, new, old)) for new, old in zip(rows, olds, strict=True)]

    arrays.fill(ctx, targets, stored)
    return targets[0] if ufunc.nout == 1 else tuple(targets)


def _if_half(exponent: ir.Expr, root: ir.Expr, power: ir.Expr) -> ir.Expr:
    if isinstance(exponent, ir.Const):
        return root if exponent.value == 0.5 else power
    return ir.op("rarely", ir.op("eq", ir.cast(exponent, ir.F64), 0.5), root, power)


def _result_shape(ctx: Context, shapes: Sequence[Shape], outs: Sequence[Array]) -> Shape:
    if not outs:
        return arrays.broadcast(ctx, [shape for shape in shapes if shape])
    shape = outs[0].shape
    for out in outs:
        arrays.require_writable(ctx, out, "output array")
        if out.ndim != len(shape) or any(len(own) > len(shape) for own in shapes):
            raise ctx.fail("ValueError", "non-broadcastable output operand: it has too few dimensions")
        equal = arrays.all_of(*(ir.op("eq", a, b) for a, b in zip(out.shape, shape, strict=True)))
        ctx.check(equal, "ValueError", "the outputs have different shapes")
    for own in shapes:
        arrays.require_broadcasts_to(ctx, own, shape, "operands could not be broadcast together with shapes %s %s")
    return shape


def _check_exponent(ctx: Context, exponent: Value, read: Reader, mask: Reader, shape: Shape) -> None:
    axes = ctx.axes(len(shape))
    negative = (read(axes)[0] < 0) & mask(axes)[0]
    if negative.loads:
        negative = ctx.let("negative", ir.Reduce("or", axes, shape, negative))
    else:
        negative &= arrays.product(shape) > 0
    ctx.check(~negative, "ValueError", "Integers to negative integer powers are not allowed.")
