"""Rewrites that need value ranges or the polynomial form, which patterns cannot express."""

from __future__ import annotations

from kernelbuild.core.analysis.polynomial import is_ring, polynomial
from kernelbuild.core.analysis.ranges import Interval, fits, interval, span
from kernelbuild.core.ir import BOOL, FALSE, INT, ONE, ZERO, Const, Expr, Op, cast, fold, op
from kernelbuild.core.ir.dtypes import DType


def _gap(a: Expr, b: Expr) -> Interval:
    """Bounds on `a - b`."""
    (a_low, a_high), (b_low, b_high) = interval(a), interval(b)
    low, high = a_low - b_high, a_high - b_low
    if a.dtype is INT:
        least, greatest = span(polynomial(a) - polynomial(b))
        return max(low, least), min(high, greatest)
    return low, high


def _compare(name: str, a: Expr, b: Expr) -> Expr | None:
    low, high = _gap(a, b)
    if name in ("eq", "ne"):
        decided = low == high == 0 or low > 0 or high < 0
        return Const((low == 0) == (name == "eq"), BOOL) if decided else None
    limit = -1 if name == "lt" else 0
    return Const(high <= limit, BOOL) if high <= limit or low > limit else None


def _extreme(name: str, a: Expr, b: Expr) -> Expr | None:
    low, high = _gap(a, b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (name == "min") else b
    if isinstance(a, Const):
        return op(name, b, a)
    if name == "max" and a.dtype is INT and isinstance(b, Const):
        # max(max(n - 2, 0) - 1, 0) is max(n - 3, 0): the extent of a slice of a slice.
        offset = polynomial(a).offset
        match (polynomial(a) - offset).expression():
            case Op("max", (inner, Const(floor))) if offset and fits(span(polynomial(inner) + offset)):
                return op("max", inner + offset, max(floor + offset, b.value))
    return None


def _divide(name: str, a: Expr, b: Expr) -> Expr | None:
    if not isinstance(b, Const) or b.value <= 0:
        return None
    low, high = interval(a)
    if low // b.value == high // b.value:
        quotient = Const(low // b.value, a.dtype)
        return quotient if name == "floordiv" else a - quotient * b
    if a.dtype is INT:
        whole, rest = polynomial(a).divide(b.value)
        if whole.terms and (not rest.terms or fits(span(rest))):
            left = op(name, rest.expression(), b)
            return whole.expression() + left if name == "floordiv" else left
    return None


def broadcast_members(extent: Expr) -> set[Expr]:
    if isinstance(extent, Op) and extent.name == "broadcast":
        return broadcast_members(extent.args[0]) | broadcast_members(extent.args[1])
    return {extent}


def _stretch(index: Expr, extent: Expr) -> Expr | None:
    low, high = interval(extent)
    if index is ZERO or extent is ONE:
        return ZERO
    if low > 1 or high < 1:
        return index
    match index:
        # Whenever `extent` is not 1, neither is anything that it was broadcast into.
        case Op("stretch", (inner, wider)) if broadcast_members(extent) <= broadcast_members(wider):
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


def _cast(value: Expr, dtype: DType) -> Expr | None:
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


def rewrite_integers(expr: Op) -> Expr | None:
    """One step towards the canonical form, or None."""
    if is_ring(expr):
        return polynomial(expr).expression()
    if expr.name == "cast":
        return _cast(expr.args[0], expr.dtype)
    a, b = expr.args[0], expr.args[-1]
    if not a.dtype.is_integer or a.dtype.lanes > 1:
        return None
    match expr.name:
        case "lt" | "le" | "eq" | "ne":
            return _compare(expr.name, a, b)
        case "min" | "max":
            return _extreme(expr.name, a, b)
        case "floordiv" | "mod":
            return _divide(expr.name, a, b)
        case "abs" if interval(a)[0] >= 0:
            return a
        case "wrap":
            low, high = interval(a)
            return a if low >= 0 else a + b if high < 0 else None
        case "stretch":
            return _stretch(a, b)
        case "broadcast":
            return fold("broadcast", sorted(broadcast_members(expr) - {ONE}, key=lambda extent: extent.key), ONE)
        case "add_overflows" | "sub_overflows" | "mul_overflows":
            (a_low, a_high), (b_low, b_high) = interval(a), interval(b)
            combine = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}[expr.name[:3]]
            corners = [combine(x, y) for x in (a_low, a_high) for y in (b_low, b_high)]
            return FALSE if fits((min(corners), max(corners))) else None
    return None
