"""Numbers that have different types on different paths keep them, and cost nothing where nothing can tell."""

import math

import numpy as np
import pytest

from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import Assign, Map, walk
from kernelbuild.core.options import Options
from kernelbuild.core.runner import Pipeline
from kernelbuild.registry import installed
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing.corpus.traps import penalty_total, since_first_arrival

A = np.array
F32, NONE32 = A([0.1, -2.5, 3.0, 7.25], np.float32), np.zeros(0, np.float32)


def test_an_int_does_not_wrap_until_it_meets_a_byte(same):
    same(penalty_total, *((A(marks, np.uint8),) for marks in ([3, 0, 4], [0, 0, 0], [0, 0, 0, 1], [200, 0], [])))


def test_an_integer_is_not_rounded_by_an_infinity_before_it(same):
    valid = A([True, True, True, False])
    same(since_first_arrival, (17 * 10**17 + A([50, 7, 1000, 2]), valid), (A([5]), A([False])))


def total(x):
    s = 0.0
    for i in range(len(x)):
        s += x[i]
    return s


def mean_of_squares(x):
    s = 0
    for value in x:
        s += value * value
    return s / len(x)


def total_of_positives(x):
    s = 0
    for value in x:
        if value > 0:
            s += value
    return s


def least(x):
    best = math.inf
    for i in range(len(x)):
        if abs(x[i]) < best:
            best = abs(x[i])
    return best


def largest_size(x):
    best = 0.0
    for value in x:
        best = max(best, abs(value))
    return best


def hinge(x):
    return sum(max(0.0, 1 - value) for value in x)


def smoothed(x):
    s = 0.1
    for value in x:
        s = 0.3 * s + value
    return s


def swapped(x):
    a, b = 1, np.float32(2)
    for _ in range(len(x)):
        a, b = b, a
    return a, b


def inverse_of_last(x):
    last = 0.0
    for value in x:
        last = value * 0
    return 1 / last


def kinds(x):
    value = 1 if len(x) > 3 else 1.0 if len(x) > 1 else True if len(x) else np.int8(1)
    return value, -value, value * 200.0, isinstance(value, int), value or 2.5, np.asarray(value), np.full(2, value)


def scaled(x):
    by = 2.0
    for value in x:
        by = np.float64(value)
    ones = np.ones(2, np.float32)
    return ones * by + 1, np.where(ones > 0, by, ones), np.clip(ones, 0, by), np.maximum(ones, by)


def listed(x):
    items = [0] * 3
    for i in range(min(len(x), 2)):
        items[i] = x[i]
    return items, np.array(items), sum(items)


def chosen(x):
    indices = [i for i in range(len(x)) if x[i] > 0]
    pairs = [(i, i + 1) for i in indices]
    return np.array(indices), np.array(pairs), np.sum(indices), x[indices], np.array(range(len(x)))


REDUCTIONS = [total, mean_of_squares, total_of_positives, least, largest_size, hinge]


@pytest.mark.parametrize("function", [*REDUCTIONS, smoothed, swapped, inverse_of_last, kinds, scaled, listed, chosen])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_the_type_is_that_of_the_path_taken(same, function, dtype):
    same(function, *((F32[:count].astype(dtype),) for count in range(5)), (-abs(F32).astype(dtype),))


def chase(following, x):
    j, steps = 0, 0
    while j < len(x) and steps < 9:
        j, steps = following[j] if x[j] > 0 else j + 1, steps + 1
    return j, x[:j], np.zeros(j), [k for k in range(j)]


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_an_index_of_mixed_type(same, dtype):
    same(chase, *((A([2, 3, 1, 4], dtype), x) for x in (F32, -F32, -abs(F32), NONE32)))


def optimised(function, signature):
    target = installed().target("cpu_openmp")
    translated = translate(from_callable(function), parse_signatures(signature)[0], Options())
    stages = {}
    pipeline = Pipeline(target.capabilities, target.instruction_sets("x86_64")[1:2])
    program = pipeline.run(translated, Options(), lambda stage, step, result, isa: stages.update({stage: result}))
    return list(walk.statements(stages["rangeify"].body)), [remark.text for remark in program.remarks]


@pytest.mark.parametrize("function", REDUCTIONS)
def test_a_reduction_that_starts_as_a_python_number_is_vectorised(function):
    assert any(text.startswith("vectorised") for text in optimised(function, "f32[:]")[1])


def test_a_plain_sum_carries_nothing_but_itself():
    assert sum(isinstance(stmt, Assign) for stmt in optimised(total, "f32[:]")[0]) == 1


def normalised(x):
    s = 0
    for value in x:
        s += value
    return np.where(x > s, np.maximum(x, s) / s, np.clip(x, s, 9) + s)


def test_arrays_are_fused_beside_a_mixed_number():
    found = optimised(normalised, "f32[:]")[0]
    assert sum(isinstance(stmt, Map) for stmt in found) == 1


def rectified(x):
    return [value if value > 0 else 0 for value in x]


def list_product(x):
    return x @ rectified(x), np.dot([x[0], x[1], max(x[2], 0.5)], x)


def list_filter(x):
    return np.convolve(x, rectified(x))


def list_choice(x):
    return np.where(x > 0, rectified(x), x), np.full((2, 3), rectified(x))


def number_reshaped(x):
    return np.outer(max(x[2], 0), x), np.broadcast_to(max(x[2], 0), 2)


@pytest.mark.parametrize("function", [list_product, list_filter, list_choice, number_reshaped])
def test_an_argument_of_numpy_whose_dtype_depends_on_the_path(same, function):
    same(function, *((A(x, np.float32),) for x in ([1.5, 2, 3], [1.5, 2, -3], [-1, -2, -3])))
