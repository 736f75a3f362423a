"""The `cuda` target: kernels that nvcc compiles to a fat binary, which the extension hands to NVIDIA's driver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.resources import files

from kernelbuild import sdk
from kernelbuild.plugins.cuda.target import Cuda, CudaOptions, runtime

KERNELBUILD_INTERFACE = 1


@sdk.hookimpl
def kernelbuild_targets() -> Sequence[sdk.Target]:
    return [Cuda()]


@sdk.hookimpl
def kernelbuild_options() -> Mapping[str, type]:
    return {"cuda": CudaOptions}


@sdk.hookimpl
def kernelbuild_passes(target: sdk.Target, options: sdk.Options) -> Sequence[sdk.Placement]:
    return sdk.grid_passes(options.table(CudaOptions)) if isinstance(target, Cuda) else []


@sdk.hookimpl
def kernelbuild_renderer(target: sdk.Target, options: sdk.Options) -> sdk.Renderer | None:
    if not isinstance(target, Cuda):
        return None
    prelude = files(__name__).joinpath("prelude.cuh").read_text(encoding="utf-8")
    return sdk.GridRenderer("cu", prelude, options.table(CudaOptions))


@sdk.hookimpl
def kernelbuild_compiler(target: sdk.Target, toolchain: sdk.Toolchain, options: sdk.Options) -> sdk.Compiler | None:
    if not isinstance(target, Cuda):
        return None
    from kernelbuild.plugins.cuda.compiler import Nvcc

    return Nvcc(toolchain, options.table(CudaOptions).architectures)


@sdk.hookimpl
def kernelbuild_runtime(target: sdk.Target) -> sdk.DeviceRuntime | None:
    return runtime() if isinstance(target, Cuda) else None
