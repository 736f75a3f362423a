"""Turns the listing of marked elements into a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each
from kernelbuild.core.ir import (
    BOOL,
    I64,
    INT,
    TRUE,
    U32,
    U64,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Map,
    Names,
    Nonzero,
    Op,
    Reduce,
    Stmt,
    Store,
    Var,
    cast,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import free_symbols, replacer, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

_WORD, _GROUP = 64, Nonzero.SPARE
_Entries = Callable[[Sequence[Expr]], dict[Buffer, Expr]]
"""What is added to each list for the element at some indices."""


@dataclass(frozen=True)
class LowerNonzero(BodyPass):
    """Make a loop that lists the indices of marked elements.

    A branch on a mask is often mispredicted. So vectors make a word of bits of each stretch of a row that is not empty,
    and its bits are listed a group at a time. What is written beyond the last mark is overwritten later. In what is
    left of a row, every index is written, and overwritten unless it is marked.

    For `x[mask]`, the elements themselves are listed, and the indices take no memory.
    """

    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return self.block(body, unit.facts, unit) if any(isinstance(x, Nonzero) for x in statements(body)) else body

    def block(self, body: Body, facts: Facts, unit: Unit) -> Body:
        places = list(each(body, facts))
        pieces: list[Body] = [(descend(stmt, held, partial(self.block, unit=unit)),) for stmt, held in places]
        for at, stmt in enumerate(body):
            if not isinstance(stmt, Nonzero):
                continue
            users = [k for k in range(at + 1, len(body)) if not free_symbols([body[k]]).isdisjoint(stmt.lists)]
            made, (user, held) = (body[users[0] - 1], places[users[0]]) if len(users) == 1 else (None, places[at])
            if isinstance(made, Allocate) and (entries := _selection(stmt, made, user, held, unit)):
                pieces[at], pieces[users[0]] = (), self.lower(stmt, entries, unit)
                pieces[users[0] - 1] = (replace(made, shape=(stmt.count + Nonzero.SPARE,)),)
            else:
                pieces[at] = self.lower(stmt, partial(_positions, stmt), unit)
        return tuple(new for piece in pieces for new in piece)

    def lower(self, stmt: Nonzero, entries: _Entries, unit: Unit) -> Body:
        names, at = unit.names, stmt.at
        *heights, width = unit.memory.layouts[stmt.marks].shape
        *row, column = (names.var("i") for _ in stmt.lists)
        filled, marked, position = names.var("filled", INT, "cell"), names.var("marked"), names.var("position")
        step = (
            Let(marked, cast(Load(stmt.marks, (*row, column)), INT), at=at),
            Let(position, filled, at=at),
            *_listed(stmt, position, 0, entries((*row, column))),
            Assign(filled, position + marked, at=at),
        )
        body: Body = (For(column, ZERO, width, step, at=at),)
        if width.free and unit.context.options.optimize and not unit.context.capabilities.grid:
            words = width // _WORD
            by_words = _by_words(stmt, entries, row, words, filled, names)
            body = (by_words, For(column, words * _WORD, width, step, at=at))
        return Let(filled, ZERO, at=at), *nest(row, heights, body, "serial", at)


def _positions(stmt: Nonzero, indices: Sequence[Expr]) -> dict[Buffer, Expr]:
    return {target: cast(index, I64) for target, index in zip(stmt.lists, indices, strict=True)}


def _selection(stmt: Nonzero, made: Allocate, user: Stmt, facts: Facts, unit: Unit) -> _Entries | None:
    """The entries that take the indices' place, if a statement only copies what they select into a new array."""
    match user:
        case Map((axis,), (count,), (Store(target, (place,), Load() as element, mask=None),)):
            if not (count is stmt.count and place is axis and target is made.buffer and made.shape == (count,)):
                return None
        case _:
            return None
    axes = [unit.names.var("i") for _ in stmt.lists]
    for var, extent in zip(axes, unit.memory.layouts[stmt.marks].shape, strict=True):
        # An empty mask fits an axis of any length.
        for length in unit.memory.layouts[element.buffer].shape:
            if facts.simplify(op("eq", length, extent) | op("eq", extent, 0)) is TRUE:
                facts = facts.assume(op("eq", length, extent))
        facts = facts.within(var, ZERO, extent)
    known = replacer({cast(Load(x, (axis,)), INT): var for x, var in zip(stmt.lists, axes, strict=True)})
    indices = [_unwrapped(known(index), axes) for index in element.indices]
    if any(index.loads or axis in index.free for index in indices) or not unit.context.options.optimize:
        return None
    # Elements that are not marked are read too.
    if unit.context.capabilities.grid or not unit.memory.holds(element.buffer, indices, facts):
        return None
    return lambda at: {target: substitute(Load(element.buffer, indices), dict(zip(axes, at, strict=True)))}


def _unwrapped(index: Expr, axes: Sequence[Var]) -> Expr:
    return index.args[0] if isinstance(index, Op) and index.name == "wrap" and index.args[0] in axes else index


def _listed(stmt: Nonzero, position: Expr, nth: int, entries: dict[Buffer, Expr]) -> Body:
    """The position is bounded even if another Python thread changes what the marks are computed from."""
    place = (simplify(op("min", position, stmt.count) + nth),)
    return tuple(Store(target, place, entry, at=stmt.at) for target, entry in entries.items())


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


def _by_words(stmt: Nonzero, entries: _Entries, row: Sequence[Var], words: Expr, filled: Var, names: Names) -> For:
    at, word, first = stmt.at, names.var("word"), names.var("k")
    busy, bits, left = names.var("busy", BOOL), names.var("bits", U64), names.var("left", U64, "cell")
    position, group, one = names.var("position"), names.var("group"), Const(1, U64)
    some = Reduce("or", (first,), (Const(_WORD),), Load(stmt.marks, (*row, word * _WORD + first)))
    count = op("min", cast(op("popcount", bits), INT), _WORD)
    reads = any(entry.loads for entry in entries((*row, word)).values())

    def lowest(nth: int) -> Body:
        now = names.var("left", U64)
        bit = cast(op("popcount", ~now & (now - one)), INT)
        # A word that has run out must still name an element that can be read.
        column = word * _WORD + (bit % _WORD if reads else bit)
        listed = _listed(stmt, position + group * _GROUP, nth, entries((*row, column)))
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
