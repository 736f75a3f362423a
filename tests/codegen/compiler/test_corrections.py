"""Whatever the flags, code has IEEE arithmetic and runs on any processor of its family, or is refused."""

import platform
import shutil
import subprocess
import sys

import pytest

from kernelbuild import BuildError
from kernelbuild.cli import main
from kernelbuild.codegen.c.unit import FLAGS
from kernelbuild.codegen.compiler import Cache, CCompiler, check_arithmetic, find_toolchain
from kernelbuild.codegen.processors import AVX512, missing_c_compiler
from kernelbuild.hooks import Source, Toolchain
from kernelbuild.testing import missing

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="has x86's flags")

TEXT = """
double sum(double a, double b, double c) { return a * b + c - c + a / 3 + 0.1 + (a != a) + __builtin_floor(a); }
long bits(long a, int n) { return __builtin_popcountl(a) + (a >> n) + __builtin_clzl(a); }
int count(int *n) { return __atomic_add_fetch(n, 1, 0); }
"""


def installed(command):
    program = command.split()[0]
    if not shutil.which(program):
        missing(program.partition("-")[0], f"{program} is not installed")
    return command


def assembly(command, *flags, own=(), portable=True):
    compiler = CCompiler(Toolchain(tuple(installed(command).split()), flags, portable=portable))
    lines = compiler.assembly(Source("unit", TEXT, flags=(*FLAGS, *own))).splitlines()
    # Tuning for a processor may put instructions in another order.
    return {line.split()[0] for line in lines if line.startswith("\t") and not line.startswith(("\t.", "\t#"))}


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("gcc -ffast-math", "-Ofast -funsafe-math-optimizations"),
        ("gcc -mfpmath=387", "-fsingle-precision-constant -ffinite-math-only -fno-signed-zeros"),
        ("clang -Ofast", "-ffp-model=fast -funsafe-math-optimizations"),
    ],
)
def test_fast_math_is_undone(monkeypatch, command, flags):
    for name, value in {"CC": installed(command), "CFLAGS": flags, "LDFLAGS": flags}.items():
        monkeypatch.setenv(name, value)
    check_arithmetic(CCompiler(find_toolchain()), Cache())
    assert assembly(command, *flags.split()) == assembly(command.split()[0])


@pytest.mark.parametrize(
    ("last", "complaint"),
    [
        ("-ffast-math", "fast-math stays on"),
        ("-fassociative-math -fno-signed-zeros -fno-trapping-math", "reorders sums"),
        ("-fno-signed-zeros", "ignores the sign of zero"),
        ("-freciprocal-math", "multiplies by reciprocals"),
        ("-mpc64", "shortens long doubles"),
    ],
)
def test_a_wrapper_that_has_the_last_word_is_refused(tmp_path, last, complaint):
    (wrapper := tmp_path / "cc").write_text(f'#!/bin/sh\nexec {installed("gcc")} "$@" {last}\n')
    wrapper.chmod(0o755)
    with pytest.raises(BuildError, match=complaint):
        check_arithmetic(CCompiler(Toolchain((str(wrapper),))), Cache(tmp_path / "cache"))


def test_what_flushes_subnormals_when_loaded_is_refused_and_not_loaded_here(project, monkeypatch, capsys):
    start = subprocess.check_output([installed("gcc"), "-print-file-name=crtfastmath.o"], text=True)
    monkeypatch.setenv("LDFLAGS", start.strip())
    assert main(["build", "--inplace", str(project())]) == 1
    assert "flushes subnormal numbers to zero" in capsys.readouterr().err and sys.float_info.min / 2 > 0


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        *((name, flags) for name in ("gcc", "clang") for flags in ("-march=haswell", "-mavx2 -mfma -mbmi2 -mlzcnt")),
        ("clang --driver-mode=cl", "/arch:AVX2"),
        ("aarch64-linux-gnu-gcc", "-mcpu=neoverse-n1"),
        ("clang --target=aarch64-linux-gnu", "-mcpu=neoverse-n1"),
        ("clang --target=aarch64-linux-gnu", "-march=armv8.2-a"),
    ],
)
def test_the_baseline_stays_portable(command, flags):
    usual = assembly(command)
    newer = assembly(command, *flags.split(), portable=False) - usual
    telling = {name for name in newer if name.startswith(("v", "popcnt", "lzcnt", "sarx", "ldadd"))}
    assert telling and not telling & assembly(command, *flags.split())


@pytest.mark.parametrize("command", ["gcc", "clang"])
def test_kernels_still_get_their_own_instructions(command):
    own = [f"-m{feature}" for feature in AVX512.features]
    found = " ".join(assembly(command, "-march=haswell", own=own))
    assert all(name in found for name in ("vmulsd", "popcnt", "sarx"))


@pytest.mark.parametrize("portable", ["true", "false"])
def test_the_project_alone_can_give_up_portability(project, tmp_path, portable):
    root = project(top=f'portable = {portable}\nisa = "baseline"')
    assert main(["generate", str(root), "--output", str(tmp_path / "out"), "--cflags=-march=haswell"]) == 0
    assert {"-march=x86-64" in path.read_text() for path in tmp_path.glob("out/c/*/*.flags")} == {portable == "true"}


@pytest.mark.slow
@pytest.mark.parametrize(("portable", "status"), [("true", 0), ("false", -4)])
def test_a_module_runs_on_an_older_processor(project, python, portable, status):
    root = project(top=f"portable = {portable}")
    said = python("-m", "kernelbuild", "build", "--inplace", root, CFLAGS="-march=haswell")
    assert ("is set for a newer processor" in said) == (portable == "true")
    use = "import numpy as np; from pkg._fast import scale; assert scale(np.ones(99), 2).sum() == 198"
    old = ["-cpu", "Nehalem", sys.executable, "-c", use]
    python(*old, executable=installed("qemu-x86_64"), cwd=root / "src", status=status, OPENBLAS_CORETYPE="Nehalem")


def test_32_bits_are_refused_or_fall_back(project, monkeypatch, capsys):
    monkeypatch.setenv("CFLAGS", "-m32")
    assert main(["build", "--inplace", str(project())]) == 1
    assert "error: kernels cannot be built for a 32-bit system" in capsys.readouterr().err
    assert main(["build", "--inplace", str(project(top='fallback = "python"'))]) == 0
    assert "32-bit system, so this build is pure Python" in capsys.readouterr().out
    monkeypatch.setattr(sys, "maxsize", 2**31 - 1)
    assert "32-bit" in missing_c_compiler(Toolchain(("cc",))).reason
