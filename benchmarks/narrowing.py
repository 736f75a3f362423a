"""Holds kernelbuild and every peer to AVX2, on a processor that has more."""

import os
import sys

from numpy._core._multiarray_umath import __cpu_dispatch__

BEYOND_AVX2 = ("avx512", "avx10", "amx", "evex512", "x86_v4")


def hold_to_avx2():
    """Each peer's process starts after this, and reads these variables when it imports its libraries."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    for name in features:
        features[name] &= not name.startswith(BEYOND_AVX2)
    os.environ |= {
        "KERNELBUILD_ISA": "avx2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in __cpu_dispatch__ if name.lower().startswith(BEYOND_AVX2)),
        "OPENBLAS_CORETYPE": "Haswell",
        "NUMBA_CPU_FEATURES": features.flatten(),
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    }


def restart_on_avx2():
    """For a script that times NumPy in its own process, which has imported it by now. It returns in the new process."""
    if "NPY_DISABLE_CPU_FEATURES" not in os.environ:
        hold_to_avx2()
        os.execv(sys.executable, sys.orig_argv)
