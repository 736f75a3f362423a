"""A GPU target as a third party would write it from docs/plugins.md: the least that drives an OpenCL device."""

from dataclasses import dataclass
from pathlib import Path

from kernelbuild import sdk

KERNELBUILD_INTERFACE = 1


@dataclass(frozen=True)
class MiniOptions(sdk.GridOptions):
    pass


class Mini:
    name = "minicl"
    summary = "the least that drives an OpenCL device"
    # Its groups are smaller than those of any built-in target, and have less memory.
    capabilities = sdk.Capabilities(threads=False, grid=sdk.Grid(threads=(256, 256, 64), local_bytes=16 * 1024))

    def instruction_sets(self, machine):
        return [sdk.InstructionSet("device", vector_bits=0)]

    def cannot_build(self, toolchain):
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self):
        return sdk.missing_device(sdk.DeviceRuntime.read(__name__))


@dataclass(frozen=True)
class SourceEmbedder:
    toolchain: sdk.Toolchain

    def identity(self):
        return sdk.c_compiler(self.toolchain).identity()

    def compile(self, source):
        return sdk.embed(source.name, source.text.encode(), self.toolchain)


@sdk.hookimpl
def kernelbuild_options():
    return {Mini.name: MiniOptions}


@sdk.hookimpl
def kernelbuild_targets():
    return [Mini()]


@sdk.hookimpl
def kernelbuild_runtime(target):
    return sdk.DeviceRuntime.read(__name__) if isinstance(target, Mini) else None


@sdk.hookimpl
def kernelbuild_passes(target, options):
    return sdk.grid_passes(options.table(MiniOptions)) if isinstance(target, Mini) else []


@sdk.hookimpl
def kernelbuild_renderer(target, options):
    if not isinstance(target, Mini):
        return None
    prelude = Path(__file__).with_name("prelude.cl").read_text(encoding="utf-8")
    return sdk.GridRenderer("cl", prelude, options.table(MiniOptions))


@sdk.hookimpl
def kernelbuild_compiler(target, toolchain):
    return SourceEmbedder(toolchain) if isinstance(target, Mini) else None
