"""Every trap, compiled, on all its inputs."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.signature import dtype_name
from kernelbuild.testing import assert_same

TRAPS = runpy.run_path(str(Path(__file__).with_name("kernels.py")))
CASES = runpy.run_path(str(Path(__file__).with_name("cases.py")))["CASES"]


def spell(value):
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)}[{', '.join(':' * value.ndim)}]"
    return dtype_name(value.dtype) if isinstance(value, np.generic) else type(value).__name__


def promoted_walk(*args):
    """A sum that starts as a Python float has NumPy's type even after no trips."""
    total, last = TRAPS["walk"](*args)
    return np.float64(total), last


@pytest.mark.parametrize("name", CASES)
def test_trap(name):
    plain = promoted_walk if name == "walk" else TRAPS[name]
    compiled = {}
    for args in CASES[name]():
        signature = ", ".join(map(spell, args))
        if signature not in compiled:
            compiled[signature] = kernelbuild.compile(TRAPS[name], signature)
        assert_same(plain, compiled[signature], *args)
