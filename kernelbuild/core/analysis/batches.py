"""Finds an axis along which a run of statements does the same independent work, wherever its loops stand in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from kernelbuild.core.analysis.dependence import Access, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import each, inside
from kernelbuild.core.ir import ZERO, Body, Buffer, Call, Expr, For, If, Let, Stmt, View, While
from kernelbuild.core.ir.walk import bodies, map_bodies, statements


@dataclass(frozen=True)
class Member:
    """An independent loop over the whole axis."""

    nest: LoopNest
    around: tuple[For | While, ...]

    def axis(self, use: Access) -> int | None:
        """The one index of an access that is the loop's variable."""
        found = [axis for axis, index in enumerate(use.indices) if index is self.nest.var]
        return found[0] if len(found) == 1 else None

    @property
    def shared(self) -> list[Access]:
        return [use for use in self.nest.accesses if not self.nest.iterations.private(use.buffer)]


@dataclass
class Batch:
    """Statements, and their loops over an axis. What is left of them without those loops is the `frame`."""

    length: Expr
    body: Body = ()
    frame: Body = ()
    members: list[Member] = field(default_factory=list)

    def plus(self, other: Batch) -> Batch:
        return Batch(self.length, self.body + other.body, self.frame + other.frame, self.members + other.members)

    def axes(self, memory: Memory, facts: Facts) -> dict[Buffer, int | None] | None:
        """The axis of each array that the members write, if any range of it can be run by itself.

        An array that one member alone touches, once, needs none.
        """
        uses: dict[Buffer, list[tuple[Member, Access]]] = {}
        for member in self.members:
            for use in member.shared:
                uses.setdefault(use.buffer, []).append((member, use))
        framed, found = effects(*self.frame), dict[Buffer, int | None]()
        for buffer, own in uses.items():
            if not any(use.writes for _, use in own):
                continue
            first, *others = {member.axis(use) for member, use in own}
            is_alone = all(member is own[0][0] and not member.around for member, _ in own)
            if (others or first is None) and not is_alone:
                return None
            if memory.any_alias([buffer], (uses.keys() - {buffer}) | framed.reads | framed.writes, facts):
                return None
            found[buffer] = None if others else first
        return found


def batch_in(stmt: Stmt, length: Expr, facts: Facts, memory: Memory) -> Batch | None:
    """If the statement has loops over the axis, and the rest of it changes nothing that outlives it."""
    members = list(_members((stmt,), length, facts, memory, ()))
    done = effects(stmt)
    if not members or done.exits or done.host_only or isinstance(stmt, Let) or (done.raises and may_hang(stmt)):
        return None
    loops = {member.nest.var for member in members}

    def without(body: Body) -> Body:
        return tuple(map_bodies(x, without) for x in body if not (isinstance(x, For) and x.var in loops))

    frame = without((stmt,))
    changed = effects(*frame)
    if not changed.writes | changed.assigns <= local_symbols(frame):
        return None
    if any(isinstance(item, View | Call) for item in statements(frame)):
        return None
    # Arguments that fail such a guard are copied, which only the host program can do.
    strides = {x for layout in memory.layouts.values() if layout.buffer in memory.shared for x in layout.strides}
    if any(isinstance(x, If) and x.versioned and not strides.isdisjoint(x.condition.free) for x in statements(frame)):
        return None
    return Batch(length, (stmt,), frame, members)


def _members(
    body: Body, length: Expr, facts: Facts, memory: Memory, around: tuple[For | While, ...]
) -> Iterator[Member]:
    for stmt, held in each(body, facts):
        if not effects(stmt).loops:
            continue
        nest = LoopNest(stmt, held, memory) if isinstance(stmt, For) else None
        if nest and nest.loop.start is ZERO and nest.loop.stop is length and nest.is_independent:
            yield Member(nest, around)
            continue
        deeper = (*around, stmt) if isinstance(stmt, For | While) else around
        for inner, known in zip(bodies(stmt), inside(stmt, held), strict=True):
            yield from _members(inner, length, known, memory, deeper)
