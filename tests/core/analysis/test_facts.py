"""The simplifier and the prover, against brute force on random integer expressions, and on what they must find."""

import itertools
import random

import pytest

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import INT, ZERO, Const, Op, Var, op, select
from kernelbuild.core.ir.evaluate import evaluate
from kernelbuild.core.rewrite import simplify

n, m = Var("n", INT, "size"), Var("m", INT, "size")
i, j = Var("i"), Var("j")
POINTS = [
    dict(zip((n, m, i, j), p, strict=True))
    for p in itertools.product((0, 1, 2, 5), (0, 1, 4), *[(-3, -1, 0, 1, 4)] * 2)
]


def value(expr, point):
    if isinstance(expr, Op):
        return evaluate(expr.name, [value(arg, point) for arg in expr.args], expr.args[-1].dtype, expr.dtype)
    return expr.value if isinstance(expr, Const) else point[expr]


def integer(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([n, m, i, j, Const(rng.randint(-3, 4))])
    name = rng.choice(["add", "sub", "add", "sub", "mul", "min", "max", "floordiv", "mod", "wrap", "stretch", "select"])
    a, b = integer(rng, depth - 1), integer(rng, depth - 1)
    if name == "select":
        return select(comparison(rng, depth - 1), a, b)
    return op(name, a, rng.choice([n, m, op("broadcast", n, m)]) if name in ("wrap", "stretch") else b)


def comparison(rng, depth):
    return op(rng.choice(["lt", "le", "lt", "le", "eq", "ne"]), integer(rng, depth), integer(rng, depth))


@pytest.mark.parametrize("seed", range(10))
def test_simplifying_under_facts_keeps_values(seed):
    rng = random.Random(seed)
    for _ in range(100):
        stop, given = rng.choice([n, n - 1, op("max", n - 2, 0), n // 2, op("min", n, m)]), comparison(rng, 1)
        facts = Facts().within(i, ZERO, stop).assume(given)
        expr = rng.choice([integer, comparison])(rng, rng.randint(1, 3))
        alone, simple = simplify(expr), facts.simplify(expr)
        assert simplify(alone) is alone
        for point in rng.sample(POINTS, 60):
            assert value(alone, point) == value(expr, point), (expr, point)
            if 0 <= point[i] < value(stop, point) and value(given, point):
                assert value(simple, point) == value(expr, point), (expr, stop, given, point)


def test_a_slice_of_a_slice_has_one_clamp():
    assert simplify(op("max", op("max", n - 2, 0) - 1, 0)) is simplify(op("max", n - 3, 0))


def test_a_loop_over_a_slice_stays_within_the_array():
    facts = Facts().within(i, ZERO, op("max", n - 2, 0))
    assert facts.proves(i + 2 < n)
    assert not facts.proves(i + 3 < n)


def test_a_flattened_index_is_in_range():
    assert Facts().within(i, ZERO, n).within(j, ZERO, m).proves(i * m + j < n * m)


def test_a_strided_loop_is_in_range():
    assert Facts().within(i, ZERO, (n + 2) // 3).proves(i * 3 < n)


def test_a_sum_of_sizes_cannot_overflow_and_one_of_arguments_can():
    assert Facts().within(i, ZERO, n).proves(~op("add_overflows", i, m))
    assert not Facts().proves(~op("add_overflows", i, m))


def test_a_premise_releases_its_conclusion():
    facts = Facts().assume((j <= 0) | (n <= m))
    assert not facts.proves(n <= m)
    assert facts.assume(j > 0).proves(n <= m)
