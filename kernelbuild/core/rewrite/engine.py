"""Runs constant folding and the rules over an expression, operands first, to a fixed point."""

from __future__ import annotations

from functools import cache

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import ZERO, Const, Expr, Op, Reduce, identity
from kernelbuild.core.ir.evaluate import evaluate
from kernelbuild.core.ir.ops import ON_HOST, OPS, VECTOR
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.options import MathMode
from kernelbuild.core.rewrite.bounds import Anywhere, decide
from kernelbuild.core.rewrite.integers import PROCEDURES
from kernelbuild.core.rewrite.patterns import Rule, head
from kernelbuild.core.rewrite.polynomial import is_ring
from kernelbuild.core.rewrite.rules import RULES
from kernelbuild.core.rewrite.signs import decide_sign

_MODES = ("strict", "default", "fast")
_ANYWHERE = Anywhere()


@cache
def _rules(name: str, heads: tuple[str, ...], kind: str, math: MathMode) -> list[Rule]:
    allowed = _MODES[: _MODES.index(math) + 1]
    return [rule for rule in RULES if rule.math in allowed and rule.may_apply(name, heads) and rule.may_give(kind)]


def _step(expr: Expr, math: MathMode) -> Expr | None:
    if isinstance(expr, Reduce):
        return identity(expr.name, expr.dtype) if ZERO in expr.extents else None
    if not isinstance(expr, Op) or expr.name in VECTOR or expr.name in ON_HOST or expr.dtype.lanes > 1:
        return None
    heads = tuple(map(head, expr.args))
    if heads.count("constant") == len(heads):
        values = [arg.value for arg in expr.args if isinstance(arg, Const)]
        operand = expr.args[max(OPS[expr.name].operands.find("T"), 0)].dtype
        return Const(evaluate(expr.name, values, operand, expr.dtype), expr.dtype)
    if expr.name in PROCEDURES and (result := PROCEDURES[expr.name](expr)) is not None:
        return result
    if (result := decide(expr, _ANYWHERE)) is not None:
        return result
    if (result := decide_sign(expr)) is not None:
        return result
    for rule in _rules(expr.name, heads, expr.dtype.kind, math):
        if (result := rule.apply(expr)) is not None:
            return result
    return None


def simplify(expr: Expr, math: MathMode = "strict", depth: int = 0) -> Expr:
    """An equal expression in canonical form. It assumes nothing about where the expression stands."""
    # In a memo, None marks a node that is its own simplest form: a reference to itself would keep it alive.
    if math not in expr.memo and expr.args:
        for node in nodes(expr, enter=lambda node: bool(node.args) and math not in node.memo):
            args = tuple([arg if (found := arg.memo.get(math)) is None else found for arg in node.args])
            result = node if args == node.args else node.with_args(args)
            if math in result.memo:
                result = simplify(result, math)
            elif depth < CAPS.rewrites and (changed := _step(result, math)) is not None and changed is not result:
                # A polynomial of simplest atoms is written in its final form at once.
                result = changed if is_ring(result) else simplify(changed, math, depth + 1)
            result.memo.setdefault(math, None)
            node.memo[math] = None if result is node else result
    simplest: Expr | None = expr.memo.get(math)
    return expr if simplest is None else simplest
