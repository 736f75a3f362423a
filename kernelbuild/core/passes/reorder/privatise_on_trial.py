"""Runs a loop on copies of its scratch arrays that no proof of `privatise-workspaces` covers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from kernelbuild.core.analysis.accumulators import carried_cells, carriers
from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.coverage import writes_before_reading
from kernelbuild.core.analysis.dependence import accesses, local_symbols, reads
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import is_endless
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.analysis.scratch import last_stamp, seems_restored, starts_by_writing, stored_before
from kernelbuild.core.analysis.temporaries import only_accessed, temporaries
from kernelbuild.core.ir import (
    BOOL,
    F64,
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Call,
    Check,
    Const,
    Exit,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Names,
    Stmt,
    Store,
    Var,
    While,
    cast,
    differs,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import (
    bodies,
    clone,
    in_order,
    map_bodies,
    operands,
    rewrite_expressions,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.passes.reorder.privatise_workspaces import at_last_use, with_own
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.schedule.actions import trips, why_not_count
from kernelbuild.core.schedule.threads import costly_parts, share, thread_sharing
from kernelbuild.core.transform import BodyPass, Unit

_PATIENT_TRIPS = 1 << 26
"""An iteration on trial gives up after so many trips of its `while` loops. Python might have raised before it began."""


@dataclass(frozen=True)
class PrivatiseOnTrial(BodyPass):
    """Give each iteration its own scratch array where only a run can show that it reads no more than it has filled.

    for i in range(0, n):               for i in range(0, n):
        ... t[count] = x ...                t = allocate(f64, [m]); filled: cell = 0
        ... t[k] ...            =>          ... t[count] = x; filled = filled + (count == filled) ...
                                            ... give up unless k < filled; t[k] ...
                                        if any gave up: the loop as it was

    Up to the point where it gives up, an iteration does just what it would have done. So the loop can start again, once
    the other arrays that it updates are as they were.

    An array whose first contents matter is copied for each of some parts of the loop: a table with a fixed border,
    stamps, or marks that each iteration clears again. A part gives up if it leaves any marks.
    """

    owners = (Function,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            made = [stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private]
            last = {stmt.buffer: _last_loop(stmt.buffer, stmts, facts) for stmt in made}
            for var in dict.fromkeys(var for var in last.values() if var is not None):
                group = [stmt for stmt in made if last[stmt.buffer] is var]

                def change(loop: For, held: Facts, group: list[Allocate] = group, block: Body = stmts) -> Body:
                    return Trial(loop, held, block, unit).run(group) or (loop,)

                stmts = at_last_use(group[0].buffer, stmts, facts, change)
            return stmts

        wanted = private and unit.context.options.parallel and unit.context.capabilities.threads
        return rewrite_each_block(body, unit.facts, block) if wanted else body


def is_free(loop: For, facts: Facts, unit: Unit) -> bool:
    """Whether a loop could have threads."""
    return not isinstance(thread_sharing(unit.nest(loop, facts), unit), str)


def kind_of_parts(loop: For, facts: Facts, unit: Unit) -> LoopKind:
    """For a loop over the parts of one that is free. A sum into an array may yet take a form that hides the race."""
    meet = loop.kind == "serial" and any(unit.nest(loop, facts).iterations.carried())
    return "serial" if meet else "independent"


def nth_part(loop: For, parts: Expr, part: Expr) -> For:
    """The loop over one of some nearly equal parts of its range, which is still seen to lie in that range."""
    start, stop = (loop.start + share(trips(loop), parts, index) for index in (part, part + 1))
    return replace(loop, start=op("max", start, loop.start), stop=op("min", stop, loop.stop))


def _last_loop(buffer: Buffer, body: Body, facts: Facts) -> Var | None:
    found = list[Var]()

    def note(loop: For, _: Facts) -> Body:
        if buffer in effects(loop).writes & effects(loop).reads and effects(*loop.body).loops:
            found.append(loop.var)
        return (loop,)

    at_last_use(buffer, body, facts, note)
    return found[0] if found else None


@dataclass
class Trial:
    """Tries a loop in a form that may give up, and runs it as it was if that does."""

    loop: For
    facts: Facts
    block: Body
    """The block that allocates the scratch arrays."""
    unit: Unit
    lists: list[Allocate] = field(default_factory=list)
    """The arrays that each iteration fills from the start."""
    copied: list[Allocate] = field(default_factory=list)
    """Those of which each part needs a copy."""
    marks: list[Allocate] = field(default_factory=list)
    """Those of the copies that a part must leave as it found them."""
    stamps: list[Expr] = field(default_factory=list)

    def run(self, allocations: list[Allocate]) -> Body | None:
        loop, facts, unit = self.loop, self.facts, self.unit
        for allocation in allocations:
            self.classify(allocation)
        scratch = (*self.lists, *self.copied)
        if not scratch or not is_free(replace(loop, body=(*scratch, *loop.body)), facts, unit):
            return None
        if is_free(loop, facts, unit) or (self.copied and why_not_count(loop, facts)):
            return None
        if self.lists or self.marks:
            return self.with_scratch({stmt.buffer for stmt in scratch})
        unit.remark(loop.at, "each part of it has its own scratch arrays")
        return (self.in_parts(loop, lambda steps: steps),)

    def classify(self, allocation: Allocate) -> None:
        buffer, loop = allocation.buffer, self.loop
        earlier = stored_before(buffer, self.block, loop)
        first = next(iter(earlier)) if len(earlier) == 1 else None
        if first is not None and (stamp := last_stamp(buffer, first, loop, self.facts)) is not None:
            self.stamps.append(stamp)
            self.copied.append(allocation)
        elif writes_before_reading(loop.body, allocation, self.unit.nest(loop, self.facts).inside, border=True):
            self.copied.append(allocation)
        elif first is not None and not first.free and seems_restored(buffer, first, loop):
            self.marks.append(allocation)
            self.copied.append(allocation)
        # Data that is put there before the loop is meant to be read.
        elif not any(value.free for value in earlier) and starts_by_writing(buffer, loop.body):
            self.lists.append(allocation)

    def each(self, shape: tuple[Expr, ...], step: Callable[[tuple[Var, ...]], Body]) -> Body:
        place = tuple(self.unit.names.var("i") for _ in shape)
        return nest(place, shape, step(place), "serial", self.loop.at)

    def copy(self, target: Buffer, source: Buffer | Expr, shape: tuple[Expr, ...]) -> Body:
        """From another buffer, or from one value."""
        return self.each(
            shape, lambda i: (Store(target, i, Load(source, i) if isinstance(source, Buffer) else source),)
        )

    def in_parts(self, loop: For, attempt: Callable[[Body], Body], give_up: Exit | None = None) -> For:
        names, count = self.unit.names, trips(self.loop)
        sizes = (fold("mul", (cast(extent, F64) for extent in x.shape), Const(1.0, F64)) for x in self.copied)
        affordable = work((self.loop,)) / (fold("add", sizes, Const(64.0, F64)) * 16.0)
        parts = op("max", op("min", costly_parts(cast(op("min", affordable, 1e9), INT)), count), 1)
        parts = select(fold("and", (stamp < 1 << 31 for stamp in self.stamps), TRUE), parts, 1)
        part, own = names.var("part"), {stmt.buffer: names.like(stmt.buffer) for stmt in self.copied}
        steps = [*rewrite_expressions([nth_part(loop, parts, part)], substituter(own))]
        for stmt in self.marks:
            assert give_up is not None
            left, outcome = names.var("left", BOOL, "cell"), names.var("left", BOOL)
            new, old = own[stmt.buffer], stmt.buffer
            compare = self.each(stmt.shape, lambda i: (Assign(left, left | differs(Load(new, i), Load(old, i))),))  # noqa: B023
            steps += Let(left, FALSE), *compare, Let(outcome, left), If(outcome, (give_up,))
        made = [replace(stmt, buffer=own[stmt.buffer]) for stmt in self.copied]
        filling = [step for x in self.copied for step in self.copy(own[x.buffer], x.buffer, x.shape)]
        kind = kind_of_parts(
            replace(self.loop, body=(*self.lists, *self.copied, *self.loop.body)), self.facts, self.unit
        )
        return For(part, ZERO, parts, (*made, *filling, *attempt(tuple(steps))), kind, at=loop.at)

    def backups(self, scratch: set[Buffer], misleads: bool) -> tuple[Body, Body] | None:
        """What saves the other arrays that the loop both reads and writes, and what puts them back.

        If giving up `misleads` the later iterations, those may write where the loop would not, and all are saved.
        """
        memory, done = self.unit.memory, effects(self.loop)
        saving, restoring = list[Stmt](), list[Stmt]()
        iterations = self.unit.nest(self.loop, self.facts).iterations
        for buffer in in_order(done.writes - scratch):
            assert isinstance(buffer, Buffer)
            if iterations.private(buffer) or not (misleads or memory.any_alias([buffer], done.reads, self.facts)):
                continue
            if buffer not in memory.layouts or buffer in iterations.locals:
                return None
            shape = memory.layouts[buffer].shape
            if (values := self.first_values(buffer)) is not None:
                restoring += (step for value in values for step in self.copy(buffer, value, shape))
            else:
                backup = self.unit.names.buffer("backup", buffer.dtype)
                saving += Allocate(backup, shape, at=self.loop.at), *self.copy(backup, buffer, shape)
                restoring += self.copy(buffer, backup, shape)
        return tuple(saving), tuple(restoring)

    def first_values(self, buffer: Buffer) -> set[Expr] | None:
        """The constant that a new array is filled with before the loop, or none if it is left empty."""
        before = tuple(takewhile(lambda stmt: stmt is not self.loop, statements(self.block)))
        plain = tuple(stmt for stmt in before if not bodies(stmt))
        is_new = any(isinstance(stmt, Allocate) and stmt.buffer is buffer for stmt in self.block)
        values = stored_before(buffer, self.block, self.loop)
        is_known = len(values) <= 1 and not any(value.free for value in values)
        return values if is_new and is_known and only_accessed(plain, [buffer]) else None

    def with_scratch(self, scratch: set[Buffer]) -> Body | None:
        give_up = Exit(self.unit.names.fresh("stale"), unusual=True)
        tried = self.attempted(self.loop, scratch, give_up, {stmt.buffer for stmt in self.marks})
        if tried:
            said = "each iteration has its own scratch arrays, unless one reads what another left there"
            self.unit.remark(self.loop.at, said)
        return tried

    def attempted(self, form: For, scratch: set[Buffer], give_up: Exit, stale: set[Buffer]) -> Body | None:
        """Once an iteration has given up, others may read the wrong values from the `stale` arrays."""
        loop, names = self.loop, self.unit.names
        wrong = set[Expr]().union(*(carriers(loop, buffer) for buffer in stale))
        indices = (index for use in accesses(loop.body) for index in use.indices)
        if not self.unit.context.options.checks and any(wrong & index.free for index in indices):
            return None
        calls = any(isinstance(x, Call) and (x.may.raises or x.may.endless) for x in statements(loop.body))
        if calls or (backups := self.backups(scratch, misleads=bool(stale))) is None:
            return None
        failed = names.var("failed", BOOL, "cell")
        filled = {stmt.buffer: names.var("filled", INT, "cell") for stmt in self.lists}
        fine, before = names.var("fine", BOOL, "cell"), names.var("failed", BOOL)
        result, patience = names.var("fine", BOOL), names.var("patience", INT, "cell")

        def attempt(steps: Body) -> Body:
            tried = Let(fine, FALSE), Block(give_up.label, (*steps, Assign(fine, TRUE)))
            return (*tried, Let(result, fine), Let(before, failed), Assign(failed, before | ~result))

        counts = (*(Let(cell, ZERO) for cell in filled.values()), Let(patience, Const(_PATIENT_TRIPS)))
        watched = (*counts, *_Watch(filled, patience, give_up, names).block(form.body))
        tried = with_own(self.lists, replace(form, body=watched if self.copied else attempt(watched)), names)
        saved = {cell: names.var(cell.name, cell.dtype) for cell in carried_cells(loop) if isinstance(cell, Var)}
        again = (*backups[1], *(Assign(cell, value) for cell, value in saved.items()), *clone([loop], names))
        outcome = names.var("failed", BOOL)
        return (
            *backups[0],
            *(Let(value, cell) for cell, value in saved.items()),
            Let(failed, FALSE),
            self.in_parts(tried, attempt, give_up) if self.copied else tried,
            Let(outcome, failed),
            If(~outcome, (), again, versioned=True, at=loop.at),
        )


@dataclass(frozen=True)
class _Watch:
    """Keeps count of how much of each buffer has been filled from its start, and gives up on a read beyond that."""

    filled: dict[Buffer, Var]
    patience: Var
    give_up: Exit
    names: Names

    def block(self, body: Body, spared: frozenset[tuple[Buffer, Expr]] = frozenset()) -> Iterator[Stmt]:
        for stmt in body:
            for use in reads(operands(stmt)):
                if use.buffer in self.filled and (use.buffer, use.indices[0]) not in spared:
                    yield from self.require(use.buffer, use.indices[0])
            if isinstance(stmt, Check):
                # An earlier iteration that gave up might have raised another error first.
                yield If(simplify(~stmt.condition), (self.give_up,), at=stmt.at)
            elif isinstance(stmt, For):
                yield from self.loop(stmt, spared)
            elif isinstance(stmt, While) and is_endless(stmt):
                left = self.names.var("patience")
                count = Let(left, self.patience), If(left <= 0, (self.give_up,)), Assign(self.patience, left - 1)
                yield replace(stmt, body=(*count, *self.block(stmt.body, spared)))
            else:
                yield map_bodies(stmt, lambda inner: self.block(inner, spared))
            if isinstance(stmt, Store) and stmt.buffer in self.filled:
                old = self.names.var("filled")
                yield Let(old, self.filled[stmt.buffer])
                yield Assign(self.filled[stmt.buffer], old + cast(op("eq", stmt.indices[0], old), INT))

    def loop(self, loop: For, spared: frozenset[tuple[Buffer, Expr]]) -> Iterator[Stmt]:
        """What a loop only reads, and in order, is tested once before it, which leaves it free to be vectorised."""
        local, written = local_symbols(loop.body), effects(loop).writes
        for stmt in loop.body if not effects(loop).exits else ():
            for use in reads(operands(stmt)):
                if use.buffer not in self.filled or use.buffer in written:
                    continue
                if (index := use.indices[0]).stable and local.isdisjoint(index.free) and slope(index, loop.var) is ONE:
                    last = substitute(index, {loop.var: loop.stop - 1})
                    yield from self.require(use.buffer, select(loop.start < loop.stop, last, -1))
                    spared |= {(use.buffer, index)}
        yield replace(loop, body=tuple(self.block(loop.body, spared)))

    def require(self, buffer: Buffer, index: Expr) -> Iterator[Stmt]:
        filled = self.names.var("filled")
        yield Let(filled, self.filled[buffer])
        yield If(filled <= index, (self.give_up,))
