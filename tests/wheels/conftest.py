"""Environments that hold NumPy and one wheel; and a built module for the tests of what it meets at run time."""

import shutil
import sys
import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def install(tmp_path_factory, python):
    """Installs a wheel in a new environment, and gives that environment's Python."""

    def make(wheel):
        root = tmp_path_factory.mktemp("environment")
        venv.create(root, symlinks=True)
        executable = root / "bin" / "python"
        packages = root / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
        for path in Path(np.__file__).parents[1].glob("numpy*"):
            (packages / path.name).symlink_to(path)
        python("-m", "pip", "--python", executable, "install", "--no-index", "--no-deps", wheel)
        assert "No module named" in python("-I", "-c", "import kernelbuild", executable=executable, status=1)
        return executable

    return make


SETTINGS = """
[tool.kernelbuild]
optional-targets = ["llvm"]
isa = ["avx2"]

[[tool.kernelbuild.modules]]
name = "hardy"
source = "hazards.py"

[tool.kernelbuild.modules.kernels]
double = "f64[:]"
halve = "f64[:]"
mark = "uint8[:], int"
spin = "float"
count = "float, int"
orbits = "f64[:], int"
relax = "f64[:], int"
fibonacci = "int"
depths = { signatures = "int[::1]", schedule = ["thread i"] }
forced = "f64[::1], int, float"
decay = "f64[::1], float"
swirl = "f64[::1], int"
damp = "f64[::1]"
"""


@pytest.fixture(scope="session")
def hardy_site(tmp_path_factory, python):
    """Holds the module `hardy`, which is built from hazards.py."""
    root = tmp_path_factory.mktemp("running")
    shutil.copy(Path(__file__).with_name("hazards.py"), root)
    (root / "pyproject.toml").write_text(SETTINGS)
    python("-m", "kernelbuild", "build", "--into", root / "site", root, KERNELBUILD_VERIFY=0)
    return root / "site"


@pytest.fixture
def script(hardy_site, python):
    """Runs text in a process that has `hardy`. A variable that is None is left out of its environment."""

    def run(text, before="", **environment):
        start = "import gc, os, signal, sys, numpy as np, hardy\nsignal.alarm(120)\n"
        threads = {
            "OMP_NUM_THREADS": 2,
            "OMP_WAIT_POLICY": "passive",
            "PYTHONWARNINGS": "ignore",
            "OPENBLAS_NUM_THREADS": 1,
        }
        given = {name: value for name, value in (threads | environment).items() if value is not None}
        return python("-c", before + start + textwrap.dedent(text), PYTHONPATH=hardy_site, **given)

    return run
