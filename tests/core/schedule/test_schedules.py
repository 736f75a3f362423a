"""Each optimisation applies where it should, and agrees with Python on sizes that reach all its paths."""

import itertools

import numpy as np
import pytest
from compiling import FUSING, program_of

import kernelbuild
from kernelbuild.core.caps import lowered
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.fuzz.schedules import low_caps

SHAPES = [(0, 5), (1, 1), (2, 3), (7, 33), (70, 19), (131, 67), (1201, 45), (5, 4099)]
SMALL_TILES = ["set tile-time kilobytes 4", "set tile-time columns 3", "set tile-time bands 2"]
SMALL_TILES += ["set tile-contractions slab 3", "set tile-contractions tiny 1"]


def uniform(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape)


def maxwell(ex, ey, hz, steps):
    for t in range(steps):
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1]) + t
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def smooth_in_place(u):
    u[2:-1, 1:] = u[:-3, 1:] + u[3:, :-1] - u[2:-1, 1:]


def periodic(u):
    n, m = u.shape
    out = np.empty((n, m))
    for i in range(n):
        for j in range(m):
            out[i, j] = u[i - 1, j] + u[(i + 1) % n, j - 1] + u[i, (j + 2) % m] + u[i, min(j + 1, m - 1)]
    return out


def gram(a):
    n, m = a.shape
    out = np.ones((m, m))
    for i in range(min(m, 50)):
        for j in range(min(m, 70)):
            for k in range(n):
                out[i, j] += a[k, i] * a[k, j]
    return out[:50, :70].copy()


def city_block(a):
    return np.abs(a[:, None, :] - a[None, :9, :]).max(axis=-1)


def column_sums(a):
    return a.sum(axis=0), (a * a).sum(axis=0)


def down_then_across(a):
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] = a[i, j] * i + j


def transposed(a):
    return np.ascontiguousarray(a.T) + 1.0


def largest_change(a):
    change = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            change = max(change, abs(a[i, j] - 0.5))
    return change + a[0, 0]


def histogram(a):
    counts = np.zeros(7, np.int64)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            k = int(a[i, j] * 9)
            if 0 <= k < 7:
                counts[k] += 1
    return counts


def halvings(a):
    out = np.zeros(a.shape, np.int32)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            x = abs(a[i, j])
            while x > 0.01:
                x *= 0.5
                if x < 0.02 and j % 3 == 0:
                    break
                out[i, j] += 1
    return out


def with_scratch(a):
    n, m = a.shape
    scratch = np.zeros(m)
    for i in range(n):
        for j in range(m):
            scratch[j] = 2 * a[i, j]
        for j in range(m):
            a[i, j] = scratch[m - 1 - j]


def planes(a):
    stack = a[None, :, :] * np.arange(3.0)[:, None, None]
    return stack, (stack[:, 1:] * stack[:, :-1]).sum(axis=2)


def scaled(a):
    a[1:] *= 3.0
    return (a * a).sum()


def relax(u):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.2 * (u[i - 1, j + 1] + u[i + 1, j - 1] + u[i, j - 1] + u[i, j + 1] + u[i - 1, j])


def edits(a):
    table = np.zeros((a.shape[0] + 1, a.shape[1] + 1), np.int32)
    for i in range(1, table.shape[0]):
        for j in range(1, table.shape[1]):
            if a[i - 1, j - 1] > 0.5:
                table[i, j] = table[i - 1, j - 1] + 1
            else:
                table[i, j] = max(table[i - 1, j], table[i, j - 1])
    return table


def diffuse(u, steps):
    for t in range(steps):
        u[1:-1, 2:-1] += 0.1 * (u[:-2, 2:-1] + u[2:, 2:-1] + u[1:-1, :-3] + u[1:-1, 3:] - 4 * u[1:-1, 2:-1]) + t


def leapfrog(now, steps):
    before, after = now * 0.5, np.zeros_like(now)
    for _ in range(steps):
        after[1:-1] = now[:-2] + now[2:] - before[1:-1]
        before, now, after = now, after, before
    return now, before


