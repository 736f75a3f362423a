"""What a mask selects is computed in place where it can be, with NumPy's results and errors either way."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.ir import format_ir
from kernelbuild.testing import assert_same

X, Y = np.sin(np.arange(37.0)), np.cos(np.arange(37.0) * 3)
BITS = np.arange(37) % 4


def update(x, y):
    m = x > 0
    xs = x[m]
    y[m] += xs * np.exp(xs)
    y[~m] = x[~m] - len(xs)


def twice(x, y):
    y[y > 0.5] = -y[y > 0.5]
    y[y > 0.5] = y[y > 0.5] + 9


def statistics(x, y):
    chosen = y[x > 0]
    return chosen.size, chosen.sum(), chosen.max(), chosen.mean(), chosen.std()


def indices(x, y):
    (where,) = np.nonzero(x > 0)
    y[where] = y[where] * x[where] + where


def nested(x, y):
    xs = x[y > 0]
    xs[xs < 0] = np.sin(np.exp(xs[xs < 0]))
    return np.cos(np.exp(xs[xs > 0.5])).sum()


def own_mask(x, y):
    m = x > 0
    for _ in range(3):
        y[m] = y[m] * x[m]
        m[m] = y[m] > -0.1
    return m


def shifted(x, y):
    m = y[1:] > 0
    y[:-1][m] = y[1:][m] + x[:-1][m]


def changed_mask(x, y):
    m = x > 0
    xs = x[m]
    m[:1] = ~m[:1]
    y[m] = xs


def reversed_order(x, y):
    y[x > 0] = x[x > 0][::-1]


def returned(x, y):
    first, second = np.flatnonzero(x > 0), np.flatnonzero(x > 0)
    first += 1
    return first, second, y[second]


def looks_up(x, y):
    places = (x * 1000).astype(np.int64)
    near = np.abs(places) < 30
    return y[places[near]].sum()


def strays(x, y):
    places = (x * 40).astype(np.int64)
    out = np.zeros(len(x))
    out[x > 0] = y[places[x > 0]] + y[np.flatnonzero(x > 0) - 1]
    return out


def counted(x, y):
    places, near = (x * 9).astype(np.int64), np.abs(x) < 0.9
    np.add.at(y, places[near], x[near])
    return np.bincount(np.abs(places)[near], weights=x[near])


def reused(x, y):
    edge = np.nonzero(x > 0.9)
    for _ in range(3):
        y[edge] = y[edge] * 2


def divided(k, y):
    y[k != 0] = 12 // k[k != 0]
    return (k[k > 0] ** (k[k > 0] - 1)).sum()


def grid(a, b):
    b[a > 0] = a[a > 0] * 2
    rows, columns = np.nonzero(a < -0.5)
    b[rows, columns] -= a[rows, columns]


def whole_rows(a, b):
    b[b[:, 0] > 0] += a[b[:, 0] > 0] - a[0]


def repeated_rows(a, b):
    rows, _ = np.nonzero(a > 0)
    b[rows] = a[a > 0][:, None]


def centre(a, b):
    return b[a[:, 0] > 0].sum(axis=0)


IN_PLACE = (update, twice, statistics, indices, nested, own_mask, shifted, looks_up, strays, counted)
LISTED = (changed_mask, reversed_order, returned, reused)
SPECIAL = np.array([np.nan, 1.0, -np.inf, 0.75, np.inf, -0.0])
LINES = [(X, Y), (X[:0], Y[:0]), (-np.abs(X), Y), (X, Y[:-1]), (X[:-9], Y), (X, X), (X[::-1], X), (SPECIAL, Y[:6])]
LINES += [(X[:6], SPECIAL), (np.where(np.arange(37) < 20, X, -1), Y[:20]), (-np.abs(X), Y[:0])]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", IN_PLACE + LISTED)
def test_indices_are_listed_only_where_positions_matter(function, staged):
    code = staged(function, "f64[:], f64[:]", "fuse", *LINES)
    assert ("nonzero" in format_ir(code)) == (function in LISTED)


@pytest.mark.parametrize("function", [grid, whole_rows, repeated_rows, centre])
def test_grids(function, staged):
    a, b = X[:35].reshape(5, 7), Y[:35].reshape(5, 7)
    calls = (a, b), (a.T, b.T), (a, a), (a, b[:4]), (a[:0], b[:0]), (a[:, :1], b)
    code = staged(function, "f64[:, :], f64[:, :]", "fuse", *calls)
    assert ("nonzero" in format_ir(code)) == (function is centre)


def test_the_other_elements_raise_nothing(staged):
    staged(divided, "i64[:], f64[:]", "fuse", (BITS, Y), (BITS - 1, Y))


def test_the_other_elements_are_not_stored_back():
    compiled = kernelbuild.compile(update, "f64[:], f64[:]")
    assert_same(update, compiled, X, Y)
    one = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    assert_same(update, compiled, np.array([1.0, 2.0, 3.0]), one)
    assert_same(update, compiled, np.array([-1.0, 2.0, 3.0]), one)
