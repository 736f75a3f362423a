"""Finds the checks of an index array, and the statements that use its elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, permutations
from typing import TypeGuard

from kernelbuild.core.analysis.dependence import Access, Range, accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang
from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.scopes import each, rewrite_each_block
from kernelbuild.core.ir import (
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Body,
    Buffer,
    Call,
    Check,
    Exit,
    Expr,
    For,
    If,
    Let,
    Load,
    Map,
    Op,
    Reduce,
    Stmt,
    Var,
    fold,
    identity,
)
from kernelbuild.core.ir.walk import (
    bodies,
    free_symbols,
    map_bodies,
    map_operands,
    nodes,
    operands,
    reductions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
    transformer,
)
from kernelbuild.core.passes.loops.lower_maps import LowerMaps
from kernelbuild.core.passes.loops.lower_reductions import LowerReductions
from kernelbuild.core.passes.rangeify.index_bounds import IndexBounds
from kernelbuild.core.passes.rangeify.share_limits import is_limit
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit


def with_checks_rewritten(body: Body, unit: Unit, fuses: bool) -> Body:
    def has_limit(stmts: Iterable[Stmt]) -> bool:
        return any(isinstance(stmt, Let) and is_limit(stmt.value) for stmt in stmts)

    def change(block: Body, facts: Facts) -> Body:
        return _Block(block, facts, unit, fuses).run() if has_limit(block) and not facts.general else block

    new = rewrite_each_block(body, unit.facts, change) if has_limit(statements(body)) else body
    return body if new == body else RemoveDeadCode().rewrite(new, unit)


@dataclass(frozen=True)
class _IndexCheck:
    """A check of an array's least and greatest element, which passes if each element would."""

    place: int
    stmt: Check
    limits: dict[Var, Reduce]

    @property
    def array(self) -> Reduce:
        return next(iter(self.limits.values()))

    @property
    def sources(self) -> set[Buffer]:
        return {symbol for symbol in self.array.body.free if isinstance(symbol, Buffer)}

    @property
    def is_data(self) -> bool:
        """Whether an element depends on its place only through what is read there."""
        return set(self.array.axes).isdisjoint(nodes(self.array.body, enter=lambda node: not isinstance(node, Load)))

    @property
    def is_narrow(self) -> bool:
        """Whether the elements are read as bytes or the like. A pass over those costs less than a test of each."""
        match self.array.body:
            case Op("cast", (Load() as read,)):
                return read.dtype.bits <= 16
        return False

    def of(self, element: Expr) -> Check:
        change = substituter(dict.fromkeys(self.limits, element))
        return map_operands(self.stmt, lambda operand: simplify(change(operand)))

    def elements(self, loops: Sequence[Range], facts: Facts) -> Iterator[Expr]:
        """The element, for each way in which some of the loops may run over the whole array."""
        ranges = dict(zip(self.array.axes, map(facts.simplify, self.array.extents), strict=True))
        long = [axis for axis, extent in ranges.items() if extent is not ONE]
        for chosen in permutations(loops, len(long)):
            pairs = list(zip(long, chosen, strict=True))
            if all(start is ZERO and facts.simplify(stop) is ranges[axis] for axis, (_, start, stop) in pairs):
                index = dict.fromkeys(ranges, ZERO) | {axis: var for axis, (var, _, _) in pairs}
                yield substitute(self.array.body, index)

    def sufficient(self, bounds: IndexBounds, by_type: bool) -> Expr:
        """A condition that implies it, and that needs no pass over the array."""
        parts = []
        for part in conjuncts(self.stmt.condition):
            assert isinstance(part, Op)
            rising = part.args[0] in self.limits
            passes = _tester(part, part.args[0] if rising else part.args[1])
            parts.append(bounds.ensure(self.array.body, rising, passes, self.array.axes, by_type))
        return fold("and", parts, TRUE)


def _tester(condition: Expr, subject: Expr) -> Callable[[Expr], Expr]:
    return lambda value: substitute(condition, {subject: value})


