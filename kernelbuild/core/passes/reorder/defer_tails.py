"""Frees a costly loop of the few cheap statements that must run in order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import hides_error
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, rewrite_outermost
from kernelbuild.core.analysis.scratch import starts_by_writing
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    INT,
    ZERO,
    Allocate,
    Block,
    Body,
    Buffer,
    Call,
    Check,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Print,
    Push,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    cast,
    op,
)
from kernelbuild.core.ir.walk import (
    bodies,
    clone,
    exported,
    free_symbols,
    in_order,
    rewrite_statements,
    statements,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.passes.reorder.privatise_on_trial import is_free, kind_of_parts, nth_part
from kernelbuild.core.passes.reorder.subtotals import ordered_cells, with_own_best, with_own_sums
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.schedule.actions import split, trips, why_not_count
from kernelbuild.core.schedule.threads import evenly, may_use_threads
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class DeferTails(BodyPass):
    """Put each iteration's results in arrays, which threads can fill, and then do in order what depends on the last.

    for i in range(0, n):                           for i in range(0, n): t[i] = ...a loop...
        x = ...a loop...                    =>      for i in range(0, n):
        if best < x: best = x; at = i                   if best < t[i]: best = t[i]; at = i

    That also covers results that are appended, sums of Python's ints, whose overflow is checked, and a best value
    that an inner loop looks for.
    """

    owners = (Function,)
    tunable = cpu_only = True

    length: int = 1 << 16
    """The most iterations whose results are kept, unless an array is as long as the loop."""
    parts: int = 32
    """In how many parts a best value is looked for, unless the loop is very long."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body, outer: Facts, depth: int) -> Body:
            def visit(stmt: Stmt, facts: Facts) -> Body | None:
                if facts.general or not effects(stmt).loops:
                    return (stmt,)
                if not isinstance(stmt, For | While):
                    return None
                if not effects(*stmt.body).loops or not effects(stmt).assigns:
                    return (stmt,)
                if isinstance(stmt, For) and not effects(stmt).exits:
                    if stmt.hints.threads == "none" or is_free(stmt, facts, unit):
                        return (stmt,)
                    if deferred := self.freed(stmt, facts, unit):
                        return deferred
                # Deeper loops are likely to be short.
                return (stmt if depth else descend(stmt, facts, lambda inner, held: block(inner, held, 1)),)

            return rewrite_outermost(stmts, outer, visit)

        return block(body, unit.facts, 0) if may_use_threads(unit) else body

    def freed(self, loop: For, facts: Facts, unit: Unit) -> Body | None:
        summed = with_own_sums(loop, unit)
        own = with_own_best(summed, unit)
        deferred = self.defer(own, facts, unit)
        if deferred is None or own is summed or why_not_count(loop, facts) or any(_scratch(loop.body, unit)):
            return deferred
        # A best value seldom changes once it has seen many items, and `skip-quiet-strips` gains by that.
        long_parts = evenly(cast(op("min", work((loop,)) / (100 * Machine.launch_cycles), 1e9), INT))
        wanted = op("max", op("min", long_parts, Machine.most_parts), self.parts)
        part, parts = unit.names.var("part"), op("max", op("min", trips(loop), wanted), 1)
        parted = For(part, ZERO, parts, (nth_part(loop, parts, part),), kind_of_parts(loop, facts, unit), at=loop.at)
        return self.defer(with_own_best(with_own_sums(parted, unit), unit), facts, unit) or deferred

    def defer(self, loop: For, facts: Facts, unit: Unit) -> Body | None:
        names, at = unit.names, loop.at
        tied = ordered_cells(loop, unit)
        if not tied or facts.interval(trips(loop))[1] < 16:
            return None
        if why_not_count(loop, facts) and not facts.at_most(ZERO, loop.start):
            return None
        parts = _Parts(set(tied))
        head, tail = parts.settled(loop.body)
        if not effects(*head).loops or any(effects(x).loops and isinstance(x, For | While | Block) for x in tail):
            return None
        passed = free_symbols(tail) & local_symbols(head)
        if any(not isinstance(x, Var) or x.role == "cell" for x in passed) or not _may_wait(tail, head, facts, unit):
            return None
        if not is_free(replace(loop, body=(*_scratch(head, unit), *head)), facts, unit):
            return None
        length = polynomial(loop.stop - loop.start)
        is_modest = length.degree <= 1 and all(isinstance(x, Var) and x.role == "size" for x in length.atoms)
        is_modest |= facts.interval(trips(loop))[1] <= self.length
        count = (trips(loop) - 1) // self.length + 1
        tiles = None if is_modest else replace(split(loop, self.length, names), kind="serial", stop=count)
        inner = tiles.body[0] if tiles else loop
        assert isinstance(inner, For)
        parts.arrays = {x: names.buffer(x.name, x.dtype) for x in in_order(passed)}
        parts.place = (facts.simplify(loop.var - inner.start),)
        head, tail = parts.settled(loop.body)
        both = (replace(inner, body=head), *clone([For(loop.var, inner.start, inner.stop, tail, at=at)], names))
        room = facts.simplify(op("min", trips(loop), self.length)) if tiles else trips(loop)
        unit.remark(at, "what depends on earlier iterations is done afterwards, in order")
        allocations = (Allocate(buffer, (room,), at=at) for buffer in parts.arrays.values())
        return (*allocations, *((replace(tiles, body=both),) if tiles else both))


