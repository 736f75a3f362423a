"""Places the parts that have no parallelism: on one thread of the device, where the data is, or on the host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.passes.bounds import Ceilings, length
from kernelbuild.codegen.gpu.passes.kernels import is_threads
from kernelbuild.codegen.gpu.passes.nests import parallelism, tell, touches_little, why_on_host
from kernelbuild.codegen.gpu.passes.scratch import Scratch
from kernelbuild.core import ir
from kernelbuild.core.analysis.cost import UNKNOWN_TRIPS
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each, inside, rewrite_outermost
from kernelbuild.core.analysis.sharing import Sharing
from kernelbuild.core.ir import F64, Body, Const, Expr, For, If, Stmt, While, cast, fold, op
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import bodies, clone, exported, free_symbols, statements
from kernelbuild.core.transform import BodyPass, Unit

_COPIED = "the arrays that it touches are copied from the device, and back if kernels need them again"


def alone(body: Body, unit: Unit) -> Body:
    """A kernel of one thread."""
    scratch = Scratch(body, unit)
    kernel = For(unit.names.var("group"), ir.ZERO, ir.ONE, scratch.use(body, ir.ZERO), "groups_x", at=body[0].at)
    return (*scratch.allocate(ir.ONE), kernel)


def _parallel_loops(body: Body, facts: Facts, unit: Unit) -> Iterator[For]:
    for stmt, known in each(body, facts):
        if isinstance(stmt, For) and isinstance(found := parallelism(stmt, known, unit), Sharing) and not found.buffers:
            yield stmt
            continue
        for block, held in zip(bodies(stmt), inside(stmt, known), strict=True):
            yield from _parallel_loops(block, held, unit)


@dataclass(frozen=True)
class JoinShortLaunches(BodyPass):
    """Run a sequential loop on one thread where the parallel loops in it are too short to be worth a launch each.

    for t in range(0, steps):                   if n <= 64: one thread runs both loops
        for i in independent(0, n): ...   =>    else: as before
    """

    owners = (ir.Function,)

    iterations: int = 64
    """About as many as one thread gets through in the time of a launch."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if is_grid(stmt):
                return (stmt,)
            if not isinstance(stmt, For | While) or why_on_host(stmt):
                return None
            if isinstance(stmt, For) and not isinstance(found := parallelism(stmt, facts, unit), str):
                return None if found.buffers else (stmt,)
            if isinstance(stmt, For) and facts.interval(length(stmt, facts))[1] < 16:
                return None
            ceilings = Ceilings((stmt,))
            sizes = [self.size(loop, ceilings, facts) for loop in _parallel_loops((stmt,), facts, unit)]
            if not sizes:
                return (stmt,)
            short = facts.simplify(fold("max", sizes, ir.ZERO) <= self.iterations)
            if short is ir.TRUE:
                tell(unit, facts, stmt, "runs on one thread of the device: its parallel loops are short", False)
                return alone((stmt,), unit)
            if short is ir.FALSE or facts.general:
                return None
            return (If(short, alone(clone([stmt], unit.names), unit), (stmt,), at=stmt.at),)

        return rewrite_outermost(body, unit.facts, visit)

    def size(self, stmt: Stmt, ceilings: Ceilings, facts: Facts) -> Expr:
        """How many innermost iterations a statement runs, at most."""
        inner = [self.size(x, ceilings, facts) for block in bodies(stmt) for x in block if effects(x).loops]
        size = fold("max", inner, Const(1.0, F64))
        if not isinstance(stmt, For):
            return size * UNKNOWN_TRIPS if isinstance(stmt, While) else size
        trips = length(stmt, facts)
        if (most := ceilings.of(trips)) is not None:
            return size * cast(op("max", most, 1), F64)
        # Bounds that are loaded, like those of a sparse row, tend to be close. Those that are computed need not be.
        loaded = any(symbol in ceilings.values and ceilings.values[symbol].loads for symbol in trips.free)
        return size * (UNKNOWN_TRIPS if loaded else 2.0**32)