def smear(a):
    out = np.zeros((max(a.shape[0] - 2, 0), max(a.shape[1] - 2, 0)))
    for dy in range(min(len(a), 3)):
        for dx in range(min(a.shape[1], 3)):
            out += a[dy, dx] * a[dy : dy + len(out), dx : dx + out.shape[1]]
    return out


def by_rows_and_terms(a):
    n, m = min(a.shape[0], 30), min(a.shape[1], 50)
    out = np.zeros((n, m))
    for i in range(n):
        for k in range(min(n, m)):
            for j in range(m):
                out[i, j] += a[i, k] * a[k, j]
    return out


def closest(a):
    return ((a[:, None, :] - a[None, :300:3, :]) ** 2).sum(axis=2).sum(axis=1)


def colours(a):
    rgb = (np.abs(np.stack((a, a * a, 1 - a), axis=-1)) * 100).astype(np.uint8)
    out = np.empty((*a.shape, 3), np.uint8)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            grey = (int(rgb[i, j, 0]) + 2 * int(rgb[i, j, 1]) + int(rgb[i, j, 2])) // 4
            out[i, j, 0] = grey
            out[i, j, 1] = 255 - grey if grey > a.shape[0] else rgb[i, j, 1]
            out[i, j, 2] = abs(grey - 77)
    return out, rgb, a * (1 + 2j)


def spread(a):
    out = np.zeros(9)
    for x in a.ravel():
        k = int(x * 7)
        out[k] = out[k + 1] + x
    return out


def squashed(a):
    odds = np.exp(a @ np.linspace(0, 0.01, a.shape[1]))
    return np.log1p(odds).sum(), (1 / (1 + odds)) @ np.abs(a)


def curvature(a):
    slope = np.zeros(a.shape)
    slope[1:-1, 1:-1] = np.tanh(a[2:, 1:-1] - a[:-2, 1:-1])
    bend = np.exp(slope[2:] - slope[1:-1] + slope[:-2])
    return bend[1:] * bend[:-1] + slope[3:]


def ripple(a):
    wave = np.exp(np.sin(a[0] if len(a) else a.sum(axis=0)))
    return wave[:-3] - wave[3:] * wave[1:-2]


def distance(a):
    n, m = a.shape
    table = np.zeros((n + 1, m + 1))
    table[:, 0] = np.arange(n + 1)
    table[0, :] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + a[i - 1, j - 1])
    return table[n, m] + table[-1].max()


def there_and_back(a):
    return a.T @ (a @ a.sum(axis=0))


def centred(a):
    return a - a.sum(axis=1)[:, None]


def one(shape):
    return (uniform(*shape),)


def fields(shape):
    return uniform(*shape), uniform(*shape) * 2, uniform(*shape) + 1, 11


