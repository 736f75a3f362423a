"""The work of a build grows in proportion to a kernel's length. It is counted in lines of Python run, not timed."""

import runpy
import sys

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable, limits, translate
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.options import Options
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted

SIGNATURE = "f64[:], f64[:], i64"
CAPS = {"rangeify.operations": 8, "formula_height": 12, "remembered_values": 8, "remembered_elements": 4}
"""These bound the work for each statement. Lowered, they are reached by kernels that are quick to count."""


def chain(n):
    return ["x = a", *(f"x = x * {1 + i / 1000} + b" for i in range(n)), "return x"]


def offsets(n):
    return ["for i in range(k):", *(f"    a[i + {i}] += b[i + {i * 7 % n}] * {i + 2}" for i in range(n))]


def terms(n):
    return ["return " + " + ".join(f"a[{i}] * {i + 2}" for i in range(n))]


def arms(n, action="x = a[0] * {}.5"):
    tests = (f"{'el' * bool(i)}if k == {i}:" for i in range(n))
    return ["x = 0", *(line for i, test in enumerate(tests) for line in (test, f"    {action.format(i)}")), "return x"]


def returns(n):
    return arms(n, "return {}.5")


def formula(n):
    steps = "s = s * 0.5 + t", "if s > t: s -= {}", "b[{}] = s", "t = abs(t) - s"
    return ["s, t = a[0], a[1]", *(steps[i % 4].format(i) for i in range(n)), "return s"]


@pytest.fixture
def define(tmp_path):
    def define(lines):
        path = tmp_path / f"kernel{len(list(tmp_path.iterdir()))}.py"
        path.write_text("def f(a, b, k):\n" + "".join(f"    {line}\n" for line in lines))
        with deep_recursion():
            return runpy.run_path(str(path))["f"]

    return define


def translated(function):
    return translate(from_callable(function), *parse_signatures(SIGNATURE, None), Options())


def build(function):
    with deep_recursion():
        Pipeline(Capabilities(), [InstructionSet("wide", 256)]).run(translated(function), Options())


def lines_run(action, *arguments):
    count, outer = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        action(*arguments)
    finally:
        sys.settrace(outer)
    return count


@pytest.mark.parametrize(
    ("shape", "short"), [(chain, 20), (offsets, 10), (terms, 40), (arms, 40), (returns, 40), (formula, 60)]
)
def test_work_grows_linearly(define, shape, short):
    with lowered(CAPS):
        build(define(shape(2)))
        small, large = (lines_run(build, define(shape(n))) for n in (short, 4 * short))
    assert large < 4.8 * small


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "length"), [(chain, 500), (offsets, 50), (terms, 2500), (arms, 1500)])
def test_long_kernels_are_built(define, monkeypatch, shape, length):
    # The verifier goes through each statement's whole formula.
    monkeypatch.setenv("KERNELBUILD_VERIFY", "0")
    function = define(shape(length))
    arguments = np.linspace(0, 1, 2600), np.linspace(1, 2, 2600), np.int64(length - 2)
    assert_same(function, kernelbuild.compile(function, SIGNATURE), *arguments)


def test_a_long_chain_of_branches_takes_the_first_arm_that_fits(define):
    count = limits.NESTED_ARMS + 12
    special = {3: "continue", 26: "break", 30: "return -1", 33: "x = 7"}
    body = [
        line
        for i in range(count)
        for line in (f"{'el' * bool(i)}if a[j] < {i}:", "    " + special.get(i, f"x = x + b[j] * {i}"))
    ]
    lines = ["x = 0", "for j in range(k):", *(f"    {line}" for line in (*body, "else:", "    x = -x", "b[j] = x"))]
    function = define([*lines, "return x"])
    for stage in (None, "linearise"):
        compiled = interpreted(function, SIGNATURE, stage=stage)
        for values in ([], [2.5, 0.5, 24.5, 99], [1.5, 25.5, 1.5], [29.5], [4.5, 32.5], [np.nan, 34.5]):
            assert_same(function, compiled, np.array(values, float), np.arange(4.0), np.int64(len(values)))


def test_a_long_formula_is_printed_once_and_parses_back(define):
    short, long = (translated(define(formula(n))) for n in (200, 800))
    with deep_recursion():
        assert len(format_ir(long)) < 4.8 * len(format_ir(short))
        assert parse_ir(format_ir(short)) == short


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (["k += 1"] * (limits.STEPS + 1), "more than 20000 statements"),
        (["return " + " + ".join(["k"] * (limits.OPERATIONS + 2))], "more than 10000 operators"),
    ],
    ids=["statements", "operators"],
)
def test_what_is_past_the_limits_is_refused_before_it_is_translated(define, monkeypatch, lines, complaint):
    monkeypatch.setattr("kernelbuild.core.frontend.driver.Context", None)
    with deep_recursion(), pytest.raises(BuildError, match=complaint):
        translated(define(lines))
