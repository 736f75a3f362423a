"""Gives the iterations of a loop their own copies of the scratch arrays that the author made once, before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells
from kernelbuild.core.analysis.coverage import writes_before_reading
from kernelbuild.core.analysis.dependence import local_symbols, reads
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import is_endless
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.polynomial import slope
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    BOOL,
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
    Names,
    Stmt,
    Store,
    Var,
    While,
    cast,
    op,
    select,
)
from kernelbuild.core.ir.walk import (
    clone,
    free_symbols,
    map_bodies,
    operands,
    rewrite_expressions,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify

_PATIENT_TRIPS = 1 << 26
"""An iteration on trial gives up after so many trips of its `while` loops. Python might have raised before it began."""


@dataclass(frozen=True)
class PrivatiseWorkspaces(BodyPass):
    """Give each iteration its own copy of a scratch array that it writes before it reads, so that it needs no other.

    t = allocate(f64, [m])                          for i in range(0, n):
    for i in range(0, n):                   =>          t = allocate(f64, [m])
        for j in range(0, m): t[j] = ...                for j in range(0, m): t[j] = ...
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            for allocation in [stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in private]:

                def change(loop: For, held: Facts, allocation: Allocate = allocation) -> Body:
                    within = held.within(loop.var, loop.start, loop.stop)
                    is_scratch = allocation.buffer in effects(loop).writes
                    if is_scratch and writes_before_reading(loop.body, allocation, within):
                        return (_with_own([allocation], loop, unit.names),)
                    return (loop,)

                stmts = _at_last_use(allocation.buffer, stmts, facts, change)
            return stmts

        return rewrite_each_block(body, unit.facts, block) if private else body


def _at_last_use(buffer: Buffer, body: Body, facts: Facts, change: Callable[[For, Facts], Body]) -> Body:
    """Change the last statement of a block's fast path that uses a buffer, if it is a loop."""
    users = [(at, stmt, held) for at, (stmt, held) in enumerate(each(body, facts)) if buffer in free_symbols([stmt])]
    if not users or facts.general:
        return body
    at, user, held = users[-1]
    changed: Body = (user,)
    if isinstance(user, If) and user.versioned:
        changed = (replace(user, then=_at_last_use(buffer, user.then, held.assume(user.condition), change)),)
    elif isinstance(user, For):
        changed = change(user, held)
    return body if changed == (user,) else (*body[:at], *changed, *body[at + 1 :])


def _with_own(allocations: list[Allocate], loop: For, names: Names) -> For:
    own = {stmt.buffer: names.like(stmt.buffer) for stmt in allocations}
    made = (replace(stmt, buffer=own[stmt.buffer]) for stmt in allocations)
    return replace(loop, body=(*made, *rewrite_expressions(loop.body, substituter(own))))


