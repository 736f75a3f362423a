"""What is the llvm target's own: its IR, its objects for each machine, and its need of llvmlite."""

import platform
import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from emulated import check_on_aarch64, require_aarch64

from kernelbuild.cli import main
from kernelbuild.codegen.processors import NEON
from kernelbuild.hooks import Toolchain, Unsupported
from kernelbuild.registry import installed
from kernelbuild.testing import require_target
from kernelbuild.testing.conformance import linear

TARGET = installed().target("llvm")
SOURCE = """
def keep(x, out):
    for i in range(len(x)):
        if x[i] > 0:
            out[i] = x[i] * 3
"""


@pytest.fixture
def show(tmp_path, capsys):
    def run(*arguments):
        (tmp_path / "k.py").write_text(SOURCE)
        assert (
            main(["show", f"{tmp_path}/k.py:keep", "--signature", "f32[:], f32[:]", "--target", "llvm", *arguments])
            == 0
        )
        return capsys.readouterr().out

    return run


def test_the_ir_has_vectors_masks_and_alias_information(show):
    text = show()
    assert text.startswith("; keep(f32[:], f32[:]) for llvm")
    assert re.search(r"fmul <\d+ x float>", text) and "@llvm.masked.store" in text and "ptr noalias" in text


@pytest.mark.skipif(platform.machine() != "x86_64", reason="`show` compiles for this machine")
def test_each_instruction_set_uses_its_registers_and_no_wider_ones(show):
    require_target("llvm")
    names = [isa.name for isa in TARGET.instruction_sets("x86_64")]
    widest = [max(re.findall(r"%([xyz])mm", show("--stage", "assembly", "--isa", name))) for name in names]
    assert widest == ["x", "y", "z"]


@pytest.mark.parametrize("lanes", [1, 4])
def test_aarch64_gives_numpys_values_under_emulation(lanes, tmp_path):
    require_target("llvm")
    require_aarch64()
    trials = linear.trials(lanes, Unsupported())
    source = installed().renderer(TARGET).render("operations", [trial.kernel for trial in trials], (), NEON)
    compiler = installed().compiler(TARGET, Toolchain((), machine="aarch64"))
    check_on_aarch64(trials, compiler.compile(source), tmp_path)


def test_what_is_missing_is_named(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    assert "not riscv64" in TARGET.cannot_build(Toolchain(("cc",), machine="riscv64")).reason
    for version in ("0.43.0", "0.50.0rc1", "0.51.0.dev1", "1.0"):
        monkeypatch.setattr(metadata, "version", lambda name, version=version: version)
        assert f"does not work with llvmlite {version}" in TARGET.cannot_build(Toolchain(("cc",))).reason
    monkeypatch.setattr(metadata, "version", absent)
    settings = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    [requirement] = settings["project"]["optional-dependencies"]["llvm"]
    assert f'install "{requirement}"' in TARGET.cannot_build(Toolchain(("cc",))).remedy


USE = """
import os, sys
sys.modules["llvmlite"] = sys.modules["kernelbuild"] = None
import numpy as np
from pkg._fast import keep
x, out = np.tile(np.float32([1, -1]), 2_000_000), np.zeros(4_000_000, np.float32)
before = len(os.listdir("/proc/self/task"))
keep(x, out)
names = [open(f"/proc/self/task/{task}/comm").read().strip() for task in os.listdir("/proc/self/task")]
print(out.sum(), len(names) - names.count("kernelbuild") - before, "llvmlite" in open("/proc/self/maps").read())
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")
def test_a_module_runs_on_threads_with_no_llvmlite(project, python):
    require_target("llvm")
    root = project('keep = "f32[:], f32[:]"', SOURCE, top='targets = ["llvm"]')
    python("-m", "kernelbuild", "build", "--inplace", root)
    total, started, mapped = python("-c", USE, cwd=root / "src", OMP_NUM_THREADS=3).split()
    assert (float(total), started, mapped) == (6e6, "2", "False")
