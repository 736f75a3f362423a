"""What is known to hold at a point in a program, and what follows from it.

Facts come from loop bounds, branches, guards and the checks that have passed. They are about stable expressions only,
so nothing that runs later can falsify them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kernelbuild.core.analysis.prover import Prover, rank
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import BOOL, FALSE, I32, I64, INT, TRUE, ZERO, Buffer, Const, Expr, Op, Reduce, Var, cast, op
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.options import MathMode
from kernelbuild.core.rewrite import ranges, simplify
from kernelbuild.core.rewrite.bounds import decide
from kernelbuild.core.rewrite.polynomial import Polynomial, polynomial

_FEW_VALUES = 64


def conjuncts(condition: Expr) -> Iterator[Expr]:
    """Conditions that all hold exactly when this one does."""
    pending, seen = [condition], set[Expr]([TRUE])
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        match part:
            case Op("and", (a, b)):
                pending += b, a
            case Op("not", (Op("or", (a, b)),)):
                pending += simplify(~b), simplify(~a)
            case _:
                yield part


def slack(condition: Expr) -> Polynomial | None:
    """For an inequality between ints, the polynomial that is not negative exactly when it holds."""
    match condition:
        case Op("lt" | "le" as name, (a, b)) if a.dtype is INT:
            return polynomial(b) - polynomial(a) - int(name == "lt")
    return None


def is_wrapping_sum(node: Expr) -> bool:
    """Whether it is an int that is made of a sum or a difference of NumPy's signed integers."""
    match node:
        case Op("cast", (Op("add" | "sub") as inner,)):
            return node.dtype is INT and inner.dtype in (I32, I64)
    return False


def overlaps(a: Buffer, b: Buffer) -> Expr:
    return Op("overlaps", (a, b) if a.name < b.name else (b, a), BOOL)


def exact_result(overflows: Op) -> Polynomial:
    """The sum, difference or product that an overflow test is about."""
    a, b = map(polynomial, overflows.args)
    if overflows.name == "mul_overflows":
        return a * b
    return a + b if overflows.name == "add_overflows" else a - b


def _is_clamped(bound: Polynomial) -> bool:
    """Whether a loop's bound has a part that only serves to make the range empty."""
    return any(
        isinstance(node, Op) and node.name in ("max", "select") and (node.args[-1] is ZERO or node in bound.atoms)
        for node in nodes(*bound.atoms)
    )


def _is_too_tall(node: Expr) -> bool:
    return node.height > CAPS.formula_height and node.stable and node.dtype is not BOOL