@dataclass(frozen=True)
class PrivatiseOnTrial(BodyPass):
    """Give each iteration its own scratch array where only a run can show that it reads no more than it has filled.

    for i in range(0, n):               for i in range(0, n):
        ... t[count] = x ...                t = allocate(f64, [m]); filled: cell = 0
        ... t[k] ...            =>          ... t[count] = x; filled = filled + (count == filled) ...
                                            ... give up unless k < filled; t[k] ...
                                        if any gave up: the loop as it was

    Up to the point where it gives up, an iteration does just what it would have done. So the loop can start again, if
    it reads nothing else that it writes.
    """

    owners = (Function,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        lists = {buffer for buffer, shape in temporaries(body).items() if len(shape) == 1}

        def block(stmts: Body, facts: Facts) -> Body:
            made = [stmt for stmt in stmts if isinstance(stmt, Allocate) and stmt.buffer in lists]
            last = {stmt.buffer: _last_loop(stmt.buffer, stmts, facts) for stmt in made}
            for var in dict.fromkeys(var for var in last.values() if var is not None):
                group = [stmt for stmt in made if last[stmt.buffer] is var]

                def change(loop: For, held: Facts, group: list[Allocate] = group, earlier: Body = stmts) -> Body:
                    return _on_trial([x for x in group if _is_blank(x.buffer, earlier, loop)], loop, held, unit)

                stmts = _at_last_use(group[0].buffer, stmts, facts, change)
            return stmts

        wanted = lists and unit.context.options.parallel and unit.context.capabilities.threads
        return rewrite_each_block(body, unit.facts, block) if wanted else body


def _last_loop(buffer: Buffer, body: Body, facts: Facts) -> Var | None:
    found = list[Var]()

    def note(loop: For, _: Facts) -> Body:
        if buffer in effects(loop).writes & effects(loop).reads and effects(*loop.body).loops:
            found.append(loop.var)
        return (loop,)

    _at_last_use(buffer, body, facts, note)
    return found[0] if found else None


def _is_blank(buffer: Buffer, body: Body, loop: For) -> bool:
    """Whether nothing but one value has been stored before the loop. Data that is put there is meant to be read."""
    before = list[Stmt]()
    for stmt in statements(body):
        if stmt is loop:
            break
        before.append(stmt)
    return not any(isinstance(stmt, Store) and stmt.buffer is buffer and stmt.value.free for stmt in before)


def _on_trial(allocations: list[Allocate], loop: For, facts: Facts, unit: Unit) -> Body:
    names, done, scratch = unit.names, effects(loop), {stmt.buffer for stmt in allocations}
    if not allocations or not all(_starts_by_writing(buffer, loop.body) for buffer in scratch):
        return (loop,)
    calls = any(isinstance(stmt, Call) and (stmt.may.raises or stmt.may.endless) for stmt in statements(loop.body))
    nest = unit.nest(loop, facts)
    outputs = [buffer for buffer in done.writes - scratch if not nest.iterations.private(buffer)]
    if calls or unit.memory.any_alias(outputs, done.reads, facts):
        return (loop,)
    apart = unit.nest(replace(loop, body=(*allocations, *loop.body)), facts)
    if isinstance(apart.sharing, str) or not isinstance(nest.sharing, str):
        return (loop,)
    unit.remark(loop.at, "each iteration has its own scratch arrays, unless one reads what another left there")
    failed, label = names.var("failed", BOOL, "cell"), names.fresh("stale")
    filled = {stmt.buffer: names.var("filled", INT, "cell") for stmt in allocations}
    fine, before = names.var("fine", BOOL, "cell"), names.var("failed", BOOL)
    result, patience = names.var("fine", BOOL), names.var("patience", INT, "cell")
    watched = tuple(_Watch(filled, patience, Exit(label, unusual=True), names).block(loop.body))
    steps = (
        *(Let(cell, ZERO) for cell in filled.values()),
        Let(fine, FALSE),
        Let(patience, Const(_PATIENT_TRIPS)),
        Block(label, (*watched, Assign(fine, TRUE))),
        Let(result, fine),
        Let(before, failed),
        Assign(failed, before | ~result),
    )
    saved = {cell: names.var(cell.name, cell.dtype) for cell in carried_cells(loop) if isinstance(cell, Var)}
    again = (*(Assign(cell, value) for cell, value in saved.items()), *clone([loop], names))
    outcome = names.var("failed", BOOL)
    return (
        *(Let(value, cell) for cell, value in saved.items()),
        Let(failed, FALSE),
        _with_own(allocations, replace(loop, body=steps), names),
        Let(outcome, failed),
        If(~outcome, (), again, versioned=True, at=loop.at),
    )


def _starts_by_writing(buffer: Buffer, body: Body) -> bool:
    """Whether the buffer is filled from a counter that each iteration starts again, or along an inner loop."""
    local = local_symbols(body)
    stores = [stmt for stmt in statements(body) if isinstance(stmt, Store) and stmt.buffer is buffer]
    counters = {stmt.var for stmt in statements(body) if isinstance(stmt, For)}
    counters |= {stmt.var for stmt in statements(body) if isinstance(stmt, Let) and stmt.value in local}
    updates = {use.indices for stmt in statements(body) for use in reads(operands(stmt)) if use.buffer is buffer}
    return any(not counters.isdisjoint(x.indices[0].free) and x.indices not in updates for x in stores)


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
