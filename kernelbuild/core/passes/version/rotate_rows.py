"""Gives one form to the ways of keeping only the latest rows of a dynamic-programming table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.rebinding import Rebinding, rebindings
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import (
    ONE,
    Allocate,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Load,
    Map,
    Stmt,
    Store,
    op,
    select,
)
from kernelbuild.core.ir.walk import exported, free_symbols, map_operands, reductions, substituter
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import distance
from kernelbuild.core.transform import BodyPass, Unit

_WIDEST_EDGE = 4


@dataclass(frozen=True)
class RotateRows(BodyPass):
    """Make rows that are swapped, copied or made anew in each step the rows of one small table, used in turn.

        for i in range(0, n):                       for i in range(0, n):
            for j in range(1, m):                       for j in range(1, m):
                cur[j] = f(cur[j - 1], prev[j]) =>          t[(i + 1) % 2, j] = f(t[(i + 1) % 2, j - 1], t[i % 2, j])
            prev, cur = cur, prev

    Such a nest can be skewed as that of the whole table can. Rows that need no skewing are better left apart.
    """

    owners = (Function,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body, facts: Facts) -> Body:
            for at, (loop, held) in reversed(list(enumerate(each(stmts, facts)))) if not facts.general else ():
                if isinstance(loop, For) and (sweep := _sweep(loop)):
                    before, after = stmts[:at], stmts[at + 1 :]
                    if new := _Rotation(loop, sweep, held, unit).in_tables(before, after):
                        unit.remark(loop.at, "its rows take turns in one table")
                        stmts = (*before, *Simplify().under(new, held), *after)
            return stmts

        return rewrite_each_block(body, unit.facts, block)


def _sweep(loop: For) -> For | None:
    """The one loop in a step, if it is a recurrence along a row."""
    loops = [stmt for stmt in loop.body if effects(stmt).loops and not isinstance(stmt, Map)]
    if len(loops) != 1 or not isinstance(sweep := loops[0], For) or effects(*sweep.body).loops or effects(loop).exits:
        return None
    found = [use for use in accesses(sweep.body) if len(use.indices) == 1]
    waits = any(a.writes and a.buffer is b.buffer and a.indices != b.indices for a in found for b in found)
    return sweep if waits else None


@dataclass(frozen=True)
class _Ring:
    """Rows, from the oldest, each of which takes over the contents of the next after a step."""

    rows: tuple[Buffer, ...]
    homes: tuple[Buffer, ...]
    """Where each is before and after the loop. A row that each step makes anew has none."""
    length: Expr
    copied: bool = False
    """Whether the last row also keeps its contents."""


class _Rotation:
    def __init__(self, loop: For, sweep: For, facts: Facts, unit: Unit) -> None:
        self.loop, self.sweep, self.facts, self.unit = loop, sweep, facts, unit
        self.body = list(loop.body)

    def in_tables(self, before: Body, after: Body) -> Body | None:
        loop, names, at = self.loop, self.unit.names, self.loop.at
        rebound = rebindings(before, loop, after) or []
        rings = self.swapped(rebound) if rebound else self.copied()
        rows = [row for ring in rings for row in ring.rows]
        if not rings or len(set(rows)) < len(rows) or len(only_accessed(tuple(self.body), rows)) < len(rows):
            return None
        step, steps = loop.var - loop.start, op("max", distance(loop.start, loop.stop), 0)
        first: list[Stmt] = []
        last: list[Stmt] = []
        places: dict[Buffer, tuple[Buffer, Expr]] = {}
        for ring in rings:
            table, count = names.buffer("rows", ring.rows[0].dtype), len(ring.rows)
            places |= {row: (table, (step + k) % count) for k, row in enumerate(ring.rows)}
            first.append(Allocate(table, (Const(count), ring.length), at=at))
            for k, home in enumerate(ring.homes):
                end = select(steps > 0, steps, k) % count if ring.copied else (steps + k) % count
                i, j = names.var("i"), names.var("i")
                first.append(Map((i,), (ring.length,), (Store(table, (Const(k), i), Load(home, (i,)), at=at),), at=at))
                last.append(Map((j,), (ring.length,), (Store(home, (j,), Load(table, (end, j)), at=at),), at=at))
            if ring.copied:
                kept = Store(ring.rows[1], (i := names.var("i"),), Load(table, (select(step > 0, step, 1) % 2, i)))
                self.body.insert(0, Map((i,), (ring.length,), (kept,), at=at))
        if not all(self.trim(stmt, rings) for stmt in list(self.body) if isinstance(stmt, Map)):
            return None
        body = redirect(tuple(self.body), places, lambda row, index: Load(places[row][0], (places[row][1], *index)))
        return *first, replace(loop, body=body), *last

    def swapped(self, rebound: list[Rebinding]) -> list[_Ring]:
        """Pointers that go round in a circle, or down a chain from a new row."""
        by_view = {one.view.buffer: one for one in rebound}
        made = {stmt.buffer: stmt for stmt in self.body if isinstance(stmt, Allocate)}
        passed = {one.again.source for one in rebound}
        rings: list[_Ring] = []
        for oldest in sorted(rebound, key=lambda one: one.view.buffer in passed):
            rows = [oldest.view.buffer]
            if any(rows[0] in ring.rows for ring in rings):
                continue
            while rows[-1] in by_view and (source := by_view[rows[-1]].again.source) not in rows:
                rows.append(source)
            members = [by_view[row] for row in rows if row in by_view]
            homes = [one.home for one in members if one.home and one.view.strides == (ONE,)]
            closed = members[-1].again.source is rows[0] or rows[-1] in made
            allocations = [*homes, *(made[row] for row in rows if row in made)]
            shapes = {*(one.view.shape for one in members), *(stmt.shape for stmt in allocations)}
            lengths = {self.facts.simplify(extent) for shape in shapes for extent in shape}
            if not closed or len(homes) < len(members) or len(lengths) > 1 or any(len(s) != 1 for s in shapes):
                return []
            rings.append(_Ring(tuple(rows), tuple(home.buffer for home in homes), lengths.pop()))
        rows = [row for ring in rings for row in ring.rows]
        points = [one.again for one in rebound]
        self.body = [stmt for stmt in self.body if stmt not in points and set(exported(stmt)).isdisjoint(rows)]
        return rings

    def copied(self) -> list[_Ring]:
        """Rows that are copied to others at the end of a step."""
        rings = []
        for stmt in reversed(self.body[self.body.index(self.sweep) + 1 :]):
            match stmt:
                case Map((i,), (length,), (Store(old, (j,), Load(new, (k,)), None),)) if i is j is k:
                    whole = all(self.is_own_row(row, length) for row in (old, new))
                    last = free_symbols(self.body[self.body.index(stmt) + 1 :]).isdisjoint((old, new))
                    if whole and last and new in effects(self.sweep).writes:
                        rings.append(_Ring((old, new), (old, new), length, copied=True))
                        self.body.remove(stmt)
        return rings

    def is_own_row(self, row: Buffer, length: Expr) -> bool:
        """Whether it is an allocation of that length, from before the loop, which reaches it by no other name."""
        memory, done, simplify = self.unit.memory, effects(self.loop), self.facts.simplify
        if row not in free_symbols([self.loop]) or row in memory.shared | memory.views or row not in memory.layouts:
            return False
        alone = not memory.any_alias([row], (done.reads | done.writes) - {row}, self.facts)
        return alone and [*map(simplify, memory.layouts[row].shape)] == [simplify(length)]

    def trim(self, fill: Map, rings: list[_Ring]) -> bool:
        """Cut a statement that fills a row down to the few elements that the sweep does not overwrite unread."""
        (store, *others), sweep = fill.stores, self.sweep
        ring = next((ring for ring in rings if store.buffer in ring.rows), None)
        start, stop = self.body.index(fill), self.body.index(sweep)
        if ring is None or others or store.indices != fill.axes or store.buffer in store.value.free or stop < start:
            return False
        if self.facts.simplify(fill.extents[0]) is not self.facts.simplify(ring.length) or reductions(store.value):
            return False
        write = next((stmt for stmt in sweep.body if isinstance(stmt, Store) and stmt.buffer is store.buffer), None)
        shift = (polynomial(write.indices[0]) - polynomial(sweep.var)).constant if write else None
        if write is None or shift is None or store.mask is not None:
            return False
        low, high, length = (polynomial(self.facts.simplify(x)) for x in (sweep.start, sweep.stop, ring.length))
        left, right = (low + shift).constant, (length - high - shift).constant
        if left is None or right is None or not 0 <= min(left, right) <= max(left, right) <= _WIDEST_EDGE:
            return False

        def reads_before(stmts: Iterable[Stmt], limit: Expr) -> bool:
            reads = (use.indices[0] for use in accesses(stmts) if use.buffer is store.buffer and not use.writes)
            return all(((polynomial(limit) - polynomial(index)).constant or 0) > 0 for index in reads)

        cut, (place,) = sweep.body.index(write) + 1, write.indices
        parts = self.body[start + 1 : stop], sweep.body[:cut], sweep.body[cut:]
        if not all(map(reads_before, parts, (Const(left), place, place + 1))):
            return False
        places = [*map(Const, range(left)), *(ring.length - (k + 1) for k in range(right))]
        self.body[start : start + 1] = [
            If((i >= 0) & (i < ring.length), (map_operands(store, substituter({fill.axes[0]: i})),), at=fill.at)
            for i in places
        ]
        return True