def _index_check(place: int, stmt: Stmt, limits: dict[Expr, Let], facts: Facts) -> _IndexCheck | None:
    if not (isinstance(stmt, Check) and stmt.exception == "IndexError" and stmt.condition.stable):
        return None
    own: dict[Var, Reduce] = {}
    for part in conjuncts(stmt.condition):
        if not (isinstance(part, Op) and part.name in ("lt", "le")) or len(limits.keys() & part.free) != 1:
            return None
        var, name = (part.args[0], "max") if part.args[0] in limits else (part.args[1], "min")
        if var not in limits or not isinstance(limit := limits[var].value, Reduce) or limit.name != name:
            return None
        if all(var in side.free for side in part.args) or not facts.proves(_tester(part, var)(identity(name, INT))):
            return None
        own[limits[var].var] = limit
    arrays = {(x.extents, substitute(x.body, {a: Var(f"<{k}>") for k, a in enumerate(x.axes)})) for x in own.values()}
    return _IndexCheck(place, stmt, own) if len(arrays) == 1 else None


class _Block:
    """Carries checks down a block, until it meets the loop that runs over their array."""

    def __init__(self, body: Body, facts: Facts, unit: Unit, fuses: bool) -> None:
        self.body, self.facts, self.unit, self.fuses, self.bounds = body, facts, unit, fuses, IndexBounds(body)
        self.lowered: dict[int, _Uses] = {}
        self.tested: dict[int, Body] = {}
        self.result: list[Body] = [(stmt,) for stmt in body]
        self.limits: dict[Expr, Let] = {}
        """Those whose array has not changed since."""
        self.checks: list[_IndexCheck] = []
        self.waiting: list[_IndexCheck] = []
        """The checks that nothing has relied on yet."""

    def run(self) -> Body:
        seen: list[tuple[_IndexCheck, Expr]] = []
        for at, (stmt, held) in enumerate(each(self.body, self.facts)):
            self.forget(stmt, held)
            if check := _index_check(at, stmt, self.limits, held):
                seen.append((check, sure := held.simplify(check.sufficient(self.bounds, by_type=self.fuses))))
                self.checks.append(check)
                if self.fuses and self.serves_checks_alone(check) and not check.is_narrow and sure is not TRUE:
                    self.waiting.append(check)
            elif self.waiting:
                self.cross(at, held)
            self.bounds.note(stmt)
            if _is_value(stmt) and is_limit(stmt.value) and stmt.var.dtype is INT and not reductions(stmt.value.body):
                self.limits[stmt.var] = stmt
        for check, sure in seen:
            if self.result[check.place]:
                self.skip_if_needless(check, sure)
        return tuple(stmt for group in self.result for stmt in group)

    def users(self, check: _IndexCheck) -> list[Stmt]:
        return [stmt for stmt in self.body if not free_symbols([stmt]).isdisjoint(check.limits)]

    def serves_checks_alone(self, check: _IndexCheck) -> bool:
        return all(isinstance(stmt, Check) for stmt in self.users(check))

    def forget(self, stmt: Stmt, facts: Facts) -> None:
        for var, limit in list(self.limits.items()):
            if self.unit.memory.any_alias(effects(stmt).writes, effects(limit).reads, facts):
                del self.limits[var]
        self.checks = [check for check in self.checks if check.limits.keys() <= self.limits.keys()]
        self.waiting = [check for check in self.waiting if check in self.checks]

    def is_unseen(self, stmt: Stmt) -> bool:
        """Whether nothing could tell that a statement ran before an `IndexError`."""
        done, memory = effects(stmt), self.unit.memory
        if done.exits or done.host_only or may_hang(stmt):
            return False
        if any(
            isinstance(x, Call) or (isinstance(x, Check) and x.exception != "IndexError") for x in statements([stmt])
        ):
            return False
        return all(memory.roots(buffer).isdisjoint(memory.shared) for buffer in done.writes)

    def cross(self, at: int, facts: Facts) -> None:
        stmt, waiting = self.body[at], self.waiting
        self.waiting = []
        if not self.is_unseen(stmt):
            return
        uses = self.uses(at, facts)
        if not uses.are_in_range(self.checks, self.unit):
            return
        for check in waiting:
            if not uses.places(check):
                self.waiting.append(check)
            elif tests := self.tests(check, at):
                self.result[check.place] = ()
                for user, (var, element) in tests.items():
                    self.unit.remark(self.body[user].at, "its indices are checked as they are used")
                    is_plain = self.result[user] == (self.body[user],)
                    loops = self.lowered[user].body if is_plain else self.result[user]
                    self.result[user] = _tested(loops, var, check.of(element))

    def uses(self, at: int, facts: Facts) -> _Uses:
        if at not in self.lowered:
            stmt, unit = self.body[at], self.unit
            loops = LowerReductions().rewrite(LowerMaps().block((stmt,), facts, unit), unit) if _is_host(stmt) else ()
            self.lowered[at] = _Uses(loops or (stmt,), facts, self.bounds)
        return self.lowered[at]

    def tests(self, check: _IndexCheck, first: int) -> dict[int, tuple[Var, Expr]]:
        """Where each statement that relies on a check can make it. All must, as loops may yet be fused or swapped."""
        found = {}
        for at, (stmt, held) in islice(enumerate(each(self.body, self.facts)), first, None):
            if at > first and not (check.sources <= effects(stmt).reads and self.uses(at, held).rely_on(check)):
                continue
            place = self.lowered[at].place(check) if _is_host(stmt) else None
            if place is None or (at > first and self.lowered[at].rely_on(check, but=place[1])):
                return {}
            found[at] = place
        return found

    def skip_if_needless(self, check: _IndexCheck, sure: Expr) -> None:
        """Before there are guards, one is asked to rule out the doubt."""
        if sure is FALSE or not self.serves_checks_alone(check):
            return
        self.unit.remark(at := check.stmt.at, "its indices are checked only if their bounds leave a doubt")
        own = {var: self.unit.names.like(var) for var in check.limits}
        limits = (Let(own[var], limit, at=at) for var, limit in check.limits.items())
        checked = (*limits, map_operands(check.stmt, substituter(own)))
        doubt = If(simplify(~sure), checked, at=at) if self.fuses else If(sure, (), checked, versioned=True, at=at)
        self.result[check.place] = () if sure is TRUE else (doubt,)


