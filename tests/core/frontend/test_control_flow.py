"""Branches, loops and what they carry."""

import itertools

import numpy as np
import pytest

from kernelbuild.core.frontend.driver import translate
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.ir import walk
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0, -2.0])
VECTORS = [(X,), (X[:1],), (X[1:2],), (X[::-2],), (X.astype(np.float32),)]
COUNTS = [(X, n) for n in (0, 1, 2, 5)]


def break_continue_else(x):
    total = x[0]
    for i, v in enumerate(x):
        if v < 0:
            continue
        if v > 8:
            break
        total += i * v
    else:
        return total, -1
    return total, i


def search(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] == 2.5:
                return i, j, x[j:i]
    return None


def while_else(x):
    i = 0
    while i < len(x) and x[i] != 5:
        i += 1
    else:
        i += 100
    while True:
        last = i * 2
        i -= 7
        if i < 0:
            break
    return i, last


def jump_from_else(x):
    for limit in (0, 4):
        for v in x:
            if v < limit:
                break
        else:
            continue
        return limit
    return -1


def walrus(x):
    i = 0
    while (v := x[i]) > 0 and i + 1 < len(x):
        i += 1
    return v, i


def best_or_none(x):
    best = None
    for v in x:
        if v > 0 and (best is None or v < best):
            best = v
    return best


def previous_row(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if i > 0:
            out[i] = previous.sum()  # noqa: F821
        previous = x[: i + 1] * 2  # noqa: F841
    return out


def maybe_unbound(x):
    if x[0] > 0:
        y = x * 2
    return y


def weak_start(x):
    total, best = 0.1, 1e30
    for v in x:
        total += v
        if v < best:
            best = v
    return total, best, x * total


def rank_by_value(x):
    y = x if x[0] > 0 else x[:, None]
    return y * 2, y.ndim


def boolean_operators(x):
    n = len(x) - 1
    return (n and 5) or 7, 0 <= n < 3 != n, not n, bool(n > 2 and x[2] > 0), n in (0, 6), n not in range(1, 9, 2)


def zips(x):
    total = x[0]
    for k, (a, b) in enumerate(zip(x, reversed(x), strict=True), 1):
        total = total * 0.5 + k * a * b
    for i, j in itertools.product(range(len(x)), (1, 2)):
        total += x[i] * j
    for name, weight in (("a", 1), ("b", 2.5)):
        total += weight if name == "b" else 0
    return total


def generators(x):
    pairs = sum(1 for i in range(len(x)) for j in range(i) if x[i] > x[j])
    return (
        pairs,
        any(v < 0 for v in x),
        all(x > -9),
        max(abs(v) for v in x),
        min(x),
        max(range(len(x)), key=lambda i: x[i]),
    )


def early_helper(x):
    def first_negative(a):
        if len(a) == 1:
            return a
        for i in range(len(a)):
            if a[i] < 0:
                return a[i:]
        return a * 2

    return first_negative(x)


def counter(x):
    calls = 0

    def bump(by=1):
        nonlocal calls
        if by > 0:
            calls += 1
        return calls

    for v in x:
        bump(v)
    return bump()


def dynamic_tuple(x):
    weights, rows = (1.5, 2.5, 3.5, 4.5, 5.5, 6.5), (x, x * 2, x[:1])
    return weights[len(x) - 1], rows[len(x) % 3].sum()


def static_axes(x):
    m = x[:, None] * x
    for axis in range(2):
        m = m - m.mean(axis=axis, keepdims=True) * 0.5
    first, *rest = (*m.shape, 1)
    return m, first, rest


@pytest.mark.parametrize(
    "function",
    [
        *(break_continue_else, search, while_else, walrus, best_or_none, previous_row, maybe_unbound, weak_start),
        *(rank_by_value, boolean_operators, zips, generators, early_helper, counter, dynamic_tuple, static_axes),
        jump_from_else,
    ],
)
def test_on_a_vector(same, function):
    same(function, *VECTORS)


def swap(x, n):
    u, v = x, np.zeros(len(x))
    for _ in range(n):
        v[1:] = u[:-1] + 1
        u, v = v, u
    return u, v


def shrink(x, n):
    while len(x) > n + 1:
        x = x[1:] - x[:-1]
    return x


def grow(x, n):
    for i in range(n):
        x = np.concatenate((x, x[:i]))
    return x


def walking_view(x, n):
    for _ in range(n):
        x = x[1:]
        x[0] += 1
    return x


def widening(x, n):
    y = x.astype(np.float32)
    for _ in range(n):
        y = y + x
    return y


def lazily_made(x, n):
    total = None
    for i in range(n):
        total = x * i if total is None else total + x
    return total


def fibonacci_pair(x, n):
    state = (0, 1)
    for _ in range(n):
        state = (state[1], state[0] + state[1])
    return state


def chosen_function(x, n):
    f = np.sin if n > 1 else (lambda a: a * n)
    mode = "up" if n % 2 else "down"
    return f(x), mode, mode.upper()


def late_binding(x, n):
    def scaled(a):
        return a * factor

    total = x[0]
    for factor in range(n):
        total += scaled(x[factor])
    return total


@pytest.mark.parametrize(
    "function", [swap, shrink, grow, walking_view, widening, lazily_made, fibonacci_pair, chosen_function, late_binding]
)
def test_with_a_count(same, function):
    same(function, *COUNTS)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def halve(x, n):
    if n == 0:
        return x, 0
    y, steps = halve(x / 2, n - 1)
    return y, steps + 1


def test_recursion(same):
    same(fibonacci, (0,), (9,))
    same(is_even, (0,), (7,), (10,))
    same(halve, (3.0, 0), (3.0, 4))


def test_scalars_meet_in_a_type_that_holds_both(same):
    def largest(x):
        best = -1
        for v in x:
            if v > best:
                best = v
        return int(best)

    def wrapping_sum(x):
        total = 0
        for v in x:
            total += v
        return total

    data = np.array([200, 100, 7], np.uint8)
    same(largest, (data,), (data[:0],))
    same(wrapping_sum, (data,))


def training(x):
    losses, last = [], None
    for _ in range(30):
        x = (x - x.mean()) / x.std() + np.roll(x, 1) / 4
        losses.append(np.abs(x).max() if last is None else np.abs(x - last).max())
        last = x
    return losses


def training_to_tuple(x):
    losses = []
    for _ in range(30):
        x = (x - x.mean()) / x.std() + np.roll(x, 1) / 4
        losses.append(np.abs(x).max())
    return tuple(losses)


@pytest.mark.parametrize(("function", "is_copied"), [(training, False), (training_to_tuple, True)])
def test_a_large_body_is_copied_only_where_it_must_be(same, function, is_copied):
    (signature,) = parse_signatures("f64[:]", {})
    made = translate(from_callable(function), signature, Options())
    assert (len(list(walk.statements(made.body))) > 400) == is_copied
    same(function, (np.arange(4.0) ** 2,))
