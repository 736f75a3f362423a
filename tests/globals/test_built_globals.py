"""A built module sees a change to a global of its source, or raises an error that names it."""

import textwrap

import pytest

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.registry import installed
from kernelbuild.testing import missing

SETTINGS = """
import numpy as np
TARIFF, BASE, LIMITS = 4.0, 2.0, {"top": [1, 2.5], "mode": "a"}
BIG = np.arange(200.0)
GRID = np.array([[1.0, 2.0], [3.0, 4.0]])
SINES = np.sin(np.arange(4.0))
"""
SOURCE = """
import numpy as np
from math import sqrt
from . import settings
from .settings import BIG, SINES

DERIVED, COLUMN, KIND = settings.BASE * 2, settings.GRID[:, 0], np.float32
ACTIONS = {"half": lambda x: x / 2, "eps": np.finfo(float), "odd": {1, 3}, "type": np.dtype("i4"), "none": None}

def helper(x, by=3.0, *, plus=0.0):
    return x * by + plus

def bill(x, floor=1.0):
    parts = helper(x), settings.LIMITS["top"][1], DERIVED, COLUMN[1], KIND(1), SINES[1], sqrt(4), ACTIONS["eps"].eps
    return settings.TARIFF * abs(x) + floor + sum(parts)

def look(i):
    return BIG[i]

def table():
    return BIG

def charge(x):
    return settings.TARIFF * x + BIG[3]
"""
KERNELS = """
bill = "float"
look = "int"
table = ""
charge = { signatures = "f64", layout = "()->()" }
"""
HEAD = """
import sys, types, numpy as np, pytest
from pkg._fast import bill, charge, look, table

def refused(name, kernel=bill):
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"{name} has changed since {kernel.__name__.removeprefix('kernel:')}"):
            kernel(1.0)
"""


@pytest.fixture
def built(project, python):
    def build(top="", **environment):
        root = project(KERNELS, SOURCE, top, settings=SETTINGS)
        python("-m", "kernelbuild", "build", root, "--inplace", **environment)
        return lambda *parts: python("-c", HEAD + "".join(map(textwrap.dedent, parts)), cwd=root / "src")

    return build


CHANGES = """
    first = bill(1.0)
    assert look(3) == 3 and "pkg.kernels" not in sys.modules and "pkg.settings" not in sys.modules
    from pkg import kernels, settings
    assert bill(1.0) == first == kernels.bill(1.0)

    def changed(owner, name, value, label, kernel=bill):
        with pytest.MonkeyPatch.context() as patch:
            (patch.setattr if isinstance(name, str) else patch.setitem)(owner, *np.ravel(name).tolist(), value)
            refused(label, kernel)
        assert bill(1.0) == first

    changed(settings, "TARIFF", np.nextafter(4.0, 5).item(), "pkg.settings.TARIFF")
    changed(settings, "TARIFF", 4, "pkg.settings.TARIFF", charge)
    changed(settings.LIMITS, ["top"], [1, 3.5], "pkg.settings.LIMITS")
    changed(vars(kernels), ["abs"], round, "pkg.kernels.abs")
    changed(kernels, "KIND", np.float64, "pkg.kernels.KIND")
    changed(kernels, "sqrt", abs, "pkg.kernels.sqrt")
    changed(kernels, "helper", lambda x: x, "pkg.kernels.helper")
    changed(kernels, "BIG", np.ones(3), "pkg.kernels.BIG", charge)
    changed(kernels.helper, "__defaults__", (4.0,), "default of by in pkg.kernels.helper")
    changed(kernels.helper.__kwdefaults__, ["plus"], 1.0, "default of plus in pkg.kernels.helper")
    changed(kernels.bill, "__defaults__", (4.0,), "default of floor in pkg.kernels.bill")
    settings.LIMITS["top"].append(1)
    refused("pkg.settings.LIMITS")
    settings.LIMITS["top"].pop()
    settings.GRID[1, 0] = 9
    refused("pkg.kernels.COLUMN")
    settings.GRID[1, 0] = 3

    # Python does not see these either.
    settings.BASE, settings.BIG, kernels.bill = 9.0, None, bill
    assert bill(1.0) == first and look(3) == 3
    del settings.TARIFF
    with pytest.raises(NameError, match="pkg.settings.TARIFF"):
        bill(1.0)
"""
TABLES = """
    table()[5] = 50
    assert look(5) == 50 and table() is table()
    from pkg import settings
    settings.BIG[3] = 30
    assert (look(3), look(5), charge(np.ones(2)).tolist()) == (30, 5, [34, 34]) and table() is settings.BIG
    from pkg import kernels
    kernels.BIG = np.arange(400.0)[::2]
    assert look(3) == 6
    kernels.BIG[3] = 60
    assert look(3) == 60
"""


def test_on_the_cpu(built):
    run = built()
    run(CHANGES)
    run(TABLES)
    run("""
        # What the source would compute if it were imported now.
        from pkg import settings
        first, settings.BASE = bill(1.0), 9.0
        refused("pkg.settings.BASE")
        settings.BASE, settings.GRID[1, 0] = 2.0, 9
        refused("pkg.settings.GRID")
        assert "pkg.kernels" not in sys.modules
    """)
    run("""
        first = bill(1.0)
        half = sys.modules["pkg.settings"] = types.ModuleType("pkg.settings")
        assert bill(1.0) == first
        half.TARIFF = 5.0
        refused("pkg.settings.TARIFF")
        half.TARIFF, half.SINES = 4.0, np.sin(np.arange(4.0)) + 1e-9
        refused("pkg.settings.SINES")
        # Another machine's sines; but once they are known, no change is too small.
        half.SINES = np.nextafter(np.sin(np.arange(4.0)), 2)
        assert bill(1.0) == first
        half.SINES[0] = 1e-300
        refused("pkg.settings.SINES")
    """)


def test_in_a_pure_build(built):
    built('fallback = "python"', CC="no-such-cc")(
        CHANGES.replace("first = bill", "import pkg._fast\n    assert pkg._fast.__kind__ == 'python'\n    first = bill")
    )


@pytest.mark.slow
def test_on_a_gpu(built):
    target = installed().target("opencl")
    if obstacle := target.cannot_build(find_toolchain()) or target.cannot_run():
        missing("opencl", obstacle.reason)
    run = built('targets = ["opencl"]')
    run(CHANGES)
    run(TABLES)
