"""Decides whether a loop is worth vectorising, with how many lanes, and in how many copies."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from kernelbuild.core.analysis.accumulators import why_order_shows
from kernelbuild.core.analysis.cost import node_cost
from kernelbuild.core.analysis.dependence import Access, accesses, clashes, local_symbols, may_meet, twin
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang, waits_to_raise
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.polynomial import is_ring, slope
from kernelbuild.core.analysis.scopes import each, inside
from kernelbuild.core.analysis.sharing import sharing
from kernelbuild.core.ir import (
    INT,
    ONE,
    ZERO,
    Assign,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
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
from kernelbuild.core.ir.walk import bodies, nodes, operands, statements, substitute
from kernelbuild.core.passes.base import Unit
from kernelbuild.core.rewrite import simplify

_SUPPORTED = (Let, Assign, Store, If, Block, Exit, While, For, Check, Prefetch)


@dataclass(frozen=True)
class VectorPlan:
    loop: For
    lanes: int
    copies: int
    """How many vectors an iteration works on, to hide the latency of what it carries."""
    varying: frozenset[Symbol]
    accumulators: dict[Var, str]
    steps: frozenset[Expr | None] = frozenset()
    """How far apart the lanes are, for each access in its innermost loops."""
    repeatable: bool = False
    """Whether running an iteration twice does no harm, so that vectors may overlap."""

    retried: int = 0
    """How many statements, from the first, may give up a vector so that its iterations run one by one."""

    def beats(self, inner: VectorPlan) -> bool:
        """Whether it is better than a plan for a loop inside it that only reduces."""
        dense = {ZERO, ONE}
        return not self.accumulators and self.steps <= dense and (ONE in self.steps or not inner.steps <= dense)


def first_address(buffer: Buffer, offset: Expr, loop: For) -> Expr:
    """Where an access lies in a loop's first iteration, counted in elements."""
    return op("address", buffer) // buffer.dtype.itemsize + substitute(offset, {loop.var: loop.start})


def lane_step(index: Expr, var: Var, varying: frozenset[Symbol]) -> Expr | None:
    """How much an int grows from lane to lane, if that is the same for all lanes."""
    return slope(index, var) if index.dtype is INT and index.free & varying <= {var} and not index.loads else None


def _varying(loop: For, accumulators: Iterable[Var]) -> frozenset[Symbol]:
    found: set[Symbol] = {loop.var, *accumulators}
    for stmt in statements(loop.body):
        if isinstance(stmt, Let) and (stmt.var.role == "cell" or not found.isdisjoint(stmt.value.free)):
            found.add(stmt.var)
    return frozenset(found)


def vector_loops(unit: Unit) -> dict[Var, VectorPlan | str]:
    """The choice for a whole body. Several passes need it, so ask `Unit.analysis` for it."""
    return choose_vector_loops(unit.owner.body, unit, unit.facts)


def choose_vector_loops(body: Body, unit: Unit, known: Facts) -> dict[Var, VectorPlan | str]:
    """By the variable of each loop that was considered: its plan, or the reason that it has none.

    The innermost loop that allows it is chosen, unless that only reduces and the loop around it is as dense. Then each
    lane has a total of its own, and the inner loop may be as short as it likes.
    """

    def choose(block: Body, outer: Facts) -> dict[Var, VectorPlan | str]:
        found: dict[Var, VectorPlan | str] = {}
        for stmt, facts in each(block, outer) if not outer.general else ():
            inner: dict[Var, VectorPlan | str] = {}
            for part, held in zip(bodies(stmt), inside(stmt, facts), strict=True):
                inner |= choose(part, held)
            plans = [plan for plan in inner.values() if isinstance(plan, VectorPlan)]
            reducing = all(plan.accumulators and not effects(plan.loop).writes for plan in plans)
            reducing &= not any(plan.loop.hints.vectors for plan in plans)
            if isinstance(stmt, For) and (reducing or stmt.kind == "vector" or stmt.hints.vectors):
                plan = _plan(stmt, facts, unit)
                if isinstance(plan, VectorPlan) and (stmt.hints.vectors or all(map(plan.beats, plans))):
                    inner = {stmt.var: plan}
                elif not plans:
                    inner[stmt.var] = plan
            found |= inner
        return found

    wanted = (
        unit.instruction_set.vector_bits and unit.context.options.optimize and unit.context.options.cpu.vectorize.enable
    )
    return choose(body, known) if wanted else {}