class Facts:
    """An immutable set of facts. Each way of learning more returns a new one."""

    def __init__(self, math: MathMode = "strict") -> None:
        self.math = math
        self.general = False
        """Whether this point is in a general body, where only cheap and safe things are done."""
        self.inequalities: dict[Expr, tuple[Polynomial, ...]] = {}
        """Polynomials that are not negative, under each of their atoms, newest first."""
        self.depths: dict[Expr, int] = {}
        """For each loop variable in scope, how many were entered before it, counting from 1."""
        self._values: dict[Expr, Expr] = {}
        self._older: dict[Expr, Expr] = {}
        """Values that are shared with other facts, so that learning one more does not copy them all."""
        self._limits = ranges.Limited()
        self._choices: tuple[tuple[Expr, Expr], ...] = ()
        self._untangled: tuple[tuple[frozenset[Expr], frozenset[Expr]], ...] = ()
        """Some buffers, and all those that they are apart from."""
        self.forget()

    def forget(self) -> None:
        """Drop all that has been worked out from these facts."""
        self._derived: dict[object, Facts] = {}
        """Successive passes walk the same loops and guards, and so find the facts, and all their proofs, ready."""
        self._simplest: dict[Expr, Expr] = {}
        self._assumed: dict[Expr, Facts | None] = {}
        """None stands for these very facts. With no cycle among them, all are freed without the garbage collector."""
        self._prover: Prover | None = None
        self.settled: dict[object, object] = {}
        """See `scopes.descend_unless_settled`."""

    def _copy(self) -> Facts:
        facts = object.__new__(Facts)
        vars(facts).update(vars(self))
        facts.inequalities, facts._values = dict(self.inequalities), dict(self._values)
        if len(self._values) > _FEW_VALUES:
            facts._older, facts._values = self._older | self._values, {}
        facts.forget()
        return facts

    def _value(self, expr: Expr) -> Expr | None:
        return self._values[expr] if expr in self._values else self._older.get(expr)

    def generalised(self) -> Facts:
        if None not in self._derived:
            self._derived[None] = self._copy()
            self._derived[None].general = True
        return self._derived[None]

    def within(self, var: Var, start: Expr, stop: Expr) -> Facts:
        """The facts in the body of a loop."""
        if (var, start, stop) not in self._derived:
            self._derived[var, start, stop] = self._enter(var, start, stop)
        return self._derived[var, start, stop]

    def _enter(self, var: Var, start: Expr, stop: Expr) -> Facts:
        facts = self._copy()
        facts.depths = {**self.depths, var: len(self.depths) + 1}
        low, high = (polynomial(self.simplify(bound)) if bound.stable else None for bound in (start, stop))
        if low and high:
            facts._bound(high - low - 1)
            # That the loop runs at all says more of its bounds: max(n - 2, 0) is now n - 2.
            if _is_clamped(high) and (tighter := polynomial(facts.simplify(stop))).terms != high.terms:
                high = tighter
                facts._bound(high - low - 1)
        if low:
            facts._bound(polynomial(var) - low)
        if high:
            facts._bound(high - polynomial(var) - 1)
        return facts

    def over(self, axes: Iterable[Var], extents: Iterable[Expr]) -> Facts:
        facts = self
        for axis, extent in zip(axes, extents, strict=True):
            facts = facts.within(axis, ZERO, extent)
        return facts

    def assume(self, *conditions: Expr) -> Facts:
        facts = self
        for condition in conditions:
            if condition not in facts._assumed:
                more = facts._assume(condition)
                facts._assumed[condition] = None if more is facts else more
            facts = facts._assumed[condition] or facts
        return facts

    def _assume(self, condition: Expr) -> Facts:
        facts = self
        for part in conjuncts(simplify(condition)):
            for fact in conjuncts(facts.simplify(part)) if part.stable else ():
                if fact not in facts._derived:
                    facts._derived[fact] = facts._learn(fact)
                facts = facts._derived[fact]
        return facts

    def _learn(self, fact: Expr) -> Facts:
        facts = self._copy()
        if not isinstance(fact, Const):
            facts._values[fact], facts._values[simplify(~fact)] = TRUE, FALSE
        if bound := slack(fact):
            facts._bound(bound)
        match fact:
            case Op("eq", (a, b)) if a.dtype is INT:
                facts._equate(polynomial(a) - polynomial(b))
            case Op("ne", (a, b)) if a.dtype is INT:
                for gap in (polynomial(a) - polynomial(b), polynomial(b) - polynomial(a)):
                    if self.nonnegative(gap):
                        facts._bound(gap - 1)
            case Op("or", (a, b)):
                facts._choices = (*facts._choices, (a, b))[-CAPS.open_choices :]
            case Op("not", (Op("tangled", (Const(count), *buffers)),)):
                facts._untangled += ((frozenset(buffers[:count]), frozenset(buffers)),)
        for a, b in facts._choices:
            for excluded, remaining in ((a, b), (b, a)):
                if facts._value(excluded) is FALSE:
                    facts._choices = tuple(choice for choice in facts._choices if choice != (a, b))
                    return facts.assume(remaining)
        return facts

    def _bound(self, value: Polynomial) -> None:
        for atom in value.atoms:
            self.inequalities[atom] = (value, *self.inequalities.get(atom, ()))
            factor, rest = value.split(atom)
            if step := factor.constant:
                low, high = self.interval(atom)
                most = ranges.span(rest, self._limits.interval)[1]
                narrower = (max(low, -(most // step)), high) if step > 0 else (low, min(high, most // -step))
                if narrower != (low, high):
                    self._limits = self._limits.narrowed(atom, narrower)
                self.forget()
        self._prover = None

    def _equate(self, zero: Polynomial) -> None:
        self._bound(zero)
        self._bound(-zero)
        for atom in sorted(zero.atoms, key=lambda atom: rank(atom, self.depths), reverse=True):
            factor, rest = zero.split(atom)
            circular = any(atom in nodes(other) for other in rest.atoms)
            if factor.constant in (1, -1) and rest.representable and not circular:
                value = -rest * factor
                # What was known of the atom must outlive it.
                for known in self.inequalities[atom]:
                    slope, others = known.split(atom)
                    self._bound(slope * value + others)
                low, high = ranges.interval(atom)
                self._bound(value - low)
                self._bound(-value + high)
                self._values[atom] = value.expression()
                self.forget()
                return

    def interval(self, expr: Expr) -> ranges.Interval:
        """Constant bounds on an integer."""
        return self._limits.interval(expr)

    def nonnegative(self, value: Polynomial) -> bool:
        if self._prover is None:
            self._prover = Prover(self.inequalities, self.depths, self._limits.interval)
        return self._prover.proves(value)

    def at_most(self, a: Expr, b: Expr, gap: int = 0) -> bool:
        """Whether `a + gap <= b` is certain, for ints."""
        return self.nonnegative(polynomial(b) - polynomial(a) - gap)

    def differ(self, a: Expr, b: Expr) -> bool:
        """Whether two ints have been found unequal."""
        return self._value(Op("ne", (a, b), BOOL)) is TRUE

    def apart(self, a: Buffer, b: Buffer) -> bool:
        """Whether two buffers have been found to share no memory; or, of one with itself, its elements."""
        if a is not b and any({a, b} <= every and not some.isdisjoint((a, b)) for some, every in self._untangled):
            return True
        return self._value(overlaps(a, b)) is FALSE

    def _unwrapped(self, value: Expr) -> Expr | None:
        """A sum of NumPy's integers as one of ints, if it cannot wrap round."""
        assert isinstance(value, Op)
        terms = [self.simplify(cast(arg, INT)) for arg in value.args]
        (a, b), (c, d) = map(self.interval, terms)
        low, high = (a + c, b + d) if value.name == "add" else (a - d, b - c)
        least, greatest = value.dtype.limits
        return op(value.name, *terms) if least <= low and high <= greatest else None

    def proves(self, condition: Expr) -> bool:
        return self.simplify(condition) is TRUE

    def simplify(self, expr: Expr) -> Expr:
        """An expression that is equal wherever these facts hold."""
        done = self._simplest
        if expr in done:
            return done[expr]
        expr = simplify(expr, self.math)
        if _is_too_tall(expr):
            return expr

        def enter(node: Expr) -> bool:
            return node not in done and not isinstance(node, Reduce) and not _is_too_tall(node)

        for node in nodes(expr, enter=enter):
            args = tuple([done[arg] if arg in done else self.simplify(arg) for arg in node.args])
            result = node if args == node.args else simplify(node.with_args(args), self.math)
            decided = self._value(result)
            if decided is None and isinstance(result, Op) and result.args[0].dtype is INT:
                decided = decide(result, self)
            elif decided is None and is_wrapping_sum(result):
                decided = self._unwrapped(result.args[0])
            # Noted first, as two equalities may lead from an expression back to itself.
            done[node] = result
            if decided is not None:
                done[node] = self.simplify(decided)
        if isinstance(expr, Reduce) and expr not in done:
            extents = [self.simplify(extent) for extent in expr.extents]
            body = self.over(expr.axes, extents).simplify(expr.body)
            done[expr] = simplify(expr.with_args((body, *extents)), self.math)
        return done[expr]
