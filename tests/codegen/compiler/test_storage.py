"""A file system that is full, or runs nothing, is named as the cause. Each is mounted for one process alone."""

import shutil
import subprocess
import sys

import pytest

from kernelbuild.testing import missing

BUILD = ("-m", "kernelbuild", "build", "--inplace")
COMPILE = """
import kernelbuild, pkg.kernels
try:
    kernelbuild.compile(pkg.kernels.scale, "float, float")
except kernelbuild.BuildError as error:
    raise SystemExit(error)
"""


@pytest.fixture
def mounted(tmp_path, python, project):
    """Runs Python, which must fail, with a variable set to a new file system. Gives the last two lines."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        missing("unshare", "this user cannot make a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    root = project(top='isa = "baseline"\nfallback = "python"')

    def run(options, variable, *arguments):
        mount = ["-rm", "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && exec "$@"', disk, sys.executable]
        environment = {"KERNELBUILD_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": root / "src", variable: disk}
        said = python(*mount, *arguments, executable="unshare", cwd=root, status=1, **environment)
        assert "Traceback" not in said and "notice" not in said
        error, advice = said.splitlines()[-2:]
        assert str(disk) in error and variable in advice
        return error

    return run


@pytest.mark.parametrize("variable", ["KERNELBUILD_CACHE_DIR", "TMPDIR"])
def test_a_full_disk(mounted, variable):
    assert mounted("size=4k", variable, *BUILD).endswith("No space left on device")


def test_a_cache_that_runs_nothing(mounted):
    assert mounted("noexec", "KERNELBUILD_CACHE_DIR", "-c", COMPILE).endswith("is mounted with `noexec`")