def _absorb_definitions(body: list[Stmt]) -> Body:
    """Move into a kernel of one thread the variables just before it that only it uses. The host need not wait then."""
    result: list[Stmt] = []
    for at, stmt in enumerate(body):
        if isinstance(stmt, For) and is_grid(stmt) and not any(map(is_threads, statements(stmt.body))):
            needed = free_symbols(body[at + 1 :])
            while result and isinstance(last := result[-1], ir.Let) and last.var not in needed:
                stmt = replace(stmt, body=(result.pop(), *stmt.body))
        result.append(stmt)
    return tuple(result)


def _launches_every_time(body: Body) -> bool:
    def launches(stmt: Stmt) -> bool:
        if isinstance(stmt, If):
            sides = [_launches_every_time(side) for side in bodies(stmt)]
            return sides[0] if stmt.versioned else all(sides)
        return is_grid(stmt) or any(map(_launches_every_time, bodies(stmt)))

    return any(map(launches, body))


@dataclass(frozen=True)
class PlaceSerialParts(BodyPass):
    """Make a kernel of one thread of each loop that remains, so that the arrays stay on the device.

    The host runs what no kernel can hold, what touches only small arrays, and the loops around launches.
    """

    owners = (ir.Function,)
    optional = False

    on_device: bool = True
    elements: bool = True
    """Whether single stores go to the device too. With several devices, that would gather whole arrays on one."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return self.block(body, unit.facts, unit, self.on_device, False)

    def block(self, body: Body, facts: Facts, unit: Unit, on_device: bool, repeated: bool) -> Body:
        placed = [
            new for stmt, known in each(body, facts) for new in self.place(stmt, known, unit, on_device, repeated)
        ]
        body = _absorb_definitions(placed)
        return self.gather(body, unit) if on_device and repeated and self.elements else body

    def place(self, stmt: Stmt, facts: Facts, unit: Unit, on_device: bool, repeated: bool) -> Body:
        if is_grid(stmt):
            return (stmt,)
        if isinstance(stmt, ir.Call) and stmt.buffers and not stmt.may.host:
            tell(unit, facts, stmt, f"runs on the host, as it has no parallelism: {_COPIED}", False)
        if not isinstance(stmt, For | While):
            return (descend(stmt, facts, lambda inner, held: self.block(inner, held, unit, on_device, repeated)),)
        if any(map(is_grid, statements(stmt.body))):
            tell(unit, facts, stmt, "runs on the host, and launches kernels on arrays that stay on the device")
            on_device = self.on_device and _launches_every_time(stmt.body)
            return (descend(stmt, facts, lambda inner, held: self.block(inner, held, unit, on_device, True)),)
        if touches_little(stmt, unit):
            return (stmt,)
        found = parallelism(stmt, facts, unit) if isinstance(stmt, For) else why_on_host(stmt) or "it is a `while` loop"
        reason = found if isinstance(found, str) else "its sums cannot be split among threads"
        if why_on_host(stmt) or not on_device:
            tell(unit, facts, stmt, f"runs on the host, as {reason}: {_COPIED}", False)
            return (stmt,)
        cost = 'that is far slower than a CPU core; with serial = "host" the arrays would be copied instead'
        tell(unit, facts, stmt, f"runs on one thread of the device, as {reason}: {cost}", False)
        return alone((stmt,), unit)

    def gather(self, body: Body, unit: Unit) -> Body:
        """Between launches, elements are moved by a kernel too. The host would have to wait for each."""
        result: list[Stmt] = []
        first = 0
        while first < len(body):
            end = first
            while end < len(body) and isinstance(body[end], ir.Let | ir.Store):
                end += 1
            while end > first and not self.is_closed(body[first:end], body[end:], unit):
                end -= 1
            result += alone(body[first:end], unit) if end > first else body[first : first + 1]
            first = max(end, first + 1)
        return tuple(result)

    def is_closed(self, run: Body, rest: Body, unit: Unit) -> bool:
        defined = {symbol for stmt in run for symbol in exported(stmt)}
        large = not all(touches_little(stmt, unit) for stmt in run)
        return isinstance(run[-1], ir.Store) and large and defined.isdisjoint(free_symbols(rest))
