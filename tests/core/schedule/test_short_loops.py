"""A sequential loop round short loops runs as one kernel, and gives what Python gives on either side of that choice."""

import numpy as np
import pytest
from compiling import SCALAR, program_of

import kernelbuild
from kernelbuild.testing import assert_same, interpreted

SIGNATURE = "f64[:], f64[:], int"


def leapfrog(x, v, steps):
    for _ in range(steps):
        x = x[::-1] + 0.1 * v
        v = v - 0.1 * x
    return x, v


def written_then_rebound(x, v, steps):
    for t in range(steps):
        x[t % 2] += v.sum()
        x = x[::-1] * 0.5
    return x


def until_settled(x, v, steps):
    while True:
        new = x * 0.5
        steps -= 1
        if steps < 0:
            return x
        if np.abs(new - x).sum() < 0.3:
            return new
        x = new


def fails_midway(x, v, steps):
    total = 0.0
    for t in range(steps):
        for i in range(len(x)):
            x[i] += total
        total = v[t]
    return total


def shared_by_two(x, v, steps):
    for _ in range(steps):
        x = v = x + v
    x[0] = 7
    return v


def shrinking(x, v, steps):
    for _ in range(steps):
        x = x[1:] - x[:-1]
        v = v * 0.5
    return x, v


def shrinking_last(x, v, steps):
    for _ in range(steps):
        x = x * 0.5
        v = v[1:] - v[:-1]
    return x, v


def grid(x, v, steps):
    u = np.outer(x, v)
    for t in range(steps):
        u[0, 0] = np.abs(u[1:, 1:] - u[:-1, 1:] - u[1:, :-1]).sum() / (t + 9)
    return u


def few_trips(x, v, steps):
    for _ in range(3):
        x = x[::-1] + steps
    return x


JOINED = leapfrog, written_then_rebound, until_settled, fails_midway


@pytest.mark.parametrize("function", [*JOINED, shared_by_two, shrinking, shrinking_last])
def test_each_trip_gives_what_python_gives(function):
    compiled = interpreted(function, SIGNATURE)
    x, v = np.arange(1.0, 9), np.arange(4.0)
    for steps in (0, 1, 2, 3, 6):
        for arrays in ((x[::2], v), (x[:1], v), (v, v), (x[:0], v[:0]), (x, v)):
            assert_same(function, compiled, *arrays, steps)


def test_short_and_long_arrays_natively():
    compiled = kernelbuild.compile(leapfrog, SIGNATURE)
    for length in (3, 100, 100_000):
        assert_same(leapfrog, compiled, np.linspace(0, 1, length), np.ones(length), 20)


@pytest.mark.parametrize("function", [*JOINED, shared_by_two, grid, few_trips])
def test_only_a_loop_that_can_gain_is_copied(function):
    remarks = program_of(function, SIGNATURE, SCALAR).remarks
    assert any("one kernel" in remark.text for remark in remarks) == (function in JOINED)
