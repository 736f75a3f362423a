"""The workloads and the traps. The interpreter is slow, so their largest inputs are left to the compiled tests."""

import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
TRAPS, TRAP_CASES = (runpy.run_path(str(ROOT / "tests" / "traps" / f"{name}.py")) for name in ("kernels", "cases"))
WORKLOADS, WORKLOAD_CASES = (
    runpy.run_path(str(ROOT / "benchmarks" / "workloads" / f"{name}.py")) for name in ("kernels", "cases")
)


def float_first(function):
    def converted(a, start, stop, step):
        total, last = function(a, start, stop, step)
        return float(total), last

    return converted


@pytest.mark.parametrize("name", TRAP_CASES["CASES"])
def test_trap(same, name):
    calls = [
        tuple(arg[:99] if np.ndim(arg) == 1 and arg.size > 99 else arg for arg in args)
        for args in TRAP_CASES["CASES"][name]()
    ]
    function = TRAPS[name]
    if name == "walk":
        # A sum that starts as a Python float has NumPy's type even after no trips.
        function = float_first(function)
    same(function, *(args for args in calls if all(np.size(arg) < 1000 for arg in args)))


@pytest.mark.parametrize("name", WORKLOAD_CASES["CASES"])
def test_workload(same, name):
    args = WORKLOAD_CASES["CASES"][name](False)
    same(WORKLOADS[name], (*args[:-1], 1) if name in ("jacobi2d", "heat3d") else args)
