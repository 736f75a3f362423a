"""Time and peak memory at ten times the large size. Each measurement has a fresh process. Linux only."""

import importlib
import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

REPEATED = {
    **{"axpby": (1, 3, 4), "black_scholes": (0, 1, 2), "jacobi2d": (0, 1), "limited_diffusion": (0, 2)},
    **{"lattice_boltzmann": (0, 1), "normal_equations": (0, 2), "gravity": (0, 1), "mandelbrot": (1,), "spmv": (1, 2)},
    **{"haversine": (0, 1), "logistic": (0, 1), "periodogram": (2,), "coherence": (0, 1), "attention": (0, 1, 2)},
    **{"deposit": (0, 1, 2), "tridiagonal": (0, 1, 2, 3)},
}
"""The arguments that grow, if that is not just the first."""


def grown(name, arguments):
    """Larger arguments, and how many times as much work they are."""
    copies, axis = (3 if name == "gravity" else 10), int(name in ("lattice_boltzmann", "tridiagonal"))
    result = [
        np.concatenate([value] * copies, axis) if at in REPEATED.get(name, (0,)) else value
        for at, value in enumerate(arguments)
    ]
    if name == "spmv":
        result[0] = np.cumsum(np.concatenate([[0], *[np.diff(arguments[0])] * copies]), dtype=np.int32)
    return result, 9 if name == "gravity" else 10


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _measure(suite, directory, name, larger):
    sys.path.insert(0, directory)
    function = getattr(importlib.import_module(suite.module["name"]), name)
    arguments, job = suite.cases[name](True), 1
    if larger:
        arguments, job = grown(name, arguments)
    # Copies have all their pages, which arrays of zeros do not.
    arguments = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
    Path("/proc/self/clear_refs").write_text("5")
    before, result = status("VmRSS"), function(*arguments)
    results = result if isinstance(result, tuple) else (result,)
    extra = status("VmHWM") - before - sum(getattr(value, "nbytes", 0) for value in results)
    del result, results
    times = []
    for _ in range(3):
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return {"job": job, "seconds": min(times), "extra": max(extra, 0)}


def report_growth(suite, directory, names):
    print("\nThe large case and a larger one: the job, the time, and peak MB beyond arguments and results")
    figures = {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names:
            base, more = figures[name] = [pool.submit(_measure, suite, directory, name, k).result() for k in (0, 1)]
            times = f"job {more['job']:2}x   time {more['seconds'] / base['seconds']:5.1f}x"
            print(f"{name:18} {times}   MB {base['extra'] / 1e6:6.1f} -> {more['extra'] / 1e6:6.1f}", flush=True)
    return figures