CASES = [
    (maxwell, "f64[:, :], f64[:, :], f64[:, :], int", fields, ["tile-time", "thread-loops", "vectorise-loops"]),
    (smooth_in_place, "f64[:, :]", one, ["roll-overlaps", "thread-loops", "vectorise-loops"]),
    (periodic, "f64[:, :]", one, ["peel-boundaries", "thread-loops", "vectorise-loops"]),
    (gram, "f64[:, :]", one, ["tile-contractions"]),
    (city_block, "f64[:, :]", one, ["tile-contractions", "thread-loops"]),
    (column_sums, "f64[:, :]", one, ["fuse-column-sums", "swap-reductions", "thread-loops", "vectorise-loops"]),
    (down_then_across, "f64[:, :]", one, ["swap-loops", "vectorise-loops"]),
    (transposed, "f64[:, :]", one, ["tile-transposes"]),
    (largest_change, "f64[:, :]", one, ["thread-loops", "vectorise-loops"]),
    (with_scratch, "f64[:, :]", one, ["thread-loops"]),
    (planes, "f64[:, :]", one, ["thread-loops", "vectorise-loops"]),
    (scaled, "f64[:, :]", one, ["thread-loops", "vectorise-loops"]),
    (relax, "f64[:, :]", one, ["skew-recurrences"]),
    (edits, "f64[:, :]", one, ["skew-recurrences"]),
    (diffuse, "f64[:, :], int", lambda shape: (uniform(*shape), 7), ["alternate-buffers", "tile-time"]),
    (leapfrog, "f64[:, :], int", lambda shape: (uniform(*shape), 11), ["unroll-rotations", "tile-time"]),
    (smear, "f64[:, :]", one, ["vectorise-loops"]),
    (by_rows_and_terms, "f64[:, :]", one, ["sink-updates", "tile-contractions"]),
    (closest, "f64[:, :]", one, ["buffer-lines", "tile-contractions"]),
    (colours, "f64[:, :]", one, ["vectorise-loops"]),
    (spread, "f64[:, :]", one, ["predict-indices"]),
    (squashed, "f64[:, :]", one, ["batch-math"]),
    (curvature, "f64[:, :]", one, ["buffer-lines"]),
    (ripple, "f64[:, :]", one, ["buffer-lines"]),
    (distance, "f64[:, :]", one, ["slide-tables", "skew-recurrences"]),
    (there_and_back, "f64[:, :]", one, ["jam-rows", "prefetch-rows"]),
    (centred, "f64[:, :]", one, ["stream-stores", "prefetch-rows"]),
    (histogram, "f64[:, :]", one, ["thread-loops"]),
    (halvings, "f64[:, :]", one, ["thread-loops", "vectorise-loops"]),
]


def remarks_on(function, signature):
    return program_of(function, signature, FUSING).remarks


@pytest.mark.parametrize(("function", "signature", "make", "passes"), CASES, ids=[case[0].__name__ for case in CASES])
def test_schedule(function, signature, make, passes, same_on_any_threads):
    remarks = remarks_on(function, signature)
    assert set(passes) <= {remark.source for remark in remarks if remark.applied}, remarks
    native = kernelbuild.compile(function, signature, schedule=SMALL_TILES)
    for shape in SHAPES:
        assert_same(function, native, *make(shape))
    assert_same(function, native, *(np.asfortranarray(x) if np.ndim(x) else x for x in make((131, 67))))
    same_on_any_threads(native, *make((1201, 301)))


@pytest.mark.parametrize("seed", range(len(CASES)), ids=[case[0].__name__ for case in CASES])
def test_schedule_with_low_caps(seed):
    function, signature, make, _ = CASES[seed]
    with lowered(low_caps(seed)):
        compiled = interpreted(function, signature, stage="linearise", schedule=SMALL_TILES)
    for shape in ((0, 5), (7, 11)):
        assert_same(function, compiled, *make(shape))


def test_a_long_sum_is_as_accurate_as_numpys():
    def total(a):
        return a.sum()

    a = np.full(20_000_000, 0.1, np.float32)
    exact = float(a[0]) * len(a)
    native = kernelbuild.compile(total, "f32[:]")
    for view, want in ((a, exact), (a[::2], exact / 2)):
        assert abs(float(native(view)) - want) <= max(abs(float(view.sum()) - want), np.spacing(np.float32(want)))


def test_a_running_maximum_keeps_the_first_zero():
    def largest(a):
        best = a[0]
        for x in a:
            best = max(best, x)
        return best

    a = np.full(400_000, -1.0)
    a[[1001, 1004, 300_000]] = -0.0, 0.0, 0.0
    assert np.signbit(kernelbuild.compile(largest, "f64[:]")(a))


def test_vectors_of_strided_elements_compile():
    def truncate(c):
        c[:, 0] = c[:, 1].astype(np.uint16)

    assert_same(
        truncate, kernelbuild.compile(truncate, "u64[:, ::1]"), np.arange(0, 2**20, 2**13, np.uint64).reshape(-1, 2)
    )


