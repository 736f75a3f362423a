"""The `cpu_openmp` target: C with explicit vectors, compiled by GCC or Clang and threaded by OpenMP."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild import sdk
from kernelbuild.plugins.cpu_openmp.target import CpuOpenMP

KERNELBUILD_INTERFACE = 1


@sdk.hookimpl
def kernelbuild_targets() -> Sequence[sdk.Target]:
    return [CpuOpenMP()]


@sdk.hookimpl
def kernelbuild_renderer(target: sdk.Target, options: sdk.Options) -> sdk.Renderer | None:
    if not isinstance(target, CpuOpenMP):
        return None
    from kernelbuild.plugins.cpu_openmp.renderer import CRenderer

    return CRenderer(options.debug)


@sdk.hookimpl
def kernelbuild_compiler(target: sdk.Target, toolchain: sdk.Toolchain) -> sdk.Compiler | None:
    return sdk.c_compiler(toolchain) if isinstance(target, CpuOpenMP) else None
