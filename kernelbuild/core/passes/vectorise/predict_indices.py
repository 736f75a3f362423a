"""Folds the checks of indices that come from data into one test for each iteration."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    INT,
    MAX_SIZE,
    TRUE,
    U64,
    Body,
    Check,
    Const,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Load,
    Op,
    Stmt,
    Symbol,
    bitcast,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.walk import clone, exported, expressions, nodes
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite.polynomial import is_ring, polynomial
from kernelbuild.core.rewrite.ranges import span
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops
from kernelbuild.core.transform import BodyPass, Unit

_MODEST = 2.0**62


@dataclass(frozen=True)
class PredictIndices(BodyPass):
    """Test at the top of a scalar loop that the indices which it reads are in range and not negative.

    k = index[i]                                    k = index[i]
    check((-n <= k) & (k < n))              =>      if guard(unsigned(k) < n): s = s + a[k]
    s = s + a[wrap(k, n)]                           else: ...as it was
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    budget: int = 200
    """The most code that a loop may hold and still be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if unit.facts.general or not any(_is_wrap(node) for node in nodes(*expressions(body))):
            return body
        plans = unit.analysis(vector_loops)

        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For):
                return None
            if facts.general or isinstance(plans.get(stmt.var), VectorPlan):
                return (stmt,)
            if effects(*stmt.body).loops or size(stmt.body) > self.budget:
                return None
            return (replace(stmt, body=_predicted(stmt, facts.within(stmt.var, stmt.start, stmt.stop), unit)),)

        return rewrite_outermost(body, unit.facts, visit)


def _is_wrap(node: Expr) -> bool:
    return isinstance(node, Op) and node.name == "wrap"


def _predicted(loop: For, facts: Facts, unit: Unit) -> Body:
    written, late = effects(loop).writes, set[Symbol]()
    early: list[Stmt] = []
    rest: list[Stmt] = []
    for stmt in loop.body:
        load = stmt.value if isinstance(stmt, Let) and stmt.var.role == "value" else None
        movable = isinstance(load, Load) and late.isdisjoint(load.free)
        if movable and isinstance(load, Load) and not unit.memory.any_alias(written, [load.buffer], facts):
            certain = not (effects(*rest).raises or effects(*rest).exits) and all(i.stable for i in load.indices)
            if certain or unit.memory.holds(load.buffer, load.indices, facts):
                early.append(stmt)
                continue
        rest.append(stmt)
        late.update(exported(stmt))
    data = {symbol for stmt in early for symbol in exported(stmt)}
    checks = [s for s in rest if isinstance(s, Check) and s.condition.stable and late.isdisjoint(s.condition.free)]
    tested = set(nodes(*(check.condition for check in checks)))
    wraps = [node for node in nodes(*expressions(rest)) if _is_wrap(node) and node.args[0] in tested]
    # By the varying part of an index, and the extent: the offsets that it is used with.
    offsets: dict[tuple[Expr, Expr], list[int]] = {}
    for index, extent in (node.args for node in wraps if not data.isdisjoint(node.args[0].free)):
        form = polynomial(index)
        if extent.stable and late.isdisjoint(extent.free) and abs(form.offset) < 1 << 32:
            offsets.setdefault(((form - form.offset).expression(), extent), []).append(form.offset)
    if not offsets:
        return loop.body
    tests = list(dict.fromkeys(test for base, _ in offsets for test in _exactness(base, facts)))
    facts = facts.assume(*tests)
    bounded: set[Expr] = set()
    for (base, extent), used in offsets.items():
        first, room = base + min(used), op("max", extent - (max(used) - min(used)), 0)
        if _truncates(base) and isinstance(base, Op) and min(used) == 0:
            bounded.add(base.args[0])
            tests.append(_is_below(base.args[0], op("min", room, MAX_SIZE)))
        else:
            tests.append(bitcast(first, U64) < bitcast(room, U64))
        facts = facts.assume(Const(-min(used)) <= base, base < extent - max(used))
    floats = {node.args[0] for node in nodes(*(base for base, _ in offsets)) if _truncates(node)}
    tests += [op("abs", value) < _MODEST for value in sorted(floats - bounded, key=lambda value: value.key)]
    spared = [check for check in checks if all(_holds_if_modest(part, floats) for part in conjuncts(check.condition))]
    fast = Simplify().under(tuple(stmt for stmt in rest if not any(stmt is check for check in spared)), facts)
    unit.remark(loop.at, "indices that are read from arrays are tested once in each iteration")
    return (*early, If(fold("and", tests, TRUE), fast, clone(rest, unit.names), versioned=True, at=loop.at))


def _is_below(value: Expr, limit: Expr) -> Expr:
    """Whether a float is from +0 to under an int, in one comparison.

    Such floats are ordered as their bits are, and negative ones and NaN come after them. If the limit is rounded up,
    it is to the first float above it, so no other passes.
    """
    bits = integer("u", value.dtype.bits)
    return bitcast(value, bits) < bitcast(cast(limit, value.dtype), bits)


def _exactness(index: Expr, facts: Facts) -> Iterator[Expr]:
    """Tests that keep an index from wrapping round into range, for its overflow checks have yet to run."""
    for node in nodes(index, enter=lambda node: node.dtype.is_integer):
        # A result that wraps by less than a whole turn lands far outside any array.
        most = (1 << 64) - 2 * MAX_SIZE if node is index else 1 << 63
        low, high = span(form := polynomial(node), facts.interval) if is_ring(node) else (0, 0)
        if low < -most or high >= most:
            limit = 1 << max(62 - sum(map(abs, form.terms.values())).bit_length(), 0) // form.degree
            for atom in form.atoms:
                low, high = facts.interval(atom)
                if low < -limit:
                    yield atom >= -limit
                if high > limit:
                    yield atom <= limit


def _truncates(node: Expr) -> bool:
    is_cast = isinstance(node, Op) and node.name == "cast" and node.dtype is INT
    return is_cast and node.args[0].dtype.is_float and node.args[0].dtype.bits > 16


def _holds_if_modest(condition: Expr, floats: set[Expr]) -> bool:
    match condition:
        case Op("eq", (a, b)):
            return a is b and a in floats
        case Op("lt" | "le", (Const(low), value)) if value in floats:
            return bool(low <= -_MODEST)
        case Op("lt" | "le", (value, Const(high))) if value in floats:
            return bool(high >= _MODEST)
    return False
