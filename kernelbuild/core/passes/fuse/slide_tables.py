"""Keeps a window of the rows of a table that is filled row by row, and of which only the end is wanted."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import (
    ZERO,
    Allocate,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Load,
    Stmt,
    Store,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import clone, exported, free_symbols
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.schedule.actions import why_not_count
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SlideTables(BodyPass):
    """Fill a dynamic-programming table through a window of a few rows, which stays in the cache.

        t = full((n + 1, m), inf)                   for each block of rows:
        for i in range(1, n + 1):           =>          initialise its rows in the window
            t[i] = f(t[i - 1])                          for i in the block: window[i] = f(window[i - 1])
        return t[n, m - 1]                              move the last row to the top

    Only the last rows reach the table itself, so the system never provides memory for the rest.
    """

    owners = (Function,)
    tunable = cpu_only = True

    rows: int = 16
    reach: int = 8
    """The furthest apart that the rows of one step may be."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            for table in (stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private):
                if len(table.shape) > 1 and not facts.general:
                    stmts = self.slide(stmts, (), table, facts, unit) or stmts
            return stmts

        return rewrite_each_block(body, unit.facts, block)

    def slide(self, body: Body, later: Body, table: Allocate, facts: Facts, unit: Unit) -> Body | None:
        """`later` are the statements that run after the block, as long as the table lives."""
        buffer, starts = table.buffer, list[int]()
        for at, (stmt, held) in enumerate(each(body, facts)):
            if buffer not in free_symbols([stmt]):
                continue
            rest = (*body[at + 1 :], *later)
            if isinstance(stmt, If) and stmt.versioned and not starts:
                fast = self.slide(stmt.then, rest, table, held.assume(stmt.condition), unit)
                return fast and (*body[:at], replace(stmt, then=fast), *body[at + 1 :])
            if _fills_rows(stmt, buffer, held, unit):
                starts.append(at)
                continue
            offsets = _offsets(stmt, buffer) if isinstance(stmt, For) and buffer in effects(stmt).writes else None
            if not (isinstance(stmt, For) and offsets and 0 < max(offsets) - min(offsets) <= self.reach):
                return None
            if effects(stmt).exits or why_not_count(stmt, held) or not held.at_most(stmt.start, stmt.stop):
                return None
            kept = stmt.stop + min(offsets), stmt.stop + max(offsets)
            for row in (held.simplify(use.indices[0]) for use in accesses(rest) if use.buffer is buffer):
                low, high = map(held.simplify, kept)
                if not (row.stable and held.at_most(low, row) and held.at_most(row, high, 1)):
                    return None
            for start in starts:
                since = effects(*body[start : at + 1])
                if since.exits or unit.memory.any_alias(effects(body[start]).reads - {buffer}, since.writes, held):
                    return None
            unit.remark(stmt.at, f"keeps a window of the table, {self.rows} rows at a time")
            slid = self.in_blocks(stmt, [body[start] for start in starts], table, min(offsets), max(offsets), unit)
            return (*(item for place, item in enumerate(body[:at]) if place not in starts), *slid, *body[at + 1 :])
        return None

    def in_blocks(self, loop: For, starts: list[Stmt], table: Allocate, low: int, high: int, unit: Unit) -> Body:
        names, at, buffer, span = unit.names, loop.at, table.buffer, high - low
        window, block, row = names.like(buffer), names.var("block"), names.like(loop.var)
        first = loop.start + block * self.rows
        count, top = op("min", loop.stop - first, self.rows), first + low
        fresh = top + select(block > 0, Const(span), 0), top + span + count

        def begin(stmt: Stmt) -> Stmt:
            if isinstance(stmt, For):
                # The rows must end up in the cache of the thread that fills the table.
                stmt = replace(stmt, hints=Hints(threads="none"))
            if isinstance(stmt, For) and (offsets := _offsets(stmt, buffer)):
                start, stop = (edge - min(offsets) for edge in fresh)
                return replace(stmt, start=op("max", stmt.start, start), stop=op("min", stmt.stop, stop))
            (own,) = _rows(stmt, buffer)
            return If((fresh[0] <= own) & (own < fresh[1]), (stmt,), at=stmt.at)

        def copy(target: Buffer, to: Expr, source: Expr) -> Body:
            axes = tuple(names.var("i") for _ in table.shape[1:])
            move = Store(target, (to, *axes), Load(window, (source, *axes)), at=at)
            return nest(axes, table.shape[1:], (move,), "independent", at)

        steps = replace(loop, var=row, start=ZERO, stop=count, body=clone(loop.body, names, {loop.var: first + row}))
        work = redirect((*map(begin, starts), steps), [buffer], lambda _, i: Load(window, (i[0] - top, *i[1:])))
        moved, last = names.var("row"), names.var("row")
        shift = If(count > 0, (For(moved, ZERO, Const(span), copy(window, moved, count + moved), at=at),), at=at)
        blocks = op("max", (loop.stop - loop.start + self.rows - 1) // self.rows, 1)
        ends = op("max", loop.stop + low, 0), op("min", loop.stop + high, table.shape[0])
        return (
            Allocate(window, (Const(self.rows + span), *table.shape[1:]), at=at),
            For(block, ZERO, blocks, (*work, shift), at=at),
            For(last, *ends, copy(buffer, last, last - (loop.stop + low)), at=at),
        )


def _rows(stmt: Stmt, buffer: Buffer) -> set[Expr]:
    return {use.indices[0] for use in accesses([stmt]) if use.buffer is buffer}


def _offsets(loop: For, buffer: Buffer) -> set[int] | None:
    """How far from a loop's variable the rows that it touches are, if those are constants."""
    found = [(polynomial(row) - polynomial(loop.var)).constant for row in _rows(loop, buffer)]
    return None if None in found else {offset for offset in found if offset is not None}


def _fills_rows(stmt: Stmt, buffer: Buffer, facts: Facts, unit: Unit) -> bool:
    """Whether a statement only gives some rows of the table first values, each row by itself."""
    done, rows = effects(stmt), _rows(stmt, buffer)
    cells = any(symbol.role == "cell" for symbol in free_symbols([stmt]))
    if done.writes != {buffer} or done.raises or done.exits or done.host_only or cells or exported(stmt):
        return False
    if len(rows) > 1:
        return False
    if isinstance(stmt, For) and _offsets(stmt, buffer):
        return unit.nest(stmt, facts).is_independent
    return all(row.stable and row.free.isdisjoint(local_symbols([stmt])) for row in rows)
