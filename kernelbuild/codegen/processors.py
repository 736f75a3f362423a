"""What the targets that run on the host's own processor share."""

from __future__ import annotations

import shutil
from collections.abc import Sequence

from kernelbuild.hooks import InstructionSet, Obstacle, Toolchain

BASELINE = InstructionSet("baseline", 128, features=("sse2",))
AVX2 = InstructionSet(
    "avx2", 256, fma=True, features=(*BASELINE.features, "popcnt", "avx2", "fma", "bmi", "bmi2"), masked_bits=32
)
AVX512 = InstructionSet(
    "avx512",
    512,
    registers=32,
    fma=True,
    features=(*AVX2.features, "avx512f", "avx512vl", "avx512bw", "avx512dq"),
    masked_bits=8,
)
NEON = InstructionSet("neon", 128, registers=32, fma=True)
PORTABLE = InstructionSet("baseline", 0)


def cpu_instruction_sets(machine: str) -> Sequence[InstructionSet]:
    """The usual instruction sets of a family of processors, from worst to best."""
    if machine.lower() in ("x86_64", "amd64"):
        return BASELINE, AVX2, AVX512
    return (NEON,) if machine.lower() in ("aarch64", "arm64") else (PORTABLE,)


def missing_c_compiler(toolchain: Toolchain) -> Obstacle | None:
    """Every target needs one, for the host program and the binding."""
    # Not at the top, since every plugin imports this file and few commands need the drivers.
    from kernelbuild.codegen.compiler.toolchain import ADVICE, unfit_compiler

    if toolchain.command and not shutil.which(toolchain.command[0]):
        return Obstacle(f"the C compiler `{toolchain.command[0]}` was not found", ADVICE)
    return unfit_compiler(toolchain)
