"""Turns the listing of marked elements into a loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild.core.ir import (
    BOOL,
    I64,
    INT,
    U32,
    U64,
    ZERO,
    Assign,
    Body,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Names,
    Nonzero,
    Reduce,
    Store,
    Var,
    cast,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import rewrite_statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

_WORD, _GROUP = 64, Nonzero.SPARE


@dataclass(frozen=True)
class LowerNonzero(BodyPass):
    """Make a loop that lists the indices of marked elements.

    A branch on a mask is often mispredicted. So vectors make a word of bits of each stretch of a row that is not empty,
    and its bits are listed a group at a time. What is written beyond the last mark is overwritten later. In what is
    left of a row, every index is written, and overwritten unless it is marked.
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_statements(body, lambda stmt: self.lower(stmt, unit) if isinstance(stmt, Nonzero) else (stmt,))

    def lower(self, stmt: Nonzero, unit: Unit) -> Body:
        names, at = unit.names, stmt.at
        *heights, width = unit.memory.layouts[stmt.marks].shape
        *row, column = (names.var("i") for _ in stmt.lists)
        filled, marked, position = names.var("filled", INT, "cell"), names.var("marked"), names.var("position")
        step = (
            Let(marked, cast(Load(stmt.marks, (*row, column)), INT), at=at),
            Let(position, filled, at=at),
            *_listed(stmt, position, 0, (*row, column)),
            Assign(filled, position + marked, at=at),
        )
        body: Body = (For(column, ZERO, width, step, at=at),)
        if width.free and unit.context.options.optimize and not unit.context.capabilities.grid:
            words = width // _WORD
            body = (_by_words(stmt, row, words, filled, names), For(column, words * _WORD, width, step, at=at))
        return Let(filled, ZERO, at=at), *nest(row, heights, body, "serial", at)


def _listed(stmt: Nonzero, position: Expr, nth: int, indices: Sequence[Expr]) -> Body:
    """The position is bounded even if another Python thread changes what the marks are computed from."""
    place = (simplify(op("min", position, stmt.count) + nth),)
    return tuple(Store(x, place, cast(index, I64), at=stmt.at) for x, index in zip(stmt.lists, indices, strict=True))


def _gathered(stmt: Nonzero, row: Sequence[Var], start: Expr, bits: Var, names: Names) -> Body:
    """Defines `bits` as a word of marks. It is made in halves, of which a vector holds twice as many."""
    at, k, half, none = stmt.at, names.var("k"), _WORD // 2, Const(0, U32)
    low, high = names.var("low", U32, "cell"), names.var("high", U32, "cell")

    def adding(cell: Var, offset: int) -> Body:
        marked, old = names.var("marked", BOOL), names.var("old", U32)
        bit = select(marked, op("shl", Const(1, U32), cast(k, U32)), none)
        read = Let(marked, Load(stmt.marks, (*row, start + offset + k)), at=at)
        return read, Let(old, cell, at=at), Assign(cell, old | bit, at=at)

    return (
        Let(low, none, at=at),
        Let(high, none, at=at),
        For(k, ZERO, Const(half), (*adding(low, 0), *adding(high, half)), hints=Hints(vectors=2), at=at),
        Let(bits, cast(low, U64) | op("shl", cast(high, U64), Const(half, U64)), at=at),
    )


def _by_words(stmt: Nonzero, row: Sequence[Var], words: Expr, filled: Var, names: Names) -> For:
    at, word, first = stmt.at, names.var("word"), names.var("k")
    busy, bits, left = names.var("busy", BOOL), names.var("bits", U64), names.var("left", U64, "cell")
    position, group, one = names.var("position"), names.var("group"), Const(1, U64)
    some = Reduce("or", (first,), (Const(_WORD),), Load(stmt.marks, (*row, word * _WORD + first)))
    count = op("min", cast(op("popcount", bits), INT), _WORD)

    def lowest(nth: int) -> Body:
        now = names.var("left", U64)
        column = cast(word * _WORD, I64) + cast(op("popcount", ~now & (now - one)), I64)
        listed = _listed(stmt, position + group * _GROUP, nth, (*row, column))
        return Let(now, left, at=at), *listed, Assign(left, now & (now - one), at=at)

    steps = tuple(step for nth in range(_GROUP) for step in lowest(nth))
    listing = (
        *_gathered(stmt, row, word * _WORD, bits, names),
        Let(left, bits, at=at),
        Let(position, filled, at=at),
        For(group, ZERO, (count + _GROUP - 1) // _GROUP, steps, at=at),
        Assign(filled, position + count, at=at),
    )
    return For(
        word, ZERO, words, (Let(busy, some, at=at), If(busy, listing, at=at)), hints=Hints(threads="none"), at=at
    )
