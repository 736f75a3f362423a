"""Decides whether a loop is worth vectorising, with how many lanes, and in how many copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from kernelbuild.core.analysis.accumulators import carriers
from kernelbuild.core.analysis.cost import node_cost
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import each, inside, is_unusual_exit
from kernelbuild.core.ir import (
    BOOL,
    F32,
    F64,
    ONE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    For,
    If,
    Load,
    Op,
    Prefetch,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    op,
)
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import bodies, defined, nodes, operands, statements, substitute
from kernelbuild.core.library import vector_math
from kernelbuild.core.machine import Machine
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import is_ring
from kernelbuild.core.schedule.lanes import Lanes, lane_step, lanes_of
from kernelbuild.core.transform import Unit

_TALL = 16
_INNER_TRIPS = 8
"""How much more a statement counts for each loop that it lies in."""


@dataclass(frozen=True)
class VectorPlan:
    loop: For
    form: Lanes
    lanes: int
    copies: int
    """How many vectors an iteration works on, to hide the latency of what it carries."""
    steps: frozenset[Expr | None] = frozenset()
    """How far apart the lanes are, for each access in its innermost loops."""
    masked_tail: bool = False
    """Whether what is left over is one more vector, with some lanes idle, and not a scalar loop."""

    def beats(self, inner: VectorPlan) -> bool:
        """Whether it is better than a plan for a loop inside it that only reduces."""
        dense = {ZERO, ONE}
        apart = self.form.totals.keys().isdisjoint(inner.form.totals)
        return apart and self.steps <= dense and (ONE in self.steps or not inner.steps <= dense)


def first_address(buffer: Buffer, offset: Expr, loop: For) -> Expr:
    """Where an access lies in a loop's first iteration, counted in elements."""
    return op("address", buffer) // buffer.dtype.itemsize + substitute(offset, {loop.var: loop.start})


def vector_loops(unit: Unit) -> dict[Var, VectorPlan | str]:
    """The choice for a whole body. Several passes need it, so ask `Unit.analysis` for it."""
    return choose_vector_loops(unit.owner.body, unit, unit.facts)


def stays_scalar(nest: LoopNest, unit: Unit) -> bool:
    """Whether neither a loop, nor one around it, is to be vectorised."""
    return not isinstance(unit.analysis(vector_loops).get(nest.var), VectorPlan) and not lies_in_lanes(nest, unit)


def lies_in_lanes(nest: LoopNest, unit: Unit) -> bool:
    """Whether a loop around it is to be vectorised."""
    plans = (plan for plan in unit.analysis(vector_loops).values() if isinstance(plan, VectorPlan))
    return any(nest.var in local_symbols(plan.loop.body) for plan in plans)


def choose_vector_loops(body: Body, unit: Unit, known: Facts) -> dict[Var, VectorPlan | str]:
    """By the variable of each loop that was considered: its plan, or the reason that it has none.

    The innermost loop that allows it is chosen, unless that only reduces and the loop around it is as dense. Then each
    lane has a total of its own, and the inner loop may be as short as it likes. An outer loop is also chosen where the
    deepest loop in it would stay scalar, such as a recurrence between loops that fill and copy.
    """

    def choose(block: Body, outer: Facts) -> dict[Var, VectorPlan | str]:
        found: dict[Var, VectorPlan | str] = {}
        for stmt, facts in each(block, outer) if not outer.general else ():
            inner: dict[Var, VectorPlan | str] = {}
            for part, held in zip(bodies(stmt), inside(stmt, facts), strict=True):
                inner |= choose(part, held)
            plans = [plan for plan in inner.values() if isinstance(plan, VectorPlan)]
            if isinstance(stmt, For) and (plan := _rival(unit.nest(stmt, facts), plans, unit)):
                inner = {stmt.var: plan} if isinstance(plan, VectorPlan) else inner | {stmt.var: plan}
            found |= inner
        return found

    wanted = (
        unit.instruction_set.vector_bits and unit.context.options.optimize and unit.context.options.cpu.vectorize.enable
    )
    return choose(body, known) if wanted else {}


