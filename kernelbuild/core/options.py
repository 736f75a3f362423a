"""The options that steer how one kernel is compiled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

MathMode = Literal["strict", "default", "fast"]
T = TypeVar("T")


@dataclass(frozen=True)
class OpenMpOptions:
    enable: bool = True

    threads: int | None = None
    """The most threads for one loop. By default, as many as OMP_NUM_THREADS says."""

    schedule: Literal["static", "dynamic"] | None = None
    """By default it is dynamic where iterations differ in cost."""

    collapse: int | None = None
    """How many outer loops threads share as one. The innermost is left to vectors. By default, 2."""

    def __post_init__(self) -> None:
        for name in ("threads", "collapse"):
            if getattr(self, name) is not None and not 1 <= getattr(self, name) <= 4096:
                raise ValueError(f"`{name}` must be from 1 to 4096")
        _refuse_idle(self)


@dataclass(frozen=True)
class VectorizeOptions:
    enable: bool = True

    lanes: int | None = None
    """The elements for each iteration: in part of a register, or in several. By default, the loop decides."""

    assume_inner_stride_one: bool = False
    """Whether a symbolic stencil refuses arrays in another layout than its fields'. A signature says so with `::1`."""

    assume_aligned: bool = False
    """Accepted, but never relied on: vector loops find the alignment as they run."""

    non_temporal_stores: bool | None = None
    """Whether results bypass the caches. By default, those of large arrays do."""

    def __post_init__(self) -> None:
        if self.lanes not in (None, 2, 4, 8, 16, 32, 64):
            raise ValueError("`lanes` must be a power of two from 2 to 64")
        _refuse_idle(self)


def _refuse_idle(options: OpenMpOptions | VectorizeOptions) -> None:
    idle = [name for name, value in vars(options).items() if value and not name.startswith("assume")]
    if idle and not options.enable:
        raise ValueError(f"`{idle[0]}` conflicts with `enable = false`")


@dataclass(frozen=True)
class CpuOptions:
    openmp: OpenMpOptions = OpenMpOptions()
    vectorize: VectorizeOptions = VectorizeOptions()


@dataclass(frozen=True)
class Options:
    """Each field but `tables` is a key of pyproject.toml and a keyword of `kernelbuild.compile`."""

    math: MathMode = "default"
    """How freely floating-point arithmetic may be rearranged."""

    checks: bool = True
    """Whether indices and Python integers are checked for range."""

    parallel: bool = True
    """Whether loops may run on several threads."""

    optimize: bool = True
    """Whether to optimise. When false, every array operation is one plain loop."""

    debug: bool = False
    """Whether debuggers and profilers are told which line of Python each piece of generated C comes from."""

    convert: bool = False
    """Whether lists, and arrays that cast safely, are accepted for array arguments that the kernel does not write."""

    schedule: tuple[str, ...] = ()
    """Actions that steer the loops, such as `"tile i 32 256"`. Each is checked for legality."""

    cpu: CpuOptions = CpuOptions()
    """Threads and vectors, for all of a kernel's loops on any CPU target."""

    layout: str | None = None
    """The core axes of each operand, such as `"(n),()->(n)"`, which make the kernel a generalised ufunc."""

    isa: tuple[str, ...] = ()
    """The instruction sets to build beside the baseline. Empty means all that the target has."""

    tables: tuple[Any, ...] = ()
    """The plugins' own options, where any were set."""

    def table(self, kind: type[T]) -> T:
        """The options in force for a dataclass that a plugin gave to `kernelbuild_options`."""
        found: list[T] = [table for table in self.tables if type(table) is kind]
        return found[0] if found else kind()

    def with_table(self, table: object) -> Options:
        others = (other for other in self.tables if type(other) is not type(table))
        return replace(self, tables=tuple(sorted((*others, table), key=repr)))
