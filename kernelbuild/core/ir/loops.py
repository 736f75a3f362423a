"""Builds nests of loops."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    ZERO,
    Body,
    Expr,
    For,
    Var,
)
from kernelbuild.core.ir.statements import LoopKind


def nest(axes: Sequence[Var], extents: Sequence[Expr], body: Body, kind: LoopKind, at: Position | None) -> Body:
    for axis, extent in reversed(list(zip(axes, extents, strict=True))):
        body = (For(axis, ZERO, extent, body, kind, at=at),)
    return body
