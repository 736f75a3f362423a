"""What the hand-tuned Numba peers of all the suites share."""

from functools import cache

import numpy as np
from numba import njit

FAST = {"contract", "reassoc", "nsz", "arcp", "afn", "nnan"}
threaded = njit(parallel=True, fastmath=FAST, error_model="numpy")
threaded_with_nans = njit(parallel=True, fastmath=FAST - {"nnan"}, error_model="numpy")
serial = njit(fastmath=FAST, error_model="numpy")
inlined = njit(fastmath=FAST, error_model="numpy", inline="always")
f32 = np.float32


@serial
def exp32(x):
    """Numba's exp is scalar, so this spells out a polynomial that vectorises."""
    t = min(max(x * f32(1.4426950409), f32(-126)), f32(126))
    n = np.floor(t + f32(0.5))
    r = (t - n) * f32(0.6931471806)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power = np.int32((np.int32(n) + np.int32(127)) << np.int32(23)).view(np.float32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * power


@cache
def _controller():
    # Numba calls SciPy's BLAS, which must be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread():
    """For `prange` loops that call BLAS, which must not start threads of its own."""
    return _controller().limit(limits=1, user_api="blas")
