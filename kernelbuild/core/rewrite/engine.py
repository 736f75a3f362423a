"""Runs constant folding and the rules over an expression, operands first, to a fixed point."""

from __future__ import annotations

from functools import cache

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import ZERO, Const, Expr, Op, Reduce, identity
from kernelbuild.core.ir.evaluate import evaluate
from kernelbuild.core.ir.ops import OPS, VECTOR
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.options import MathMode
from kernelbuild.core.rewrite.bounds import Anywhere, decide
from kernelbuild.core.rewrite.integers import PROCEDURES
from kernelbuild.core.rewrite.patterns import Rule
from kernelbuild.core.rewrite.rules import RULES

_MODES = ("strict", "default", "fast")


@cache
def _rules(name: str, math: MathMode) -> list[Rule]:
    return [rule for rule in RULES if rule.sides[0].name == name and _MODES.index(rule.math) <= _MODES.index(math)]


def _step(expr: Expr, math: MathMode) -> Expr | None:
    if isinstance(expr, Reduce):
        return identity(expr.name, expr.dtype) if ZERO in expr.extents else None
    if not isinstance(expr, Op) or expr.name in VECTOR or expr.dtype.lanes > 1:
        return None
    values = [arg.value for arg in expr.args if isinstance(arg, Const)]
    if len(values) == len(expr.args):
        operand = expr.args[max(OPS[expr.name].operands.find("T"), 0)].dtype
        return Const(evaluate(expr.name, values, operand, expr.dtype), expr.dtype)
    if expr.name in PROCEDURES and (result := PROCEDURES[expr.name](expr)) is not None:
        return result
    if (result := decide(expr, Anywhere())) is not None:
        return result
    return next((result for rule in _rules(expr.name, math) if (result := rule.apply(expr)) is not None), None)


def simplify(expr: Expr, math: MathMode = "strict", depth: int = 0) -> Expr:
    """An equal expression in canonical form. It assumes nothing about where the expression stands."""

    def simplest(node: Expr) -> Expr:
        # None marks a node that is its own simplest form: a reference to itself would keep it alive.
        found: Expr | None = node.memo.get(math)
        return node if found is None else found

    if math in expr.memo or not expr.args:
        return simplest(expr)
    for node in nodes(expr, enter=lambda node: bool(node.args) and math not in node.memo):
        args = tuple([simplest(arg) for arg in node.args])
        result = node if args == node.args else node.with_args(args)
        if math in result.memo:
            result = simplest(result)
        elif depth < CAPS.rewrites and (changed := _step(result, math)) is not None and changed is not result:
            result = simplify(changed, math, depth + 1)
        result.memo.setdefault(math, None)
        node.memo[math] = None if result is node else result
    return simplest(expr)
