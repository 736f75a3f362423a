"""The workloads and the traps. The interpreter is slow, so their largest inputs are left to the compiled tests."""

import numpy as np
import pytest

from kernelbuild.testing.corpus import trap_cases, traps, workload_cases, workloads


@pytest.mark.parametrize("name", trap_cases.CASES)
def test_trap(same, name):
    calls = [
        tuple(arg[:99] if np.ndim(arg) == 1 and arg.size > 99 else arg for arg in args)
        for args in trap_cases.CASES[name]()
    ]
    same(getattr(traps, name), *(args for args in calls if all(np.size(arg) < 1000 for arg in args)))


@pytest.mark.parametrize("name", workload_cases.CASES)
def test_workload(same, name):
    args = workload_cases.CASES[name](False)
    same(getattr(workloads, name), (*args[:-1], 1) if name in ("jacobi2d", "heat3d") else args)
