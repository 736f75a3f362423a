"""Every rule is proved with Z3 for the integer and boolean types that it claims, and tried on special floats.

The cases come from the tables that the engine runs, so a rule that cannot be proved fails. One that multiplies or
divides two unknowns would stall the solver at 64 bits: it is proved at 8, and tried on boundary values at 64.
"""

import itertools
import math
import operator
import random

import pytest
import z3
from solver import Model

from kernelbuild.core.ir import BOOL, F32, F64, I8, I64, INT, ONE, U8, U64, Const, Op, Var, cast, op
from kernelbuild.core.ir.dtypes import SCALARS
from kernelbuild.core.ir.evaluate import evaluate
from kernelbuild.core.ir.ops import OPS
from kernelbuild.core.rewrite import bounds, integers, ranges, rules
from kernelbuild.core.rewrite.patterns import Node, Rule, instantiate

SPECIAL = [0.0, -0.0, 1.0, -1.0, 3.0, 0.25, 0.1, 1e-45, 5e-324, 3e38, -1.7e308, math.inf, -math.inf, math.nan]
EXACT = {name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "eq", "ne")}


def parts(*patterns):
    for pattern in patterns:
        yield pattern
        yield from parts(*pattern.operands) if isinstance(pattern, Node) else ()


def conditions(rule):
    return rule.conditions if isinstance(rule, bounds.BoundedRule) else ()


def sides(rule, dtype):
    names = sorted({part for part in parts(*rule.sides, *conditions(rule)) if isinstance(part, str)})
    bound = {name: Var(name, BOOL if name in "pq" else dtype) for name in names}
    left = instantiate(rule.sides[0], bound, dtype)
    return bound, left, instantiate(rule.sides[1], bound, left.dtype)


def only_for_int(rule):
    return OPS[rule.sides[0].name].operands == "II"


def stalls(rule):
    slow = ("mul", "floordiv", "mod", "mul_overflows")
    nodes = [part for part in parts(*rule.sides, *conditions(rule)) if isinstance(part, Node) and part.name in slow]
    return any(all(isinstance(operand, Node | str) for operand in node.operands) for node in nodes)


def cases(*dtypes, where=lambda rule, dtype: True):
    return [
        pytest.param(rule, dtype, id=f"{rule.text} {getattr(rule, 'given', '')} [{dtype}]")
        for rule in (*rules.RULES, *bounds.RULES)
        for dtype in dtypes
        if dtype.kind in rule.kinds and only_for_int(rule) == (dtype is INT) and where(rule, dtype)
    ]


def exactly(pattern, bound, read, fits):
    """What a rule is given, in arithmetic that does not wrap."""
    if isinstance(pattern, Node) and (pattern.name in EXACT or pattern.name == "fits"):
        return EXACT.get(pattern.name, fits)(*(exactly(operand, bound, read, fits) for operand in pattern.operands))
    return pattern if isinstance(pattern, int) else read(instantiate(pattern, bound, None))


def check(rule, dtype):
    bound, before, after = sides(rule, dtype)
    model = Model(8 if stalls(rule) else 64)
    given = [exactly(one, bound, model.widened, lambda x: model.fits(x, dtype)) for one in conditions(rule)]
    assert not given or model.check(z3.Not(z3.And(given))) == z3.sat, "what it is given can never hold"
    claim = z3.Implies(z3.And(given), model(before) == model(after))
    if not stalls(rule) or len(bound) < 4:
        return model.check(claim)
    # With so many unknowns, it is much quicker to take each divisor in turn.
    claims = (z3.simplify(z3.substitute(claim, (model(bound["y"]), z3.BitVecVal(y, 8)))) for y in range(256))
    return next((result for result in map(model.check, claims) if result != z3.unsat), z3.unsat)


@pytest.mark.parametrize(
    ("rule", "dtype"), cases(BOOL, I8, U8, I64, U64, INT, where=lambda r, d: d not in (I64, U64) or not stalls(r))
)
def test_integer_rule_is_proved(rule, dtype):
    assert check(rule, dtype) == z3.unsat


@pytest.mark.parametrize(
    "rule", [Rule("x * 2 // 2 => x"), Rule("x < x + 1 => True"), bounds.BoundedRule("x % y => x", given="x < y")]
)
def test_a_rule_that_needs_more_than_it_is_given_is_refuted(rule):
    assert check(rule, I8) == z3.sat


def value(expr, values):
    if isinstance(expr, Op):
        operand = expr.args[max(OPS[expr.name].operands.find("T"), 0)].dtype
        return evaluate(expr.name, [value(arg, values) for arg in expr.args], operand, expr.dtype)
    return expr.value if isinstance(expr, Const) else values[expr]


