"""Arrays that are filled in pieces, updated in place, repeated or raveled take no memory of their own."""

import numpy as np
import pytest

from kernelbuild.core.ir import ZERO, Allocate, For, If, format_ir
from kernelbuild.core.ir.walk import rewrite_statements, statements

A = np.sin(np.arange(20.0)).reshape(4, 5)
CALLS = [(A,), (A.T,), (A[:1],), (A[:, :1].copy(),), (A[:2, :2],), (A[:0],), (A[:, :0],), (A[:3, :3],)]


def padded(a):
    p = np.pad(a, ((1, 1), (2, 0)), constant_values=((1, 2), (3, 4)))
    return p[2:, 1:-1] + p[:-2, :-2] - p[1:-1, 2:]


def slopes(a):
    down, across = np.gradient(a)
    return np.abs(down) + across * across


def joined(a):
    return np.diff(a, axis=1, prepend=2.0) * 3


def framed(a):
    t = np.ones(a.shape)
    t[1:-1, 1:-1] = a[2:, 1:-1] - a[1:-1, :-2]
    return t * a


def updated(a):
    t = a * 2
    t -= np.round(t)
    t *= t
    return t + 1


def enlarged(a):
    return np.repeat(np.repeat(a, 2, 0), 3, 1) + 1


def tiled(a):
    return np.tile(a, (2, 3)) * 2


def raveled(a):
    x, y = np.meshgrid(np.arange(a.shape[0]), np.arange(a.shape[1]))
    return x.ravel() * 10 + y.ravel()


def fast_statements(code):
    def fast(stmt):
        return stmt.then if isinstance(stmt, If) and stmt.versioned else (stmt,)

    return list(statements(rewrite_statements(code.body, fast)))


@pytest.mark.parametrize("function", [padded, slopes, joined, framed, updated, enlarged, tiled, raveled])
def test_only_the_result_is_allocated(function, staged):
    code = staged(function, "f64[:, :]", "loops", *CALLS)
    assert sum(isinstance(stmt, Allocate) for stmt in fast_statements(code)) == 1


def overwritten(a):
    p = np.pad(a, 1)
    a[:] = p[2:, 1:-1] - p[1:-1, :-2]
    a[:1] = 7
    return p[1:-1, 1:-1] + a


def in_place(a):
    p = np.pad(a, 1)
    a[:] = p[:-2, 1:-1] - p[1:-1, :-2]


def all_border(a):
    return np.pad(a, 1) + 1


def partly_updated(a):
    t = a * 2
    t[1:] += t[:-1]
    t[t > 0] *= 3
    return t + 1


@pytest.mark.parametrize("function", [overwritten, in_place, all_border, partly_updated])
def test_what_cannot_be_fused_is_kept(function, staged):
    staged(function, "f64[:, :]", "loops", *CALLS)


def pairs(a):
    i, j = np.triu_indices(len(a), 1)
    gap = a[i, 0] - a[j, 0]
    gap -= np.round(gap)
    return np.exp(gap[gap > 0]).sum()


def lower(a):
    return np.tril(a, -1).sum()


def band(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if j < i - 1 or j > i + 2:
                continue
            a[i, j] += 1


@pytest.mark.parametrize("function", [pairs, lower, band])
def test_a_triangle_is_a_loop_nest(function, staged):
    fast = fast_statements(staged(function, "f64[:, :]", "loops", *CALLS))
    outer, inner = (stmt for stmt in fast if isinstance(stmt, For))
    assert outer.start is ZERO
    assert outer.var in inner.start.free | inner.stop.free
    assert not any(isinstance(stmt, Allocate) for stmt in fast)


def condensed(a):
    i, j = np.triu_indices(len(a), 1)
    return np.abs(a[i] - a[j]).sum(axis=1)


def lower_part(a):
    return a[np.tril_indices(a.shape[0], -1, a.shape[1])] * 2


def unfolded(a):
    square = np.zeros((4, 4))
    square[np.triu_indices(4, 1)] = a.ravel()[:6]
    return square


def numbered(a):
    i, j = np.tril_indices(len(a), 2, a.shape[1])
    return i, j, np.arange(len(i)) * a[i, j]


@pytest.mark.parametrize("function", [condensed, lower_part, unfolded, numbered])
def test_positions_in_a_triangle(function, staged):
    code = staged(function, "f64[:, :]", "fuse", *CALLS)
    assert function is numbered or "nonzero" not in format_ir(code)


def spread(a):
    i, j = np.tril_indices(len(a))
    out = np.zeros_like(a)
    out[j] = a[i]
    return out


def test_sweeps_that_grow_with_each_step(staged):
    staged(spread, "f64[:, :, :]", "schedule", (A.reshape(5, 2, 2),))
