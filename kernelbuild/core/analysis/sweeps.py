"""Sees the steps of a time loop as sweeps along an axis, and finds how far apart their dependences lie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest, pieces
from kernelbuild.core.ir import ZERO, Allocate, Body, Buffer, Expr, For, Let, Stmt, Symbol, fold, op
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.walk import exported, free_symbols, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial


@dataclass(frozen=True)
class Sweep:
    """A loop along the axis, or a boundary statement, which is a sweep over one position."""

    body: Body
    """What is done at each position."""
    loop: For | None
    origin: Expr
    """The position is this, plus the loop's variable."""
    hull: tuple[Expr, Expr]
    """The positions that it visits in any step."""
    uses: frozenset[tuple[Buffer, int, bool]]
    """For each access to what the steps write: its index less the position, and whether it writes."""
    facts: Facts
    owner: int
    """Which of the blocks that were searched it lies in."""

    def reach(self, other: Sweep) -> int | None:
        """The furthest apart that two positions are at which the sweeps touch one element."""
        gaps = (abs(a - b) for x, a, writes in self.uses for y, b, too in other.uses if x is y and (writes or too))
        return max(gaps, default=None)


@dataclass(frozen=True)
class Axis:
    """The sweeps of one step in their order, and how far each must stay behind the front for them to run together."""

    sweeps: tuple[Sweep, ...]
    lags: tuple[int, ...]
    skew: int
    """The lag of a whole step."""
    places: dict[Buffer, int]
    """Which of each array's axes this is."""

    @property
    def low(self) -> Expr:
        return simplify(fold("min", dict.fromkeys(sweep.hull[0] for sweep in self.sweeps), ZERO))

    @property
    def high(self) -> Expr:
        return simplify(fold("max", dict.fromkeys(sweep.hull[1] for sweep in self.sweeps), ZERO))

    @property
    def length(self) -> Expr:
        return op("max", self.high - self.low, 0)

    @property
    def reach(self) -> int:
        return max(a.reach(b) or 0 for a in self.sweeps for b in self.sweeps)

    def behind(self, steps: Expr) -> Expr:
        """The most that any sweep lags by in some steps."""
        return (steps - 1) * self.skew + max(self.lags)


@dataclass(frozen=True)
class TimeSteps:
    allocations: Body
    """The temporaries of a step, which could as well serve for all."""
    rows: Axis
    columns: Axis | None


def time_steps(nest: LoopNest) -> TimeSteps | str:
    """The sweeps over rows that a step consists of, and those over columns in them; or the reason that it does not."""
    done, body = nest.effects, nest.loop.body
    if done.raises or done.exits or done.host_only:
        return "it may raise or end early, or it prints or rebinds an array"
    if carried := done.assigns & free_symbols([nest.loop]):
        return f"each step needs the previous one's `{stem(min(cell.name for cell in carried))}`"
    own = [stmt for stmt in body if isinstance(stmt, Allocate)]
    own = [stmt for stmt in own if nest.varying.isdisjoint(free_symbols([stmt]) - {stmt.buffer})]
    private = nest.varying - {stmt.buffer for stmt in own}
    used = {buffer for buffer in done.reads | done.writes if not nest.memory.roots(buffer) <= private}
    written = used & done.writes
    if used & private or any(nest.memory.any_alias([one], written - {one}, nest.facts) for one in used):
        return "an array that it writes may overlap another"
    search = _Search(nest, frozenset(written))
    rows = search.axis([(tuple(stmt for stmt in body if stmt not in own), nest.inside)], {})
    if isinstance(rows, str):
        return rows
    columns = search.axis([(sweep.body, sweep.facts) for sweep in rows.sweeps], rows.places)
    return TimeSteps(tuple(own), rows, None if isinstance(columns, str) else columns)


