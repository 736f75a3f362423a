"""Loops that vectors help although their iterations are not plain elementwise work."""

import numpy as np
import pytest
from compiling import program_of

import kernelbuild
from kernelbuild.core.target import InstructionSet
from kernelbuild.testing import assert_same


def with_scratch(a):
    out = np.empty(len(a))
    for i in range(len(a)):
        state = np.zeros(a.shape[1] + 1)
        for _ in range(3):
            for j in range(a.shape[1]):
                state[j + 1] = max(state[j], state[j + 1]) + 1 // int(a[i, j] + 1)
        out[i] = state[-1]
    return out


def with_the_last_index(a):
    out = np.zeros(len(a))
    for i in range(len(a)):
        last = a.shape[1] - 1
        for j in range(a.shape[1]):
            out[i] = abs(out[i] - a[0, last] * a[i, 0])
            last = j
    return out


def times_a_row(a):
    return a @ a[0].copy()


def least(a):
    best, at = np.inf, (-1, -1)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] < best:
                best, at = a[i, j], (i, j)
    return best, at


def smoothed_roots(a):
    level = 0.0
    out = np.empty_like(a)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] = level = level * 0.5 + int(np.sqrt(a[i, j] + 1))
    return out


def shortest_paths(a):
    n = min(*a.shape)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if a[i, k] + a[k, j] < a[i, j]:
                    a[i, j] = a[i, k] + a[k, j]


def remarks_on(function, signature):
    return program_of(function, signature, InstructionSet("wide", 256, fma=True, masked_bits=32)).remarks


@pytest.mark.parametrize(
    ("function", "step", "line"),
    [
        (with_scratch, "vectorise-loops", 2),
        (with_the_last_index, "vectorise-loops", 2),
        (least, "skip-quiet-strips", 3),
        (times_a_row, "jam-rows", 1),
        (smoothed_roots, "stage-operands", 4),
        (shortest_paths, "split-at-pivots", 3),
    ],
)
def test_vectors_help(function, step, line):
    done = {(one.source, one.at.line) for one in remarks_on(function, "f64[:, :]") if one.applied and one.at}
    assert (step, function.__code__.co_firstlineno + line) in done
    native = kernelbuild.compile(function, "f64[:, :]")
    for shape in [(0, 3), (1, 1), (3, 5), (11, 9), (21, 300)]:
        a = np.random.default_rng(0).integers(999, size=shape).astype(float)
        assert_same(function, native, a)
        for odd in (np.nan, -1.0, -0.0) if a.size else ():
            a[-1, -1] = odd
            with np.errstate(invalid="ignore"):
                assert_same(function, native, a)


def test_narrow_counts_do_not_overflow():
    def counts(a):
        return (a == 0).sum(), (a != 0).sum()

    def total(a):
        return a.sum()

    for function in (counts, total):
        native = kernelbuild.compile(function, "int8[:]", parallel=False)
        for a in (np.zeros(70_001, np.int8), np.full(17_000_003, -128, np.int8), np.arange(37, dtype=np.int8)):
            assert_same(function, native, a)


def test_a_masked_tail_stops_at_the_end_of_its_row():
    def costly(a, b):
        b[:] = np.log(a) * (a > 2)

    native = kernelbuild.compile(costly, "f32[:], f32[:]")
    for length in range(20):
        a, whole = np.arange(1, length + 1, dtype=np.float32), np.full(40, 7, np.float32)
        native(a, whole[:length])
        assert np.allclose(whole[:length], np.log(a) * (a > 2)) and (whole[length:] == 7).all()
