"""Works out a guard: conditions that can be tested before a region, hold in the usual case, and make it simpler."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import product

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts, exact_result, is_wrapping_sum, overlaps, slack
from kernelbuild.core.analysis.lifetimes import is_entered, unread_copies
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.prover import rank
from kernelbuild.core.analysis.scopes import after, inside, is_unusual_exit, leaves
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    For,
    If,
    Map,
    Message,
    Op,
    Stmt,
    Symbol,
    Var,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.walk import (
    bodies,
    expressions,
    free_symbols,
    in_order,
    nodes,
    operands,
    outside_reductions,
    reductions,
    rewrite_statements,
    statements,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.integers import broadcast_members
from kernelbuild.core.rewrite.polynomial import Polynomial, is_ring, polynomial
from kernelbuild.core.rewrite.ranges import fits, span

_ROOM = 1 << 62


@dataclass(frozen=True)
class _Place:
    """A point in the region."""

    facts: Facts
    extents: tuple[tuple[Var, Expr], ...] = ()
    premise: Expr = TRUE
    """The conditions around it that can be tested before the region."""
    murky: bool = False
    """Whether it is under a test of indices that the facts cannot express, which may be what keeps it in range."""
    sheltered: bool = False
    """Whether it is in a loop or under any other test that cannot be made before the region."""


class Speculation:
    """The guard of one region, as a list of conditions. Each is only meaningful if those before it hold.

    Passes learn what a guard says from the facts, with one exception: outside a general body they take it for granted
    that nothing which is written overlaps itself. So even a `bare` guard tests that.
    """

    def __init__(self, region: Body, facts: Facts, memory: Memory, bare: bool = False) -> None:
        self.conditions: list[Expr] = []
        self.usual: set[Expr] = set()
        self.entry, self.memory = facts, memory
        self.locals = local_symbols(region)
        self.counters = {stmt.var for stmt in statements(region) if isinstance(stmt, For)}
        self.departures = effects(*region).exits.union(stmt.label for stmt in region if isinstance(stmt, Block))
        """The labels that lie beyond all its loops. A handler inside one may be there because its error is usual."""
        self.outside = [x for x in in_order(free_symbols(region)) if isinstance(x, Buffer) and x in memory.layouts]
        self.room = CAPS.guard_conditions + CAPS.guard_conditions_per_array * len(self.outside)
        done = effects(*region)
        written = [buffer for buffer in self.outside if self._touches(buffer, done.writes)]
        if not bare:
            self.loose = _loose_extents(region, memory)
            self._block(region, _Place(facts))
            self._usual_cases(region)
            self._entries(region)
            self._strides(region)
            self._overlaps(written, [x for x in self.outside if self._touches(x, done.reads | done.writes)])
        for buffer in written:
            if memory.may_overlap_itself(buffer, self.entry):
                self._insist(~overlaps(buffer, buffer))

    def available(self, expr: Expr) -> bool:
        return expr.stable and self.locals.isdisjoint(expr.free)

    def _add(self, condition: Expr, premise: Expr = TRUE) -> None:
        if len(self.conditions) < self.room and not isinstance(condition := self.entry.simplify(condition), Const):
            self._insist(~premise | condition)

    def _insist(self, condition: Expr) -> None:
        if not isinstance(condition := self.entry.simplify(condition), Const):
            self.conditions.append(condition)
            self.entry = self.entry.assume(condition)

    # The walk

    def _block(self, body: Body, place: _Place) -> None:
        """Checks add no facts here: a bound that one gives is far from the usual case, and would make a bad guard."""
        seen = len(self.conditions)
        for stmt in body:
            if isinstance(stmt, If) and is_unusual_exit(stmt) and effects(stmt).exits <= self.departures:
                stmt = Check(simplify(~stmt.condition), "", Message(""))
            place = replace(place, facts=place.facts.assume(*self.conditions[seen:]))
            seen = len(self.conditions)
            self._statement(stmt, place)
            if isinstance(stmt, If) and leaves(stmt.then) != leaves(stmt.otherwise):
                place = self._under(~stmt.condition if leaves(stmt.then) else stmt.condition, place)
                place = replace(place, facts=after(stmt, place.facts))

    def _under(self, condition: Expr, place: _Place) -> _Place:
        for part in conjuncts(place.facts.simplify(condition)):
            if self.available(part):
                place = replace(place, premise=simplify(place.premise & part))
            else:
                # `i != j` leaves out a diagonal, which spares neither counter its extremes.
                diagonal = isinstance(part, Op) and part.name == "ne" and self.counters.issuperset(part.args)
                murky = not self.counters.isdisjoint(part.free) and slack(part) is None and not diagonal
                place = replace(place, murky=place.murky or murky, sheltered=True)
        return place

    def _statement(self, stmt: Stmt, place: _Place) -> None:
        if isinstance(stmt, Map):
            self._over(stmt.axes, stmt.extents, operands(stmt), place)
            return
        if isinstance(stmt, If) and stmt.versioned:
            return
        if isinstance(stmt, Check | For):
            place = self._sums([stmt.condition] if isinstance(stmt, Check) else operands(stmt), place)
        if isinstance(stmt, For):
            stmt = replace(stmt, start=place.facts.simplify(stmt.start), stop=place.facts.simplify(stmt.stop))
        place = self._expressions([stmt.condition] if isinstance(stmt, Check) else operands(stmt), place)
        if isinstance(stmt, Check):
            for part in conjuncts(place.facts.simplify(stmt.condition)):
                self._require(part, place)
        for side, (body, facts) in enumerate(zip(bodies(stmt), inside(stmt, place.facts), strict=True)):
            inner = self._under(~stmt.condition if side else stmt.condition, place) if isinstance(stmt, If) else place
            if not (body and _fails(body)):
                self._block(body, replace(inner, facts=facts, sheltered=inner.sheltered or isinstance(stmt, For)))

    def _sums(self, roots: list[Expr], place: _Place) -> _Place:
        """An index such as `i - w[k]` is a NumPy integer. With small terms it cannot wrap round, and so is affine."""
        seen = len(self.conditions)
        for node in filter(is_wrapping_sum, nodes(*roots)):
            if node.stable and (node.free & self.locals) <= self.counters:
                limit = 1 << (node.args[0].dtype.bits - 4)
                for term in (place.facts.simplify(cast(arg, INT)) for arg in node.args[0].args):
                    if not is_wrapping_sum(term):
                        self._require(term <= limit, place)
                        self._require(term >= -limit, place)
        return replace(place, facts=place.facts.assume(*self.conditions[seen:]))

    def _over(self, axes: tuple[Var, ...], extents: tuple[Expr, ...], roots: list[Expr], place: _Place) -> None:
        place = self._expressions(list(extents), place)
        self.locals.update(axes)
        ranges = (*place.extents, *zip(axes, extents, strict=True))
        self._expressions(roots, replace(place, facts=place.facts.over(axes, extents), extents=ranges))

    def _expressions(self, roots: list[Expr], place: _Place) -> _Place:
        """Speculate on the operations that are usually trivial, operands first."""
        plain, found = outside_reductions(*roots)
        for node in plain:
            if isinstance(node, Op) and node.name in ("broadcast", "stretch", "wrap", "max"):
                seen = len(self.conditions)
                simple = place.facts.simplify(node)
                if isinstance(simple, Op) and simple.name == node.name:
                    self._operation(simple, place)
                if len(self.conditions) > seen:
                    place = replace(place, facts=place.facts.assume(*self.conditions[seen:]))
        for reduction in found:
            self._over(reduction.axes, reduction.extents, [reduction.body], place)
        return place

    def _operation(self, node: Op, place: _Place) -> None:
        a, b = node.args
        match node.name:
            case "broadcast" | "stretch" if short := [x for x in _extents(node) if place.facts.at_most(x, ONE)]:
                for length in short:
                    self._require(_unclamped(length) > 0, place)
            case "broadcast":
                members = _extents(node)
                if all(member in self.loose for member in members):
                    self.loose.remove(min(members, key=self.loose.index))
                first, *others = (member for member in members if member not in self.loose)
                for other in (*others, node):
                    self._require(op("eq", first, other), place)
            case "stretch" if b not in self.loose:
                extent = next((extent for axis, extent in place.extents if axis is a), None)
                self._require(op("ne", b, 1) if extent is None else op("eq", b, place.facts.simplify(extent)), place)
            case "wrap" if not self.available(a) or _mostly_sizes(a):
                self._require(a >= 0, place)
            case "max" if b is ZERO and self.available(a) and _mostly_sizes(a):
                self._require(a >= 0, place)

    # From a condition at one place to conditions at the start

    def _require(self, condition: Expr, place: _Place) -> None:
        bounds: list[Polynomial] = []
        signed = False
        match condition:
            case Op("not", (Op("add_overflows" | "sub_overflows" | "mul_overflows") as test,)):
                value = exact_result(test)
                bounds, signed = [value + _ROOM, -value + _ROOM], True
                if any(sum(not self.available(atom) for atom in monomial) > 1 for monomial in value.terms):
                    # A product of counters is extreme at no one end of their ranges.
                    limit = 1 << 58 // value.degree
                    bounds = [side + limit for atom in value.atoms for side in (polynomial(atom), -polynomial(atom))]
            case _ if (bound := slack(condition)) is not None and not self.available(condition):
                bounds = [bound]
            case _ if place.sheltered and _is_degenerate(condition):
                # Code that passes only for next to no elements is in a branch that is not usually taken.
                return
            case _ if self.available(condition):
                # Its arithmetic may be exact only where it stands, under a test that the guard cannot make.
                sums = [polynomial(node) for node in nodes(condition) if place.sheltered and is_ring(node)]
                if all(self._make_room(value) for value in sums):
                    self._add(condition, place.premise)
        if self.available(condition) and bounds:
            self._add(condition, place.premise)
        elif not place.murky:
            worst = [self._worst_cases(bound, place.facts, 0, signed) for bound in bounds]
            cases = [case for group in worst for case in group or ()]
            if None not in worst and not any(_is_tiny(case) or self.entry.nonnegative(-case - 1) for case in cases):
                for case in cases:
                    self._add_bound(case, place.premise)

    def _add_bound(self, value: Polynomial, premise: Expr) -> None:
        """Add `value >= 0`, after conditions that keep its own arithmetic from overflowing."""
        if not value.representable or self.entry.nonnegative(value):
            return
        if self._make_room(value):
            self._add(value.expression() >= 0, premise)

    def _make_room(self, value: Polynomial) -> bool:
        """Add conditions that keep a polynomial within 64 bits, and say whether they do."""
        if not fits(span(value, self.entry.interval)):
            bits = 58 if value.degree == 1 else 58 // value.degree + 2
            limit = 1 << bits
            for atom in value.atoms:
                self._add(atom <= limit)
                self._add(atom >= -limit)
        return fits(span(value, self.entry.interval))

    def _worst_cases(
        self, value: Polynomial, facts: Facts, depth: int, signed: bool = False
    ) -> list[Polynomial] | None:
        """Polynomials of what is available, such that `value` is not negative here if none of them is.

        A `signed` value is no index, so its factors may well be negative, as a penalty is.
        """
        hidden = [atom for atom in value.atoms if not self.available(atom)]
        if not hidden:
            return [value]
        if depth > CAPS.guard_depth:
            return None
        atom = max(hidden, key=lambda atom: rank(atom, facts.depths))
        slope, rest = value.split(atom)
        extra = []
        if facts.nonnegative(slope):
            sign = 1
        elif facts.nonnegative(-slope):
            sign = -1
        else:
            sign = 0
        if sign == 0 and signed:
            ends = [next(iter(self._extremes(atom, side, facts)), None) for side in (1, -1)]
            found = [self._worst_cases(slope * x + rest, facts, depth + 1, signed) for end in ends for x in end or ()]
            if None not in ends and None not in found:
                return [case for part in found for case in part or ()]
        if sign == 0:
            # A stride or a row length that comes in as an argument is hardly ever negative.
            sign = 1 if all(factor > 0 for factor in slope.terms.values()) else -1
            extra = [slope * sign]
        for choice in self._extremes(atom, sign, facts):
            parts = [
                self._worst_cases(item, facts, depth + 1, signed)
                for item in (*extra, *(slope * x + rest for x in choice))
            ]
            if None not in parts:
                return [case for part in parts for case in part or ()]
        return None

    def _extremes(self, atom: Expr, sign: int, facts: Facts) -> list[list[Polynomial]]:
        """Ways to bound an atom from below (`sign` is 1) or above. The atom is bounded by one of each list."""
        if isinstance(atom, Var) and atom in facts.depths:
            found = []
            for fact in facts.inequalities.get(atom, ()):
                factor, rest = fact.split(atom)
                outer = all(rank(other, facts.depths) < rank(atom, facts.depths) for other in rest.atoms)
                if factor.constant == sign and outer:
                    found.append([rest * -sign])
            return found
        match atom:
            case Op("min" | "max" as name, args):
                sides = [polynomial(arg) for arg in sorted(args, key=lambda arg: not self.available(arg))]
                return [sides] if (name == "min") == (sign > 0) else [[side] for side in sides]
            case Op("mod", (_, divisor)) if self.available(divisor):
                self._add(divisor > 0)
                positive = self.entry.at_most(ZERO, divisor, 1)
                return [[polynomial(ZERO) if sign > 0 else polynomial(divisor) - 1]] if positive else []
            case Op("floordiv", (dividend, Const(divisor))) if divisor > 0:
                cases = self._worst_cases(polynomial(dividend) * sign, facts, CAPS.guard_depth // 2)
                if cases and all(fits(span(case, self.entry.interval)) for case in cases):
                    return [[polynomial(simplify((case * sign).expression() // divisor)) for case in cases]]
        return []

    def _usual_cases(self, region: Body) -> None:
        for stmt in statements(region):
            if isinstance(stmt, If) and stmt.versioned and not stmt.then and self.available(stmt.condition):
                self._add(stmt.condition)
                if self.entry.proves(stmt.condition):
                    self.usual.add(stmt.condition)

    def _entries(self, region: Body) -> None:
        """An inner loop that made no trip would pass on a variable from one outer iteration to the next."""

        def testable(loop: For, facts: Facts) -> bool:
            return self.available(loop.start < loop.stop) or is_entered(loop, facts)

        for loops in unread_copies(region, self.entry, testable).values():
            for loop in loops:
                if self.available(loop.start < loop.stop):
                    self._require(loop.start < loop.stop, _Place(self.entry, sheltered=True))

    def without_unusual(self, region: Iterable[Stmt]) -> Body:
        """Facts about floats are kept by their form, which other facts change, so they would not do this reliably."""

        def visit(stmt: Stmt) -> Body:
            return stmt.then if isinstance(stmt, If) and stmt.versioned and stmt.condition in self.usual else (stmt,)

        return rewrite_statements(region, visit)

    # Layouts

    def _strides(self, region: Body) -> None:
        moving = {
            (use.buffer, axis)
            for use in accesses(region)
            for axis, index in enumerate(use.indices)
            if not self.available(index)
        }
        for buffer in self.outside:
            strides = self.memory.layouts[buffer].strides
            channels = self.memory.layouts[buffer].shape[-1] if len(strides) > 1 else None
            if isinstance(channels, Const) and 1 < channels.value <= 4 and (buffer, len(strides) - 2) in moving:
                self._insist(op("eq", strides[-1], 1))
                self._insist(op("eq", strides[-2], channels))
            elif (buffer, len(strides) - 1) in moving:
                self._insist(op("eq", strides[-1], 1))

    def _overlaps(self, written: list[Buffer], touched: list[Buffer]) -> None:
        arguments = [buffer for buffer in dict.fromkeys([*written, *touched]) if buffer in self.memory.shared]
        changed = [buffer for buffer in arguments if buffer in written]
        pairs = [(a, b) for at, a in enumerate(changed) for b in arguments[at + 1 :]]
        if sum(not self.entry.apart(a, b) for a, b in pairs) > CAPS.guard_pairs:
            self._insist(~op("tangled", len(changed), *arguments))
        for a, b in product(written, touched):
            if a is not b and self.memory.may_alias(a, b, self.entry) and not self._same_memory(a, b):
                (self._insist if {a, b} <= self.memory.shared else self._add)(~overlaps(a, b))

    def _touches(self, buffer: Buffer, used: Collection[Buffer]) -> bool:
        return buffer in used or any(item in self.locals and buffer in self.memory.sources(item) for item in used)

    def _same_memory(self, a: Buffer, b: Buffer) -> bool:
        """Whether two buffers are views of one array, and so are likely to overlap on every call."""
        return len(self.memory.roots(a) | self.memory.roots(b)) == 1

    @property
    def guard(self) -> Expr:
        return fold("and", self.conditions, TRUE)


def _loose_extents(region: Body, memory: Memory) -> list[Expr]:
    """The extents of arguments that may as well be 1 and broadcast, as the height of a row of biases is.

    Stretching an outer axis costs nothing in the inner loop, so long as no loop has that extent alone.
    """
    maps = [stmt for stmt in statements(region) if isinstance(stmt, Map)]
    extents = [extent for stmt in maps for extent in stmt.extents]
    extents += [extent for node in reductions(*expressions(region)) for extent in node.extents]
    extents += [stmt.stop for stmt in statements(region) if isinstance(stmt, For)]
    alone = set(nodes(*extents, enter=lambda node: not (isinstance(node, Op) and node.name == "broadcast")))
    layouts = [layout for layout in memory.layouts.values() if layout.buffer in memory.shared]
    outer = [layout.shape[: -2 if layout.shape[-1:] == (Const(2),) else -1] for layout in layouts]
    return [extent for shape in outer for extent in shape if isinstance(extent, Var) and extent not in alone]


def _extents(node: Op) -> list[Expr]:
    """Those that may broadcast in this operation."""
    members = broadcast_members(node) if node.name == "broadcast" else node.args[1:]
    return sorted(members, key=lambda member: member.key)


def _unclamped(extent: Expr) -> Expr:
    """Something that is positive exactly when the length of a slice is."""
    match extent:
        case Op("max", (inner, Const(0))) | Op("min", (inner, Const(1))):
            return _unclamped(inner)
    return extent


def _is_degenerate(condition: Expr) -> bool:
    match condition:
        case Op("or", (a, b)):
            return _is_degenerate(a) and _is_degenerate(b)
        case Op("eq", (Var(role="size"), Const(0 | 1))):
            return True
    return False


def _is_tiny(bound: Polynomial) -> bool:
    """Whether it is not negative only for arrays of next to no elements. A check is cheaper than such a guard."""
    factors = [factor for monomial, factor in bound.terms.items() if monomial]
    sizes = all(isinstance(atom, Symbol) and atom.role == "size" for atom in bound.atoms)
    return bool(factors) and sizes and max(factors) < 0 and bound.offset <= 1


def _fails(body: Body) -> bool:
    return isinstance(body[-1], Check) and body[-1].condition is FALSE


def _mostly_sizes(expr: Expr) -> bool:
    """Whether an int is an extent with a constant taken off, which is negative only for the smallest arrays."""
    if expr.dtype is not INT:
        return False
    value = polynomial(expr)
    sizes = all(isinstance(atom, Symbol) and atom.role == "size" for atom in value.atoms)
    return sizes and all(factor > 0 for monomial, factor in value.terms.items() if monomial)
