"""Nests that get a transposed copy, tables or searches that take turns give what Python gives, on any input."""

import math

import numpy as np
import pytest
from compiling import FUSING, program_of

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.testing import assert_same, interpreted

SIGNATURE = "f64[:, :], i64[:, :]"
SMALL = ("set thread-loops grain 1", "set interleave-searches strip 8")
COPY, TABLES, TURNS = "walks a transposed copy", "what does not change with the outer loop", "its searches take turns"


def descent(a, k):
    left = np.ones(len(a))
    for _ in range(len(k)):
        for j in range(a.shape[1]):
            overlap = 0.0
            for i in range(len(a)):
                overlap += a[i, j] * left[i]
            for i in range(len(a)):
                left[i] = (left[i] + overlap * a[i, j]) % 7
    return left


def chain(a, k):
    n = len(k)
    for span in range(1, n):
        for i in range(n - span):
            best = 0
            for cut in range(i, i + span):
                best = max(best, k[i, cut] + k[cut + 1, i + span])
            k[i, i + span] = best % 11


def eliminate(a, k):
    q = a.copy()
    for j in range(q.shape[1]):
        for earlier in range(j):
            overlap = 0.0
            for i in range(len(q)):
                overlap += q[i, earlier] * q[i, j]
            for i in range(len(q)):
                q[i, j] = (q[i, j] + overlap * q[i, earlier]) % 5
    return q


def pulls(a, k):
    pull = np.zeros((len(a), 3))
    for i in range(len(a)):
        for j in range(i):
            dx, dy = a[i, 0] - a[j, 0], a[i, 1] - a[j, 1]
            pull[i, 0] += dx * dy
            pull[j, 0] -= dx * dx
            pull[j, 1] -= dy
    return pull


def column_sums(a, k):
    total = np.zeros(a.shape[1])
    for _ in range(len(k)):
        for j in range(a.shape[1]):
            for i in range(len(a)):
                total[j] += a[i, j]
    return total


def ties(a, k):
    above = below = level = 0
    for first in range(a.shape[1]):
        for second in range(first):
            for i in range(len(a)):
                if a[i, first] > a[i, second]:
                    above += 1
                elif a[i, first] < a[i, second]:
                    below += 1
                elif a[i, first] != 0:
                    level += 1
    return above, below, level


def roots(a, k):
    out = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] > 2:
                out[i, j] = a[i, j] * math.sqrt(k[0, j] + 1)
    return out


def harmonics(a, k):
    out = np.zeros(len(a))
    for point in range(len(a)):
        for m in range(len(k)):
            p = a[point, 0]
            for n in range(m + 1, len(k)):
                p = 0.25 * p + math.sqrt((2 * n + 1) / (n * n - m * m))
            out[point] += p
    return out


def changing_roots(a, k):
    for i in range(1, len(a)):
        for j in range(a.shape[1]):
            a[i % 2, j] = math.sqrt(a[0, j] + 1)


def forest(a, k):
    out = np.zeros(len(a))
    for i in range(len(a)):
        for tree in range(len(k)):
            node = k.shape[1] - 1
            while k[tree, node] != 0:
                node = k[tree, node] - 1 if a[i, node] < 4 else k[tree, node - 1] // 2
            out[i] += a[tree, node]
    return out


def leaf(row, links):
    node = len(links) - 1
    while True:
        if links[node] == 0:
            return row[node]
        node = links[node] - 1 if row[node] < 4 else links[node - 1] // 2


def votes(a, k):
    counts = np.zeros(9, np.int64)
    for i in range(len(a)):
        counts[int(leaf(a[i], k[i]))] += 1
    return counts


def probe(a, k):
    found = 0
    for i in range(len(a)):
        at, steps = k[i, -1], 0
        for _ in range(len(k)):
            if a[i, at] > 6:
                break
            steps += 1
            at = k[i, at]
            if at == 3:
                break
        found = found * 3 % 1001 + steps + at
    return found


def compress(a, k):
    for i in range(k.shape[1]):
        at = i
        while k[0, at] != 0:
            at = k[0, at] - 1
        k[0, i] = min(at + 1, i)


def shells(a, k):
    counts = np.zeros(4, np.int64)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            shell = int(math.sqrt(a[i, j] * a[i, j] + k[i, j] * 0.5) / 1.5)
            if shell < 4:
                counts[shell] += j
    return counts


