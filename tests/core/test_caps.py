"""Reaching a cap costs speed, and never an answer."""

from dataclasses import fields

import numpy as np
import pytest
from compiling import WIDE, program_of
from numpy.lib.stride_tricks import as_strided

import kernelbuild
from kernelbuild.codegen.gpu.options import GridOptions
from kernelbuild.codegen.gpu.pipeline import grid_passes
from kernelbuild.core.caps import CAPS, LEAST, PASS_CAPS, Caps, lowered
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.pipeline import STAGES
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.fuzz.kernels import Kernel, Parameter


def advance(count):
    """A loop in which each of the first half of its arrays follows one of the second half."""
    steps = [f"    a{k}[i] = a{k + count // 2}[i - 1] + 1" for k in range(count // 2)]
    parameters = tuple(Parameter(f"a{k}", "float64", ("n",)) for k in range(count))
    kernel = Kernel(count, parameters, "\n".join(["for i in range(1, len(a0)):", *steps]), "default")
    return kernel.function(), kernel.signature


def program(function, signature):
    return program_of(function, signature, WIDE)


def test_every_budget_of_a_pass_is_listed():
    steps = [step for stage in STAGES for step in stage.passes] + [one.step for one in grid_passes(GridOptions())]
    options = {f"{step.name}.{field.name}" for step in steps for field in fields(step)}
    listed = {f"{step}.{option}" for step, own in PASS_CAPS.items() for option in own}
    assert {name for name in options if name.endswith(("budget", "most", "reach", "depth"))} <= listed <= options


def test_caps_are_lowered_for_a_while_and_never_raised():
    with lowered({"prover_steps": 3, "prover_depth": 99, "fuse-loops.budget": 0}):
        assert Caps(prover_steps=3) == CAPS
    assert Caps() == CAPS
    with pytest.raises(ValueError, match="no cap `rewrites` that can be 0"), lowered({"rewrites": 0}):
        pass


def test_many_arrays_get_a_fast_body_of_proportionate_size():
    few, many = (program(*advance(count)) for count in (24, 60))
    for one in (few, many):
        assert {"thread-loops", "vectorise-loops"} <= {remark.source for remark in one.remarks if remark.applied}
    assert len(list(statements(many.host.body))) < 60 / 24 * 1.1 * len(list(statements(few.host.body)))


def test_each_pair_of_many_arrays_may_be_one():
    function, signature = advance(12)
    native = kernelbuild.compile(function, signature)
    for step in (1, 2):
        for first in range(12):
            for second in range(first % 2, first, 2):
                arrays = [np.arange(300.0 * step)[::step] for _ in range(12)]
                arrays[first] = arrays[second]
                assert_same(function, native, *arrays)


@pytest.mark.parametrize(
    "caps", [{}, {"guard_pairs": 0}, {"guard_conditions": 0, "guard_conditions_per_array": 0}, LEAST]
)
def test_arrays_that_overlap_are_not_copied_apart(caps):
    function, signature = advance(4)
    with lowered(caps):
        compiled = interpreted(function, signature, stage="linearise")
    arrays = [np.zeros(6000)[::2] for _ in range(3)]
    assert_same(function, compiled, *arrays, arrays[1])


@pytest.mark.parametrize("depth", [0, 1])
def test_an_array_may_overlap_itself_below_the_deepest_guard(depth):
    def take_turns(u, v, x):
        for _ in range(len(x) // 5):
            for i in range(len(x)):
                u[i] += x[i]
            u, v = v[::-1], u

    with lowered({"version-regions.depth": depth}):
        compiled = interpreted(take_turns, "f64[:], f64[:], f64[:]", stage="linearise")
    assert_same(take_turns, compiled, as_strided(np.zeros(1), (16,), (0,)), np.zeros(16), np.arange(16.0))