def lane_totals(loop: For, facts: Facts, unit: Unit) -> dict[Var, str] | str:
    """What each lane must accumulate by itself, or the reason that a loop's iterations cannot be lanes."""
    body = list(statements(loop.body))
    if not all(isinstance(stmt, _SUPPORTED) for stmt in body):
        return "it allocates or calls"
    found = sharing(loop, facts, unit.memory)
    if isinstance(found, str):
        return found
    if found.buffers:
        return "several iterations may add to one element"
    if reason := why_order_shows(loop, found.cells, unit.math):
        return reason
    varying = _varying(loop, found.cells)
    for stmt in body:
        if isinstance(stmt, For) and not varying.isdisjoint(stmt.start.free | stmt.stop.free):
            return "an inner loop's length differs from one iteration to the next"
        if isinstance(stmt, Store) and varying.isdisjoint(Load(stmt.buffer, stmt.indices).free):
            return "every iteration writes the same element"
        if isinstance(stmt, If) and stmt.versioned:
            return "its body has a fast path and a fallback path"
    if waits_to_raise(loop.body) and may_hang(*loop.body[_undoable(loop, found.cells, facts, unit) :]):
        return "an iteration that never ends could keep an earlier one from raising"
    return found.cells


def _undoable(loop: For, totals: dict[Var, str], facts: Facts, unit: Unit) -> int:
    """How many statements, from the first, can be run again with no harm."""
    repeatable = _is_repeatable(loop, facts, unit)
    done = [effects(stmt) for stmt in loop.body]
    lasting = (at for at, one in enumerate(done) if (one.writes and not repeatable) or one.assigns & totals.keys())
    return next(lasting, len(done))


def _retried(loop: For, totals: dict[Var, str], facts: Facts, unit: Unit) -> int:
    """Lanes meet each check together, so with several a later iteration's error could come first."""
    errors = {(stmt.exception, stmt.message.template) for stmt in statements(loop.body) if isinstance(stmt, Check)}
    if len(errors) < 2 and not waits_to_raise(loop.body):
        return 0
    count = _undoable(loop, totals, facts, unit)
    return count if effects(*loop.body[:count]).raises or may_hang(*loop.body[:count]) else 0


def _is_repeatable(loop: For, facts: Facts, unit: Unit) -> bool:
    found, varying = accesses(loop.body), {loop.var, *local_symbols(loop.body)}

    def meet(write: Access, read: Access) -> bool:
        if write.buffer is not read.buffer:
            return unit.memory.may_alias(write.buffer, read.buffer, facts)
        within = facts.within(loop.var, loop.start, loop.stop)
        return may_meet(write, read, within.within(twin(loop.var), loop.start, loop.stop), varying)

    return not any(clashes((use for use in found if use.writes), (use for use in found if not use.writes), meet))


