"""What the target can do, and its instruction sets on each machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelbuild import sdk

_CAPABILITIES = sdk.Capabilities(takes=("routines", "rebinding", "externs", "wide_products", "joined_masks"))


@dataclass(frozen=True)
class CpuOpenMP:
    name: str = "cpu_openmp"
    summary: str = "vectorised C, threaded with OpenMP"
    capabilities: sdk.Capabilities = field(default=_CAPABILITIES)

    def instruction_sets(self, machine: str) -> Sequence[sdk.InstructionSet]:
        return sdk.cpu_instruction_sets(machine)

    def cannot_build(self, toolchain: sdk.Toolchain) -> sdk.Obstacle | None:
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self) -> sdk.Obstacle | None:
        return None
