"""Every operation, printed as C, under the compilers and vector lengths that the conformance suite leaves out."""

import platform
import shutil
from dataclasses import replace

import pytest
from numpy._core._multiarray_umath import __cpu_features__

from kernelbuild.codegen.compiler import CCompiler
from kernelbuild.codegen.processors import AVX2, AVX512, BASELINE, NEON
from kernelbuild.hooks import Toolchain, Unsupported
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer
from kernelbuild.testing import missing
from kernelbuild.testing.conformance import linear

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
    trials, compiler = linear.trials(lanes, Unsupported()), CCompiler(Toolchain((command,), ("-Wall", "-Werror")))
    source = CRenderer().render("operations", [trial.kernel for trial in trials], (), isa)
    if not __cpu_features__.get({"avx2": "AVX2", "avx512": "AVX512_SKX"}.get(isa.name, "SSE2")):
        compiler.compile(source)
        pytest.skip(f"compiled, but this processor cannot run {isa.name}")
    linear.run(trials, source, compiler, isa)
