"""The `opencl` target: kernels that ship as OpenCL C, which the user's driver compiles when they are first called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.resources import files

from kernelbuild import sdk
from kernelbuild.plugins.opencl.target import OpenCL, OpenCLOptions, runtime

KERNELBUILD_INTERFACE = 1


@sdk.hookimpl
def kernelbuild_targets() -> Sequence[sdk.Target]:
    return [OpenCL()]


@sdk.hookimpl
def kernelbuild_options() -> Mapping[str, type]:
    return {"opencl": OpenCLOptions}


@sdk.hookimpl
def kernelbuild_passes(target: sdk.Target, options: sdk.Options) -> Sequence[sdk.Placement]:
    own = options.table(OpenCLOptions)
    return sdk.grid_passes(own, images=own.images) if isinstance(target, OpenCL) else []


@sdk.hookimpl
def kernelbuild_renderer(target: sdk.Target, options: sdk.Options) -> sdk.Renderer | None:
    if not isinstance(target, OpenCL):
        return None
    prelude = files(__name__).joinpath("prelude.cl").read_text(encoding="utf-8")
    prelude = f"#define KB_MATH_{options.math.upper()}\n{prelude}"
    return sdk.GridRenderer("cl", prelude, options.table(OpenCLOptions), shrinks=True)


@sdk.hookimpl
def kernelbuild_compiler(target: sdk.Target, toolchain: sdk.Toolchain, options: sdk.Options) -> sdk.Compiler | None:
    if not isinstance(target, OpenCL):
        return None
    from kernelbuild.plugins.opencl.compiler import OpenCLCompiler

    return OpenCLCompiler(toolchain, options.table(OpenCLOptions).validate)


@sdk.hookimpl
def kernelbuild_runtime(target: sdk.Target) -> sdk.DeviceRuntime | None:
    return runtime() if isinstance(target, OpenCL) else None
