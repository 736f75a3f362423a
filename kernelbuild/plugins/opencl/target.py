"""What the target can do, and what it needs. Nothing here imports pyopencl."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild import sdk


@dataclass(frozen=True)
class OpenCLOptions(sdk.GridOptions):
    images: bool = False
    """Whether f32 arrays that a kernel only reads are read as images of float4."""

    validate: bool = True
    """Whether the build compiles the kernels too, where pyopencl and a driver are installed."""


def runtime() -> sdk.DeviceRuntime:
    return sdk.DeviceRuntime.read(__package__)


@dataclass(frozen=True)
class OpenCL:
    name: str = "opencl"
    summary: str = "OpenCL C, compiled by the device's driver on first use"
    capabilities: sdk.Capabilities = sdk.Capabilities(threads=False, grid=sdk.Grid(images=True))  # noqa: RUF009

    def instruction_sets(self, machine: str) -> Sequence[sdk.InstructionSet]:
        return (sdk.InstructionSet("device", 0, fma=True),)

    def cannot_build(self, toolchain: sdk.Toolchain) -> sdk.Obstacle | None:
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self) -> sdk.Obstacle | None:
        return sdk.missing_device(runtime())

    def workbench(self) -> sdk.Workbench:
        from kernelbuild.plugins.opencl.workbench import OpenCLWorkbench

        return OpenCLWorkbench()
