"""Every rule is proved with Z3 for the integer and boolean types that it claims, and tried on special floats."""

import itertools
import math

import pytest
import z3

from kernelbuild.core.ir import BOOL, F32, F64, I8, I64, U8, U64, Const, Op, Var
from kernelbuild.core.ir.evaluate import evaluate
from kernelbuild.core.ir.ops import OPS
from kernelbuild.core.rewrite.patterns import Node, instantiate
from kernelbuild.core.rewrite.rules import RULES

SPECIAL = [0.0, -0.0, 1.0, -1.0, 3.0, 0.25, 0.1, 1e-45, 5e-324, 3e38, -1.7e308, math.inf, -math.inf, math.nan]


def wildcards(pattern):
    if isinstance(pattern, Node):
        return sorted({name for operand in pattern.operands for name in wildcards(operand)})
    return [pattern] if isinstance(pattern, str) else []


def sides(rule, dtype):
    before, after = rule.sides
    bound = {name: Var(name, BOOL if name in "pq" else dtype) for name in wildcards(before)}
    left = instantiate(before, bound, dtype)
    return bound, left, instantiate(after, bound, left.dtype)


def cases(*dtypes):
    return [
        pytest.param(rule, dtype, id=f"{rule.text} [{dtype}]")
        for rule in RULES
        for dtype in dtypes
        if dtype.kind in rule.kinds
    ]


def to_z3(expr):
    if isinstance(expr, Var):
        return z3.Bool(expr.name) if expr.dtype is BOOL else z3.BitVec(expr.name, expr.dtype.bits)
    if isinstance(expr, Const):
        return z3.BoolVal(expr.value) if expr.dtype is BOOL else z3.BitVecVal(expr.value, expr.dtype.bits)
    args = [to_z3(arg) for arg in expr.args]
    a, b, dtype = args[0], args[-1], expr.args[-1].dtype
    if expr.name in ("select", "rarely"):
        return z3.If(*args)
    if expr.name in ("eq", "ne"):
        return a == b if expr.name == "eq" else a != b
    if dtype is BOOL:
        return z3.Not(a) if expr.name == "not" else {"and": z3.And, "or": z3.Or, "xor": z3.Xor}[expr.name](a, b)
    signed = dtype.kind == "i"
    less = a < b if signed else z3.ULT(a, b)
    modulo = a % b if signed else z3.URem(a, b)
    quotient = z3.If(modulo == z3.SRem(a, b), a / b, a / b - 1) if signed else z3.UDiv(a, b)
    count = b & (dtype.bits - 1)
    return {
        **{"add": a + b, "sub": a - b, "mul": a * b, "neg": -a, "abs": z3.If(a < 0, -a, a) if signed else a},
        **{"and": a & b, "or": a | b, "xor": a ^ b, "not": ~a, "lt": less, "le": z3.Or(less, a == b)},
        **{"min": z3.If(less, a, b), "max": z3.If(less, b, a), "shl": a << count},
        **{"floordiv": z3.If(b == 0, b, quotient), "mod": z3.If(b == 0, b, modulo)},
        "shr": a >> count if signed else z3.LShR(a, count),
    }[expr.name]


@pytest.mark.parametrize(("rule", "dtype"), cases(BOOL, I8, U8, I64, U64))
def test_integer_rule_is_proved(rule, dtype):
    _, before, after = sides(rule, dtype)
    solver = z3.Solver()
    solver.add(to_z3(before) != to_z3(after))
    assert solver.check() == z3.unsat


def value(expr, values):
    if isinstance(expr, Op):
        operand = expr.args[max(OPS[expr.name].operands.find("T"), 0)].dtype
        return evaluate(expr.name, [value(arg, values) for arg in expr.args], operand, expr.dtype)
    return values.get(expr, expr).value


@pytest.mark.parametrize(("rule", "dtype"), cases(F32, F64))
def test_float_rule_holds_on_special_values(rule, dtype):
    bound, before, after = sides(rule, dtype)
    numbers = [1.0, -3.0, 0.25] if rule.math == "fast" else SPECIAL
    choices = [[Const(x, var.dtype) for x in ([0, 1] if var.dtype is BOOL else numbers)] for var in bound.values()]
    for point in itertools.product(*choices):
        if rule.when is None or rule.when(**dict(zip(bound, point, strict=True))):
            values = dict(zip(bound.values(), point, strict=True))
            old, new = value(before, values), value(after, values)
            assert new == pytest.approx(old) if rule.math == "fast" else repr(new) == repr(old), point
