"""Kernels that each need one of the GPU's schedules, with calls large enough to take it and ragged enough to try it."""

from dataclasses import dataclass, field

import numpy as np


def stream(x, y, out):
    out[:] = 2 * x + y


def relax(u, v, steps):
    for _ in range(steps):
        v[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        v[0, 1] = v[1, 1]
        u[1:-1, 1:-1] = (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:]) / 4


def symmetrise(a):
    return a + a.transpose(0, 2, 1)


def product(a, b):
    return a @ b


def distances(p, q):
    return ((p[:, None, :] - q[None, :, :]) ** 2).sum(axis=-1)


def totals(a):
    return a.sum(), (a > 0.5).sum(), a.max()


def first_largest(a):
    best = -1.0
    for i in range(len(a)):
        best = max(best, float(a[i]))
    return 1 / np.float64(best)


def gathered_rows(a, index):
    out = np.empty(len(index))
    for i in range(index.shape[0]):
        total = 0.0
        for j in range(index.shape[1]):
            total += a[index[i, j]]
        out[i] = total
    return out


def margins(a):
    return a.sum(axis=0), a.max(axis=1)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def attend(q, v):
    weights = np.exp(q @ q.transpose(0, 2, 1) / 8)
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def histogram(bins, weights, counts):
    for i in range(len(bins)):
        counts[bins[i]] += weights[i]


