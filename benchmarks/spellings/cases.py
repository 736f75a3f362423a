"""Signatures and inputs for kernels.py. A group is all the functions whose names start with its key."""

import numpy as np


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def settle(large):
    return 0.9 + 3 * noise(200_000 if large else 203), 100


def damp(large):
    return (noise(2_000_000 if large else 1003),)


def band_mean(large):
    n = 2_000_000 if large else 1003
    return noise(n), noise(n, seed=1)


def warp(large):
    n, m = (2500, 2500) if large else (83, 71)
    return noise(n), noise(m, seed=1)


def relax(large):
    shape = (2500, 2500) if large else (37, 53)
    return noise(*shape), noise(*shape, seed=1), 12


def mix(large):
    i, j, k, n = (60, 70, 200, 200) if large else (5, 7, 19, 37)
    return noise(i, j, k), noise(k, n, seed=1)


def overlaps(large):
    return (noise(900, 400) if large else noise(43, 19),)


def feedback(large):
    ring = np.ones(17, np.int8) if large else (noise(17) < 0.5).astype(np.int8)
    return np.array([3, 5]), ring, np.zeros(10**6 if large else 1003, np.int8)


def spring(large):
    n = 100_000 if large else 203
    return noise(n), noise(n, seed=1), 200


def paths(large):
    return (noise(400, 400) if large else noise(37, 37),)


GROUPS = {
    "settle": ("f64[:], int", settle),
    "damp": ("f64[:]", damp),
    "band_mean": ("f64[:], f64[:]", band_mean),
    "warp": ("f64[:], f64[:]", warp),
    "relax": ("f64[:, :], f64[:, :], int", relax),
    "mix": ("f64[:, :, :], f64[:, :]", mix),
    "overlaps": ("f64[:, :]", overlaps),
    "feedback": ("i64[:], int8[:], int8[:]", feedback),
    "spring": ("f64[:], f64[:], int", spring),
    "paths": ("f64[:, :]", paths),
    "push": ("f64[:], f64[:]", band_mean),
    "ring": ("f64[:]", damp),
}

LESS_WORK = ("warp_banded", "overlaps_triangle")
"""These may be as much quicker than the rest of their group as they can."""
