"""Turns the listing of marked elements into a loop."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import (
    I64,
    INT,
    ZERO,
    Assign,
    Body,
    Let,
    Load,
    Nonzero,
    Store,
    cast,
    op,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    rewrite_statements,
)
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class LowerNonzero(BodyPass):
    """Make a loop that lists the indices of marked elements.

    A branch on a mask is often mispredicted. So every index is written, and overwritten unless it is marked.
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_statements(body, lambda stmt: self.lower(stmt, unit) if isinstance(stmt, Nonzero) else (stmt,))

    def lower(self, stmt: Nonzero, unit: Unit) -> Body:
        names, at = unit.names, stmt.at
        axes = [names.var("i") for _ in stmt.lists]
        filled, marked, position = names.var("filled", INT, "cell"), names.var("marked"), names.var("position")
        place = (op("min", position, stmt.count),)
        step = (
            Let(marked, cast(Load(stmt.marks, axes), INT), at=at),
            Let(position, filled, at=at),
            *(Store(target, place, cast(axis, I64), at=at) for target, axis in zip(stmt.lists, axes, strict=True)),
            Assign(filled, position + marked, at=at),
        )
        return Let(filled, ZERO, at=at), *nest(axes, unit.memory.layouts[stmt.marks].shape, step, "serial", at)
