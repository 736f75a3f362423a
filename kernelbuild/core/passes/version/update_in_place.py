"""Turns `x = f(x)` in a loop into `x[:] = f(x)`, on an array that nothing else can see."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeGuard

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, overlaps
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.analysis.rebinding import Rebinding, rebindings
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.analysis.temporaries import only_accessed
from kernelbuild.core.ir import (
    FALSE,
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Function,
    If,
    Layout,
    Let,
    Load,
    Map,
    Names,
    Op,
    Stmt,
    Store,
    Symbol,
    Var,
    View,
    fold,
    op,
)
from kernelbuild.core.ir.walk import (
    clone,
    exported,
    expressions,
    free_symbols,
    in_order,
    reductions,
    rewrite_expressions,
    substituter,
)
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class UpdateInPlace(BodyPass):
    """Keep in one buffer an array variable that each step of a loop rebinds to a new array of the same shape.

        for t in range(0, steps):           if guard(0 < steps and no shape changes):
            x = x + v * dt          =>          own = x.copy()
                                                for t in range(0, steps): own[:] = own + v * dt
                                                x = own

    The steps then have fixed arrays, and so can be fused, sunk and tiled in time. An array that is the variable's
    alone needs no copy.
    """

    owners = (Function,)
    tunable = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body, facts: Facts) -> Body:
            for at, (loop, held) in reversed(list(enumerate(each(stmts, facts)))) if not facts.general else ():
                before, after = stmts[:at], stmts[at + 1 :]
                found = isinstance(loop, For) and rebindings(before, loop, after)
                if found and isinstance(loop, For) and (copying := _with_copies(loop, found, unit.names)):
                    loop, found = copying, rebindings(before, copying, after)
                if found and isinstance(loop, For) and (new := _Steps(before, loop, held, unit).in_place(found)):
                    unit.remark(loop.at, "updates in place the arrays that it rebinds")
                    stmts = (*before, *new, *after)
            return stmts

        changed = rewrite_each_block(body, unit.facts, block) if effects(*body).assigns else body
        return body if changed == body else RemoveDeadCode().rewrite(Simplify().rewrite(changed, unit), unit)


def _with_copies(loop: For, found: list[Rebinding], names: Names) -> For | None:
    """In `a, b = f(a, b), a`, give `b` a copy. No one can tell, if both began as arrays of their own."""
    views = {one.view.buffer: one.view for one in found}
    heirs = [one.again for one in found if one.again.source in views]
    made = {stmt.buffer for stmt in loop.body if isinstance(stmt, Allocate)}
    sources = [one.again.source for one in found]
    if not heirs or made.isdisjoint(sources) or len(set(sources)) < len(found) or not all(one.home for one in found):
        return None
    first = min(loop.body.index(one.again) for one in found)
    copies, ends = list[Stmt](), list(loop.body[first:])
    for heir in heirs:
        own, shape = names.like(heir.source), views[heir.source].shape
        copies += [Allocate(own, shape, at=loop.at), _copy(own, heir.source, shape, loop, names)]
        ends[ends.index(heir)] = replace(heir, source=own)
    return replace(loop, body=(*loop.body[:first], *copies, *ends))


class _Steps:
    def __init__(self, before: Body, loop: For, facts: Facts, unit: Unit) -> None:
        self.loop, self.facts, self.unit = loop, facts, unit
        self.first: dict[Symbol, Expr] = {}
        """For what a step reads of each cell, the value in the first step; and below, that in the next."""
        self.next: dict[Symbol, Expr] = {}
        for read in filter(_reads_cell, loop.body):
            uses = [stmt for stmt in (*before, *loop.body) if read.value in free_symbols([stmt])]
            match uses, [stmt for stmt in before if isinstance(stmt, Let) and stmt.var is read.value]:
                case [Let(), Assign(_, later)], [Let(_, value)] if value.stable and later.stable and uses[0] is read:
                    self.first[read.var], self.next[read.var] = value, later
        self.steady: list[Expr] = []
        """What must hold for each step to find the shapes that the first does."""

    def in_place(self, found: list[Rebinding]) -> Body | None:
        loop, at = self.loop, self.loop.at
        lengths = {x for one in found for extent in one.view.shape for x in extent.free if x in self.first}
        settled = substituter({length: self.first[length] for length in lengths})
        self.steady += [op("eq", self.first[x], settled(self.next[x])) for x in in_order(lengths)]
        grows = any(isinstance(self.first[x], Const) and settled(self.next[x]).free for x in lengths)
        if grows or not all(map(self.keeps_layout, found)) or len({one.again.source for one in found}) < len(found):
            return None
        homes = [self.home(one) for one in found]
        steady = self.facts.simplify(fold("and", self.steady, TRUE))
        if steady is FALSE or not steady.free.isdisjoint(local_symbols([loop])):
            return None
        body: Body | None = loop.body
        for one, (home, _) in zip(found, homes, strict=True):
            body = body and self.moved(body, one, home)
        if not body:
            return None
        steps, records = _without_records(replace(loop, body=rewrite_expressions(body, settled)))
        copied = [(one.first, home) for one, (home, copy) in zip(found, homes, strict=True) if copy]
        ends = [replace(first, source=home, offset=ZERO) for first, home in copied]
        fast = (*(stmt for _, copy in homes for stmt in copy), steps, *clone(records, self.unit.names), *ends)
        return fast if steady is TRUE else (If(steady, clone(fast, self.unit.names), (loop,), versioned=True, at=at),)

    def keeps_layout(self, one: Rebinding) -> bool:
        """Whether a step leaves the variable showing all of a new array, and only reads the old one."""
        view, others = one.view, tuple(stmt for stmt in self.loop.body if stmt not in (one.view, one.again))
        new = next((stmt for stmt in others if isinstance(stmt, Allocate) and stmt.buffer is one.again.source), None)
        if new is None or len(only_accessed(others, [view.buffer, new.buffer])) < 2:
            return False
        later, layout = substituter(self.next), dense(new.buffer, new.shape)
        known = local_symbols([self.loop]).isdisjoint(free_symbols([view]) - self.first.keys())
        made = [*map(simplify, layout.shape), *layout.strides]
        same = [simplify(later(x)) for x in (*view.shape, *view.strides)] == made
        return known and same and view.buffer not in effects(self.loop).writes

    def home(self, one: Rebinding) -> tuple[Buffer, Body]:
        """The buffer for a variable, and the statements that fill it."""
        (view,) = rewrite_expressions([one.view], substituter(self.first))
        assert isinstance(view, View)
        source, memory, names = one.first.source, self.unit.memory, self.unit.names
        whole = one.first.offset is ZERO and memory.layouts.get(source) == Layout(source, view.shape, view.strides)
        if one.home and whole:
            return source, ()
        self.steady.append(self.loop.start < self.loop.stop)
        for written in in_order(effects(self.loop).writes):
            if isinstance(written, Buffer) and memory.may_alias(written, source, self.facts):
                testable = written is not source and written in free_symbols([self.loop])
                self.steady.append(~overlaps(written, source) if testable else FALSE)
        own, old = names.like(view.buffer), source if whole else names.like(view.buffer)
        viewed = () if whole else (replace(view, buffer=old),)
        return own, (*viewed, Allocate(own, view.shape, at=self.loop.at), _copy(own, old, view.shape, self.loop, names))

    def moved(self, body: Body, one: Rebinding, home: Buffer) -> Body | None:
        """A step that keeps a variable at home, if that takes no more passes over memory."""
        old, new = one.view.buffer, one.again.source
        writes = [stmt for stmt in body if new in effects(stmt).writes]
        copied = [stmt for stmt in writes[:1] if _is_copy(stmt, old, one.view.shape)]
        body = tuple(stmt for stmt in body if stmt not in (one.view, *copied))
        start = next((at for at, stmt in enumerate(body) if new in effects(stmt).writes), None)
        if start is None or not isinstance(body[start], Map):
            return None
        if old not in free_symbols(body[start + 1 :]) and (copied or _is_pointwise(body[start], old)):
            body = tuple(stmt for stmt in body if stmt != one.again and new not in exported(stmt))
            return rewrite_expressions(body, substituter({old: home, new: home}))
        # The old values are still wanted, so the new ones move in last. Fusion will drop their temporary.
        rest = [stmt for stmt in body[start:] if effects(stmt).loops]
        fuses = all(isinstance(stmt, Map) and _is_pointwise(stmt, old, new) for stmt in rest)
        if copied or not fuses or reductions(*expressions(rest)):
            return None
        back = _copy(home, new, one.view.shape, self.loop, self.unit.names)
        return rewrite_expressions((back if stmt == one.again else stmt for stmt in body), substituter({old: home}))


def _reads_cell(stmt: Stmt) -> TypeGuard[Let]:
    return isinstance(stmt, Let) and isinstance(stmt.value, Var) and stmt.value.role == "cell" and stmt.var.stable


def _copy(target: Buffer, source: Buffer, shape: tuple[Expr, ...], loop: For, names: Names) -> Map:
    axes = tuple(names.var("i") for _ in shape)
    return Map(axes, shape, (Store(target, axes, Load(source, axes), at=loop.at),), at=loop.at)


def _is_copy(stmt: Stmt, source: Buffer, shape: tuple[Expr, ...]) -> bool:
    match stmt:
        case Map(axes, extents, (Store(_, indices, value, None),)):
            return extents == shape and indices == axes and value is Load(source, axes)
    return False


def _is_pointwise(stmt: Stmt, *buffers: Buffer) -> bool:
    """Whether each element reads of the buffers only its own place, or what a whole row or column of them shares."""
    assert isinstance(stmt, Map)
    places = {store.indices for store in stmt.stores}
    for use in accesses([stmt]):
        plain = tuple(i.args[0] if isinstance(i, Op) and i.name == "stretch" else i for i in use.indices)
        shared = not Load(use.buffer, use.indices).free.issuperset(stmt.axes) and len(use.loops) == len(stmt.axes)
        if use.buffer in buffers and plain not in places and not shared:
            return False
    return True


def _without_records(loop: For) -> tuple[For, Body]:
    """A loop without the cells that only describe its arrays to what follows, and a loop that works out those."""
    records = [stmt for stmt in loop.body if _reads_cell(stmt) or (isinstance(stmt, Assign) and stmt.value.stable)]
    while True:
        rest = tuple(stmt for stmt in loop.body if stmt not in records)
        tied = free_symbols(rest) | local_symbols(rest)
        cells = {symbol for symbol in tied if symbol.role == "cell"} | local_symbols(rest)
        free = [s for s in records if tied.isdisjoint(exported(s)) and cells.isdisjoint(free_symbols([s]))]
        if free == records:
            return replace(loop, body=rest), (replace(loop, body=tuple(records)),) if records else ()
        records = free
