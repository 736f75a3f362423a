"""Repeatable random arrays for the suites' cases."""

import numpy as np


def uniform(*shape, low=0.0, high=1.0, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype, copy=False)


def normal(*shape, scale=1.0, dtype=np.float64, seed=0):
    return scale * np.random.default_rng(seed).standard_normal(shape, dtype)


def integers(*shape, high, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(high, size=shape, dtype=dtype)


def picture(height, width, dtype=np.float64, seed=0):
    """Smooth hills with a little noise, between 0 and 1."""
    y, x = np.ogrid[:height, :width]
    hills = np.sin(y / 17 + seed) * np.cos(x / 23) + np.sin(y / 5.3) * np.sin(x / 7.1 + seed) / 2
    return (0.45 + 0.3 * hills + uniform(height, width, high=0.1, seed=seed)).astype(dtype, copy=False)
