"""Every operation, printed as C, under the compilers and vector lengths that the conformance suite leaves out."""

import platform
import shutil
from dataclasses import replace

import pytest
from emulated import check_on_aarch64, require_aarch64
from numpy._core._multiarray_umath import __cpu_features__

from kernelbuild.codegen.compiler import CCompiler
from kernelbuild.codegen.processors import AVX2, AVX512, BASELINE, NEON
from kernelbuild.hooks import Toolchain, Unsupported
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer
from kernelbuild.testing import missing
from kernelbuild.testing.conformance import linear

TAKES = ("wide_products", "joined_masks")
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86's instruction sets")


@pytest.mark.parametrize(
    ("command", "isa", "lanes"),
    [
        ("gcc", BASELINE, 4),
        ("clang", AVX2, 8),
        ("clang", AVX512, 16),
        ("gcc", replace(AVX2, vector_bits=512), 8),
        ("clang", replace(NEON, name="generic"), 2),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_operations(command, isa, lanes):
    if not shutil.which(command):
        missing(command, f"{command} is not installed")
    trials = linear.trials(lanes, Unsupported(), TAKES)
    compiler = CCompiler(Toolchain((command,), ("-Wall", "-Werror")))
    source = CRenderer().render("operations", [trial.kernel for trial in trials], (), isa)
    if not __cpu_features__.get({"avx2": "AVX2", "avx512": "AVX512_SKX"}.get(isa.name, "SSE2")):
        compiler.compile(source)
        pytest.skip(f"compiled, but this processor cannot run {isa.name}")
    linear.run(trials, source, compiler, isa)


@pytest.mark.parametrize(
    ("command", "lanes"),
    [
        ("aarch64-linux-gnu-gcc", 4),
        ("clang --target=aarch64-linux-gnu", 2),
        *(pytest.param("aarch64-linux-gnu-gcc", lanes, marks=pytest.mark.slow) for lanes in (1, 2, 8, 16)),
        *(pytest.param("clang --target=aarch64-linux-gnu", lanes, marks=pytest.mark.slow) for lanes in (1, 4, 8, 16)),
    ],
)
def test_neon_under_emulation(command, lanes, tmp_path):
    require_aarch64()
    if not shutil.which(command.split()[0]):
        missing("clang", "clang is not installed")
    trials = linear.trials(lanes, Unsupported(), TAKES)
    source = CRenderer().render("operations", [trial.kernel for trial in trials], (), NEON)
    compiler = CCompiler(Toolchain(tuple(command.split()), ("-Wall", "-Werror"), machine="aarch64"))
    check_on_aarch64(trials, compiler.compile(source), tmp_path)
