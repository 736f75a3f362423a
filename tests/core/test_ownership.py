"""Arrays are freed when Python would free them. A kernel prints where the bytes that malloc has lent are counted."""

import contextlib
import ctypes
import gc
import heapq
import platform
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import assert_same, interpreted

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc for its statistics")

X = np.linspace(0.0, 1.0, 6000)
"""Small enough to bypass the cache of freed blocks, and large beside the lists that hold it."""
SLACK = 4 * X.nbytes


def delayed_feedback(state, steps):
    history = deque()
    for _ in range(10):
        history.append(state.copy())
    for _ in range(steps):
        old = history.popleft()
        state = state + 0.01 * (old / (1.0 + old * old) - 0.5 * state)
        history.append(state)
        print()
    return state


def taken_out(x, n):
    items = [x + k for k in range(n)]
    items.append(x * 2)
    while len(items) > n // 2:
        items.pop()
    print()
    del items[2:20]
    items.pop(0), items.pop(3)
    print()
    for k in range(len(items)):
        items[k] = x[::-1]
    print()
    items.extend([x - k for k in range(n)])
    last = items[-1]
    items.clear()
    print()
    return last + 1


def dropped(x, n):
    total = 0.0
    for k in range(n):
        fixed = [x * j for j in range(k % 9 + 1)]
        grown = []
        while len(grown) < k % 7 + 1:
            grown.append(fixed[-1] + len(grown))
        total += grown[-1][1]
    print()
    items = [x + k for k in range(n)]
    while len(items) > 1:
        items = items[: len(items) // 2]
        print()
    many = [x + k for k in range(n)]
    one = many[n // 2]
    del many
    print()
    return one + items[0] + total


def nested(x, n):
    window = deque(maxlen=3)
    for k in range(n):
        row = []
        for j in range(k % 5 + 1):
            row.append((j, x + j, None if j % 2 else x[:9] * k))
        if k % 4:
            window.append(row)
        else:
            window.appendleft(row)
        print()
    return window[0][-1][1] + window[-1][0][1]


def best_few(x, n):
    heap = []
    for k in range(n):
        heapq.heappush(heap, (k * 37 % 101, k, x + k))
        if len(heap) > 4:
            heapq.heappop(heap)
        print()
    return heap[0][2]


def _descend(x, trail, depth):
    trail.append(x + depth)
    own = [x * k for k in range(depth + 1)]
    if depth == 0:
        raise KeyError(len(own))
    return _descend(own[-1], trail, depth - 1) + own[0]


def caught(x, n):
    for k in range(n):
        trail = [x]
        try:
            _descend(x, trail, k % 6)
        except KeyError:
            x = trail[-1] / 9
        print()
    return x + 1


def in_a_cycle(x, n):
    ring = []
    for k in range(n):
        ring.append((x + k, ring))
    return len(ring)


def abandoned(x, n):
    rows = []
    for k in range(n):
        rows.append([x + k for _ in range(k % 3)])
    return rows[n][0]


class _Statistics(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def lent():
    gc.collect(1)
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = _Statistics
    counts = ask().counts
    return counts[4] + counts[7]  # Mapped, and in the heap.


def bytes_at_each_print(function, *arguments):
    """The last count is taken after the call."""
    counts, before = [], lent()
    output = SimpleNamespace(write=lambda text: counts.extend(lent() - before for _ in range(text.count("\n"))))
    with contextlib.redirect_stdout(output), contextlib.suppress(IndexError):
        function(*arguments)
    return np.array([*counts, lent() - before])


@pytest.mark.parametrize(
    "function",
    [
        delayed_feedback,
        nested,
        caught,
        *(pytest.param(x, marks=pytest.mark.slow) for x in (dropped, taken_out, best_few)),
    ],
)
def test_no_more_is_held_than_python_holds(function):
    native = kernelbuild.compile(function, "f64[:], int")
    assert_same(function, native, X, 60)
    plain, compiled = (bytes_at_each_print(one, X, 60) for one in (function, native))
    assert (compiled <= plain + SLACK).all(), (compiled - plain) // X.nbytes
    assert compiled[-1] < X.nbytes


@pytest.mark.parametrize("function", [abandoned, in_a_cycle])
def test_nothing_outlives_the_call(function):
    assert bytes_at_each_print(kernelbuild.compile(function, "f64[:], int"), X, 60)[-1] < X.nbytes


def test_nothing_is_used_after_it_is_released():
    assert_same(taken_out, interpreted(taken_out, "f64[:], int", stage="split"), X[:10], 60)
