"""Environments that hold NumPy, one wheel, and nothing else."""

import sys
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