def test_any_axis_of_any_argument_may_turn_out_to_broadcast():
    def layer(x, weights, bias, gain):
        hidden = np.tanh(x @ weights + bias)
        return hidden * gain, bias + gain

    native = kernelbuild.compile(layer, "f64[:, :], f64[:, :], f64[:, :], f64[:, :]")
    shapes = [(37, 21), (1, 21), (37, 1), (1, 1), (2, 21)]
    for rows, bias, gain in itertools.product((37, 1), shapes, shapes):
        assert_same(layer, native, uniform(rows, 9), uniform(9, 21), uniform(*bias), uniform(*gain))


def test_many_outputs_are_streamed_at_any_alignment():
    def powers(a, out):
        for j in range(len(a)):
            for k in range(7):
                out[k, j] = a[j] * k + 1

    native = kernelbuild.compile(powers, "f64[:], f64[:, :]", schedule=["stream j"])
    for length in (0, 5, 512, 513, 514, 516):
        assert_same(powers, native, uniform(length), np.zeros((7, length)))


def test_a_long_chain_of_arithmetic_covers_every_length():
    def planck(x):
        return x**3 / np.expm1(x) + np.log(x)

    native = kernelbuild.compile(planck, "f64[:]")
    for length in range(50):
        assert_same(planck, native, uniform(length) + 2)


def test_deep_and_tiny_products():
    def products(a, b, c):
        for k in range(len(a)):
            c[k] += np.maximum(a[k] @ b[k], 0)
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                for k in range(a.shape[2]):
                    c[0, i, j] += a[0, i, k] * b[0, k, j]

    native = kernelbuild.compile(products, "f64[:, :, :], f64[:, :, :], f64[:, :, :]")
    rng = np.random.default_rng(0)
    for m, k, n in ((3, 0, 2), (2, 3, 4), (8, 9, 8), (8, 10, 8), (7, 1024, 3), (13, 1025, 5), (2, 1281, 270)):
        # Whole numbers make every order of addition exact.
        a, b, c = (rng.integers(-9, 9, (2, *shape)).astype(float) for shape in ((m, k), (k, n), (m, n)))
        assert_same(products, native, a, b, c)


def test_a_sum_of_picked_rows_walks_along_them():
    def bags(table, picks):
        return table[picks].sum(axis=1)

    applied = {remark.source for remark in remarks_on(bags, "f64[:, :], i64[:, :]") if remark.applied}
    assert applied & {"swap-reductions", "sink-updates"} == {"swap-reductions"}
    picks = np.random.default_rng(0).integers(-9, 9, (5, 4))
    assert_same(bags, kernelbuild.compile(bags, "f64[:, :], i64[:, :]"), uniform(9, 37), picks)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_index_that_is_cut_from_a_float_is_tested_at_every_edge(dtype):
    def deposit(places, grid):
        for place in places:
            grid[int(place)] += 1
            grid[int(place) + 1] += 2

    name = f"f{np.finfo(dtype).bits}"
    native = kernelbuild.compile(deposit, f"{name}[:], i32[:]")
    last = np.nextafter(dtype(4), dtype(0))
    for place in (0.0, -0.0, -0.5, -1, -5.5, -6, 1e-40, last, 4, 5, 2.0**40, np.inf, -np.inf, np.nan, -np.nan):
        for cells in (0, 1, 5):
            assert_same(deposit, native, np.array([place], dtype), np.zeros(cells, np.int32))


@pytest.mark.parametrize("dtype", ["i16", "u16"])
def test_short_integers_wrap_when_multiplied_by_constants(dtype):
    def weigh(a):
        return a * 77 + a[::-1] * 4, (a * 29).astype(np.float64), (a * 151).astype(np.uint8)

    every = np.arange(1 << 16).astype(f"{dtype[0]}2")
    assert_same(weigh, kernelbuild.compile(weigh, f"{dtype}[:]"), every)
