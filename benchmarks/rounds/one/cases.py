"""Inputs for kernels.py. `CASES[name](large)` gives fresh arguments: small to check, large to time."""

import numpy as np
from inputs import integers, normal, picture, uniform

f32 = np.float32


def radial_velocity(large):
    return np.sort(uniform(100_000 if large else 203, high=3000)), 111.4, 17.3, 0.4, 1.1, 52.0


def responsibilities(large):
    n, k, d = (100_000, 8, 12) if large else (101, 3, 5)
    return normal(n, d), np.full(k, 1 / k), normal(k, d, seed=1), uniform(k, d, low=0.5, high=2, seed=2)


def american_puts(large):
    strikes, steps = (2000, 200) if large else (7, 21)
    return 100.0, np.linspace(70, 130, strikes), 0.04, 0.25, 1.5, steps


def fdtd(large):
    shape, steps = ((400, 500), 120) if large else ((23, 37), 25)
    return 1 + 3 * picture(*shape), np.exp(-(((np.arange(steps) - 20) / 8) ** 2)), 0.5


def rotate(large):
    return picture(*((1500, 2000) if large else (31, 45)), f32), 0.3


def lstm(large):
    steps, batch, features, size = (50, 64, 64, 128) if large else (5, 3, 7, 11)
    shapes = (features, 4 * size), (size, 4 * size), (4 * size,)
    weights = (normal(*shape, scale=0.08, dtype=f32, seed=seed) for seed, shape in enumerate(shapes, 1))
    return normal(steps, batch, features, dtype=f32), *weights


def hillshade(large):
    return 800 * picture(*((500, 700) if large else (31, 45))), 30.0, 315.0, 45.0


def pagerank(large):
    nodes, edges = (100_000, 600_000) if large else (53, 131)
    popular = (nodes * uniform(edges, seed=1) ** 2).astype(np.int64)
    return np.sort(integers(edges, high=nodes)), popular, nodes, 0.85, 20


def lennard_jones(large):
    side = 16 if large else 5
    lattice = np.indices((side, side, side)).reshape(3, -1).T.copy()
    return 1.1 * lattice + uniform(side**3, 3, high=0.15), 1.1 * side, 1.0, 0.8, 2.5


def hardy_weinberg(large):
    draws = integers(*((30_000, 2504) if large else (19, 203)), high=32, dtype=np.int8)
    return ((draws > 17).view(np.int8) + (draws > 28) - (draws == 0),)


def smith_waterman(large):
    length, shape = (250, (128, 300)) if large else (23, (5, 31))
    substitution = integers(20, 20, high=3, dtype=np.int32, seed=2) - 2
    substitution = substitution + substitution.T + 8 * np.eye(20, dtype=np.int32)
    query, database = integers(length, high=20, dtype=np.uint8), integers(*shape, high=20, dtype=np.uint8, seed=1)
    return query, database, substitution, 11, 1


def biquads(large):
    radius, angle = np.linspace(0.7, 0.95, 4), np.linspace(0.2, 0.5, 4)
    sections = [[0.05, 0.1, 0.05, 1, -2 * r * np.cos(a), r * r] for r, a in zip(radius, angle, strict=True)]
    return np.array(sections), normal(*((8, 192_000) if large else (3, 101)))


def rolling_zscore(large):
    shape, window = ((5000, 500), 60) if large else ((67, 11), 12)
    returns = normal(*shape, scale=0.02)
    returns[uniform(*shape, seed=1) < 0.02] = np.nan
    return returns, window, window // 2


def floyd_warshall(large):
    n = 450 if large else 21
    lengths = np.where(uniform(n, n) < 0.2, uniform(n, n, low=1, high=10, seed=1), np.inf)
    np.fill_diagonal(lengths, 0)
    return (lengths,)


def transit_search(large):
    n, periods, bins, longest = (4000, 1500, 200, 10) if large else (203, 7, 20, 3)
    times, weights = np.sort(uniform(n, high=80)), uniform(n, low=0.5, seed=1)
    flux = normal(n, scale=0.002, seed=2) - 0.01 * (times % 3.7 < 0.12)
    weights /= weights.sum()
    return times, flux - weights @ flux, weights, np.linspace(1, 15, periods), bins, longest


def median_filter(large):
    return picture(*((480, 640) if large else (19, 27)), f32), 1


def lasso(large):
    samples, features, sweeps = (2000, 400, 30) if large else (41, 13, 5)
    x = np.asfortranarray(normal(samples, features))
    truth = normal(features, seed=1) * (uniform(features, seed=2) < 0.3)
    return x, x @ truth + normal(samples, scale=0.5, seed=3), 0.02, sweeps


def viterbi(large):
    steps, states, symbols = (10_000, 48, 30) if large else (37, 7, 5)
    tables = uniform(states), uniform(states, states, seed=1) ** 4, uniform(states, symbols, seed=2) ** 4
    logs = (np.log(table / table.sum(axis=-1, keepdims=True)) for table in tables)
    return *logs, integers(steps, high=symbols, seed=3)


def in_polygon(large):
    n, corners = (150_000, 200) if large else (203, 13)
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radius = 0.7 + 0.2 * np.sin(5 * angle) + uniform(corners, high=0.05)
    return uniform(n, 2, low=-1, seed=1), np.column_stack((radius * np.cos(angle), radius * np.sin(angle)))


def overrelax(large):
    shape, sweeps = ((400, 400), 30) if large else ((17, 23), 5)
    return picture(*shape), normal(*shape, seed=1), 0.05, 1.8, sweeps


_ARRAYS = (
    *(radial_velocity, responsibilities, american_puts, fdtd, rotate),
    *(lstm, hillshade, pagerank, lennard_jones, hardy_weinberg),
)
_LOOPS = (
    *(smith_waterman, biquads, rolling_zscore, floyd_warshall, transit_search),
    *(median_filter, lasso, viterbi, in_polygon, overrelax),
)
CASES = {case.__name__: case for case in (*_ARRAYS, *_LOOPS)}
LOOPS = tuple(case.__name__ for case in _LOOPS)
