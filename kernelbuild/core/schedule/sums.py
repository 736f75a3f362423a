"""Recognises the steps of a sum, and adds with compensation for rounding."""

from __future__ import annotations

from math import inf

from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    Assign,
    Body,
    Expr,
    Let,
    Names,
    Op,
    Var,
    op,
    select,
)


def accumulates(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "accumulate"


def add_compensated(total: Var, error: Var, value: Expr, names: Names, at: Position | None) -> Body:
    """One step of Kahan's summation, on two cells."""
    old, term = names.var("sum", total.dtype), names.var("term", total.dtype)
    lost = (old + term - old) - term
    return (
        Let(old, total, at=at),
        Let(term, value - error, at=at),
        Assign(total, old + term, at=at),
        # Once the sum is infinite there is nothing to correct, and the correction would be NaN.
        Assign(error, select(op("abs", lost) < inf, lost, 0), at=at),
    )
