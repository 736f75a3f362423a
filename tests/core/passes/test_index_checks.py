"""Index arrays are checked as they are used, or once before a loop, with NumPy's errors and effects either way."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Allocate, For, If, Let
from kernelbuild.core.ir.walk import reductions, statements
from kernelbuild.core.passes.rangeify.share_limits import is_limit
from kernelbuild.testing import assert_same

X, K = np.sin(np.arange(9.0)), np.array([3, 0, -9, 8, -1, 2, 2, 5, 1])
CALLS = [(X, K), (X, K[:0]), (X[:0], K), (X[:0], K[:0]), (X[:8], K), (X, K - 1), (X, K + 1), (X[::2], K // 2)]
CALLS += [(X, abs(K) % 9), (X, K[:1])]


def gathered(x, k):
    return x[k] * 2 - x[k // 2]


def summed(x, k):
    return np.take(x, k).sum()


def interpolated(x, k):
    place = np.abs(k) * 0.8
    low = np.floor(place).astype(np.int64)
    return x[low] * (1 - (place - low)) + x[low + 1] * (place - low)


def scattered(x, k):
    totals = np.zeros(len(x))
    np.add.at(totals, k + 1, k * 0.5)
    return totals


def shifted(x, k):
    picked = x[k]
    return picked[1:] - picked[:-1]


def part(x, k):
    return x[k][:2] * 2


def twice_removed(x, k):
    return x[k[k]] + 1


def written(x, k):
    x[: len(k)] = x[k] + 1


def seen_before_the_error(x, k):
    picked = k[k] * 2
    x[:] = 0
    return picked + 1


def other_error(x, k):
    picked = x[k]
    return picked + 1 // (len(k) + len(x) - 17)


def changed(x, k):
    own = k.copy()
    first = x[own]
    own += 1
    return first + x[own]


def repeated(x, k):
    y = x.copy()
    for _ in range(len(x) - 6):
        y += y[k].sum() / 16 + np.bincount(np.abs(k), weights=y[k]).sum() / 16
    return y


def stepped(x, k):
    for _ in range(3):
        x[:1] = x[k].sum()
        k += 1


def clamped(x, k):
    x[: len(k)] = (x + 1)[np.clip(k, 0, len(x) - 1)] + x[k % 9]


def periodic(x, k):
    low = k % len(x)
    x[: len(k)] = (x * 2)[low] + x[np.clip(low, 1, len(x) - 2) + 1] + x[k & 3]


def deposited(x, k):
    totals = np.zeros(len(x))
    np.add.at(totals, k, 0.25)
    np.subtract.at(totals, k - 1, k * 0.5)
    return totals


def resampled(x, k):
    return np.outer(x, x)[k][:, k[::-1]] + 1


def mirrored(x, k):
    first = x[k]
    return first, first + x[k][::-1]


def rolled(x, k):
    first = x[k]
    return first, first + np.roll(x[k], -1)


def overtaken(x, k):
    scale = k * 2.0
    first = x[k] + 1
    return scale, first, x[k] * scale


def limits(body):
    return [
        node for stmt in statements(body) if isinstance(stmt, Let) for node in reductions(stmt.value) if is_limit(node)
    ]


def fast_path(code):
    return next(stmt.then for stmt in code.body if isinstance(stmt, If) and stmt.versioned and stmt.then)


@pytest.mark.parametrize("function", [gathered, summed, interpolated, scattered])
def test_one_pass_checks_and_gathers(function, staged):
    fast = fast_path(staged(function, "f64[:], i64[:]", "simplify", *CALLS))
    assert not limits(fast)
    assert not any(isinstance(stmt, Allocate) for stmt in statements(fast))


@pytest.mark.parametrize(
    "function",
    [shifted, part, twice_removed, written, seen_before_the_error, other_error, changed, stepped, clamped, resampled],
)
def test_errors_and_effects_keep_their_order(function, staged):
    staged(function, "f64[:], i64[:]", "simplify", *CALLS)


@pytest.mark.parametrize("function", [mirrored, rolled, overtaken])
def test_no_later_look_up_runs_ahead_of_the_check(function, staged):
    staged(function, "f64[:], i64[:]", "fuse", *CALLS, (X, np.array([0, 1, 2, 10**12])))


def test_bounded_indices_need_no_check(staged):
    code = staged(periodic, "f64[:], i64[:]", "simplify", *CALLS, (X, K * 2**59), (X[:2], K[:2]))
    assert not limits(fast_path(code))


def test_scatters_into_one_array_share_a_loop(staged):
    fast = fast_path(staged(deposited, "f64[:], i64[:]", "fuse", *CALLS, (X, K // 2)))
    assert sum(isinstance(stmt, For) and effects(stmt).raises for stmt in fast) == 1


def test_a_loop_does_not_check_the_same_indices_again(staged):
    code = staged(repeated, "f64[:], i64[:]", "simplify", *CALLS)
    fast = next(stmt for stmt in statements(code.body) if isinstance(stmt, For) and effects(*stmt.body).loops)
    assert not any("k" in {x.name for x in node.free} for node in limits(fast.body))


def looked_up(x, places):
    return x[places.astype(np.int64)] + 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_vectors_and_threads_raise_the_same():
    compiled = kernelbuild.compile(looked_up, "f64[:], f64[:]")
    places = np.arange(100_003) % 18 - 9.0
    assert_same(looked_up, compiled, X, places)
    for at, bad in ((0, 9), (77_777, -10), (100_002, 1e15), (50_001, -1e15)):
        assert_same(looked_up, compiled, X, np.where(np.arange(len(places)) == at, bad, places))
