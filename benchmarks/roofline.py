"""What each workload must move and compute, and the machine's limits on both."""

import ctypes
import os
import subprocess
from functools import cache

import numpy as np
from suites import BUILD, HERE

OPERATIONS = {
    "dense_relu": lambda x, weights, bias: 2 * x.size * len(bias),
    "pairwise": lambda p, q: 3 * p.size * len(q),
    "gravity": lambda position, mass, softening: 18 * len(mass) ** 2,
    "dtw": lambda a, b: 5 * len(a) * len(b),
    "attention": lambda q, k, v: 4 * q.size * k.shape[1],
    "nearest_centre": lambda points, centres: 3 * points.size * len(centres),
    "fir": lambda signals, taps: 2 * signals.size * len(taps),
    "periodogram": lambda times, values, frequencies: 7 * len(times) * len(frequencies),
}
"""Floating-point operations as the source spells them, where they outweigh the data. A sine or a root is one."""

SWEEPS = {"jacobi2d": lambda u, v, steps: 2 * steps, "heat3d": lambda u, alpha, steps: steps}
"""For iterated stencils, how often a grid would be read and written with no tiling in time."""


def demands(name, arguments, result):
    """The bytes of all arguments and results, once each; and the operations in terms of f64, or None."""
    results = result if isinstance(result, tuple) else (result,)
    moved = sum(value.nbytes for value in (*arguments, *results) if isinstance(value, np.ndarray))
    if name in SWEEPS:
        moved = 2 * arguments[0].nbytes * SWEEPS[name](*arguments)
    if name == "mandelbrot":
        return moved, 10 * int(result.sum())
    return moved, OPERATIONS[name](*arguments) * arguments[0].itemsize / 8 if name in OPERATIONS else None


@cache
def _library():
    BUILD.mkdir(exist_ok=True)
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "machine.c", "-o", BUILD / "machine.so"], check=True)
    library = ctypes.CDLL(str(BUILD / "machine.so"))
    library.bandwidth.restype = library.peak.restype = ctypes.c_double
    return library


def limits():
    """Bytes a second, and operations a second on f64."""
    return _library().bandwidth(), max(_library().peak() for _ in range(3))