@pytest.mark.parametrize(("rule", "dtype"), cases(I64, U64, INT, where=lambda rule, _: stalls(rule)))
def test_integer_rule_holds_on_boundary_values(rule, dtype):
    bound, before, after = sides(rule, dtype)
    low, high = dtype.limits
    numbers = [n for n in (low, low + 1, -3, -1, 0, 1, 2, 3, 2**32, high // 2, high - 1, high) if n >= low]
    tried = 0
    for point in itertools.product(numbers, repeat=len(bound)):
        values = dict(zip(bound.values(), point, strict=True))
        read, fits = (lambda expr, values=values: value(expr, values)), (lambda x: low <= x <= high)
        if all(exactly(one, bound, read, fits) for one in conditions(rule)):
            assert value(before, values) == value(after, values), point
            tried += 1
    assert tried


@pytest.mark.parametrize(("rule", "dtype"), cases(F32, F64))
def test_float_rule_holds_on_special_values(rule, dtype):
    bound, before, after = sides(rule, dtype)
    numbers = [1.0, -3.0, 0.25] if rule.math == "fast" else SPECIAL
    choices = [[Const(x, var.dtype) for x in ([0, 1] if var.dtype is BOOL else numbers)] for var in bound.values()]
    for point in itertools.product(*choices):
        if rule.when is None or rule.when(**dict(zip(bound, point, strict=True))):
            values = {var: number.value for var, number in zip(bound.values(), point, strict=True)}
            old, new = value(before, values), value(after, values)
            assert new == pytest.approx(old) if rule.math == "fast" else repr(new) == repr(old), point


def sums_and_products():
    terms = [Var("x"), Var("y"), Const(3), Const(-(2**63))]
    pairs = [op(name, a, b) for name in ("add", "sub", "mul") for a in terms[:2] for b in terms]
    chosen = random.Random(0)
    yield from (op(name, *chosen.sample(pairs, 2)) for name in ("add", "sub", "mul") for _ in range(40))
    yield from (-pair for pair in pairs)


def broadcasts():
    extents = [Var("m"), Var("n"), Var("k"), ONE]
    for a, b, c in itertools.product(extents, repeat=3):
        yield from (op("broadcast", a, op("broadcast", b, c)), op("broadcast", op("broadcast", a, b), c))


def stretches():
    m, n = Var("m"), Var("n")
    extents = [m, n, op("broadcast", m, n), op("broadcast", op("broadcast", n, Var("k")), m)]
    return (op("stretch", op("stretch", Var("i"), wider), extent) for wider in extents for extent in extents)


def casts():
    dtypes = [dtype for dtype in SCALARS.values() if not dtype.is_float]
    for first, second, third in itertools.product(dtypes, repeat=3):
        yield Op("cast", [cast(Var("x", first), second)], third)
    for narrow, wide, name in itertools.product(dtypes[2:], dtypes[2:], ("add", "sub", "mul")):
        x = cast(Var("x", narrow), wide)
        yield from (cast(op(name, x, 100), INT), cast(cast(op(name, x, 100) & 127, narrow), INT))


FAMILIES = {
    integers.combine_terms: sums_and_products,
    integers.sort_broadcast: broadcasts,
    integers.merge_stretches: stretches,
    integers.fold_casts: casts,
}


@pytest.mark.parametrize("procedure", dict.fromkeys(integers.PROCEDURES.values()), ids=lambda one: one.__name__)
def test_procedure_is_proved_on_each_form(procedure):
    model = Model()
    rewritten = [(expr, new) for expr in FAMILIES[procedure]() if (new := procedure(expr)) not in (None, expr)]
    assert len(rewritten) > 5
    for before, after in rewritten:
        assert model.check(z3.simplify(model(before) == model(after), som=True)) == z3.unsat, (before, after)


@pytest.mark.parametrize("dtype", [I8, U8, INT], ids=str)
def test_the_ranges_that_rules_are_given_are_proved(dtype):
    """For operands between bounds that are drawn at random, the result is between the bounds that it is said to be."""
    chosen, x, y = random.Random(0), Var("x", dtype), Var("y", dtype)
    binary = "add sub mul min max floordiv mod and or xor shl shr" if dtype is not INT else "wrap stretch broadcast"
    for expr in (op("abs", x), op("select", Var("p", BOOL), x, y), *(op(name, x, y) for name in binary.split())):
        model, claims = Model(), []
        result, operands = model.widened(expr), {var: model.widened(var) for var in (x, y)}
        for _ in range(25):
            pool = [n for n in (*dtype.limits, -9, -1, 0, 0, 1, 2, 5, 7, 100) if n >= dtype.limits[0]]
            limits = {var: tuple(sorted(chosen.sample(pool, 2))) for var in (x, y)}
            low, high = ranges.step(expr, lambda operand, limits=limits: limits.get(operand, (0, 1)))
            inside = [z3.And(limits[var][0] <= wide, wide <= limits[var][1]) for var, wide in operands.items()]
            claims.append(z3.Implies(z3.And(inside), z3.And(low <= result, result <= high)))
        assert model.check(z3.And(claims)) == z3.unsat, expr
