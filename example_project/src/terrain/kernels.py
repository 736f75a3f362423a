"""The numerical code. Rows run from north to south, and columns from west to east."""

import math

import numpy as np


def _gradient(z, spacing):
    """Horn's estimate of the rise towards the east and the north, at each inner cell."""
    east = (z[:-2, 2:] + 2 * z[1:-1, 2:] + z[2:, 2:]) - (z[:-2, :-2] + 2 * z[1:-1, :-2] + z[2:, :-2])
    north = (z[:-2, :-2] + 2 * z[:-2, 1:-1] + z[:-2, 2:]) - (z[2:, :-2] + 2 * z[2:, 1:-1] + z[2:, 2:])
    return east / (8 * spacing), north / (8 * spacing)


def hillshade(z, spacing, azimuth, altitude):
    """How brightly the sun lights each inner cell, from 0 to 1. Angles are in radians."""
    east, north = _gradient(z, spacing)
    towards_sun = east * math.sin(azimuth) + north * math.cos(azimuth)
    light = (math.sin(altitude) - towards_sun * math.cos(altitude)) / np.sqrt(1 + east * east + north * north)
    return np.clip(light, 0, 1)


def erode(z, rate, steps):
    """Let soil creep downhill, in place. The edges keep their heights."""
    for _ in range(steps):
        z[1:-1, 1:-1] += rate * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1])


def inverse_distance(x, y, height, columns, rows):
    """A grid of the surveyed heights' means, each weighted by the inverse square of its distance."""
    grid = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        weight = 1 / ((columns[:, None] - x) ** 2 + (rows[i] - y) ** 2 + 1e-12)
        grid[i] = (weight * height).sum(axis=1) / weight.sum(axis=1)
    return grid
