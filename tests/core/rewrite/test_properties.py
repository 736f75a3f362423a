"""On random expressions, simplifying keeps the value and the dtype, is idempotent, and never adds to the cost."""

import math
import random
from functools import cache

import pytest

from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import BOOL, F32, F64, I8, I32, I64, INT, U8, U64, Const, Op, Var, cast, op, select
from kernelbuild.core.ir.evaluate import convert, evaluate
from kernelbuild.core.ir.ops import OPS
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.rewrite import simplify

CASES = 1000
DTYPES = (BOOL, INT, INT, INT, I8, U8, I32, I64, U64, F32, F64)
OPERATIONS = {
    "b": "and or xor not",
    "i": "add add add sub sub mul mul neg abs min max floordiv floordiv mod mod and or xor not shl shr",
    "f": "add sub mul div neg abs",
}
FLOATS = (0.0, -0.0, 1.0, -1.0, 2.0, 0.25, 3.0, 0.1, 1e-40, 3e38, math.inf, -math.inf, math.nan)
I, N = Var("i"), Var("n", role="size")  # noqa: E741


def number(draw, dtype, extreme):
    if dtype.is_float:
        return convert(draw.choice(FLOATS if extreme else FLOATS[2:7]), dtype)
    return convert(draw.choice((0, 1, 1, 2, 3, 4, 8, -1, -2, *(dtype.limits if extreme else ()))), dtype)


def expression(draw, dtype, depth, made):
    """Parts come round again, so that the rules in which an operand meets itself apply."""
    if (old := [one for one in made if one.dtype is dtype]) and draw.random() < 0.2:
        return draw.choice(old[-3:])
    if depth == 0 or draw.random() < 0.15:
        if draw.random() < 0.4:
            return Const(number(draw, dtype, draw.random() < 0.2), dtype)
        return draw.choice([Var(f"{name}_{dtype}", dtype) for name in "xy"] + [I, I, N] * (dtype is INT))

    def part(dtype):
        return expression(draw, dtype, depth - 1, made)

    form, other = draw.random(), draw.choice(DTYPES)
    if form < 0.1:
        result = select(part(BOOL), part(dtype), part(dtype))
    elif form < 0.2 and (dtype.is_float or not other.is_float):
        result = cast(part(other), dtype)
    elif form < 0.7 and dtype is BOOL and other is not BOOL:
        result = op(draw.choice(("lt", "le", "eq", "ne")), part(other), part(other))
    else:
        name = draw.choice(OPERATIONS[dtype.kind.replace("u", "i")].split() + ["wrap", "stretch"] * (dtype is INT))
        result = op(name, *(part(dtype) for _ in OPS[name].operands))
    made.append(result)
    return result


@cache
def expressions():
    draw = random.Random(0)
    return [expression(draw, draw.choice(DTYPES), draw.randint(2, 5), []) for _ in range(CASES)]


def values_of(expr, given):
    values = dict(given)
    for node in nodes(expr):
        if isinstance(node, Op):
            operand = node.args[max(OPS[node.name].operands.find("T"), 0)].dtype
            values[node] = evaluate(node.name, [values[arg] for arg in node.args], operand, node.dtype)
        elif isinstance(node, Const):
            values[node] = node.value
    return values


def overflows(node, values):
    """Whether an `int` leaves its range, which whoever wrote it has vouched that it does not."""
    if not isinstance(node, Op) or node.dtype is not INT:
        return False
    a, b = values[node.args[0]], values[node.args[-1]]
    exact = {"add": a + b, "sub": a - b, "mul": a * b, "neg": -a, "abs": abs(a), "floordiv": a // (b or 1)}
    return (exact | {"wrap": a + b * (a < 0)}).get(node.name, values[node]) != values[node] and b != 0


def simplifier(mode):
    return Facts().within(I, Const(0), N).simplify if mode == "in a loop" else lambda expr: simplify(expr, mode)


modes = pytest.mark.parametrize("mode", ["strict", "default", "fast", "in a loop"])


@modes
def test_the_value_is_the_same(mode):
    draw, change, changed = random.Random(1), simplifier(mode), 0
    for expr in expressions():
        changed += (simple := change(expr)) is not expr
        for extreme in (False, False, mode != "fast", mode != "fast"):
            given = {var: number(draw, var.dtype, extreme) for var in sorted(expr.free, key=repr)}
            given[N] = draw.choice((1, 2, 7, 2**56))
            given[I] = draw.choice((0, given[N] // 2, given[N] - 1))
            values = values_of(expr, given)
            if any(overflows(node, values) for node in values):
                continue
            old, new = values[expr], values_of(simple, given)[simple]
            if mode != "fast":
                assert repr(new) == repr(old), (expr, simple, given)
            elif all(abs(x) < 1e30 for x in values.values()):
                assert new == pytest.approx(old, 1e-5, 1e-5), (expr, simple, given)
    assert changed > CASES // 2


@modes
def test_the_dtype_is_the_same(mode):
    for expr, simple in zip(expressions(), map(simplifier(mode), expressions()), strict=True):
        assert simple.dtype is expr.dtype, expr


@modes
def test_simplifying_again_changes_nothing(mode):
    for simple in map(simplifier(mode), expressions()):
        # The engine would otherwise answer from memory.
        for node in nodes(simple):
            node.memo.pop("strict" if mode == "in a loop" else mode, None)
        assert simplifier(mode)(simple) is simple


@modes
def test_the_cost_does_not_grow(mode):
    for expr, simple in zip(expressions(), map(simplifier(mode), expressions()), strict=True):
        assert cost(simple) <= cost(expr), (expr, simple)