def _is_host(stmt: Stmt) -> bool:
    """Whether its loops can take a check in. A limit is found ahead of its own check, and takes none."""
    return isinstance(stmt, Map | For) or (isinstance(stmt, Let) and stmt.var.dtype is not INT)


def _tested(body: Body, var: Var, test: Check) -> Body:
    def visit(stmt: Stmt) -> Body:
        return (replace(stmt, body=(test, *stmt.body)) if isinstance(stmt, For) and stmt.var is var else stmt,)

    return rewrite_statements(body, visit)


def _is_value(stmt: Stmt) -> TypeGuard[Let]:
    """Whether a statement defines a variable that never changes, from others that never do."""
    return isinstance(stmt, Let) and all(symbol.stable for symbol in (stmt.var, *stmt.value.free))


def _is_within(index: Expr, extent: Expr, facts: Facts) -> bool:
    index = facts.simplify(index)
    return index.stable and facts.at_most(ZERO, index) and facts.at_most(index, extent, 1)


def _is_counter(index: Expr, extent: Expr, facts: Facts) -> bool:
    """Whether it is a loop's counter, perhaps on an axis that may broadcast. Checks of shapes keep those in range."""
    match index:
        case Op("stretch", (inner, length)) if length is extent:
            return inner in facts.depths
    return index in facts.depths


