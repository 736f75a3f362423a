"""The conformance suite, and what this plugin adds to it."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import missing, require_target
from kernelbuild.testing.conformance import Conformance

PYPROJECT = """\
[build-system]
requires = []
build-backend = "kernelbuild.build"

[tool.kernelbuild]
targets = ["zig"]
zig = { prefer = "size" }

[[tool.kernelbuild.modules]]
name = "native"
source = "kernels.py"
kernels = { gate = "f64[:]" }
"""


@pytest.fixture(scope="module", autouse=True)
def installed():
    if not find_spec("kernelbuild_zig"):
        missing("zig", "the plugin is not installed: pip install ./example_plugin")
    require_target("zig")


class TestZig(Conformance):
    target = "zig"
    fuzzed = 2


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_its_entry_point_finds_it():
    assert "zig: vectorised C, compiled by the Zig toolchain (plugin zig)" in python(
        "-m", "kernelbuild", "list-targets"
    )
    assert "flush-subnormals" in python("-m", "kernelbuild", "list-passes", "--target", "zig")
    assert "flush-subnormals" not in python("-m", "kernelbuild", "list-passes")


def decay(x, by):
    return x * by


@pytest.mark.parametrize("flush", [False, True])
def test_subnormals_are_flushed_on_request(flush):
    compiled = kernelbuild.compile(decay, "f64[:], float", "zig", zig={"flush-subnormals": flush})
    result = compiled(np.tile([-1e-300, 1.0], 20), 1e-10)
    assert result.tolist() == [-0.0 if flush else -1e-300 * 1e-10, 1e-10] * 20
    assert np.signbit(result[0])


def test_a_project_sets_the_options_and_calls_the_function(tmp_path):
    (tmp_path / "kernels.py").write_text("from scipy.special import expit\n\ndef gate(x):\n    return x * expit(x)\n")
    (tmp_path / "pyproject.toml").write_text(PYPROJECT.replace("size", "sise"))
    said = python("-m", "kernelbuild", "check", cwd=tmp_path)
    assert "pyproject.toml:7:18" in said and "did you mean `size`?" in said
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    said = python("-m", "kernelbuild", "build", "--inplace", cwd=tmp_path)
    use = "import native, numpy; print(native.gate(numpy.array([0.0, 1.0, -800.0])).round(6).tolist())"
    assert python("-c", use, cwd=tmp_path) == "[0.0, 0.731059, -0.0]\n", said
