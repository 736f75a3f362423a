"""Recursion on arrays, lists and the variables of enclosing functions agrees with plain Python."""

import sys

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted, require_target

RANDOM = np.random.default_rng(0)
WEIGHTS = np.arange(100.0)


def _root(parent, node):
    if parent[node] != node:
        parent[node] = _root(parent, parent[node])
    return parent[node]


def component_labels(edges, count):
    parent = np.arange(count)
    for k in range(len(edges)):
        a = _root(parent, edges[k, 0])
        b = _root(parent, edges[k, 1])
        if a != b:
            parent[max(a, b)] = min(a, b)
    for node in range(count):
        _root(parent, node)
    return parent


def merge_sort(a):
    if len(a) <= 1:
        return a
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    merged, i, j = np.empty_like(a), 0, 0
    for k in range(len(a)):
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            merged[k], i = left[i], i + 1
        else:
            merged[k], j = right[j], j + 1
    return merged


def _fill(image, i, j, old, new):
    if not (0 <= i < image.shape[0] and 0 <= j < image.shape[1]) or image[i, j] != old:
        return 0
    image[i, j] = new
    return 1 + sum(_fill(image, i + di, j + dj, old, new) for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)))


def flood_fill(image):
    return _fill(image, 0, 0, image[0, 0], 7)


def _smooth(u, f, h):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + h * h * f[1:-1, 1:-1])


def _v_cycle(f, h):
    u = np.zeros_like(f)
    _smooth(u, f, h)
    if len(f) > 3:
        coarse = _v_cycle((f - u)[::2, ::2], 2 * h)
        u[::2, ::2] += coarse
    return u


def multigrid(f):
    return _v_cycle(f, 1 / len(f))


def _place(columns, n):
    if len(columns) == n:
        return 1
    count = 0
    for column in range(n):
        if all(other != column and abs(other - column) != len(columns) - row for row, other in enumerate(columns)):
            columns.append(column)
            count += _place(columns, n)
            columns.pop()
    return count


def queens(n):
    return _place([], n)


def _sorted(items):
    if len(items) < 2:
        return items
    first, rest = items[0], items[1:]
    return _sorted([x for x in rest if x < first]) + items[:1] + _sorted([x for x in rest if x >= first])


def sort_list(a):
    return _sorted(list(a))


def subsets(a, target):
    found, chosen, visits = [], [], 0

    def search(start, left):
        nonlocal visits
        visits += 1
        if left == 0:
            found.append(chosen.copy())
        for k in range(start, len(a)):
            if a[k] <= left:
                chosen.append(k)
                search(k + 1, left - a[k])
                chosen.pop()

    search(0, target)
    return found, visits


def _shift(source, target, n):
    if n:
        target[1:] += source[:-1]
        first = source[1]
        _shift(target, source, n - 1)
        source[0] = first + target[1]


def aliased(a, b):
    _shift(a, b, 3)
    _shift(a[::-1], a, 2)


def _reverse(row, low, high):
    if low < high:
        row[low], row[high] = row[high], row[low]
        _reverse(row, low + 1, high - 1)


def reverse_rows(a):
    for i in range(len(a)):
        _reverse(a[i], 0, a.shape[1] - 1)
        a[i, 0] += a[i, 1]


