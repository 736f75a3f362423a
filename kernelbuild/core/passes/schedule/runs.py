"""Finds the runs of statements that can be taken a strip at a time, and tells whether they gain by it."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from kernelbuild.core.analysis.batches import Batch, Member, batch_in
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang, may_rely_on
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reordering import commute
from kernelbuild.core.analysis.scopes import each
from kernelbuild.core.ir import (
    F64,
    Allocate,
    Body,
    Buffer,
    Call,
    Check,
    Const,
    Expr,
    For,
    Let,
    Stmt,
    cast,
    fold,
)
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.ir.walk import (
    free_symbols,
    statements,
)
from kernelbuild.core.transform import Unit

Shape = tuple[Expr, ...]

_ACROSS = 16
"""A strip of columns is a multiple of this many wide, so that it is whole vectors and cache lines."""


@dataclass(frozen=True)
class Run:
    """Statements of one block that can be run for any strip of an axis by itself."""

    batch: Batch
    axes: dict[Buffer, int | None]
    count: int
    """How many statements of the block it covers."""
    above: Body
    """Those of them that have no part in it, and go before it."""
    allocations: tuple[Allocate, ...]
    """Of the temporaries that only it uses."""
    shrunk: dict[Buffer, int]
    """Those, and the temporaries that it makes itself, with their axes."""
    unit: Unit

    def owns(self, stmt: Stmt) -> bool:
        return any(stmt is allocation for allocation in self.allocations)

    def rank(self, buffer: Buffer) -> int:
        return sum(not isinstance(extent, Const) for extent in self.unit.memory.layouts[buffer].shape)

    @cached_property
    def lines(self) -> set[Buffer]:
        """The arrays for which it is the axis along memory."""
        uses = ((member.axis(use), use.buffer) for member in self.batch.members for use in member.shared)
        layouts = self.unit.memory.layouts
        return {
            buffer
            for axis, buffer in uses
            if axis is not None
            and buffer in layouts
            and all(isinstance(n, Const) for n in layouts[buffer].shape[axis + 1 :])
        }

    @property
    def is_across(self) -> bool:
        """Whether a strip is some columns of a table."""
        return any(self.rank(buffer) > 1 for buffer in self.lines)

    @cached_property
    def turned(self) -> set[Buffer]:
        """The temporaries of which data picks the columns. With the strip's axis last, vectors need not gather."""
        data = {stmt.var for stmt in statements(self.batch.body) if isinstance(stmt, Let) and stmt.value.loads}
        return {
            use.buffer
            for member in self.batch.members
            for use in member.shared
            if use.buffer in self.shrunk and not data.isdisjoint(use.indices[-1].free)
        }

    @property
    def grain(self) -> int:
        return _ACROSS if self.lines or self.turned else 1

    @cached_property
    def has_scan(self) -> bool:
        """Whether a loop around a member passes on values from row to row of a table."""
        return any(
            loop.var in index.free and not self.unit.nest(loop, member.nest.facts).is_independent
            for member in self.batch.members
            for loop in member.around
            if isinstance(loop, For)
            for use in member.shared
            if use.writes
            for index in use.indices
        )

    def with_axis(self, buffer: Buffer, items: Shape, item: Expr) -> Shape:
        before, after = items[: self.shrunk[buffer]], items[self.shrunk[buffer] + 1 :]
        return (*before, *after, item) if buffer in self.turned else (*before, item, *after)

    @property
    def gains(self) -> bool:
        """Whether some array would be gone over again: a table by a second loop, or any array by each step."""
        members = [member for member in self.batch.members if not member.nest.facts.general]
        changed = (x for member in self.batch.members for x in (*member.around, *statements([member.nest.loop])))
        is_scheduled = any(isinstance(x, For) and x.hints != NO_HINTS for x in changed)
        if is_scheduled or any(_has_product(member.nest) for member in members):
            return False
        if any(_has_product(self.unit.nest(x, m.nest.facts)) for m in members for x in m.around if isinstance(x, For)):
            return False
        # What lies in an independent loop, as a ring of rows does, has been made small already.
        shared = (x for member in members for x in member.around if isinstance(x, For) and x.kind != "serial")
        for buffer in self.axes.keys() - local_symbols(shared):
            users = [member for member in members if any(use.buffer is buffer for use in member.shared)]
            reading = [member for member in users if buffer in member.nest.effects.reads]
            is_table = buffer in self.unit.memory.layouts and self.rank(buffer) > 1
            is_kept = not self.is_across or (buffer in self.shrunk and self.has_scan)
            if is_table and is_kept and reading and len(users) > 1:
                return True
            if any(_is_repeated(member) for member in reading) and (len(users) > 1 or is_table):
                return True
        return False

    @cached_property
    def item_bytes(self) -> Expr:
        """How much memory goes with one index of the axis."""
        local, sizes = local_symbols(self.batch.body), dict[Buffer, Expr]()
        for member in self.batch.members:
            for use in member.shared:
                if (axis := member.axis(use)) is not None and use.buffer in self.unit.memory.layouts:
                    shape = self.unit.memory.layouts[use.buffer].shape
                    others = (n for at, n in enumerate(shape) if at != axis and local.isdisjoint(n.free))
                    sizes[use.buffer] = (
                        fold("mul", (cast(n, F64) for n in others), Const(1, F64)) * use.buffer.dtype.itemsize
                    )
        return fold("add", sizes.values(), Const(0, F64)) + 1