class _Uses:
    """The accesses of some statements. In their indices, a variable stands for each element that is read."""

    def __init__(self, body: Body, facts: Facts, bounds: IndexBounds) -> None:
        self.body, self.facts, self.bounds = body, facts, bounds
        self.values: dict[Expr, Expr] = {}
        self.named = transformer(self.name)
        written = effects(*body).writes
        for stmt in statements(body):
            if _is_value(stmt) and written.isdisjoint(stmt.value.free):
                self.values[stmt.var] = self.named(stmt.value)
        self.accesses = list(self.gather(body, (), ()))

    def name(self, node: Expr) -> Expr:
        if isinstance(node, Load):
            return self.values.setdefault(self.facts.simplify(node), Var(f"<read {len(self.values)}>", node.dtype))
        return self.values.get(node, node)

    def gather(self, body: Body, loops: tuple[Range, ...], tests: tuple[Expr, ...]) -> Iterator[tuple[Access, Facts]]:
        for stmt in body:
            for use in accesses([map_bodies(stmt, lambda _: ())], loops):
                facts = use.facts(self.facts).assume(*tests)
                yield replace(use, indices=tuple(facts.simplify(self.named(index)) for index in use.indices)), facts
            inner = (*loops, (stmt.var, stmt.start, stmt.stop)) if isinstance(stmt, For) else loops
            for side, block in enumerate(bodies(stmt)):
                passed = isinstance(stmt, If) and not side and stmt.condition.stable
                yield from self.gather(block, inner, (*tests, self.named(operands(stmt)[0])) if passed else tests)

    def are_in_range(self, checks: Sequence[_IndexCheck], unit: Unit) -> bool:
        """Whether all is in range, if the element of each array that the loops have come to passes its check."""
        from_data = all(check.is_data for check in checks)
        for use, facts in self.accesses:
            if (layout := unit.memory.layouts.get(use.buffer)) is None:
                return False
            passed = (check.of(self.named(x)).condition for check in checks for x in self.used(check, use, facts))
            known = facts.assume(*passed)
            for index, extent in zip(use.indices, map(known.simplify, layout.shape), strict=True):
                plain = (from_data and _is_counter(index, extent, known)) or _is_within(index, extent, known)
                if not plain and not self.is_bounded(index, extent, known):
                    return False
        return True

    def is_bounded(self, index: Expr, extent: Expr, facts: Facts) -> bool:
        """Whether a clamp or the like keeps it in range, with no check."""
        is_wrapped = isinstance(index, Op) and index.name == "wrap" and index.args[1] is extent
        term, least = (index.args[0], -extent) if is_wrapped else (index, ZERO)
        reads = {var: load for load, var in self.values.items() if isinstance(load, Load)}
        ensure = partial(self.bounds.ensure, substitute(term, reads), varying=(*facts.depths, *reads))
        return facts.proves(ensure(False, lambda bound: least <= bound) & ensure(True, lambda bound: bound < extent))

    def used(self, check: _IndexCheck, use: Access, facts: Facts) -> list[Expr]:
        """The elements of an array that are part of an index."""
        parts = set(nodes(*use.indices))
        return [x for x in check.elements(use.loops, self.facts) if facts.simplify(self.named(x)) in parts]

    def places(self, check: _IndexCheck) -> set[tuple[tuple[Range, ...], Expr]]:
        """Each element that an access relies on, with the loops round that."""
        return {(use.loops, x) for use, facts in self.accesses for x in self.used(check, use, facts)}

    def place(self, check: _IndexCheck) -> tuple[Var, Expr] | None:
        """The one loop in which each element can be tested, and the element."""
        match [*self.places(check)]:
            case [(loops, element)] if self.covers(loops, element):
                return loops[-1][0], element
        return None

    def rely_on(self, check: _IndexCheck, but: Expr | None = None) -> bool:
        """Whether an index may be made of elements of the checked array, other than one."""
        lets = ((stmt.value, stmt.var) for stmt in statements(self.body) if isinstance(stmt, Let))
        reads = {var for value, var in (*self.values.items(), *lets) if not check.sources.isdisjoint(value.free)}
        for use, facts in self.accesses:
            spared = but if but is None else facts.simplify(self.named(but))
            formulas = (index for index in use.indices if index not in facts.depths)
            parts = set(nodes(*formulas, enter=lambda node: node is not spared))  # noqa: B023
            if parts & reads or (not check.is_data and parts & facts.depths.keys()):
                return True
        return False

    def covers(self, loops: tuple[Range, ...], element: Expr) -> bool:
        """Whether the loops are sure to make one trip for each element, and hold no others."""
        body = self.body
        for var, start, stop in loops:
            loop = next((stmt for stmt in body if isinstance(stmt, For) and stmt.var is var), None)
            if loop is None or not (var in element.free or (start is ZERO and stop is ONE)):
                return False
            body = loop.body
        return bool(loops) and not effects(*body).loops and not any(isinstance(x, Exit) for x in statements(self.body))
