"""The `llvm` target: kernels as LLVM IR, which llvmlite optimises and compiles in this process."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild import sdk
from kernelbuild.plugins.llvm.target import Llvm

KERNELBUILD_INTERFACE = 1


@sdk.hookimpl
def kernelbuild_targets() -> Sequence[sdk.Target]:
    return [Llvm()]


@sdk.hookimpl
def kernelbuild_renderer(target: sdk.Target) -> sdk.Renderer | None:
    if not isinstance(target, Llvm):
        return None
    from kernelbuild.plugins.llvm.renderer import LlvmRenderer

    return LlvmRenderer()


@sdk.hookimpl
def kernelbuild_compiler(target: sdk.Target, toolchain: sdk.Toolchain) -> sdk.Compiler | None:
    if not isinstance(target, Llvm):
        return None
    from kernelbuild.plugins.llvm.compiler import LlvmCompiler

    return LlvmCompiler(toolchain)
