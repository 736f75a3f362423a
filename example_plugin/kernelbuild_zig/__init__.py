"""The hooks. What is slow to import waits until a build asks for it, so that `kernelbuild list-targets` stays quick."""

from collections.abc import Callable
from typing import Any

from kernelbuild import sdk
from kernelbuild_zig.target import Zig, ZigCompiler, ZigOptions, ZigRenderer

KERNELBUILD_INTERFACE = 1


@sdk.hookimpl
def kernelbuild_targets() -> list[sdk.Target]:
    return [Zig()]


@sdk.hookimpl
def kernelbuild_options() -> dict[str, type]:
    return {"zig": ZigOptions}


@sdk.hookimpl
def kernelbuild_passes(target: sdk.Target) -> list[sdk.Placement]:
    if not isinstance(target, Zig):
        return []
    from kernelbuild_zig.subnormals import FlushSubnormals

    return [sdk.Placement(FlushSubnormals(), "rangeify", before=("rangeify",))]


@sdk.hookimpl
def kernelbuild_renderer(target: sdk.Target, options: sdk.Options) -> sdk.Renderer | None:
    return ZigRenderer(options.table(ZigOptions)) if isinstance(target, Zig) else None


@sdk.hookimpl
def kernelbuild_compiler(target: sdk.Target, toolchain: sdk.Toolchain) -> sdk.Compiler | None:
    return ZigCompiler(toolchain.machine) if isinstance(target, Zig) else None


@sdk.hookimpl
def kernelbuild_functions() -> dict[str, Callable[..., Any]]:
    from kernelbuild_zig.special import expit

    return {"scipy.special.expit": expit}
