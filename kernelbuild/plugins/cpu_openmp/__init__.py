"""The `cpu_openmp` target: C with explicit vectors, compiled by GCC or Clang and threaded by OpenMP."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild import hooks
from kernelbuild.plugins.cpu_openmp.target import CpuOpenMP


@hooks.hookimpl
def kernelbuild_targets() -> Sequence[hooks.Target]:
    return [CpuOpenMP()]


@hooks.hookimpl
def kernelbuild_renderer(target: hooks.Target) -> hooks.Renderer | None:
    if not isinstance(target, CpuOpenMP):
        return None
    from kernelbuild.plugins.cpu_openmp.renderer import CRenderer

    return CRenderer()


@hooks.hookimpl
def kernelbuild_compiler(target: hooks.Target, toolchain: hooks.Toolchain) -> hooks.Compiler | None:
    if not isinstance(target, CpuOpenMP):
        return None
    from kernelbuild.codegen.compiler import CCompiler

    return CCompiler(toolchain)
