"""The target, its options, its renderer and its compiler driver."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path
from typing import Literal

from kernelbuild import sdk

_MACHINES = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_SYSTEMS = {"linux": "linux-gnu", "darwin": "macos"}


@dataclass(frozen=True)
class ZigOptions:
    """The table [tool.kernelbuild.zig]."""

    prefer: Literal["speed", "size"] = "speed"
    flush_subnormals: bool = False


class Zig:
    name = "zig"
    summary = "vectorised C, compiled by the Zig toolchain"
    capabilities = sdk.Capabilities()

    def instruction_sets(self, machine: str) -> Sequence[sdk.InstructionSet]:
        return sdk.cpu_instruction_sets(machine)

    def cannot_build(self, toolchain: sdk.Toolchain) -> sdk.Obstacle | None:
        if toolchain.machine not in _MACHINES or sys.platform not in _SYSTEMS:
            return sdk.Obstacle(f"it does not know {sys.platform} on {toolchain.machine}", "use cpu_openmp")
        if util.find_spec("ziglang") is None:
            return sdk.Obstacle("Zig is not installed", "pip install ziglang")
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self) -> sdk.Obstacle | None:
        return None


@dataclass(frozen=True)
class ZigRenderer:
    options: ZigOptions

    def render(
        self,
        name: str,
        kernels: Sequence[sdk.ir.Kernel],
        routines: Sequence[sdk.ir.Routine],
        instruction_set: sdk.InstructionSet,
    ) -> sdk.Source:
        # Zig compiles for the processor that it runs on unless it is told otherwise.
        processor = "+".join(["baseline", *instruction_set.features])
        flags = ("-O2" if self.options.prefer == "speed" else "-Os", f"-mcpu={processor}", *sdk.C_FLAGS)
        return sdk.Source(name, sdk.render_c(kernels, routines, instruction_set), "c", flags)


class ZigCompiler:
    def __init__(self, machine: str) -> None:
        self.triple = f"{_MACHINES[machine]}-{_SYSTEMS[sys.platform]}"

    def identity(self) -> str:
        return f"zig {metadata.version('ziglang')} for {self.triple}"

    def compile(self, source: sdk.Source) -> bytes:
        return self._run(source, "-c")

    def assembly(self, source: sdk.Source) -> str:
        return self._run(source, "-S").decode()

    def _run(self, source: sdk.Source, mode: str) -> bytes:
        zig = str(metadata.distribution("ziglang").locate_file("ziglang/zig"))
        command = [zig, "cc", "-target", self.triple, "-fPIC", "-g0", *source.flags, mode, "unit.c", "-o", "output"]
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "unit.c").write_text(source.text, encoding="utf-8")
            # kernelbuild keeps the objects, so Zig's own cache would only grow.
            variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": directory, "ZIG_LOCAL_CACHE_DIR": directory}
            done = subprocess.run(command, cwd=directory, env=variables, capture_output=True, text=True, check=False)
            if done.returncode:
                raise sdk.BuildError(f"Zig failed to compile {source.name}", notes=[(done.stderr[:2000], None)])
            return Path(directory, "output").read_bytes()
