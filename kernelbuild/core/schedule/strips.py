"""Runs a chain of passes over a batch, or a loop of them, on one strip of the batch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from kernelbuild.core.analysis.batches import Batch, Member, batch_in
from kernelbuild.core.analysis.cost import size, work
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang, may_rely_on
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.reordering import commute
from kernelbuild.core.analysis.scopes import after, descend, each
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import (
    F64,
    INT,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Call,
    Check,
    Const,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Stmt,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import (
    clone,
    free_symbols,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substituter,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.row_fusion import FuseScans
from kernelbuild.core.schedule.threads import may_use_threads

Shape = tuple[Expr, ...]

_ACROSS = 16
"""A strip of columns is a multiple of this many wide, so that it is whole vectors and cache lines."""
_PAGE = 1024
"""Narrower strips of a tall array than this would defeat the processor's prefetching."""


@dataclass(frozen=True)
class StripBatches(BodyPass):
    """Take each strip of an axis through all the statements, where no element of it ever needs another.

    t = allocate(f64, [m, n])                           for strip in independent(0, strips):
    for step in range(0, steps):                            t = allocate(f64, [m, width])
        for k in range(0, m):                   =>          for step in range(0, steps):
            for i in range(0, n): t[k, i] = ...                 for k in range(0, m):
        for i in range(0, n): ... t[0, i] ...                       for i in the strip: ...

    The temporaries then stay in the cache, and threads are started once. A batch that is too small to share out, or
    whose single items overflow the cache, runs as it was.
    """

    owners = (Function,)
    tunable = cpu_only = True

    least: int = 16
    """The shortest axis that is cut in strips."""
    kilobytes: int = 4096
    """The most memory that the narrowest strip may touch."""
    budget: int = 1500
    """The most code that may be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            if facts.general or not effects(*stmts).loops:
                return stmts
            result, rest = list[Stmt](), stmts
            while rest:
                run = self.best(rest, (*result,), private, facts, unit)
                if run is None:
                    result.append(descend(rest[0], facts, block))
                    facts, rest = after(rest[0], facts), rest[1:]
                    continue
                result = [stmt for stmt in result if not run.owns(stmt)]
                result += [*(stmt for stmt in run.above if not run.owns(stmt)), self.stripped(run, unit)]
                rest = rest[run.count :]
            return tuple(result)

        return block(body, unit.facts)

    def best(self, body: Body, earlier: Body, private: dict[Buffer, Shape], facts: Facts, unit: Unit) -> _Run | None:
        """The longest run from the first statement that gains, and of those the one along the outermost axis."""
        local = local_symbols(body[:1])
        loops = (stmt for stmt in statements(body[:1]) if isinstance(stmt, For) and stmt.start is ZERO)
        lengths = dict.fromkeys(loop.stop for loop in loops if local.isdisjoint(loop.stop.free))
        runs = (
            run
            for length in lengths
            if facts.interval(length)[1] >= self.least
            for run in _longest(length, body, earlier, private, facts, unit)
            if size(run.batch.body) <= self.budget and run.gains
        )
        return max(runs, key=lambda run: (len(run.batch.body), not run.is_across), default=None)

    def stripped(self, run: _Run, unit: Unit) -> Stmt:
        batch, at = run.batch, run.batch.members[-1].nest.at
        strip, width = unit.names.var("strip"), _width(run, unit.machine)
        first, loops = strip * width, {member.nest.var for member in batch.members}

        def narrowed(stmt: Stmt) -> Body:
            if isinstance(stmt, For) and stmt.var in loops:
                hints = Hints(vectors=2) if run.turned & effects(stmt).writes else stmt.hints
                body = rewrite_expressions(stmt.body, substituter({stmt.var: first + stmt.var}))
                stop = op("min", batch.length - first, width)
                return (replace(stmt, stop=stop, body=body, kind="independent", hints=hints),)
            if isinstance(stmt, Allocate) and stmt.buffer in run.shrunk:
                return (replace(stmt, shape=run.with_axis(stmt.buffer, stmt.shape, width)),)
            return (stmt,)

        def place(buffer: Buffer, indices: Shape) -> Load:
            return Load(buffer, run.with_axis(buffer, indices, simplify(indices[run.shrunk[buffer]] - first)))

        steps = redirect(rewrite_statements((*run.allocations, *batch.body), narrowed), run.shrunk, place)
        hints = Hints(threads="dynamic" if may_use_threads(unit) else None)
        if run.is_across and (scans := unit.context.chosen(FuseScans())):
            hints = hints.planning(scans.name, 1)
        count = (batch.length + width - 1) // width
        strips = For(strip, ZERO, count, clone(steps, unit.names), "independent", hints=hints, at=at)
        for member in batch.members:
            unit.remark(member.nest.at, "runs a strip at a time, with the loops before and after it")
        return If(simplify(self.pays(run)), (strips,), (*run.allocations, *batch.body), at=at)

    def pays(self, run: _Run) -> Expr:
        """This asks nothing of the machine, as the two forms may add in different orders."""
        batch, narrowest = run.batch, run.item_bytes * run.grain
        # The other form would have no threads for a running total, however many cores there are.
        enough = batch.length >= run.grain * (2 if run.is_across and run.has_scan else self.least)
        enough &= True if run.is_across else narrowest <= self.kilobytes << 10
        # Each strip does again what lies around the members.
        strips = cast(batch.length, F64) * run.item_bytes / op("max", narrowest, 64 << 10)
        return enough & (work(batch.frame) * strips * 4 <= work(batch.body)) if effects(*batch.frame).writes else enough


def _width(run: _Run, machine: Machine) -> Expr:
    """As wide as fits the cache, and then so much less that each core gets as many strips."""
    grains, cores = (run.batch.length + (run.grain - 1)) // run.grain, machine.cores
    fitting = cast(op("min", cast(machine.level2_bytes, F64) / (run.item_bytes * (2 * run.grain)), 1 << 20), INT)
    most = op("min", op("max", fitting, _PAGE // run.grain if run.is_across else 1), 1 << 20)
    count = ((grains - 1) // (most * cores) + 1) * cores
    return op("max", op("min", (grains - 1) // count + 1, 1 << 20), 1) * run.grain


@dataclass(frozen=True)
class _Run:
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
        is_scheduled = any(isinstance(x, For) and x.hints != NO_HINTS for x in statements(self.batch.body))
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
            if (
                is_table
                and reading
                and len(users) > 1
                and (not self.is_across or (buffer in self.shrunk and self.has_scan))
            ):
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


def _longest(
    length: Expr, body: Body, earlier: Body, private: dict[Buffer, Shape], facts: Facts, unit: Unit
) -> Iterator[_Run]:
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
        yield _Run(batch, axes, count, moved, allocations, shrunk, unit)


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