def fft(x):
    if len(x) == 1:
        return x
    even, odd = fft(x[::2]), fft(x[1::2]) * np.exp(-2j * np.pi * np.arange(len(x) // 2) / len(x))
    return np.concatenate((even + odd, even - odd))


def _levels(a, out):
    out.append(a * WEIGHTS[len(a)])
    if len(a) > 1:
        _levels(a[::2], out)
        out[-1][0] += 1


def pyramid(a):
    out = []
    _levels(a, out)
    return out


def _flattened(a, n):
    if n == 0:
        a.ravel()[1] = -1
        return a
    return _flattened(a + 1, n - 1)


def memory_order(a, n):
    return _flattened(a * 2, n)


def _widened(a, n):
    return a if n == 0 else _widened(a, n - 1) + np.float64(n)


def result_dtype(a, n):
    return _widened(a, n)


def _weighted(f, g, h, x):
    return f(1.0) + 10 * g(1.0) + 100 * h(1.0) if len(x) < 2 else _weighted(f, g, g, x[1:]) + h(x[0])


def _looked_up(p, q, r, x):
    return p["k"] + 10 * q["k"] + 100 * r["k"] if len(x) < 2 else _looked_up(p, q, q, x[1:]) + r["k"]


def _times(factor):
    return lambda v: v * factor


def _through(f):
    return lambda v, f=f: f(v)


def given_twice(x):
    f, g, p, q = _times(x[0]), _times(x[1]), {"k": x[0]}, {"k": x[1]}
    two, three = _through(_times(2)), _through(_times(3))
    constants = _weighted(two, two, two, x), _weighted(three, three, three, x)
    return _weighted(f, g, f, x), _looked_up(p, q, p, x), constants


def _asked(get, steps, x):
    return get("k") + 10 * steps[0](1) + (_asked(get, steps, x[1:]) if len(x) else 0)


def changed_between_calls(x):
    table, k = {"k": 1}, 1
    get, steps = table.get, [lambda v: v * k]
    before = _asked(get, steps, x)
    table["k"] = 2
    between = _asked(get, steps, x)
    k = 2
    return before, between, _asked(get, steps, x)


CASES = {
    changed_between_calls: ("f64[:]", [(RANDOM.random(2),)]),
    given_twice: ("f64[:]", [(RANDOM.random(3),)]),
    component_labels: ("i64[:, :], int", [(RANDOM.integers(0, 30, (25, 2)), 30), (np.array([[0, 9]]), 3)]),
    merge_sort: ("f64[:]", [(RANDOM.random(n),) for n in (0, 1, 21)]),
    flood_fill: ("i32[:, :]", [(np.int32(RANDOM.random((6, 7)) < 0.2),), (np.zeros((3, 4), np.int32).T,)]),
    multigrid: ("f64[:, :]", [(RANDOM.random((9, 9)),), (RANDOM.random((5, 5)).T,)]),
    queens: ("int", [(0,), (4,)]),
    sort_list: ("f64[:]", [(RANDOM.random(n),) for n in (0, 9)]),
    subsets: ("i64[:], int", [(np.array([3, 1, 4, 1, 5]), 5)]),
    aliased: ("f64[:], f64[:]", [(RANDOM.random(9), RANDOM.random(9)), (same := RANDOM.random(9), same)]),
    reverse_rows: ("f64[:, :]", [(RANDOM.random((9, 5)),), (RANDOM.random((2, 1)),)]),
    fft: ("c128[:]", [(RANDOM.random(8) + 1j,), (np.ones(6, complex),)]),
    pyramid: ("f64[:]", [(RANDOM.random(7),)]),
    result_dtype: ("f32[:, :], int", [(np.ones((2, 3), np.float32).T, n) for n in (0, 2)]),
    memory_order: ("f64[:, :], int", [(RANDOM.random((3, 4)), 2), (RANDOM.random((3, 4)).T, 2)]),
}


def check(function, compiled):
    for arguments in CASES[function][1]:
        assert_same(function, compiled, *arguments)


def name(function):
    return function.__name__


SLOW = (subsets, sort_list, fft)


@pytest.mark.parametrize("function", [pytest.param(f, marks=[pytest.mark.slow] * (f in SLOW)) for f in CASES], ids=name)
def test_the_optimised_ir_agrees(function):
    check(function, interpreted(function, CASES[function][0], stage="linearise"))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu_openmp", "llvm", "opencl"])
@pytest.mark.parametrize("function", CASES, ids=name)
def test_each_target_agrees(function, target):
    require_target(target)
    check(function, kernelbuild.compile(function, CASES[function][0], target=target))


@pytest.mark.parametrize("function", [merge_sort, pyramid])
def test_the_ir_parses_back(function):
    made = translate(from_callable(function), *parse_signatures(CASES[function][0], None), Options())
    assert parse_ir(format_ir(made)) == made


def test_depth_is_bounded_by_pythons_limit_and_by_the_stack():
    compiled, limit = kernelbuild.compile(flood_fill, "i32[:, :]"), sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        compiled(np.zeros((1, 2 * limit), np.int32))
    sys.setrecursionlimit(10**9)
    try:
        assert compiled(np.zeros((1, 5000), np.int32)) == 5000
        with pytest.raises(RecursionError):
            compiled(np.zeros((1, 10**7), np.int32))
    finally:
        sys.setrecursionlimit(limit)


def _along_each_axis(a, axes):
    return a if len(axes) == a.ndim else _along_each_axis(a.cumsum(len(axes)), (*axes, 0))


def _applied(a, steps, k):
    return a if k == len(steps) else _applied(steps[k](a), steps, k + 1)


@pytest.mark.parametrize("function", [lambda a: _along_each_axis(a, ()), lambda a: _applied(a, (np.exp, np.sum), 0)])
def test_recursion_that_constants_end_may_change_types(function):
    assert_same(function, interpreted(function, "f64[:, :]"), RANDOM.random((2, 3)))


def _grow(a, n):
    return a.sum() if n == 0 else _grow(a[None], n - 1)


@pytest.mark.slow
def test_types_that_never_repeat_are_refused():
    with pytest.raises(BuildError, match="_grow calls itself with more than 48 kinds of arguments"):
        interpreted(lambda a, n: _grow(a, n), "f64[:], int")
