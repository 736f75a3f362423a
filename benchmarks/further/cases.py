"""Inputs for kernels.py. `CASES[name](large)` gives fresh arguments: small to check, large to time."""

import numpy as np

from kernelbuild.testing.corpus.workload_cases import uniform

f32 = np.float32


def edges(large):
    return uniform(*((4000, 6000) if large else (31, 45)), high=256, dtype=np.uint8), 300


def luma(large):
    return (uniform(*((3000, 4000) if large else (31, 45)), 3, high=256, dtype=np.uint8),)


def haversine(large):
    n = 2_000_000 if large else 1003
    return uniform(n, low=-90, high=90), uniform(n, low=-180, high=180, seed=1), 48.86, 2.35


def logistic(large):
    n, d = (400_000, 24) if large else (101, 7)
    return uniform(n, d, low=-1), np.sign(uniform(n, low=-1, seed=1)), uniform(d, low=-1, seed=2)


def periodogram(large):
    n, m = (4000, 1000) if large else (101, 13)
    return uniform(n, high=100), uniform(n, low=-1, seed=1), np.linspace(0.01, 5, m)


def coherence(large):
    shape = (2000, 2049) if large else (19, 37)
    a, b = (uniform(*shape, 2, low=-1, dtype=f32, seed=seed).view(np.complex64)[..., 0] for seed in range(2))
    return a, a + b


def standardise(large):
    return (uniform(*((50_000, 100) if large else (41, 19)), low=-2, high=5),)


def attention(large):
    shape = (96, 128, 64) if large else (3, 13, 8)
    return tuple(uniform(*shape, low=-1, dtype=f32, seed=seed) for seed in range(3))


def nearest_centre(large):
    n, k, d = (100_000, 64, 8) if large else (101, 7, 5)
    return uniform(n, d), uniform(k, d, seed=1)


def deposit(large):
    n = 4_000_000 if large else 1003
    return uniform(n), uniform(n, seed=1), uniform(n, seed=2), 128 if large else 8


def tridiagonal(large):
    shape = (128, 16384) if large else (11, 37)
    return uniform(*shape), uniform(*shape, low=3, high=4, seed=1), uniform(*shape, seed=2), uniform(*shape, seed=3)


def fir(large):
    shape, taps = ((64, 50_000), 63) if large else ((3, 101), 9)
    return uniform(*shape, low=-1, dtype=f32), uniform(taps, dtype=f32, seed=1)


CASES = {
    case.__name__: case
    for case in (
        *(edges, luma, haversine, logistic, periodogram, coherence),
        *(standardise, attention, nearest_centre, deposit, tridiagonal, fir),
    )
}
LOOPS = ("deposit",)
