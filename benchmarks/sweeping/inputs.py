"""The arguments of the sweep. A case names those that it takes, and each has about `n` elements."""

from functools import cache
from math import isqrt

import numpy as np


def values(dtype, *shape, seed=0):
    """Within the domain of most functions: floats between 0 and 1, small positive integers, and flags."""
    random = np.random.default_rng(seed)
    if dtype.kind == "f":
        return random.uniform(0.05, 0.95, shape).astype(dtype)
    return random.random(shape) < 0.5 if dtype.kind == "b" else random.integers(1, 100, shape).astype(dtype)


def matrix(dtype, n, seed=0):
    return values(dtype, isqrt(n), isqrt(n), seed=seed)


def places(high, *shape):
    return np.random.default_rng(3).integers(0, high, shape)


def signed(dtype, n):
    return matrix(dtype, n) - matrix(dtype, n, seed=1)


def with_gaps(dtype, n):
    return np.where(places(100, isqrt(n), isqrt(n)) == 0, np.nan, matrix(dtype, n))


def near_one(dtype, n):
    """Factors whose product neither overflows nor vanishes."""
    if dtype.kind == "f":
        return (1 + signed(np.dtype(float), n) / 1000).astype(dtype)
    return matrix(dtype, n) | dtype.type(1)


def positive_definite(dtype, n):
    half = signed(np.dtype(float), n // 16)
    return (half @ half.T / len(half) + np.eye(len(half))).astype(dtype)


INPUTS = {
    # Square matrices
    "a": matrix,
    "b": lambda dtype, n: matrix(dtype, n, seed=1),
    "twin": matrix,
    "out": lambda dtype, n: matrix(dtype, n, seed=2),
    "signed": signed,
    "gaps": with_gaps,
    "factors": near_one,
    "above_one": lambda dtype, n: matrix(dtype, n) + 1,
    "blank": lambda dtype, n: np.full((isqrt(n), isqrt(n)), 0, dtype),
    "sparse": lambda dtype, n: (places(500, isqrt(n), isqrt(n)) == 0).astype(dtype),
    "mask": lambda dtype, n: matrix(np.dtype(bool), n, seed=4),
    "digits": lambda dtype, n: places(3, isqrt(n), isqrt(n)),
    "columns": lambda dtype, n: places(isqrt(n), isqrt(n), isqrt(n)),
    # Smaller ones, for work that grows faster than they do
    "p": lambda dtype, n: matrix(dtype, n // 16),
    "q": lambda dtype, n: matrix(dtype, n // 16, seed=1),
    "tiny": lambda dtype, n: matrix(dtype, isqrt(n)),
    "definite": positive_definite,
    "points": lambda dtype, n: values(dtype, n // 3, 3),
    # Vectors
    "x": lambda dtype, n: values(dtype, n),
    "y": lambda dtype, n: values(dtype, n, seed=1),
    "line": lambda dtype, n: values(dtype, n, seed=2),
    "spread": lambda dtype, n: values(dtype, n) if dtype.kind in "fb" else places(n, n).astype(dtype),
    "flags": lambda dtype, n: values(np.dtype(bool), n, seed=4),
    "picks": lambda dtype, n: places(n, n),
    "labels": lambda dtype, n: places(1000, n),
    "starts": lambda dtype, n: np.arange(0, n, 10),
    "edges": lambda dtype, n: np.unique(values(dtype, 256, seed=5)),
    "taps": lambda dtype, n: values(dtype, 9),
    "row": lambda dtype, n: values(dtype, isqrt(n)),
    "rows": lambda dtype, n: places(isqrt(n), isqrt(n)),
    # Sizes
    "n": lambda dtype, n: n,
    "side": lambda dtype, n: isqrt(n),
}

WRITTEN = ("out", "line")
"""A case may change these, so each has its own."""


@cache
def _made(name, dtype, n, fortran):
    if fortran:
        return np.asfortranarray(_made(name, dtype, n, False))
    return INPUTS[name](np.dtype(dtype), n)


def matrices_among(names, dtype):
    return [name for name in names if np.ndim(_made(name, dtype, 1000, False)) == 2]


def arguments(names, dtype, n, order):
    """The order is `C`, `F`, or `mixed` for every second matrix in Fortran's."""
    matrices = matrices_among(names, dtype)
    turned = {"C": [], "F": matrices, "mixed": matrices[1::2]}[order]
    made = {name: _made(name, dtype, n, name in turned) for name in names}
    return [np.copy(value) if name in WRITTEN else value for name, value in made.items()]


def forget():
    _made.cache_clear()