def _scratch(head: Body, unit: Unit) -> Iterator[Stmt]:
    """The lists of which `privatise-on-trial` may give each iteration its own."""
    used = effects(*head).writes & effects(*head).reads & free_symbols(head)
    for buffer, shape in temporaries(unit.owner.body).items():
        if buffer in used and starts_by_writing(buffer, head):
            yield Allocate(buffer, shape)


def _may_wait(tail: Body, head: Body, facts: Facts, unit: Unit) -> bool:
    """Whether later heads may run before a tail."""
    first, later, memory = effects(*head), effects(*tail), unit.memory
    if memory.any_alias(first.writes, later.reads | later.writes, facts):
        return False
    if memory.any_alias(later.writes, first.reads, facts) or not first.assigns.isdisjoint(free_symbols(tail)):
        return False
    shown = any(isinstance(stmt, Print | Push | Call) for stmt in statements(tail))
    if first.raises and (shown or any(not memory.roots(x).isdisjoint(memory.shared) for x in later.writes)):
        return False

    def as_in_python(body: Body) -> Block:
        """Nothing says which comes first of an error that Python raises and one that it does not."""
        return Block("", rewrite_statements(body, lambda x: () if isinstance(x, Check) and x.caught_as == () else (x,)))

    return not hides_error(as_in_python(tail), as_in_python(head))


@dataclass
class _Parts:
    """Parts a body in a head, and a tail that has all that depends on the `tied` symbols."""

    tied: set[Symbol]
    arrays: dict[Symbol, Buffer] = field(default_factory=dict)
    """Where the head leaves each variable for the tail."""
    place: tuple[Expr, ...] = ()
    checked: bool = False
    """Whether the tail has a check by now, on which any later statement may rely."""

    def settled(self, body: Body) -> tuple[Body, Body]:
        while True:
            count, self.checked = len(self.tied), False
            parts = self.block(body)
            if len(self.tied) == count:
                return parts

    def block(self, body: Body) -> tuple[Body, Body]:
        head, tail = list[Stmt](), list[Stmt]()
        for stmt in body:
            done = effects(stmt)
            if not self.checked and self.tied.isdisjoint({*free_symbols([stmt]), *exported(stmt)}):
                head.append(stmt)
                for var in exported(stmt):
                    if isinstance(var, Var) and var in self.arrays:
                        head.append(Store(self.arrays[var], self.place, var, at=stmt.at))
                        tail.append(Let(var, Load(self.arrays[var], self.place), at=stmt.at))
            elif isinstance(stmt, If) and not self.checked and stmt.condition.stable and self.is_head(stmt.condition):
                sides = []
                for side in bodies(stmt):
                    self.checked = False
                    sides.append(self.block(side))
                self.checked = effects(*sides[0][1], *sides[1][1]).raises
                head.append(replace(stmt, then=sides[0][0], otherwise=sides[1][0]))
                tail.append(replace(stmt, then=sides[0][1], otherwise=sides[1][1]))
            else:
                tail.append(stmt)
                self.tied |= {*exported(stmt), *done.assigns, *done.writes}
                self.checked |= done.raises
        return tuple(head), tuple(tail)

    def is_head(self, expr: Expr) -> bool:
        return self.tied.isdisjoint(expr.free)
