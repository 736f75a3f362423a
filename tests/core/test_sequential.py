"""The short cuts of scalar loops give what Python gives where their usual case does not hold."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same, interpreted

LIMIT = 2**63
EDGES = [0, 1, 2, 3, 7, 10**9 + 7, 2**31, 2**32 + 1, 2**62 - 1, 2**62, LIMIT - 2, LIMIT - 1]
EDGES += [-value for value in EDGES] + [-LIMIT]


def divide(x, n):
    out = np.zeros((len(x), 4), x.dtype)
    up = down = x[0]
    for i in range(len(x)):
        up, down = (up + 1) % n[0], (down - 1) % n[0]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = x[i] // n[0], x[i] % n[0], up, down
    return out


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_division_by_a_fixed_number(dtype):
    compiled = kernelbuild.compile(divide, f"{dtype}[::1], {dtype}[::1]")
    edges = np.array(EDGES).astype(dtype)
    x = np.concatenate([edges, np.random.default_rng(0).integers(-LIMIT, LIMIT, 300).astype(dtype)])
    for at in range(len(edges)):
        for start in (0, at, len(edges) - 1):
            assert_same(divide, compiled, x[start:], edges[at : at + 1])


def chase(links, start, steps):
    total, at = 0, start
    while steps > 0 and links[at] != 0:
        total += links[at - 1]
        links[at] -= 1
        at = int(links[at])
        steps -= 1
    return total


def slide(links, start, steps):
    for i in range(start, len(links)):
        j = i
        while j >= -2 and links[j] < steps:
            links[j + 1] = j
            j += 2 if links[j] == 3 else -1
            steps -= 1
    return steps


def search(links, start, steps):
    low, high = start, len(links) + steps - 3
    while low < high:
        middle = (low + high) >> 1
        if links[middle] < 2:
            low = middle + 1
        else:
            high = middle
    return low


def choose(links, start, steps):
    out, k = np.zeros(len(links)), start
    for i in range(len(links)):
        if links[i] > 2:
            out[i] = out[i - 1] + 1
        elif links[i] < 0:
            out[i] = 2
        if links[i] < steps:
            links[k] = 1
            k += 1
        else:
            links[k] = -1
    return out


def eliminate(links, start, steps):
    x = np.arange(1.0, len(links) + 1)
    for i in range(len(x)):
        for k in range(start, steps):
            x[i] -= 0.5 * x[links[k]]
    return x


@pytest.mark.parametrize("function", [chase, slide, search, choose, eliminate])
def test_indices_that_are_negative_or_out_of_range(function):
    compiled, random = interpreted(function, "i64[:], int, int"), np.random.default_rng(0)
    for _ in range(60):
        length = int(random.integers(0, 8))
        start, steps = int(random.integers(-3, 3)), int(random.integers(0, 7))
        assert_same(function, compiled, random.integers(-length - 1, length + 1, length), start, steps)


def extremes(x):
    mean, low, high, ties = 0.0, 0, 0, 0
    for i in range(len(x)):
        if x[i] == x[i]:
            mean = mean / 2 + x[i]
        low = i if x[i] <= x[low] else low
        high = i if x[high] < x[i] else high
        ties = ties + i if x[i] >= 0 and x[i] <= x[high] else ties
    return mean, low, high, ties


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
def test_choices_by_data(dtype):
    compiled, random = kernelbuild.compile(extremes, f"{dtype}[::1]"), np.random.default_rng(0)
    values = np.array([-1, 0, 0, 1, 5, *[np.nan, -0.0] * ("float" in dtype)]).astype(dtype)
    for _ in range(30):
        assert_same(extremes, compiled, random.choice(values, 9))