def _rival(nest: LoopNest, plans: list[VectorPlan], unit: Unit) -> VectorPlan | str | None:
    """A plan that is to replace those of the loops inside a nest; or, if they have none, the reason for having none."""
    loop = nest.loop
    if not plans or loop.hints.vectors:
        plan = _plan(nest, (), unit)
        return None if plans and isinstance(plan, str) else plan
    if any(plan.loop.hints.vectors for plan in plans):
        return None
    if loop.kind == "vector" or all(plan.form.totals and not effects(plan.loop).writes for plan in plans):
        plan = _plan(nest, (), unit)
        if isinstance(plan, VectorPlan) and all(map(plan.beats, plans)):
            return plan
    covered = {id(stmt) for plan in plans for stmt in statements([plan.loop])}
    # A `while` loop behind a test of data, as in keeping the best few, seldom runs.
    branches = (x for x in statements(loop.body) if isinstance(x, If) and not x.versioned and _tests_data(x, loop))
    rare = {id(stmt) for stmt in statements(branches) if isinstance(stmt, While)}
    found = ((stmt, depth) for stmt, depth in _with_depths(loop.body) if isinstance(stmt, For | While))
    loops = [(depth, id(stmt) in covered) for stmt, depth in found if id(stmt) not in rare]
    if (max(loops)[0], False) not in loops or any(plan.loop.kind == "vector" for plan in plans):
        return None
    plan = _plan(nest, plans, unit)
    return plan if isinstance(plan, VectorPlan) else None


def _tests_data(branch: If, loop: For) -> bool:
    own = local_symbols(loop.body)
    return any(symbol.dtype.is_float and symbol in own for symbol in branch.condition.free)


def _with_depths(body: Body, depth: int = 0) -> Iterator[tuple[Stmt, int]]:
    """The statements of the fast paths, each with the number of loops around it."""
    for stmt in body:
        yield stmt, depth
        for inner in bodies(stmt)[: 1 if isinstance(stmt, If) and stmt.versioned else 2]:
            yield from _with_depths(inner, depth + isinstance(stmt, For | While))


