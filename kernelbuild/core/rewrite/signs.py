"""Floats whose form shows that they are never below zero, such as the sums of squares whose roots are distances."""

from __future__ import annotations

from kernelbuild.core.ir import FALSE, Const, Expr, Op

_DEEPEST = 12


def is_never_negative(value: Expr, depth: int = _DEEPEST) -> bool:
    """It may still be NaN or -0.0."""
    match value:
        case Const(number):
            return not number < 0
        case Op("abs" | "hypot" | "sqrt" | "exp", _) if value.dtype.is_float:
            return True
        case Op("mul", (a, b)) if value.dtype.is_float and a is b:
            return True
        case Op("add" | "mul" | "cast" | "rounded", args) if value.dtype.is_float and depth:
            return all(arg.dtype.is_float and is_never_negative(arg, depth - 1) for arg in args)
    return False


def decide_sign(test: Op) -> Expr | None:
    match test:
        case Op("lt", (value, Const(limit))) if value.dtype.is_float and limit <= 0 and is_never_negative(value):
            return FALSE
    return None
