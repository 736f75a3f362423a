"""Actions that name constructs of the source find the loops that run them."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild import BuildError
from kernelbuild.core.options import Options
from kernelbuild.live.modules import LiveModule
from kernelbuild.registry import installed
from kernelbuild.testing import assert_same

SIGNATURE = "f64[:, :], f64[:, :]"


def blend(a, out):
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            out[row, column] += a[row, column]


def softmax(a, out):
    e = np.exp(a - a.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def running(a):
    for k in range(1, a.shape[0]):
        a[k, 0] += a[k - 1, 0]


def twice(a, out):
    running(a)
    running(out.T)


def nested(a, out):
    def both():
        twice(a, out)

    both()


def spread(a, out):
    return np.ptp(a[0]) + np.cumsum(out[0])


def neighbours(a, out):
    first = np.empty(a.shape[1])
    for i in range(a.shape[1]):
        first[i] = np.exp(a[0, i])
    second = np.empty(a.shape[1])
    for j in range(a.shape[1]):
        second[j] = first[j] * 2
    return first, second


def columns(a, out):
    return a.sum(axis=0)


def masked(a, out):
    return a[0][a[0] > 0.5].sum()


def program_of(function, schedule=()):
    with LiveModule(installed().target("cpu_openmp"), Options(schedule=tuple(schedule)), installed()) as module:
        module.add(function, [SIGNATURE], either_order=False)
        return module.entries[0].overloads[0].program


def found(function, subject, schedule=()):
    return [loop.name for loop in program_of(function, schedule).loops if loop.answers_to(subject)]


@pytest.mark.parametrize(
    ("function", "constructs"),
    [
        (blend, ["@for", "@for.2"]),
        (softmax, ["@div:axis0", "@max:max0", "@sum:add0", "@div:axis1"]),
        (masked, ["@sum:add0"]),
        (twice, ["@running/for", "@running.2/for"]),
        (nested, ["@call/twice/running/for", "@call/twice/running.2/for"]),
        (columns, ["@sum:axis0#1of3", "@sum:add0", "@sum:axis0#2of3", "@sum:axis0#3of3"]),
    ],
)
def test_each_loop_has_a_construct_of_its_own(function, constructs):
    assert [loop.construct for loop in program_of(function).loops] == constructs


def test_the_loops_of_a_library_function_belong_to_its_call():
    assert {"@ptp:max0", "@ptp:min0", "@cumsum:loop0"} <= {
        construct for loop in program_of(spread).loops for construct in loop.constructs
    }


@pytest.mark.parametrize("construct", ["@max:axis0", "@sub:axis0", "@exp:axis0", "@sum:axis0", "@div:axis0"])
def test_any_operation_of_a_fused_loop_finds_it(construct):
    assert found(softmax, construct) == ["i"]


def test_either_of_two_fused_loops_finds_it_and_its_own_if_they_stay_apart():
    assert found(neighbours, "@for") == found(neighbours, "@for.2") == ["j"]
    assert [found(neighbours, one, ["skip fuse-loops"]) for one in ("@for", "@for.2")] == [["i"], ["j"]]


def test_a_construct_finds_all_its_loops_and_a_wrong_count_finds_none():
    assert len(found(columns, "@sum:axis0")) == 3
    assert found(columns, "@sum:axis0#2of4") == []


@pytest.mark.parametrize(
    ("function", "constructs", "loops"),
    [
        (
            blend,
            ["tile @for 3 5", "split @for.2.tile 2", "serial @for.2.tile.tile", "thread @for.tile"],
            ["tile row 3 5", "split column.tile 2", "serial column.tile.tile", "thread row.tile"],
        ),
        (softmax, ["upcast @exp:axis0 2", "vectorise @sum:add0 4"], ["upcast i 2", "vectorise k.2 4"]),
        (twice, ["unroll @running.2/* 3"], ["unroll k.2 3"]),
        (columns, ["scalar @sum:axis0#2of3"], ["scalar i.2"]),
    ],
)
def test_both_kinds_of_name_give_the_same_code(function, constructs, loops):
    assert program_of(function, constructs).kernels == program_of(function, loops).kernels
    assert program_of(function, constructs).kernels != program_of(function).kernels
    a = np.random.default_rng(0).random((11, 23))
    assert_same(function, kernelbuild.compile(function, SIGNATURE, schedule=constructs), a, a + 1)


def test_a_pattern_for_loops_matches_no_construct():
    with pytest.raises(BuildError, match="names no loop"):
        program_of(blend, ["serial *for*"])


def test_a_mistyped_construct_gets_a_suggestion():
    with pytest.raises(BuildError, match=r"(?s)names no loop.*@sum:add0"):
        program_of(softmax, ["scalar @sum:add1"])
