"""Loops as people write them get vectors and threads, stay on the fast path, and give what Python gives."""

import math

import numpy as np
import pytest
from compiling import FUSING, program_of

import kernelbuild
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import If
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same, interpreted

SIGNATURE = "f64[:], i64[:]"
SMALL = ("set thread-loops grain 1", "set defer-results strip 8")


def knapsack(x, k):
    best = np.zeros(len(x) + 1)
    for item in range(len(k)):
        for chosen in range(len(x), k[item] - 1, -1):
            best[chosen] = np.maximum(best[chosen], best[chosen - k[item]] + x[item])
    return best


def roll_back(x, k):
    for left in range(len(x) - 1, 0, -1):
        for chosen in range(left):
            x[chosen] = abs(x[chosen + 1] - x[chosen])


def reads_behind(x, k):
    for chosen in range(2, len(x)):
        x[chosen] = abs(x[chosen - 2] - x[chosen])


def writes_and_then_reads_ahead(x, k):
    for chosen in range(len(x) - 1):
        x[chosen] = 1.0
        k[chosen] = x[chosen + 1] > 3


def pairs(x, k):
    pull = np.zeros(len(x))
    for chosen in range(len(x)):
        for other in range(chosen + 1, len(x)):
            pull[chosen] += x[other] - x[chosen]
            pull[other] -= x[other] - x[chosen]
    return pull


def matches(x, k):
    total = 0
    for first in range(len(x) - 3):
        for chosen in range(first + 1, len(x) - 3):
            length = 0
            while length < 3 and abs(x[first + length] - x[chosen + length]) < 4:
                length += 1
            total += length
    return total


def likelihood(x, k):
    level, total, roots = 1.0, 0.0, np.empty(len(x))
    for chosen in range(len(x)):
        level = max(level - 1, x[chosen]) + k[chosen]
        roots[chosen] = math.sqrt(level)
        total += math.exp(-level)
    return roots, total


def window(x, k):
    out, reach = np.zeros(len(x)), len(k) // 9
    for chosen in range(len(x)):
        for step in range(-reach, reach + 1):
            if chosen + step < 0 or chosen + step >= len(x):
                continue
            out[chosen] += x[chosen + step] * (step * step)
    return out


def compiled(function, observe=None):
    return program_of(function, SIGNATURE, FUSING, observe, schedule=SMALL)


def is_done(function, done):
    program = compiled(function)
    places = {loop.at for loop in program.loops if loop.name == "chosen"}
    return any(one.applied and one.text.startswith(done) and one.at in places for one in program.remarks)


def arguments(length, least=0):
    random = np.random.default_rng(length)
    return random.integers(9, size=length).astype(float), random.integers(least, 7, size=length)


@pytest.mark.parametrize(
    ("function", "done", "expected"),
    [
        (knapsack, "vectorised", True),
        (roll_back, "vectorised", True),
        (reads_behind, "vectorised", False),
        (writes_and_then_reads_ahead, "vectorised", False),
        (pairs, "threaded", True),
        (matches, "vectorised", True),
        (likelihood, "what the recurrence does not wait for", True),
    ],
)
def test_what_is_done_and_what_it_gives(function, done, expected):
    assert is_done(function, done) == expected
    native = kernelbuild.compile(function, SIGNATURE, schedule=SMALL)
    for length in (0, 1, 7, 70, 131):
        assert_same(function, native, *arguments(length))


@pytest.mark.parametrize("function", [knapsack, likelihood])
def test_errors_are_still_raised(function):
    x, k = arguments(70, least=-20)
    with pytest.raises((IndexError, ValueError)):
        function(x.copy(), k)
    assert_same(function, interpreted(function, SIGNATURE, stage="vectorise", schedule=SMALL), x, k)


def test_no_guard_asks_for_an_array_of_one_element():
    versions = {}
    compiled(window, lambda stage, step, function, machine: versions.setdefault(step, function))
    versioned = versions["version-regions"]
    guards = [stmt.condition for stmt in statements(versioned.body) if isinstance(stmt, If) and stmt.versioned]
    assert guards and all(Facts().assume(guard).interval(versioned.inputs[0].shape[0])[1] > 1 for guard in guards)
    assert_same(window, interpreted(window, SIGNATURE, stage="schedule"), *arguments(40))


def cut_short(x, k):
    out, reach = np.zeros(len(x)), len(k) // 9
    for chosen in range(len(x)):
        total = 0.0
        for near in range(max(chosen - reach, 0), min(chosen + reach + 1, len(x))):
            total = total / 2 + x[near]
        out[chosen] = total
    return out


def test_a_window_that_the_edges_cut_short_has_vectors_between_them():
    assert is_done(cut_short, "vectorised")
    native = kernelbuild.compile(cut_short, SIGNATURE)
    for length, terms in [(0, 9), (3, 90), (70, 0), (70, 30), (131, 500)]:
        assert_same(cut_short, native, arguments(length)[0], arguments(terms)[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_is_exact(dtype):
    def remainders(x, y):
        return np.fmod(x, y), x % y

    random = np.random.default_rng(0)
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal, 0.1, -1.0]
    y = (random.normal(size=4000) * 10.0 ** random.integers(-9, 9, 4000)).astype(dtype)
    multiples = y * np.round(10.0 ** random.uniform(0, 17, 4000)).astype(dtype)
    x = np.concatenate([np.nextafter(multiples, 0), multiples, y[::-1], np.repeat(odd, 9)], dtype=dtype)
    y = np.concatenate([y, y, y, np.tile(odd, 9)], dtype=dtype)
    native = kernelbuild.compile(remainders, f"{x.dtype}[:], {x.dtype}[:]")
    with np.errstate(all="ignore"):
        for ours, theirs in zip(native(x, y), remainders(x, y), strict=True):
            np.testing.assert_array_equal(ours, theirs)
            np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))
