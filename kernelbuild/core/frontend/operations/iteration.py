"""The length and the items of any value."""

from __future__ import annotations

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import loops
from kernelbuild.core.frontend.values import Lazy, Value, kind_of
from kernelbuild.core.frontend.values.protocol import Indexed
from kernelbuild.core.ir import Const, Expr


def length(ctx: Context, value: Value) -> Expr:
    return kind_of(value).length(ctx, value)


def is_indexable(value: Value) -> bool:
    return kind_of(value).is_indexable(value)


def indexed(ctx: Context, value: Value, by_bounds: bool = False) -> Indexed:
    if not is_indexable(value):
        raise BuildError(f"a kernel cannot use {values.describe(value)} here", help="make a list of it first")
    return kind_of(value).indexed(ctx, value, by_bounds)


def unpack(ctx: Context, value: Value, count: int | None = None) -> list[Value]:
    """All the items. Their number must be known at build time, or be given and checked at run time."""
    if isinstance(value, tuple) and count in (None, len(value)):
        return list(value)
    if isinstance(value, Lazy) and not is_indexable(value):
        found: list[Value] = []
        region = ctx.region

        def take(item: Value) -> None:
            if ctx.region is not region:
                raise BuildError("the number of items must be known at build time", help="make a list of them")
            found.append(item)

        loops.for_each(ctx, value, take, {}, unroll=True)
        value = tuple(found)
    items = indexed(ctx, value)
    if count is not None:
        ctx.check(
            items.count >= count, "ValueError", f"not enough values to unpack (expected {count}, got {{}})", items.count
        )
        ctx.check(items.count <= count, "ValueError", f"too many values to unpack (expected {count})")
    elif not isinstance(items.count, Const) or (items.count.value > limits.UNROLL and not items.unroll):
        ctx.prefer_constant(items.count)
        advice = "use a tuple, or fix the extent in the signature, as in f64[3]"
        raise BuildError("the number of items must be small, and known at build time", help=advice)
    else:
        count = items.count.value
    return [items.get(Const(index)) for index in range(count)]
