"""The programs and environments that the slow tests need."""

import shutil
import subprocess
from pathlib import Path

from kernelbuild.testing import missing

ROOT = Path(__file__).parents[2]


def tool(name, program):
    return shutil.which(program) or missing(name, f"{program} is not installed")


def conda(name, *arguments):
    """An environment from conda-forge, which is kept for the next run."""
    prefix = ROOT / "build" / "shipping" / name
    if not any(path.exists() for path in (prefix / "bin" / "python", prefix / "python.exe")):
        shutil.rmtree(prefix, ignore_errors=True)
        command = [tool("micromamba", "micromamba"), "create", "-qy", "--no-pyc", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*command, *arguments], check=True)
    return prefix
