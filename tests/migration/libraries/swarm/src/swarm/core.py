import json
import os

import numba as nb
import numpy as np
from numba import float64, guvectorize, njit, prange

CACHE = os.environ.get("SWARM_CACHE") == "1"
SOFTENING = 1e-3


class OutsideBox(ValueError):
    pass


def load(path):
    with open(path) as file:
        return np.array(json.load(file))


@njit(inline="always")
def _distance(points, i, j):
    total = SOFTENING
    for k in range(3):
        total += (points[i, k] - points[j, k]) ** 2
    return np.sqrt(total)


@njit("f8(f8[:, ::1], f8[::1])", parallel=True, fastmath=True, cache=CACHE)
def energy(points, masses):
    total = 0.0
    for i in prange(len(points)):
        for j in range(len(points)):
            if i != j:
                total -= masses[i] * masses[j] / _distance(points, i, j)
    return total / 2


@nb.njit(float64[:](float64[:, ::1]), parallel=True)
def centre(states):
    total = np.zeros(states.shape[1])
    for i in prange(len(states)):
        total += states[i]
    return total / len(states)


@njit("i8[:](f8[::1], i8)", parallel=True)
def density(x, bins):
    if bins < 1:
        raise OutsideBox("a box needs a bin")
    counts = np.zeros((nb.get_num_threads(), bins), nb.int64)
    for i in prange(len(x)):
        counts[nb.get_thread_id(), min(max(int(x[i] * bins), 0), bins - 1)] += 1
    return counts.sum(axis=0)


@guvectorize(["void(f8[:], f8, f8[:])"], "(n),()->(n)", target="parallel")
def trail(track, memory, out):
    level = track[0]
    for i in range(len(track)):
        level = memory * level + (1 - memory) * track[i]
        out[i] = level


@nb.vectorize([float64(float64, float64)])
def soften(force, limit):
    return force / np.sqrt(1 + (force / limit) ** 2)
