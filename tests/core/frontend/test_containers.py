"""Lists, dicts, namedtuples and strings."""

from collections import namedtuple

import numpy as np
import pytest

from kernelbuild.testing import interpreted

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0, -2.0])
Stats = namedtuple("Stats", "low high", defaults=[0.0])
ORDERS = {"linear": 1, "cubic": 3, "quintic": 5}
TABLE = np.array([[1, 2], [3, 4], [5, 6]])
PRIMES = [2, 3, 5, 7, 11, 13, 17]


class TooSmall(ValueError):
    pass


def peaks(x):
    found = []
    for i in range(len(x)):
        if x[i] > 0:
            found.append((i, x[i]))
    return found, len(found)


def rows(x):
    made = [x * i for i in range(len(x))]
    made.append(x)
    return np.array(made), made[-1], np.concatenate(made)


def stack(x):
    todo, seen = [(0, len(x))], []
    while todo:
        low, high = todo.pop()
        if high - low > 1:
            todo += [(low, (low + high) // 2), ((low + high) // 2, high)]
        else:
            seen.append(x[low])
    return seen


def queue(x):
    order = [0]
    for node in order:
        order.extend([child for child in (2 * node + 1, 2 * node + 2) if child < len(x)])
    return np.array(order), x[order]


def frontiers(x):
    frontier, depth = [1], 0
    while frontier:
        following = []
        for node in frontier:
            if node < len(x):
                following.append(node * 2)
                following.append(node * 2 + 1)
        frontier = following
        depth += 1
    return depth


def table(x):
    n = len(x)
    best = [[0] * (n + 1) for _ in range(n)]
    for i in range(n):
        for j in range(n):
            best[i][j + 1] = best[i - 1][j] + int(x[j] > x[i])
    return best


def aliased(x):
    a = [1, 2]
    b = a
    if x[0] > 0:
        b.append(len(x))
    c = [0, 0, 0]
    for v in x:
        c[int(v > 0)] += 1
    return a, c, a == b, c[::-1], 2 in a


def editing(x):
    items = list(x)
    items.insert(1, x[0] * 2)
    items.reverse()
    del items[0]
    items[1:3] = [x[0]]
    return items, items.pop(0), items.count(x[0]), items + items, sorted(x, key=abs, reverse=True)


def static(x):
    parts = []
    for k in range(3):
        parts.append(x + k)
    a, b, c = sorted([x[0], x[-1], x.sum()])
    return parts, [p.sum() for p in parts], np.array([[a, b], [c, 1]])


def records(x):
    stats = Stats(x.min(), high=x.max())
    low, _ = stats
    result = {"range": stats.high - low, "n": len(x)}
    result["n"] += 1
    return stats, Stats(1)._replace(high=low), result, {k: v * 2 for k, v in ORDERS.items()}


def constants(x):
    return (
        TABLE[len(x) % 3],
        TABLE @ x[:1].sum(keepdims=True)[[0, 0]],
        PRIMES[len(x) - 1],
        [p for p in PRIMES if p < x[0]],
    )


@pytest.mark.parametrize(
    "function", [peaks, rows, stack, queue, frontiers, table, aliased, editing, static, records, constants]
)
def test_on_a_vector(same, function):
    same(function, (X,), (X[1:2],), (X[2:5],))


def test_run_time_strings(same):
    def order(kind, other):
        if kind in ("none", "zero"):
            return 0, kind
        return ORDERS[kind] + ORDERS.get(other, -1), kind == other

    same(order, ("zero", ""), ("cubic", "cubic"), ("linear", "unheard of"), ("unheard of", "linear"))


def test_messages():
    def complain(x, name):
        assert x[0] > 0, "first is %.1f of %d" % (x[0], len(x))  # noqa: UP031
        if len(x) < 3:
            raise TooSmall(f"{name!r} has shape {x.shape}, and starts {x[0]:.2f} {{")
        raise KeyError("{} and {n}".format(name, n=len(x)))  # noqa: UP032

    compiled = interpreted(complain, "f64[:], str")
    for x in (X[1:], X[:2], X):
        with pytest.raises((AssertionError, TooSmall, KeyError)) as expected:
            complain(x, "data")
        with pytest.raises(expected.type) as actual:
            compiled(x, "data")
        assert str(actual.value).splitlines()[0] == str(expected.value).splitlines()[0]


def test_print(capsys):
    def report(x):
        for i in range(2):
            print("step", i, x[i], (len(x), 0.5), sep=", ", end=";\n")

    report(X)
    expected = capsys.readouterr().out
    interpreted(report, "f64[:]")(X)
    assert capsys.readouterr().out == expected
