"""All that a plugin may import from kernelbuild, beside `kernelbuild.testing`. docs/plugins.md is the guide.

What describes a target is cheap to import. The IR and all that works on it need NumPy, and load on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernelbuild.codegen.processors import cpu_instruction_sets, missing_c_compiler
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import (
    Capabilities,
    Compiler,
    InstructionSet,
    Obstacle,
    Options,
    Placement,
    Renderer,
    Source,
    Target,
    Toolchain,
    Unsupported,
    hookimpl,
)

if TYPE_CHECKING:
    from kernelbuild.codegen.c import FLAGS, render_kernels
    from kernelbuild.core import ir
    from kernelbuild.core.ir.walk import rewrite_expressions, rewrite_statements, statements, transformer
    from kernelbuild.core.passes.base import BodyPass, Context, Pass, Unit

__all__ = [
    "FLAGS",
    "BodyPass",
    "BuildError",
    "Capabilities",
    "Compiler",
    "Context",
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
    "cpu_instruction_sets",
    "hookimpl",
    "ir",
    "missing_c_compiler",
    "render_kernels",
    "rewrite_expressions",
    "rewrite_statements",
    "statements",
    "transformer",
]


def __getattr__(name: str) -> Any:
    if name == "ir":
        return import_module("kernelbuild.core.ir")
    if name in __all__:
        for home in ("core.ir.walk", "core.passes.base", "codegen.c"):
            if hasattr(module := import_module(f"kernelbuild.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
