"""With `linear` and `driver`, all that a plugin may import from kernelbuild. docs/plugins.md is the guide.

What describes a target is cheap to import. The IR and all that works on it need NumPy, and load on first use.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from kernelbuild.codegen.devices import missing_device
from kernelbuild.codegen.gpu.options import GridOptions
from kernelbuild.codegen.processors import cpu_instruction_sets, missing_c_compiler
from kernelbuild.core.errors import BuildError
from kernelbuild.core.process import ignoring_warnings
from kernelbuild.hooks import (
    Capabilities,
    Compiler,
    DeviceRuntime,
    Grid,
    InstructionSet,
    Obstacle,
    Options,
    Placement,
    Renderer,
    Source,
    Target,
    Toolchain,
    Unsupported,
    Workbench,
    hookimpl,
)

if TYPE_CHECKING:
    from kernelbuild.codegen.c import FLAGS as C_FLAGS
    from kernelbuild.codegen.c import render_kernels as render_c
    from kernelbuild.codegen.gpu.embedding import embed
    from kernelbuild.codegen.gpu.kernels import GridRenderer
    from kernelbuild.codegen.gpu.pipeline import grid_passes
    from kernelbuild.core import ir
    from kernelbuild.core.ir.walk import rewrite_expressions, rewrite_statements, statements, transformer
    from kernelbuild.core.library.intrinsics import extern, foreign
    from kernelbuild.core.transform import BodyPass, Context, Pass, Unit

__all__ = [
    "C_FLAGS",
    "BodyPass",
    "BuildError",
    "Capabilities",
    "Compiler",
    "Context",
    "DeviceRuntime",
    "Grid",
    "GridOptions",
    "GridRenderer",
    "InstructionSet",
    "Obstacle",
    "Options",
    "Pass",
    "Placement",
    "Renderer",
    "Source",
    "Target",
    "Toolchain",
    "Unit",
    "Unsupported",
    "Workbench",
    "c_compiler",
    "cpu_instruction_sets",
    "embed",
    "extern",
    "foreign",
    "grid_passes",
    "hookimpl",
    "ignoring_warnings",
    "ir",
    "missing_c_compiler",
    "missing_device",
    "render_c",
    "rewrite_expressions",
    "rewrite_statements",
    "statements",
    "transformer",
]


_HOMES = {
    "C_FLAGS": "codegen.c:FLAGS",
    "render_c": "codegen.c:render_kernels",
    "embed": "codegen.gpu.embedding:embed",
    "GridRenderer": "codegen.gpu.kernels:GridRenderer",
    "grid_passes": "codegen.gpu.pipeline:grid_passes",
    **{name: f"core.transform:{name}" for name in ("BodyPass", "Context", "Pass", "Unit")},
    **{
        name: f"core.ir.walk:{name}"
        for name in ("rewrite_expressions", "rewrite_statements", "statements", "transformer")
    },
    **{name: f"core.library.intrinsics:{name}" for name in ("extern", "foreign")},
    "ir": "core.ir",
}


def c_compiler(toolchain: Toolchain) -> Compiler:
    """The build's own C compiler, with the flags that keep its arithmetic exact and its code portable."""
    from kernelbuild.codegen.compiler import CCompiler

    return CCompiler(toolchain)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"kernelbuild.{_HOMES[name]}")
