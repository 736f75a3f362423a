"""What the target can do, and what it needs. Nothing here imports llvmlite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata

from packaging.specifiers import SpecifierSet

from kernelbuild import sdk

ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
"""LLVM's names for the machines."""

LLVMLITE = ">=0.50,<0.51"
_REMEDY = f'install "llvmlite{LLVMLITE}", and write that in `requires` under [build-system] too'


@dataclass(frozen=True)
class Llvm:
    name: str = "llvm"
    summary: str = "vectorised LLVM IR, compiled by llvmlite and threaded with OpenMP"
    capabilities: sdk.Capabilities = field(
        default=sdk.Capabilities(takes=("routines", "rebinding", "externs", "wide_products", "joined_masks"))
    )

    def instruction_sets(self, machine: str) -> Sequence[sdk.InstructionSet]:
        return sdk.cpu_instruction_sets(machine)

    def cannot_build(self, toolchain: sdk.Toolchain) -> sdk.Obstacle | None:
        if toolchain.machine.lower() not in ARCHITECTURES:
            return sdk.Obstacle(f"it builds for x86-64 and AArch64, not {toolchain.machine}", "use cpu_openmp")
        try:
            version = metadata.version("llvmlite")
        except metadata.PackageNotFoundError:
            return sdk.Obstacle("llvmlite is not installed", _REMEDY)
        if not SpecifierSet(LLVMLITE).contains(version, prereleases=True):
            return sdk.Obstacle(f"it does not work with llvmlite {version}", _REMEDY)
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self) -> sdk.Obstacle | None:
        return None
