"""Rules that hold for integers in certain ranges.

What a rule is `given` is a list of comparisons in exact arithmetic, where `fits(e)` says that `x`'s type holds `e`. The
rule is proved from those alone, and applies where value ranges, or the facts at a point in a program, establish them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Protocol

from kernelbuild.core.ir import INT, Const, Expr, Op
from kernelbuild.core.rewrite import ranges
from kernelbuild.core.rewrite.patterns import Bindings, Node, Pattern, Rule, head, instantiate, parse
from kernelbuild.core.rewrite.polynomial import Polynomial, is_ring, polynomial


class Knowledge(Protocol):
    def interval(self, expr: Expr) -> ranges.Interval: ...

    def nonnegative(self, value: Polynomial) -> bool: ...

    def differ(self, a: Expr, b: Expr) -> bool: ...


class Anywhere:
    """What is known wherever an expression stands."""

    def interval(self, expr: Expr) -> ranges.Interval:
        return ranges.interval(expr)

    def nonnegative(self, value: Polynomial) -> bool:
        return ranges.span(value)[0] >= 0

    def differ(self, a: Expr, b: Expr) -> bool:
        return False


@dataclass(frozen=True)
class BoundedRule(Rule):
    kinds: str = "iu"
    given: str = ""
    find: Callable[..., Bindings | None] | None = None
    """Proposes values for the names that the left side does not bind. They must not overflow, and may be wrong."""

    @cached_property
    def conditions(self) -> tuple[Node, ...]:
        found = []
        for part in ast.parse(f"[{self.given}]", mode="eval").body.elts:  # type: ignore[attr-defined]
            if isinstance(part, ast.Compare):
                links = zip(pairwise([part.left, *part.comparators]), part.ops, strict=True)
                found += [parse(ast.Compare(a, [sign], [b])) for (a, b), sign in links]
            else:
                found.append(parse(part))
        return tuple(node for node in found if isinstance(node, Node))

    def apply_with(self, expr: Op, known: Knowledge) -> Expr | None:
        for bound in self.match(expr, {}):
            if (found := self.find(known, **bound) if self.find else {}) is not None:
                bound |= found
                if all(_holds(condition, bound, known) for condition in self.conditions):
                    return instantiate(self.sides[1], bound, expr.dtype)
        return None


def _exact(pattern: Pattern, bound: Bindings, read: Callable[[Expr], Polynomial]) -> Polynomial:
    if not isinstance(pattern, Node):
        return read(bound[pattern]) if isinstance(pattern, str) else Polynomial.of(int(pattern))
    if pattern.name not in ("add", "sub", "mul"):
        return read(instantiate(pattern, bound, INT))
    a, b = (_exact(operand, bound, read) for operand in pattern.operands)
    if pattern.name == "add":
        return a + b
    return a - b if pattern.name == "sub" else a * b


def _whole(expr: Expr) -> Polynomial:
    return Polynomial({(expr,): 1}) if is_ring(expr) else polynomial(expr)


def _holds(condition: Node, bound: Bindings, known: Knowledge) -> bool:
    if condition.name == "ne":
        return known.differ(*(instantiate(side, bound, INT) for side in condition.operands))
    first = _exact(condition.operands[0], bound, polynomial)
    if condition.name != "fits":
        gap = _exact(condition.operands[1], bound, polynomial) - first
        return not gap.terms if condition.name == "eq" else known.nonnegative(gap - int(condition.name == "lt"))
    least, greatest = bound["x"].dtype.limits
    # That each operand fits is lost once it is multiplied out.
    low, high = ranges.span(_exact(condition.operands[0], bound, _whole), known.interval)
    return (low >= least or known.nonnegative(first - least)) and (
        high <= greatest or known.nonnegative(-first + greatest)
    )


def _quotient(known: Knowledge, x: Expr, c: Const) -> Bindings | None:
    low, high = known.interval(x)
    return {"d": Const(low // c.value, x.dtype)} if c.value > 0 and low // c.value == high // c.value else None


def _multiples(known: Knowledge, x: Expr, y: Expr) -> Bindings | None:
    """The terms of `x` that `y` divides, and the others."""
    if x.dtype is not INT or (isinstance(y, Const) and y.value <= 0):
        return None
    whole, rest = polynomial(x).divide(y.value) if isinstance(y, Const) else polynomial(x).split(y)
    if not whole.terms or not ranges.fits(others := ranges.span(rest, known.interval)):
        return None
    # Where `x` and the rest fit, so does their difference if neither is negative, or once a constant divides it.
    if not (isinstance(y, Const) or (others[0] >= 0 and known.nonnegative(polynomial(x)))):
        return None
    return {"z": whole.expression(), "w": rest.expression()}


def _inner_maximum(known: Knowledge, x: Expr, c: Const) -> Bindings | None:
    offset = polynomial(x).offset if x.dtype is INT else 0
    match offset and (polynomial(x) - offset).expression():
        case Op("max", (y, Const() as e)):
            return {"y": y, "e": e, "d": Const(offset)}
    return None


RULES = (
    # Comparisons and choices
    BoundedRule("x < y => True", given="x < y"),
    BoundedRule("x < y => False", given="y <= x"),
    BoundedRule("x <= y => True", given="x <= y"),
    BoundedRule("x <= y => False", given="y < x"),
    BoundedRule("x == y => False", given="x < y"),
    BoundedRule("x == y => True", given="x <= y <= x"),
    BoundedRule("x != y => True", given="x < y"),
    BoundedRule("x != y => False", given="x <= y <= x"),
    BoundedRule("min(x, y) => x", given="x <= y"),
    BoundedRule("min(x, y) => y", given="y <= x"),
    BoundedRule("max(x, y) => y", given="x <= y"),
    BoundedRule("max(x, y) => x", given="y <= x"),
    BoundedRule("max(x, c) => x", given="c < max(x, c)"),
    # The extent of a slice of a slice: max(max(n - 2, 0) - 1, 0) is max(n - 3, 0).
    BoundedRule(
        "max(x, c) => max(y + d, max(e + d, c))",
        "i",
        given="x == max(y, e) + d, fits(y + d), fits(e + d)",
        find=_inner_maximum,
    ),
    BoundedRule("abs(x) => x", given="0 <= x"),
    # Division
    BoundedRule("x // y => 0", given="0 <= x < y"),
    BoundedRule("x % y => x", given="0 <= x < y"),
    BoundedRule("x // c => d", given="d * c <= x < d * c + c", find=_quotient),
    BoundedRule("x % c => x - d * c", given="d * c <= x < d * c + c, fits(d * c)", find=_quotient),
    BoundedRule("x // y => z + w // y", "i", given="0 < y, x == z * y + w", find=_multiples),
    BoundedRule("x % y => w % y", "i", given="0 < y, x == z * y + w", find=_multiples),
    BoundedRule("x * c // c => x", given="0 < c, fits(x * c)"),
    BoundedRule("x * c % c => 0", given="0 < c, fits(x * c)"),
    # Operations that only `int` has
    BoundedRule("wrap(x, y) => x", given="0 <= x"),
    BoundedRule("wrap(x, y) => x + y", given="x < 0"),
    BoundedRule("stretch(x, y) => x", given="1 < y"),
    BoundedRule("stretch(x, y) => x", given="y < 1"),
    BoundedRule("stretch(x, y) => x", given="y != 1"),
    BoundedRule("stretch(x, y) => x", given="0 <= x < y"),
    BoundedRule("add_overflows(x, y) => False", given="fits(x + y)"),
    BoundedRule("sub_overflows(x, y) => False", given="fits(x - y)"),
    BoundedRule("mul_overflows(x, y) => False", given="fits(x * y)"),
)


@cache
def _rules(name: str, heads: tuple[str, ...]) -> list[BoundedRule]:
    return [rule for rule in RULES if rule.may_apply(name, heads)]


def decide(expr: Op, known: Knowledge) -> Expr | None:
    """What the first rule that applies makes of an operation on scalar integers."""
    if expr.args[0].dtype.is_integer and expr.args[0].dtype.lanes == 1:
        for rule in _rules(expr.name, tuple(map(head, expr.args))):
            if (result := rule.apply_with(expr, known)) is not None:
                return result
    return None
