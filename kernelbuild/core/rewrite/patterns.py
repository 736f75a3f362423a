"""The pattern language that rules are written in.

A pattern is an expression in the IR's own syntax. `x`, `y` and `z` match anything, `p` and `q` anything boolean, `c`
and `d` constants; a name used twice matches the same expression twice. Commutative operations match either way round.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from kernelbuild.core.ir import BOOL, Const, DType, Expr, Op, op
from kernelbuild.core.ir.expressions import Number
from kernelbuild.core.ir.ops import COMMUTATIVE, OPS
from kernelbuild.core.options import MathMode

Bindings = dict[str, Expr]

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "shr"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne", ast.Invert: "not", ast.USub: "neg"},
}


@dataclass(frozen=True)
class Node:
    name: str
    operands: tuple[Pattern, ...]


Pattern = Node | str | Number


def parse(tree: ast.expr) -> Pattern:
    match tree:
        case ast.Name(name):
            return name
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            number: Number = ast.literal_eval(tree)
            return number
        case ast.UnaryOp(operator, operand):
            return Node(_OPERATORS[type(operator)], (parse(operand),))
        case ast.BinOp(left, operator, right):
            return Node(_OPERATORS[type(operator)], (parse(left), parse(right)))
        case ast.Compare(left, [comparison], [right]):
            return Node(_OPERATORS[type(comparison)], (parse(left), parse(right)))
        case ast.Call(ast.Name(name), operands):
            return Node(name, tuple(map(parse, operands)))
    raise ValueError(f"not a pattern: {ast.unparse(tree)}")


Matcher = Callable[[Expr, Bindings], list[Bindings]]
"""Gives each way in which an expression fits a pattern, that agrees with the names that are bound already."""


def matcher(pattern: Pattern) -> Matcher:
    if isinstance(pattern, Node):
        return _operation(pattern.name, [matcher(operand) for operand in pattern.operands])
    return _name(pattern) if isinstance(pattern, str) else _number(pattern)


def _name(name: str) -> Matcher:
    constant, boolean = name in "cd", name in "pq"

    def match(expr: Expr, bound: Bindings) -> list[Bindings]:
        suits = isinstance(expr, Const) if constant else not boolean or expr.dtype is BOOL
        return [{**bound, name: expr}] if suits and bound.get(name, expr) is expr else []

    return match


def _number(number: Number) -> Matcher:
    def match(expr: Expr, bound: Bindings) -> list[Bindings]:
        if not isinstance(expr, Const) or expr.value != number:
            return []
        return [bound] if math.copysign(1, expr.value) == math.copysign(1, number) else []

    return match


def _operation(name: str, operands: list[Matcher]) -> Matcher:
    def each(args: tuple[Expr, ...], bound: Bindings) -> list[Bindings]:
        ways = operands[0](args[0], bound)
        for at in range(1, len(operands)):
            if len(ways) == 1:
                ways = operands[at](args[at], ways[0])
            elif ways:
                ways = [more for way in ways for more in operands[at](args[at], way)]
        return ways

    def match(expr: Expr, bound: Bindings) -> list[Bindings]:
        if not isinstance(expr, Op) or expr.name != name:
            return []
        return each(expr.args, bound) + each(expr.args[::-1], bound) if name in COMMUTATIVE else each(expr.args, bound)

    return match


def head(expr: Expr) -> str:
    """All that a pattern can tell of an operand at a glance."""
    if isinstance(expr, Op):
        return expr.name
    return "constant" if isinstance(expr, Const) else ""


def _may_fit(pattern: Pattern, head: str) -> bool:
    if isinstance(pattern, Node):
        return head == pattern.name
    return head == "constant" or (isinstance(pattern, str) and pattern not in "cd")


def _has_one_type(pattern: Pattern) -> bool:
    """Whether all its parts have the type of the whole."""
    if not isinstance(pattern, Node):
        return True
    signature = OPS[pattern.name]
    return set(signature.operands + signature.result) == {"T"} and all(map(_has_one_type, pattern.operands))


def instantiate(pattern: Pattern, bound: Bindings, dtype: DType) -> Expr:
    """The expression that a pattern stands for. A bare number has type `dtype`."""

    def build(part: Pattern) -> Expr | Number:
        if isinstance(part, Node):
            return op(part.name, *map(build, part.operands))
        return bound[part] if isinstance(part, str) else part

    built = build(pattern)
    return built if isinstance(built, Expr) else Const(built, dtype)


@dataclass(frozen=True)
class Rule:
    """`before => after`, with where it holds: the kinds of type that `x` may have, and the strictest math mode."""

    text: str
    kinds: str = "biuf"
    math: MathMode = "strict"
    when: Callable[..., bool] | None = None

    @cached_property
    def sides(self) -> tuple[Node, Pattern]:
        before, after = (parse(ast.parse(side.strip(), mode="eval").body) for side in self.text.split("=>"))
        assert isinstance(before, Node)
        return before, after

    @cached_property
    def match(self) -> Matcher:
        return matcher(self.sides[0])

    def may_apply(self, name: str, heads: tuple[str, ...]) -> bool:
        """Whether it could match an operation whose operands have these heads."""
        before = self.sides[0]
        orders = (heads, heads[::-1]) if name in COMMUTATIVE else (heads,)
        return before.name == name and any(all(map(_may_fit, before.operands, order)) for order in orders)

    def may_give(self, kind: str) -> bool:
        """Whether it could match an operation whose result is of this kind."""
        return kind in self.kinds or not _has_one_type(self.sides[0])

    def apply(self, expr: Expr) -> Expr | None:
        for bound in self.match(expr, {}):
            if bound.get("x", expr).dtype.kind in self.kinds and (self.when is None or self.when(**bound)):
                return instantiate(self.sides[1], bound, expr.dtype)
        return None
