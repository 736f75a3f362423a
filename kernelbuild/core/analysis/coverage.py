"""Whether statements write each element of a buffer before they read it, so that what it held before is never seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from kernelbuild.core.analysis.dependence import accesses, local_symbols, reads
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import each, inside
from kernelbuild.core.ir import ONE, ZERO, Allocate, Block, Body, Const, Expr, For, If, Stmt, Store
from kernelbuild.core.ir.walk import bodies, free_symbols, operands, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope

_Box = tuple[tuple[Expr, Expr], ...]
"""For each axis, a first index and the one after the last."""

_MOST_BOXES = 12


def writes_before_reading(body: Body, allocation: Allocate, facts: Facts, border: bool = False) -> bool:
    """With `border`, they may also read the first element along an axis, if they write none of those."""
    written = [use for use in accesses(body) if use.writes and use.buffer is allocation.buffer] if border else []

    def is_spared(axis: int) -> bool:
        return all(x.indices[axis].stable and x.facts(facts).at_most(ONE, x.indices[axis]) for x in written)

    starts = [ONE if border and is_spared(axis) else ZERO for axis in range(len(allocation.shape))]
    return (ONE in starts or not border) and _Coverage(allocation, starts).covers(body, [], facts)


class _Coverage:
    def __init__(self, allocation: Allocate, starts: Sequence[Expr]) -> None:
        self.buffer, self.shape, self.starts = allocation.buffer, allocation.shape, starts

    def covers(self, body: Body, known: list[_Box], facts: Facts) -> bool:
        """Whether all that a block reads lies in the `known` boxes, or has been written by the block."""
        for stmt, held in each(body, facts):
            if self.buffer not in free_symbols([stmt]):
                continue
            if self.buffer in effects(stmt).reads:
                places = [use.indices for use in reads(operands(stmt)) if use.buffer is self.buffer]
                if not all(any(self.holds(box, place, held) for box in known) for place in places):
                    return False
                for inner, within in zip(bodies(stmt), inside(stmt, held), strict=True):
                    earlier = self.swept(stmt, stmt.var, within) if isinstance(stmt, For) else ()
                    if not self.covers(inner, _joined(known, list(earlier), within), within):
                        return False
            known = _joined(known, self.written(stmt, held), held)
        return True

    def holds(self, box: _Box, place: Sequence[Expr], facts: Facts) -> bool:
        """Every access is in range, so an axis that is written whole holds any index."""
        return all(
            (facts.at_most(first, start) or (index.stable and facts.at_most(first, index)))
            and (facts.at_most(extent, end) or (index.stable and facts.at_most(index, end, 1)))
            for (first, end), index, start, extent in zip(box, place, self.starts, self.shape, strict=True)
        )

    def written(self, stmt: Stmt, facts: Facts) -> list[_Box]:
        """What a statement has surely written if it runs to its end."""
        match stmt:
            case _ if self.buffer not in effects(stmt).writes:
                return []
            case Store(_, indices, _, None) if all(index.stable for index in indices):
                return [tuple((index, simplify(index + 1)) for index in indices)]
            case For():
                return list(self.swept(stmt, stmt.stop, inside(stmt, facts)[0]))
            case If():
                one, other = map(self.all_written, bodies(stmt), inside(stmt, facts))
                return [box for box in one if box in other]
            case Block(_, body):
                return self.all_written(tuple(takewhile(lambda inner: not effects(inner).exits, body)), facts)
        return []

    def all_written(self, body: Body, facts: Facts) -> list[_Box]:
        found, local = list[_Box](), local_symbols(body)
        for stmt, held in each(body, facts):
            found = _joined(found, self.written(stmt, held), held)
        return [box for box in found if all(local.isdisjoint(end.free) for ends in box for end in ends)]

    def swept(self, loop: For, stop: Expr, within: Facts) -> Iterator[_Box]:
        """What the iterations before `stop` have written, where each moves on by one along one axis."""
        for box in self.all_written(loop.body, within):
            moving = [axis for axis, ends in enumerate(box) if any(loop.var in end.free for end in ends)]
            if len(moving) != 1:
                continue
            first, end = box[moving[0]]
            step = slope(first, loop.var)
            # A loop that makes no trip must give an empty box, so each trip counts for one element only.
            if isinstance(step, Const) and abs(step.value) == 1 and within.at_most(first, end, 1):
                low, high = (substitute(first, {loop.var: x}) for x in (loop.start, stop))
                low, high = (low, high) if step.value == 1 else (high + 1, low + 1)
                yield (*box[: moving[0]], (simplify(low), simplify(high)), *box[moving[0] + 1 :])


def _joined(known: list[_Box], new: list[_Box], facts: Facts) -> list[_Box]:
    """The boxes of both lists, and those that two make together. The latest come first."""
    for box in new:
        parts = [box]
        for other in known:
            parts += [*_across(parts[-1], other, facts), *_across(other, parts[-1], facts)]
        known = list(dict.fromkeys([*reversed(parts), *known]))[:_MOST_BOXES]
    return known


def _across(low: _Box, high: _Box, facts: Facts) -> list[_Box]:
    """The box from the start of one to the end of another, if they differ along one axis and have no gap there."""
    differing = [axis for axis, (a, b) in enumerate(zip(low, high, strict=True)) if a != b]
    if len(differing) != 1:
        return []
    (first, middle), (second, end) = low[differing[0]], high[differing[0]]
    if not facts.at_most(second, middle) or facts.at_most(end, middle) or facts.at_most(second, first):
        return []
    return [(*low[: differing[0]], (first, end), *low[differing[0] + 1 :])]
