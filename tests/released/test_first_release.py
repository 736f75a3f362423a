"""What was written for the first release still works. `first/` holds its public names, a project and a lock file.

Those files are a record: never edit them.
"""

import inspect
import json
import pkgutil
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from kernelbuild.cli import main

FIRST = Path(__file__).parent / "first"
PUBLIC = json.loads((FIRST / "public.json").read_text())

PROGRAM = """
import numpy as np

import kernelbuild
from kernelbuild.testing import assert_same
from legacy import _fast, kernels

a = np.random.default_rng(0).random((70, 300))
for name, arguments in {
    "softmax": (a.astype(np.float32),),
    "pull": (a[:, :3].copy(),),
    "relax": (a, a + 1, 9),
    "blend": (a, a + 1),
    "total": (a[0] - 0.5, "absolute"),
}.items():
    assert_same(getattr(kernels, name), getattr(_fast, name), *arguments)
assert np.allclose(_fast.spread(a, axis=0), np.ptp(a, axis=0))
assert _fast.total([1, -2], "absolute") == 3 and _fast.__kind__ == "native"
assert_same(kernels.softmax, kernelbuild.compile(kernels.softmax, "f64[:, :]", math="strict"), a)
jitted = kernelbuild.jit(math="fast")(kernels.spread)
assert jitted(a) == np.ptp(a) and jitted.py_func is kernels.spread and "f64[:, :]" in jitted.pyproject()
"""


def test_names_keep_their_parameters_in_order():
    for name, parameters in PUBLIC["names"].items():
        value = pkgutil.resolve_name(name)
        if parameters:
            assert [one for one in inspect.signature(value).parameters if one in parameters] == parameters, name


@pytest.mark.parametrize("command", PUBLIC["commands"])
def test_commands_keep_their_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert set(PUBLIC["commands"][command]) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


def test_stored_actions_are_applied(capsys):
    for entry in tomllib.loads((FIRST / "kernelbuild.lock").read_text())["tuned"]:
        assert main(["explain", entry["kernel"], "--project", str(FIRST)]) == 0
        shown = capsys.readouterr().out
        for action in entry["schedule"]:
            assert f"scheduled: {action}" in shown


def test_the_project_builds_and_runs(tmp_path, python):
    project = shutil.copytree(FIRST, tmp_path / "project")
    python("-m", "kernelbuild", "build", project, "--inplace")
    python("-c", PROGRAM, cwd=project / "src")