def _plan(nest: LoopNest, rivals: Sequence[VectorPlan], unit: Unit) -> VectorPlan | str:
    """A plan, or the reason that there is none. It must be quicker than the loop is with the `rivals` inside it."""
    loop, facts, machine, wanted = nest.loop, nest.facts, unit.machine, nest.loop.hints.vectors
    form = "the schedule says so" if wanted == 0 else lanes_of(nest)
    if isinstance(form, str):
        return form
    totals, tally = form.totals, _Tally(loop, form, rivals, unit)
    lanes = tally.lanes(machine)
    trips = simplify(loop.stop - loop.start)
    if loop.kind == "vector" and isinstance(trips, Const):
        lanes = min(lanes, trips.value)
        return VectorPlan(loop, form, lanes, trips.value // lanes)
    if chosen := unit.context.options.cpu.vectorize.lanes:
        lanes, wanted = min(lanes, chosen), wanted or min(max(chosen // lanes, 1), 8)
    if facts.interval(trips)[1] < lanes:
        return "it is shorter than a vector"
    if not wanted and _shuffles(form, tally):
        return "its iterations move the items of their own lists about, each in its own way"
    # A lone sum waits for each addition, unless it waits for scattered loads anyway.
    carried = 3 if any(cell.dtype.is_float for cell in totals) and not tally.gathers else 0
    # A search waits for each load before it knows the next, and lanes wait together.
    if tally.gathers and any(map(_is_search, statements(loop.body))):
        carried += 8
    # Lanes that have ended their walks through memory still pay for each step of the others.
    waste = 4 if any(_is_walk(stmt, tally) for stmt in statements(form.body)) else 1
    if not wanted and waste * tally.as_vectors(lanes) > 0.85 * lanes * (tally.as_it_is + carried * tally.weight):
        return "it would be no faster, as it works on scattered elements or has operations that vectors lack"
    copies = 1 << ((wanted or _copies(nest, form, tally, lanes, machine)).bit_length() - 1)
    return VectorPlan(loop, form, lanes, copies, tally.steps, _masks_tail(nest, form, tally, lanes, unit))


def _copies(nest: LoopNest, form: Lanes, tally: _Tally, lanes: int, machine: Machine) -> int:
    """How many vectors an iteration should work on."""
    # SSE2 serves only old processors, and is not worth the time that copies take to compile.
    is_tuned = machine.vector_bits >= 256 or machine.is_narrow
    if form.scratch:
        return 1
    if not nest.is_innermost:
        return _copies_of_nest(form, tally, machine, is_tuned)
    light = _fewer_beyond(tally.scalar, 12, 24)
    # A long chain of arithmetic fills the processor's queue before the next iteration's is reached.
    touched = len(accesses(nest.loop.body))
    is_long = tally.scalar >= max(30, 12 * touched) or (tally.is_tall and tally.scalar >= 8 * touched)
    chained = is_tuned and is_long and not tally.by_lane and tally.scalar < 200
    # Four vectors of f32 are so many elements that much of a row would be left over.
    for_chains = 4 if lanes * 64 == machine.vector_bits else _fewer_beyond(lanes, 8, 16)
    if form.totals:
        for_sums = 2 * light if machine.is_narrow else light
        wanted = for_chains if chained and tally.is_tall else for_sums
        return min(wanted, max(machine.registers // 2 // len(form.totals), 1))
    if chained:
        return for_chains
    # Counting and prefetching would be much of a loop on one short vector, and flags are stored many at a time.
    stored = {use.buffer.dtype for use in accesses(nest.loop.body) if use.writes}
    is_small = machine.is_narrow or (machine.vector_bits == 256 and stored == {BOOL} and lanes < 32)
    return light if is_small and not tally.by_lane else 1


def _fewer_beyond(size: float, two: int, one: int) -> int:
    """Four copies, or fewer from these sizes on."""
    if size < two:
        return 4
    return 2 if size < one else 1


def _copies_of_nest(form: Lanes, tally: _Tally, machine: Machine, is_tuned: bool) -> int:
    """An inner loop waits for what it carries, so as many copies help as the registers have room for."""
    wanted = 4 * (sum(symbol.role == "cell" for symbol in form.varying) + 1)
    # What lies outside the deepest loops only costs time to compile.
    light = tally.scalar < 60 or (tally.hot < 24 and tally.scalar < 400 and is_tuned)
    if light:
        return 4 if tally.scalar < 12 or wanted <= machine.registers // 2 else 2
    # A long step is mostly one chain too, as in an integrator, and the next step cannot start before it ends.
    # Waiting for it costs more than keeping some of the copies' variables in memory does.
    if is_tuned and tally.scalar < 200 and not tally.gathers and wanted <= 64:
        return 4 if tally.scalar < 120 else 2
    return 1


def _is_search(stmt: Stmt) -> bool:
    """Whether it is a `while` loop in which what is read decides where to read next."""
    if not isinstance(stmt, While):
        return False
    loop, uses = For(Var("trip"), ZERO, ONE, stmt.body), accesses(stmt.body)
    follows = set[Symbol]().union(*(carriers(loop, use.buffer) for use in uses))
    for branch in statements(stmt.body):
        if isinstance(branch, If) and not follows.isdisjoint(branch.condition.free) and not effects(branch).exits:
            follows = follows.union(*(carriers(loop, cell) for cell in effects(branch).assigns))
    return any(not follows.isdisjoint(index.free) for use in uses for index in use.indices)


def _is_walk(stmt: Stmt, tally: _Tally) -> bool:
    uses = accesses(stmt.body) if isinstance(stmt, While) and not _is_search(stmt) else ()
    return any(tally.step(Load(use.buffer, use.indices)) is None for use in uses)


def _shuffles(form: Lanes, tally: _Tally) -> bool:
    """Whether a `while` loop works on a list of the iteration's own. Lanes would wait for each other and for memory."""
    uses = accesses(stmt for stmt in statements(form.body) if isinstance(stmt, While))
    return any(form.owns(use.buffer) and tally.step(Load(use.buffer, use.indices)) is None for use in uses)


def _masks_tail(nest: LoopNest, form: Lanes, tally: _Tally, lanes: int, unit: Unit) -> bool:
    """A few cheap scalar iterations cost less than a masked vector does."""
    if lanes < 4 or nest.loop.hints.short:
        return False
    least = unit.instruction_set.masked_bits
    shared = [use for use in accesses(form.body) if not form.owns(use.buffer)]
    dense = all(tally.step(Load(use.buffer, use.indices)) in (ZERO, ONE) for use in shared)
    quick = bool(least) and dense and all(use.buffer.dtype.bits >= least for use in shared)
    branches = any(isinstance(stmt, If) and effects(stmt).writes for stmt in form.body)
    return bool(form.scratch) or (quick and (tally.scalar * lanes >= 128 or branches or not nest.is_innermost))


class _Tally:
    """An iteration's cost as scalar code, and as vector code that is part shared and part for each lane.

    `as_it_is` and `as_vectors` weight the inner loops. `scalar` counts everything once, and `hot` the deepest loops.
    """

    def __init__(self, loop: For, form: Lanes, rivals: Sequence[VectorPlan], unit: Unit) -> None:
        self.loop, self.form, self.varying, self.unit = loop, form, form.varying, unit
        self.scalar, self.as_it_is, self.shared, self.each = 1.0, 1.0, 1.0, 0.0
        self.gathers = self.by_lane = False
        """Whether it has scattered accesses, and whether anything but scattered loads is done lane by lane."""
        self.is_tall = False
        """Whether it has a function such as `exp`, or as long a chain of operations."""
        self.gathered = 0.0
        self.data: dict[int, list[Expr]] = defaultdict(list)
        """The values that differ from lane to lane, by the depth of their statements."""
        self.seen: set[Expr] = set()
        self.by_depth: dict[int, float] = defaultdict(float)
        self.levels: dict[Symbol, int] = {}
        """How many inner loops lie around the definition of each symbol."""
        widths = {id(stmt): plan.lanes for plan in rivals for stmt in statements([plan.loop])}
        deepest = 0
        for stmt, self.depth in _with_depths(form.body):
            self.width = widths.get(id(stmt), 1)
            self.statement(stmt)
            self.levels.update(dict.fromkeys(defined(stmt), self.depth + isinstance(stmt, For)))
            deepest = max(deepest, self.depth)
        self.weight, self.hot = float(_INNER_TRIPS**deepest), self.by_depth[deepest] + 1
        loops = statements([replace(loop, body=form.body)])
        innermost = [stmt for stmt in loops if isinstance(stmt, For) and not effects(*stmt.body).loops]
        self.steps = frozenset(self.step(Load(use.buffer, use.indices)) for use in accesses(innermost))

    def lanes(self, machine: Machine) -> int:
        """A value that is computed two loops outside the deepest may take two registers."""
        everywhere = machine.lanes(chain.from_iterable(self.data.values()))
        deepest = max(self.data, default=0)
        hot = chain.from_iterable(values for depth, values in self.data.items() if depth > deepest - 2)
        return min(machine.lanes(hot), 2 * everywhere)

    def as_vectors(self, lanes: int) -> float:
        # In an outer loop that is otherwise dense, each lane has a chain of its own, which hides the gathers' time.
        loops = {type(stmt) for stmt in statements(self.form.body) if isinstance(stmt, For | While)}
        return self.shared + (self.each + self.gathered * (3 if loops == {For} and not self.by_lane else 8)) * lanes

    def charge(self, scalar: float, shared: float, each: float = 0, node: Expr | None = None) -> None:
        """A stable `node` is computed outside the loops that it does not depend on."""
        depth = self.level(node) if node is not None and node.stable else self.depth
        weight = _INNER_TRIPS**depth
        if node is None or not self.varying.isdisjoint(node.free):
            self.scalar += scalar
            self.by_depth[depth] += scalar
        self.as_it_is += scalar * weight / self.width
        self.shared += shared * weight
        self.each += each * weight

    def level(self, node: Expr) -> int:
        return max((self.levels.get(symbol, 0) for symbol in node.free), default=0)

    def step(self, place: Load) -> Expr | None:
        if self.form.owns(place.buffer):
            return ONE if all(self.varying.isdisjoint(index.free) for index in place.indices) else None
        return lane_step(self.unit.memory.offset(place.buffer, place.indices), self.loop.var, self.varying)

    def statement(self, stmt: Stmt) -> None:
        if isinstance(stmt, Store):
            self.access(Load(stmt.buffer, stmt.indices), writes=True)
            self.value(stmt.value)
        elif isinstance(stmt, Check):
            self.value(stmt.condition)
            self.charge(0, 2)
        elif isinstance(stmt, If) and is_unusual_exit(stmt):
            # Scalar code predicts it, and lanes must mask all that follows.
            self.value(stmt.condition)
            self.charge(0, 4)
        elif not isinstance(stmt, Prefetch | Allocate):
            self.charge(*((4, 2) if isinstance(stmt, If) else (0, 0)))
            for operand in operands(stmt):
                self.value(operand)

    def access(self, place: Load, writes: bool = False) -> None:
        self.data[self.depth].append(place)
        step = self.step(place)
        if isinstance(step, Const) and -2 <= step.value <= 4:
            self.charge(1, 1 if step.value == 1 else max(abs(step.value), 2) * 1.5)
        else:
            self.charge(1, 0, 0 if step is None else 1.25)
            self.gathered += _INNER_TRIPS**self.depth if step is None else 0
            self.by_lane |= writes or step is not None
            self.gathers |= step is None
        for index in place.indices:
            if lane_step(index, self.loop.var, self.varying) is None:
                self.value(index)

    def value(self, root: Expr) -> None:
        found: list[Expr] = []

        def enter(node: Expr) -> bool:
            if node in self.seen or (self.varying.isdisjoint(node.free) and not (node.stable and self.level(node))):
                return False
            self.seen.add(node)
            found.append(node)
            if isinstance(node, Op) and node.name == "rarely":
                self.seen.add(node.args[1])
            return not isinstance(node, Load)

        nodes(root, enter=enter)
        for node in found:
            price = max(node_cost(node), is_ring(node))
            if self.varying.isdisjoint(node.free):
                # An inner loop computes it once for all the lanes.
                self.charge(*((price, price) if price > 1 else (0, 0)), node=node)
            elif isinstance(node, Load):
                self.access(node)
            else:
                self.data[self.depth].append(node)
                self.is_tall |= isinstance(node, Op) and (node.name in MATH or node.height >= _TALL)
                if isinstance(node, Op) and _lane_by_lane(node):
                    self.charge(price, 0, price + 2, node)
                    self.by_lane = True
                else:
                    self.charge(price, price * (3 if node.dtype.is_integer and node.dtype.bits == 64 else 1), 0, node)


def _lane_by_lane(node: Op) -> bool:
    if node.name in ("floordiv", "mod", "popcount"):
        return node.dtype.bits == 64
    if node.name in MATH:
        return node.name not in vector_math.FUNCTIONS or node.dtype not in (F32, F64)
    return node.name in ("mul_overflows", "clz")