@dataclass(frozen=True)
class _Search:
    time: LoopNest
    written: frozenset[Buffer]

    def axis(self, blocks: Sequence[tuple[Body, Facts]], taken: dict[Buffer, int]) -> Axis | str:
        members = [(part, facts, at) for at, (body, facts) in enumerate(blocks) for part in self.members(body, facts)]
        places: dict[Buffer, int] = {}
        # The deepest nests are the interior, and tell which axis is meant.
        loops = [part[0] for part, _, _ in members if len(part) == 1 and isinstance(part[0], For)]
        deepest = max(map(_depth, loops), default=0)
        for loop in (loop for loop in loops if _depth(loop) == deepest):
            for use in self.uses(loop.body):
                along = (at for at, index in enumerate(use.indices) if _gap(index, loop.var) is not None)
                if (place := next(along, None)) is not None and place != taken.get(use.buffer):
                    places.setdefault(use.buffer, place)
        users = Counter(buffer for part, _, _ in members for buffer in {use.buffer for use in self.uses(part)})
        sweeps = []
        for part, facts, at in members:
            found = self.loop(part, facts, at, places, not taken) or self.boundary(part, facts, at, places, users)
            if found is None:
                return "not all that a step reads lies a fixed distance from what it writes"
            sweeps.append(found)
        if not any(sweep.loop for sweep in sweeps):
            return "its steps hold no loop over an array"
        return Axis(tuple(sweeps), *_lags(sweeps), places)

    def uses(self, body: Body) -> list[Access]:
        return [use for use in accesses(body) if use.buffer in self.written]

    def members(self, body: Body, facts: Facts) -> Iterator[Body]:
        """The least pieces of a block. Each gets its own copy of what is named but no step can change."""
        named, others, made = list[Let](), list[Stmt](), set[Symbol]()
        for stmt in body:
            if isinstance(stmt, Let) and self.is_fixed(stmt) and made.isdisjoint(stmt.value.free):
                named.append(stmt)
            else:
                others.append(stmt)
                made.update(exported(stmt))
        for piece in pieces(tuple(others)):
            needed = list[Let]()
            for read in reversed(named):
                if read.var in free_symbols((*needed, *piece)):
                    needed.insert(0, read)
            loop = piece[0]
            if len(piece) > 1 or not isinstance(loop, For) or not self.time.hull(loop):
                yield (*needed, *piece)
                continue
            nest = LoopNest(loop, facts, self.time.memory)
            for part in nest.parts if nest.is_innermost else [nest]:
                yield (replace(part.loop, body=(*needed, *part.loop.body)),)

    def is_fixed(self, stmt: Let) -> bool:
        cells = any(symbol.role == "cell" for symbol in (stmt.var, *stmt.value.free))
        return not cells and self.written.isdisjoint(effects(stmt).reads)

    def loop(self, part: Body, facts: Facts, owner: int, places: dict[Buffer, int], apart: bool) -> Sweep | None:
        """With `apart`, its iterations must be free to run in any order."""
        if len(part) > 1 or not isinstance(loop := part[0], For):
            return None
        found = set[tuple[Buffer, int, bool]]()
        for use in self.uses(loop.body):
            if use.buffer not in places or (gap := _gap(use.indices[places[use.buffer]], loop.var)) is None:
                return None
            found.add((use.buffer, gap, use.writes))
        nest, hull = LoopNest(loop, facts, self.time.memory), self.time.hull(loop)
        if not found or hull is None or not nest.is_bounded or (apart and not nest.is_independent):
            return None
        origin = min((gap for _, gap, writes in found if writes), default=0)
        uses = frozenset((buffer, gap - origin, writes) for buffer, gap, writes in found)
        return Sweep(loop.body, loop, ZERO + origin, (hull[0] + origin, hull[1] + origin), uses, nest.inside, owner)

    def boundary(
        self, part: Body, facts: Facts, owner: int, places: dict[Buffer, int], users: Counter[Buffer]
    ) -> Sweep | None:
        """Its steps run in order, so it may do as it likes with an array that nothing else touches."""
        shared = [use for use in self.uses(part) if use.buffer in places or users[use.buffer] > 1]
        if any(use.buffer not in places for use in shared):
            return None
        origin: Expr = ZERO
        if shared:
            first = max(shared, key=lambda use: use.writes)
            origin, layout = first.indices[places[first.buffer]], self.time.memory.layouts.get(first.buffer)
            if not (layout and origin.stable and self.time.varying.isdisjoint(origin.free)):
                return None
            # The front crosses every position up to this one, even if a branch never lets it be touched.
            if not (facts.at_most(ZERO, origin, -1) and facts.at_most(origin, layout.shape[places[first.buffer]])):
                return None
        gaps = [_gap(use.indices[places[use.buffer]], origin) for use in shared]
        uses = {(use.buffer, gap, use.writes) for use, gap in zip(shared, gaps, strict=True) if gap is not None}
        return None if None in gaps else Sweep(part, None, origin, (origin, origin + 1), frozenset(uses), facts, owner)


def _gap(index: Expr, position: Expr) -> int | None:
    return (polynomial(index) - polynomial(position)).constant if index.stable else None


def _depth(loop: For) -> int:
    return 1 + max((_depth(inner) for inner in statements(loop.body) if isinstance(inner, For)), default=0)


def _lags(sweeps: Sequence[Sweep]) -> tuple[tuple[int, ...], int]:
    """Each sweep must lag by its reach behind any that comes before it, in this step or in the last."""
    gaps = {(a, b): gap for a, x in enumerate(sweeps) for b, y in enumerate(sweeps) if (gap := x.reach(y)) is not None}
    lags = list[int]()
    for own in range(len(sweeps)):
        lags.append(max((lags[other] + gaps[other, own] for other in range(own) if (other, own) in gaps), default=0))
    return tuple(lags), max((lags[a] + gap - lags[b] for (a, b), gap in gaps.items()), default=0)
