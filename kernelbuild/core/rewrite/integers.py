"""Rewrites that patterns cannot express, since they take any number of terms or any pair of types."""

from __future__ import annotations

from collections.abc import Callable

from kernelbuild.core.ir import INT, ONE, Expr, Op, cast, fold, op
from kernelbuild.core.ir.dtypes import DType
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import interval, span


def combine_terms(expr: Op) -> Expr | None:
    return polynomial(expr).expression() if expr.dtype is INT else None


def broadcast_members(extent: Expr) -> set[Expr]:
    if isinstance(extent, Op) and extent.name == "broadcast":
        return broadcast_members(extent.args[0]) | broadcast_members(extent.args[1])
    return {extent}


def sort_broadcast(expr: Op) -> Expr | None:
    return fold("broadcast", sorted(broadcast_members(expr) - {ONE}, key=lambda extent: extent.key), ONE)


def merge_stretches(expr: Op) -> Expr | None:
    match expr.args:
        # Whenever `extent` is not 1, neither is anything that it was broadcast into.
        case Op("stretch", (inner, wider)), extent if broadcast_members(extent) <= broadcast_members(wider):
            return op("stretch", inner, extent)
    return None


def _holds_all(dtype: DType, value: Expr) -> bool:
    """Whether a cast to this type changes no value."""
    if value.dtype.is_float:
        return dtype.is_float and dtype.bits >= value.dtype.bits
    low, high = interval(value)
    exact = 1 << {16: 11, 32: 24, 64: 53}[dtype.bits] if dtype.is_float else 0
    least, greatest = (-exact, exact) if dtype.is_float else dtype.limits
    return least <= low and high <= greatest


def fold_casts(expr: Op) -> Expr | None:
    (value,), dtype = expr.args, expr.dtype
    if value.dtype is dtype:
        return value
    match value:
        case Op("cast", (inner,)) if _holds_all(value.dtype, inner):
            return cast(inner, dtype)
        case Op("add" | "sub" | "mul" as name, (a, b)) if dtype is INT and value.dtype.is_integer:
            # A sum that cannot wrap is worth more as an int, where it can be reasoned about.
            wide = op(name, cast(a, INT), cast(b, INT))
            low, high = span(polynomial(wide))
            if value.dtype.kind == "i" and value.dtype.limits[0] < low and high < value.dtype.limits[1]:
                return wide
    return None


PROCEDURES: dict[str, Callable[[Op], Expr | None]] = {
    **dict.fromkeys(("add", "sub", "mul", "neg"), combine_terms),
    "broadcast": sort_broadcast,
    "stretch": merge_stretches,
    "cast": fold_casts,
}
"""By operation: one step towards the canonical form, or None."""
