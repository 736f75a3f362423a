"""The whole plugin contract.

A plugin is a module, named by an entry point in the group `kernelbuild`, that sets `KERNELBUILD_INTERFACE = 1`,
implements any of the hooks below and marks each with `@hookimpl`. A hook may leave out the parameters that it does not
need. The order in which plugins are registered never matters.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

from kernelbuild.core.options import Options
from kernelbuild.core.placement import Placement
from kernelbuild.core.target import Capabilities, Grid, InstructionSet, Unsupported

if TYPE_CHECKING:
    from kernelbuild.core.ir import Kernel, Routine

__all__ = [
    "Capabilities",
    "Compiler",
    "DeviceRuntime",
    "Grid",
    "InstructionSet",
    "Obstacle",
    "Options",
    "Placement",
    "Renderer",
    "Source",
    "Target",
    "Toolchain",
    "Unsupported",
    "Workbench",
    "hookimpl",
]

INTERFACE = 1
"""The version of this contract and of `kernelbuild.sdk`. It goes up with any change that could break a plugin."""

hookspec = pluggy.HookspecMarker("kernelbuild")
hookimpl = pluggy.HookimplMarker("kernelbuild")


@dataclass(frozen=True)
class Toolchain:
    """The C compiler that the build chose, and the machine that it compiles for."""

    command: tuple[str, ...]
    flags: tuple[str, ...] = ()
    machine: str = "x86_64"
    portable: bool = True
    """Whether code must run on every processor of that family, whatever `-march` the flags hold."""


@dataclass(frozen=True)
class Obstacle:
    """Why a target cannot build or run here, and what to install."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Source:
    """One self-contained unit for a compiler driver."""

    name: str
    text: str
    language: str = "c"
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class DeviceRuntime:
    """How an extension drives a GPU. Both texts are embedded in it."""

    c: str
    """Defines `kb_driver`, the device table of `codegen/extension/runtime/device.h`."""
    python: str
    """Defines `driver`, a `kernelbuild.sdk.driver.Driver`. That is the only module of ours that it can import."""

    @classmethod
    def read(cls, package: str) -> DeviceRuntime:
        """From a package's files driver.c and driver.py."""
        folder = files(package)
        return cls((folder / "driver.c").read_text("utf-8"), (folder / "driver.py").read_text("utf-8"))


class Workbench(Protocol):
    """A GPU as tools see it: to compare candidates, put their arguments on the device and time the calls."""

    def devices(self) -> list[str]: ...

    def to_device(self, array: Any) -> Any: ...

    def to_host(self, array: Any) -> Any: ...

    def seconds(self, call: Callable[[], object]) -> float:
        """How long one call takes, by the device's own clock."""


class Target(Protocol):
    """Somewhere that kernels can run. One that has a grid may also have `workbench() -> Workbench`."""

    @property
    def name(self) -> str: ...

    @property
    def summary(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def instruction_sets(self, machine: str) -> Sequence[InstructionSet]:
        """The variants to build for a machine: the baseline first, then from worst to best."""

    def cannot_build(self, toolchain: Toolchain) -> Obstacle | None: ...

    def cannot_run(self) -> Obstacle | None: ...


class Renderer(Protocol):
    """Prints kernels that are in linear form."""

    def render(
        self, name: str, kernels: Sequence[Kernel], routines: Sequence[Routine], instruction_set: InstructionSet
    ) -> Source:
        """A unit that exports each kernel as `<kernel.name>_<instruction_set.name>`, with the kernel ABI."""


class Compiler(Protocol):
    """Turns what a renderer printed into an object file.

    It may also have `assembly(source) -> str`, for `kernelbuild show`.
    """

    def identity(self) -> str:
        """All beside the source that the result depends on. It is part of the cache key."""

    def compile(self, source: Source) -> bytes:
        """A position-independent object file. Called from several threads at once."""


@hookspec
def kernelbuild_targets() -> Sequence[Target]:
    """The targets that this plugin adds. Import nothing heavy to answer."""
    raise NotImplementedError


@hookspec
def kernelbuild_options() -> Mapping[str, type]:
    """This plugin's tables of pyproject.toml: a name, usually its target's, and a frozen dataclass with defaults.

    A field is a bool, int, float, str, Literal, tuple or another such dataclass, or a union of those and None.
    `__post_init__` may raise ValueError. `options.table(TheDataclass)` gives the values in force for a kernel.
    """
    raise NotImplementedError


@hookspec
def kernelbuild_passes(target: Target, options: Options) -> Sequence[Placement]:
    """The passes that this plugin adds to the pipeline of any target."""
    raise NotImplementedError


@hookspec
def kernelbuild_renderer(target: Target, options: Options) -> Renderer | None:
    """The renderer for a target, or None if the target is not this plugin's."""
    raise NotImplementedError


@hookspec
def kernelbuild_compiler(target: Target, toolchain: Toolchain, options: Options) -> Compiler | None:
    """The compiler driver for a target, or None if the target is not this plugin's."""
    raise NotImplementedError


@hookspec
def kernelbuild_runtime(target: Target) -> DeviceRuntime | None:
    """For this plugin's target, if its capabilities have a grid, what drives its devices."""
    raise NotImplementedError


@hookspec
def kernelbuild_functions() -> Mapping[str, Callable[..., Any]]:
    """More functions that kernels may call: a dotted name, such as `scipy.special.expit`, and plain Python for it."""
    raise NotImplementedError
