"""What `create_kernel` returns."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kernelbuild.codegen.compiler import Cache, find_toolchain
from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.codegen.gpu.launches import LaunchSize, launch_sizes
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable
from kernelbuild.driver.processors import running_set
from kernelbuild.driver.variants import Generated, Variant, symbol_for
from kernelbuild.live.modules import compile_function
from kernelbuild.registry import installed
from kernelbuild.settings.options import keyword_options
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.stencil.fields import Field


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """As a signature spells it."""
    field: Field | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: tuple[Parameter, ...]
    """The fields and then the scalars, each in the order of their names."""
    target: str
    python: str = field(repr=False)
    """A module with the kernel as a plain function, which says what it means."""
    signatures: tuple[str, ...] = field(repr=False)
    options: Mapping[str, Any] = field(repr=False)
    """As the keywords of `kernelbuild.compile`."""
    jit: bool | Callable[[Kernel], Any] = field(default=True, repr=False)

    @cached_property
    def py_func(self) -> Callable[..., Any]:
        file, variables = f"<stencil {digest([self.python])[:8]}>", {"__name__": "stencil"}
        linecache.cache[file] = (len(self.python), None, self.python.splitlines(keepends=True), file)
        exec(compile(self.python, file, "exec"), variables)
        function: Any = variables[self.name]
        assert callable(function)
        return function  # type: ignore[no-any-return]

    @property
    def source(self) -> str:
        """What the target's renderer prints, for this processor."""
        return "\n".join(unit.text for unit in self._generated.sources.values())

    def compile(self) -> Callable[..., Any]:
        """A native function, which takes the parameters by name or in order."""
        if self.jit is False:
            raise BuildError(f"the kernel {self.name} was made with `jit=False`, so it cannot be compiled here")
        if self.jit is True:
            return compile_function(self.py_func, self.signatures, self.target, None, self.options)
        compiled: Callable[..., Any] = self.jit(self)
        return compiled

    def _variant(self) -> Variant:
        target, (signature,) = installed().target(self.target), parse_signatures(self.signatures[0])
        options = keyword_options(self.options, target)
        sets = [running_set(target, find_toolchain(), options, Cache())]
        return Variant(from_callable(self.py_func), signature, options, target, sets, symbol_for(self.name, 0))

    @cached_property
    def _generated(self) -> Generated:
        variant = self._variant()
        return variant.generate(variant.translate(installed()), installed())


@dataclass(frozen=True)
class GpuKernel(Kernel):
    @property
    def launches(self) -> list[LaunchSize]:
        """The `grid` and `block` of each launch, as expressions. `u_n0` is the first extent of the field `u`."""
        return [launch for launch in launch_sizes(self._generated.program) if not launch.general]