def _plan(loop: For, facts: Facts, unit: Unit) -> VectorPlan | str:
    """A plan, or the reason that there is none."""
    machine, wanted = unit.machine, loop.hints.vectors
    totals = "the schedule says so" if wanted == 0 else lane_totals(loop, facts, unit)
    if isinstance(totals, str):
        return totals
    varying = _varying(loop, totals)
    tally = _Tally(loop, varying, unit)
    lanes = machine.lanes(tally.data)
    trips = simplify(loop.stop - loop.start)
    if loop.kind == "vector" and isinstance(trips, Const):
        lanes = min(lanes, trips.value)
        return VectorPlan(loop, lanes, trips.value // lanes, varying, totals)
    if chosen := unit.context.options.cpu.vectorize.lanes:
        lanes, wanted = min(lanes, chosen), wanted or min(max(chosen // lanes, 1), 8)
    if facts.interval(trips)[1] < lanes:
        return "it is shorter than a vector"
    # A lone sum waits for each addition, unless it waits for scattered loads anyway.
    carried = 3 * any(cell.dtype.is_float for cell in totals) * (not tally.gathers)
    # A search waits for each load before it knows the next, and lanes wait together.
    carried += 8 * tally.gathers * any(isinstance(stmt, While) for stmt in statements(loop.body))
    if not wanted and tally.shared + tally.each * lanes > 0.85 * lanes * (tally.scalar + carried):
        return "it would be no faster, as it works on scattered elements or has operations that vectors lack"
    if effects(*loop.body).loops:
        # An inner loop waits for what it carries, so as many copies help as the registers have room for.
        cells = sum(symbol.role == "cell" for symbol in varying) + 1
        roomy = tally.scalar < 60 and 4 * cells <= machine.registers // 2
        copies = 4 if tally.scalar < 12 or roomy else 2 if tally.scalar < 60 else 1
    elif totals:
        copies = 4 if tally.scalar < 12 else 2 if tally.scalar < 24 else 1
        copies = min(copies, max(machine.registers // 2 // len(totals), 1))
    else:
        # A long chain of arithmetic fills the processor's queue before the next iteration's is reached. Beyond eight
        # lanes a second copy gains nothing, and on the narrowest vectors it is not worth the time to compile.
        chained = max(30, 12 * len(accesses(loop.body))) <= tally.scalar < 200 and not tally.each
        copies = 2 if chained and lanes <= 8 and machine.vector_bits >= 256 else 1
    repeatable = not totals and _is_repeatable(loop, facts, unit)
    copies = 1 << ((wanted or copies).bit_length() - 1)
    return VectorPlan(
        loop, lanes, copies, varying, totals, tally.steps, repeatable, _retried(loop, totals, facts, unit)
    )


class _Tally:
    """An iteration's cost as `scalar` code, and as vector code that is part `shared` and part for `each` lane."""

    def __init__(self, loop: For, varying: frozenset[Symbol], unit: Unit) -> None:
        self.loop, self.varying, self.unit = loop, varying, unit
        self.scalar, self.shared, self.each = 1.0, 1.0, 0.0
        self.gathers = False
        self.data: list[Expr] = []
        self.seen: set[Expr] = set()
        for stmt in statements(loop.body):
            self.statement(stmt)
        innermost = [s for s in statements([loop]) if isinstance(s, For) and not effects(*s.body).loops]
        self.steps = frozenset(self.step(Load(use.buffer, use.indices)) for use in accesses(innermost))

    def step(self, place: Load) -> Expr | None:
        return lane_step(self.unit.memory.offset(place.buffer, place.indices), self.loop.var, self.varying)

    def statement(self, stmt: Stmt) -> None:
        if isinstance(stmt, Store):
            self.access(Load(stmt.buffer, stmt.indices))
            self.value(stmt.value)
        elif isinstance(stmt, Check):
            self.value(stmt.condition)
            self.shared += 2
        elif not isinstance(stmt, Prefetch):
            self.scalar += 4 * isinstance(stmt, If)
            self.shared += 2 * isinstance(stmt, If)
            for operand in operands(stmt):
                self.value(operand)

    def access(self, place: Load) -> None:
        self.data.append(place)
        self.scalar += 1
        step = self.step(place)
        if isinstance(step, Const) and -2 <= step.value <= 4:
            self.shared += 1 if step.value == 1 else max(abs(step.value), 2) * 1.5
        else:
            self.each += 8 if step is None else 1.25
            self.gathers |= step is None
        for index in place.indices:
            if lane_step(index, self.loop.var, self.varying) is None:
                self.value(index)

    def value(self, root: Expr) -> None:
        found: list[Expr] = []

        def enter(node: Expr) -> bool:
            if node in self.seen or self.varying.isdisjoint(node.free):
                return False
            self.seen.add(node)
            found.append(node)
            if isinstance(node, Op) and node.name == "rarely":
                self.seen.add(node.args[1])
            return not isinstance(node, Load)

        nodes(root, enter=enter)
        for node in found:
            if isinstance(node, Load):
                self.access(node)
                continue
            self.data.append(node)
            price = max(node_cost(node), is_ring(node))
            self.scalar += price
            if isinstance(node, Op) and _lane_by_lane(node):
                self.each += price + 2
            else:
                self.shared += price * (3 if node.dtype.is_integer and node.dtype.bits == 64 and price else 1)


def _lane_by_lane(node: Op) -> bool:
    if node.name in ("floordiv", "mod"):
        return not isinstance(node.args[1], Const) or node.dtype.bits == 64
    return node.name in ("mul_overflows", "popcount", "clz") or node.name in MATH