def scores(a, k):
    out = np.zeros(k.shape[1] // 2)
    for start in range(len(out)):
        for step in range(min(len(a), len(out))):
            out[start] += a[step, k[0, start + step]]
    return out


def escapes(a, k):
    out = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            level, total = a[i, j], 0.0
            while level < 20:
                total += level
                level = level * 2 + 1
            out[i, j] = total
    return out


def is_done(function, done):
    program = program_of(function, SIGNATURE, FUSING, schedule=SMALL)
    return any(one.applied and one.text.startswith(done) for one in program.remarks)


def arguments(rows, columns):
    """Each of `k` is at most its column, so that a chain of them ends."""
    random = np.random.default_rng(rows)
    links = random.integers(np.arange(columns) + 1, size=(rows, columns))
    return random.integers(9, size=(rows, columns)).astype(float), links


@pytest.mark.parametrize(
    ("function", "done"),
    [
        (descent, COPY),
        (chain, COPY),
        (eliminate, COPY),
        (pulls, COPY),
        (roots, TABLES),
        (harmonics, TABLES),
        (forest, TURNS),
        (votes, TURNS),
        (probe, TURNS),
        (escapes, "vectorised"),
        (shells, "what it only reads"),
        (scores, "vectorised"),
    ],
)
def test_it_is_done_and_gives_what_python_gives(function, done):
    assert is_done(function, done)
    native = kernelbuild.compile(function, SIGNATURE, schedule=SMALL)
    for shape in ((0, 0), (0, 3), (3, 0), (1, 1), (5, 9), (9, 5), (21, 21), (19, 37)):
        a, k = arguments(*shape)
        assert_same(function, native, a, k)
        assert_same(function, native, np.asfortranarray(a), np.asfortranarray(k))
        assert_same(function, native, np.repeat(a, 2, axis=1)[::-1, ::2], k)


@pytest.mark.parametrize(("function", "done"), [(column_sums, COPY), (changing_roots, TABLES), (compress, TURNS)])
def test_it_is_not_done_where_it_is_needless_or_wrong(function, done):
    assert not is_done(function, done)


def test_a_chain_of_counters():
    native = kernelbuild.compile(ties, SIGNATURE)
    for shape in ((3, 2), (37, 5), (130, 3)):
        assert_same(ties, native, *arguments(*shape))


@pytest.mark.parametrize("function", [roots, forest, votes, probe, shells, scores])
@pytest.mark.parametrize("odd", [-3, 1000])
def test_odd_values_raise_or_wrap_as_in_python(function, odd):
    run = interpreted(function, SIGNATURE, stage="vectorise", schedule=SMALL)
    for row in (0, 10):
        a, k = arguments(12, 12)
        k[:, 5:9] = 0
        k[row, -1] = odd
        assert_same(function, run, a, k)


def test_an_endless_search_hides_no_earlier_error():
    def follow(a, k):
        totals = np.zeros(a.shape[1])
        for i in range(len(a)):
            at = 1
            while k[i, at] != 0:
                at = k[i, at]
            totals[at] += math.sqrt(a[i, at])
        return totals

    a, k = -np.ones((6, 2)), np.ones((6, 2), np.int64)
    k[0] = 0
    with lowered({"patient_trips": 5}):
        assert is_done(follow, TURNS)
        with pytest.raises(ValueError, match="math domain error"):
            interpreted(follow, SIGNATURE, stage="vectorise")(a, k)


def choices(a, b, k):
    out, count = b.copy(), 0
    for i in range(len(a)):
        if a[i] < b[i]:
            out[i] = a[i]
        elif a[i] != 3 and b[i] <= 2:
            count += 1
    for i in range(len(a)):
        if a[i] > 1 and a[i] != b[i]:
            out[i] = b[k[i]] + math.sqrt(a[i]) // 2
    return out, count, np.where(a == b, a, out), (a >= b).astype(a.dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_masks_of_each_width(dtype):
    native = kernelbuild.compile(choices, f"{dtype}[:], {dtype}[:], i32[:]")
    for length in (5, 203):
        a, b, k = np.random.default_rng(length).integers(5, size=(3, length))
        assert_same(choices, native, a.astype(dtype), b.astype(dtype), np.where(a > 1, k, 10**6).astype(np.int32))