def prefixes(a):
    out = np.empty(len(a))
    for i in range(len(a)):
        row = a[: i + 1].copy()
        for j in range(1, len(row)):
            row[j] += row[j // 2]
        out[i] = row[-1]
    return out


def smooth_down(a):
    for t in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            a[t, j] = (a[t, j] + a[t - 1, j]) / 2


def paths(cost):
    for i in range(1, cost.shape[0]):
        for j in range(1, cost.shape[1]):
            cost[i, j] += min(cost[i - 1, j], cost[i, j - 1])


def running(a):
    doubled = a * 2
    for i in range(1, len(a)):
        doubled[i] += doubled[i - 1] / 2
    return doubled + a


def fill(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for k in range(a.shape[2]):
                for m in range(a.shape[3]):
                    a[i, j, k, m] += ((i * 100 + j) * 100 + k) * 100 + m


def two_chains(x, y):
    p, q = np.cumsum(x), np.cumsum(y)
    return p[::-1] * q, p, q[::-1] + 1


def ramp(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).uniform(0.1, 1, shape).astype(dtype)


def single(*shape):
    return ramp(*shape, dtype=np.float32)


def whole(high, *shape, dtype=np.int64):
    return np.random.default_rng(high).integers(0, high, shape).astype(dtype)


def changed(array, place, value):
    array[place] = value
    return array


@dataclass(frozen=True)
class Case:
    function: object
    signature: str
    calls: object
    remarks: tuple[str, ...] = ()
    """Words that `explain` must have."""
    options: dict = field(default_factory=dict)
    table: dict = field(default_factory=dict)
    rtol: float | None = None


def _stream_calls():
    shared = single(3000)
    return [
        *((single(n), single(n + 1)[1:], single(n)) for n in (0, 3, 1030)),
        (single(1030), single(1030), single(1030)),
        (shared[:1000], shared[500:1500], shared[900:1900]),
        (single(700), single(700), single(2100)[::-3]),
        (single(700), single(700), np.lib.stride_tricks.as_strided(single(1), (700,), (0,))),
    ]


def _histogram_calls(dtype):
    weights = (whole(2**20, 3000) * 2**15 - 2**33).astype(dtype) if dtype == np.int64 else ramp(3000, dtype=dtype)
    bins = whole(7, 3000)
    return [(index, weights, np.ones(7, dtype)) for index in (changed(bins.copy(), 2000, 7), bins, bins[:0])]


def _ties():
    return [(changed(np.full(3000, zero), slice(0, 2), (-0.5, -zero)),) for zero in (0.0, -0.0)]


def _index_calls():
    good = whole(9, 3, 300)
    return [(ramp(9), changed(good.copy(), (1, 280), 9)), (ramp(9), good), (ramp(9), whole(9, 40, 3))]


_F64_2, _F32_2 = "f64[:, :]", "f32[:, :]"
_HISTOGRAM = "i64[:], {0}[:], {0}[:]"

LOCAL = {
    "transpose": Case(
        symmetrise, "f32[:, :, :]", lambda: [(single(2, 37, 37),), (single(3, 5, 5),)], ("local memory",)
    ),
    "product": Case(
        product,
        "f32[:, :, :], f32[:, :]",
        lambda: [
            (single(2, 67, 19), single(19, 13)),
            (single(1, 12, 0), single(0, 12)),
            (single(2, 3, 5), single(5, 4)),
        ],
        ("tiled 64 by 64",),
    ),
    "distances": Case(
        distances,
        f"{_F64_2}, {_F64_2}",
        lambda: [(ramp(33, 18), ramp(35, 18))],
        ("tiled 32 by 32",),
        table={"upcast": 2},
    ),
    "totals": Case(totals, _F32_2, lambda: [(single(37, 41),), (single(1, 1),), (single(9, 7).T,)], ("interleaved",)),
    "ties": Case(first_largest, "f64[:]", _ties, ("contiguous",)),
    "checked rows": Case(gathered_rows, "f64[:], i64[:, :]", _index_calls, ("a group for each row",)),
    "margins": Case(
        margins, _F64_2, lambda: [(ramp(70, 33),), (ramp(2, 16500),), (ramp(3, 2),)], ("split into parts",)
    ),
    "matrix-vector": Case(
        product,
        "f64[:, :], f64[:]",
        lambda: [(ramp(7, 150), ramp(150))],
        ("matrix-vector",),
        table={"grouping": "contiguous"},
    ),
    "softmax": Case(softmax, _F32_2, lambda: [(single(3, n),) for n in (5, 33, 1100)], ("a group for each row",)),
}
"""These use local memory."""

CASES = LOCAL | {
    "vectors": Case(stream, "f32[:], f32[:], f32[:]", _stream_calls, ("4 x f32",)),
    "stencil": Case(
        relax, f"{_F64_2}, {_F64_2}, int", lambda: [(ramp(n, 70), ramp(n, 70), 20) for n in (2, 49)], ("4 rows",)
    ),
    "columns": Case(standardise, _F64_2, lambda: [(ramp(200, 7),), (ramp(5, 3),)], ("separated", "split into parts")),
    "batched": Case(
        attend,
        "f32[:, :, :], f32[:, :, :]",
        lambda: [(single(2, 35, 13), single(2, 35, 14))],
        ("separated", "tiled"),
        table={"upcast": 1},
    ),
    "counts": Case(histogram, _HISTOGRAM.format("i64"), lambda: _histogram_calls(np.int64), ("atomics",)),
    "weights": Case(histogram, _HISTOGRAM.format("f64"), lambda: _histogram_calls(np.float64), ("private copies",)),
    **{
        f"fast {name} weights": Case(
            histogram,
            _HISTOGRAM.format(name),
            lambda t=dtype: _histogram_calls(t)[1:],
            ("with atomics",),
            {"math": "fast"},
        )
        for name, dtype in (("f32", np.float32), ("f64", np.float64))
    },
    "scratch": Case(prefixes, "f64[:]", lambda: [(ramp(0),), (ramp(90),)], ("slot of scratch",)),
    "lifted": Case(smooth_down, _F64_2, lambda: [(ramp(30, 300),)], ("moved inside",)),
    "diagonals": Case(paths, _F64_2, lambda: [(ramp(70, 90),), (ramp(90, 5),), (ramp(1, 5),)], ("diagonals",)),
    "serial": Case(running, "f64[:]", lambda: [(ramp(5000),)], ("one thread of the device", "far slower")),
    "serial on the host": Case(running, "f64[:]", lambda: [(ramp(50_000),)], ("are copied",), table={"serial": "host"}),
    "not parallel": Case(softmax, _F32_2, lambda: [(single(3, 40),)], ("`parallel` is off",), {"parallel": False}),
    "not optimised": Case(softmax, _F32_2, lambda: [(single(3, 40),)], ("linear",), {"optimize": False}),
    "streams": Case(
        two_chains, "f64[:], f64[:]", lambda: [(ramp(900), ramp(901)[1:])], ("3 queues",), table={"streams": 3}
    ),
    "stencil on devices": Case(
        relax,
        f"{_F64_2}, {_F64_2}, int",
        lambda: [(ramp(n, 70), ramp(n, 70), 5) for n in (3, 49)],
        ("split between 3 devices",),
        table={"devices": 3, "streams": 2},
    ),
    "totals on devices": Case(
        totals, _F32_2, lambda: [(single(2500, 3),), (single(1, 1),)], ("ring all-reduce",), table={"devices": 3}
    ),
    "counts on devices": Case(
        histogram,
        _HISTOGRAM.format("i64"),
        lambda: _histogram_calls(np.int64),
        ("ring all-reduce",),
        table={"devices": 2},
    ),
}

SCHEMES = ("linear1d", "linear3d", "grid_strided_linear1d", "grid_strided_linear3d", "blockwise4d")
_SHAPES = [(2, 3, 5, 300), (3, 70, 2, 1), (1, 0, 3, 3)]
CASES |= {
    name: Case(
        fill,
        "f64[:, :, :, ::1]",
        lambda: [(ramp(*shape),) for shape in _SHAPES],
        (table["indexing"].replace("grid_strided_", "grid-strided "),),
        {"checks": False},
        table,
    )
    for name, table in {
        **{scheme: {"indexing": scheme} for scheme in SCHEMES},
        "manual": {"indexing": "linear3d", "block": (8, 3, 2), "grid": (2, 1, 3)},
    }.items()
}