def _has_product(nest: LoopNest) -> bool:
    """A product packs one operand for all the rows of the other, which each strip would do again."""
    return bool(nest.product) or any(map(_has_product, nest.children))


def _is_repeated(member: Member) -> bool:
    """Whether a loop around it goes over the same elements each time."""
    moving = {symbol for use in member.shared if member.axis(use) is not None for x in use.indices for symbol in x.free}
    return any(not isinstance(loop, For) or loop.var not in moving for loop in member.around)


def longest_run(
    length: Expr, body: Body, earlier: Body, private: Container[Buffer], budget: int, facts: Facts, unit: Unit
) -> Iterator[Run]:
    """From the first statement on, if that has loops over the axis. It holds no more code than the `budget`."""
    batch, memory, above, found = Batch(length), unit.memory, list[Stmt](), None
    for at, (stmt, held) in enumerate(each(body, facts)):
        if (more := batch_in(stmt, length, held, memory)) is None:
            if not batch.body or isinstance(stmt, Check):
                break
            if not all(commute(other, stmt, facts, memory) for other in batch.body):
                break
            above.append(stmt)
            continue
        batch = batch.plus(more)
        if size(batch.body) > budget:
            break
        if (axes := batch.axes(memory, facts)) is None or not _fails_alike(batch, unit):
            break
        found = batch, axes, at + 1, tuple(above)
    if found:
        batch, axes, count, moved = found
        outside = {symbol for stmt in (*earlier, *moved, *body[count:]) for symbol in free_symbols([stmt])}
        made = [stmt for stmt in (*earlier, *moved) if isinstance(stmt, Allocate) and stmt.buffer not in outside]
        own = {stmt.buffer for stmt in made} | local_symbols(batch.body)
        shrunk = {x: axis for x, axis in axes.items() if axis is not None and x in private and x in own}
        allocations = tuple(stmt for stmt in made if stmt.buffer in shrunk)
        yield Run(batch, axes, count, moved, allocations, shrunk, unit)


def _fails_alike(batch: Batch, unit: Unit) -> bool:
    """Whether the same error would come, with nothing left half done that the caller can see."""
    done = effects(*batch.body)
    if not done.raises:
        return True
    if any(not unit.memory.roots(buffer).isdisjoint(unit.memory.shared) for buffer in done.writes):
        return False
    if any(may_rely_on(one.nest.loop, other.nest.loop) for one, other in permutations(batch.members, 2)):
        return False
    kinds = {stmt.exception for stmt in statements(batch.body) if isinstance(stmt, Check)}
    calls = any(isinstance(stmt, Call) and stmt.may.raises for stmt in statements(batch.body))
    by_members = any(member.nest.effects.raises for member in batch.members)
    return not may_hang(*batch.body) and not (by_members and (calls or len(kinds) > 1))
