"""Inputs for kernels.py. `CASES[name](large)` gives fresh arguments: small to check, large to time."""

import numpy as np
from inputs import integers, normal, picture, uniform

f32 = np.float32


def theta_e(large):
    levels, *shape = (12, 181, 360) if large else (3, 11, 19)
    temperature = np.linspace(285, 235, levels)[:, None, None] + 20 * picture(*shape)
    return np.linspace(1000, 300, levels), temperature, temperature - uniform(levels, *shape, high=15, seed=1)


def _boxes(n, seed):
    corners = uniform(n, 2, high=500, dtype=f32, seed=seed)
    return np.hstack((corners, corners + uniform(n, 2, low=20, high=250, dtype=f32, seed=seed + 1)))


def box_iou(large):
    n, m = (10_000, 1000) if large else (23, 37)
    return _boxes(n, 0), _boxes(m, 2)


def dihedrals(large):
    frames, atoms, angles = (1000, 2000, 600) if large else (7, 43, 19)
    chain = normal(atoms, 3, scale=0.1, dtype=f32).cumsum(axis=0)
    quartets = np.sort(integers(angles, high=atoms - 3, seed=2))[:, None] + np.arange(4)
    return chain + normal(frames, atoms, 3, scale=0.02, dtype=f32, seed=1), quartets


def drawdowns(large):
    return 0.0004 + normal(*((2520, 2000) if large else (67, 11)), scale=0.015), 0.0001


def ssim(large):
    shape = (720, 1280) if large else (23, 37)
    return picture(*shape), picture(*shape) + normal(*shape, scale=0.03, seed=1), 7, 1.0


def adamw(large):
    n = 5_000_000 if large else 203
    weights, gradient = normal(n, scale=0.05, dtype=f32), normal(n, scale=0.1, dtype=f32, seed=1)
    m, v = normal(n, scale=1e-4, dtype=f32, seed=2), uniform(n, low=1e-8, high=1e-6, dtype=f32, seed=3)
    return weights, gradient, m, v, 100, 1e-3, 0.9, 0.999, 0.01


def gray_scott(large):
    shape, steps = ((384, 384), 100) if large else ((19, 27), 9)
    seeded = picture(*shape) > 0.7
    return 1 - 0.5 * seeded, 0.25 * seeded + uniform(*shape, high=0.02, seed=1), 0.035, 0.06, steps


def soft_bits(large):
    n, half = (100_000, 3) if large else (101, 2)
    side = 2**half
    i, q = np.divmod(np.arange(side * side), side)
    constellation = (2 * i - side + 1 + 1j * (2 * q - side + 1)) / np.sqrt(2 * (side * side - 1) / 3)
    gray = (i ^ i >> 1) << half | (q ^ q >> 1)
    labels = (gray[:, None] >> np.arange(2 * half) & 1).astype(bool)
    noise = normal(n, scale=0.07, seed=1) + 1j * normal(n, scale=0.07, seed=2)
    return constellation[integers(n, high=side * side)] + noise, constellation, labels, 0.01


def kmer_counts(large):
    shape, k = ((20_000, 150), 8) if large else ((13, 41), 3)
    reads = np.frombuffer(b"ACGT", np.uint8)[integers(*shape, high=4)]
    reads[uniform(*shape, seed=1) < 0.005] = ord("N")
    return reads, k


def clipped_stack(large):
    frames, *shape = (20, 400, 500) if large else (15, 11, 19)
    stack = 1000 * picture(*shape) + normal(frames, *shape, scale=12, seed=1)
    chance = uniform(frames, *shape, seed=2)
    stack[chance < 0.01] += 5000
    stack[chance > 0.998] = np.nan
    return stack, 3.0, 3


def dijkstra(large):
    """A street grid, with some of its links missing."""
    side, sources = (160, 8) if large else (9, 3)
    node = np.arange(side * side).reshape(side, side)
    a, b = np.r_[node[:, :-1].ravel(), node[:-1].ravel()], np.r_[node[:, 1:].ravel(), node[1:].ravel()]
    kept = uniform(len(a)) < 0.9
    tails, heads = np.r_[a[kept], b[kept]], np.r_[b[kept], a[kept]]
    order = np.argsort(tails, kind="stable")
    indptr = np.searchsorted(tails[order], np.arange(node.size + 1)).astype(np.int32)
    lengths = uniform(len(order), low=1, high=10, seed=1)
    return indptr, heads[order].astype(np.int32), lengths, integers(sources, high=node.size, seed=2)


def label_regions(large):
    return (picture(*((1500, 2000) if large else (41, 67))) > 0.55,)


def garch(large):
    series, days = (500, 2520) if large else (5, 67)
    parameters = np.array([0.03, 0.04, 0.08, 0.88]) * uniform(series, 4, low=0.9, seed=1)
    return normal(series, days), parameters


def kendall(large):
    rows, columns = (800, 14) if large else (37, 4)
    return (np.round(normal(rows, columns) + normal(rows, 1, seed=1), 1),)


def kirchhoff(large):
    count, samples, width, depth = (150, 751, 100, 500) if large else (7, 61, 5, 43)
    line = 4.0 * samples
    source, offset = uniform(count, high=line, seed=1), uniform(count, low=0.02, high=0.3, seed=2) * line
    velocity = np.linspace(1500, 3200, depth)
    return normal(count, samples), source, source + offset, np.linspace(0, line, width), velocity, 0.004


def ising(large):
    shape, sweeps = ((256, 256), 30) if large else ((13, 19), 4)
    return 2 * integers(*shape, high=2, dtype=np.int8) - 1, 0.42, uniform(sweeps, *shape, seed=1)


def nussinov(large):
    return integers(700 if large else 37, high=4, dtype=np.uint8), 3


def hodgkin_huxley(large):
    cells, steps = (200, 2500) if large else (5, 400)
    return np.linspace(1, 30, cells), 0.02, steps


def forest(large):
    """Each tree grows by splitting one of its leaves at random."""
    n, features, trees, splits = (10_000, 20, 60, 255) if large else (53, 5, 3, 9)
    shape = trees, 2 * splits + 1
    left, right = np.full(shape, -1, np.int32), np.full(shape, -1, np.int32)
    for tree, draws in enumerate(uniform(trees, splits, seed=1)):
        leaves = [0]
        for split, draw in enumerate(draws):
            node = leaves.pop(int(draw * len(leaves)))
            left[tree, node], right[tree, node] = 2 * split + 1, 2 * split + 2
            leaves += [2 * split + 1, 2 * split + 2]
    feature = integers(*shape, high=features, dtype=np.int32, seed=2)
    threshold = normal(*shape, scale=0.6, dtype=f32, seed=3)
    return normal(n, features, dtype=f32), feature, threshold, left, right, normal(*shape, seed=4)


def geoid(large):
    n, size = (4000, 91) if large else (23, 9)
    c, s = (np.tril(normal(size, size, seed=seed)) / np.arange(1, size + 1)[:, None] ** 2 for seed in (2, 3))
    return uniform(n, low=-1.4, high=1.4), uniform(n, low=-np.pi, high=np.pi, seed=1), c, s


_ARRAYS = (
    *(theta_e, box_iou, dihedrals, drawdowns, ssim),
    *(adamw, gray_scott, soft_bits, kmer_counts, clipped_stack),
)
_LOOPS = (
    *(dijkstra, label_regions, garch, kendall, kirchhoff),
    *(ising, nussinov, hodgkin_huxley, forest, geoid),
)
CASES = {case.__name__: case for case in (*_ARRAYS, *_LOOPS)}
LOOPS = tuple(case.__name__ for case in _LOOPS)
