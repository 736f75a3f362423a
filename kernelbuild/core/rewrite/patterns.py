"""The pattern language that rules are written in.

A pattern is an expression in the IR's own syntax. `x`, `y` and `z` match anything, `p` and `q` anything boolean, `c`
and `d` constants; a name used twice matches the same expression twice. Commutative operations match either way round.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from kernelbuild.core.ir import BOOL, Const, DType, Expr, Op, op
from kernelbuild.core.ir.expressions import Number
from kernelbuild.core.ir.ops import COMMUTATIVE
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


def _match(pattern: Pattern, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
    if isinstance(pattern, str):
        suits = isinstance(expr, Const) if pattern in "cd" else expr.dtype is BOOL if pattern in "pq" else True
        if suits and bound.get(pattern, expr) is expr:
            yield {**bound, pattern: expr}
    elif not isinstance(pattern, Node):
        same = isinstance(expr, Const) and expr.value == pattern
        if isinstance(expr, Const) and same and math.copysign(1, expr.value) == math.copysign(1, pattern):
            yield bound
    elif isinstance(expr, Op) and expr.name == pattern.name:
        yield from _match_each(pattern.operands, expr.args, bound)
        if expr.name in COMMUTATIVE:
            yield from _match_each(pattern.operands, expr.args[::-1], bound)


def matches(pattern: Node, expr: Expr) -> Iterator[Bindings]:
    """Each way in which an expression fits a pattern."""
    return _match(pattern, expr, {})


def _match_each(patterns: tuple[Pattern, ...], exprs: tuple[Expr, ...], bound: Bindings) -> Iterator[Bindings]:
    if not patterns:
        yield bound
        return
    for first in _match(patterns[0], exprs[0], bound):
        yield from _match_each(patterns[1:], exprs[1:], first)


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

    def apply(self, expr: Expr) -> Expr | None:
        before, after = self.sides
        for bound in matches(before, expr):
            if bound.get("x", expr).dtype.kind in self.kinds and (self.when is None or self.when(**bound)):
                return instantiate(after, bound, expr.dtype)
        return None
