"""How a target describes itself. Passes ask these capabilities and never a target's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Feature = Literal["recursion", "allocation", "errors", "while"]
"""A `Call` that may recurse, and the statements `Allocate`, `Check` and `While`, in a kernel."""

Addition = Literal["routines", "rebinding", "externs", "wide_products", "joined_masks"]
"""What a renderer is given only if its target lists it in `Capabilities.takes`.

A pass that could put one in a kernel asks first, and otherwise lowers it or leaves it in the host program.
`core/limits.py` tells each from its statements, and refuses any that reaches a target unasked.

- `routines`: a kernel may call any routine, even one that has vectors, or both recurses and takes buffers.
- `externs`: a kernel may hold the `ExternCall` of a C function.
- `rebinding`: a kernel may hold `Pointer` and `Point`, and counts the memory that they hold.
- `wide_products`: a kernel may hold the operation `mul_high`.
- `joined_masks`: a kernel may hold the operation `join`.
"""


@dataclass(frozen=True)
class InstructionSet:
    """One variant of the kernels. A binary holds several, and picks the last that the processor has."""

    name: str
    vector_bits: int
    """Width of a vector register, or 0 for scalar code."""

    registers: int = 16
    fma: bool = False
    features: tuple[str, ...] = ()
    """Processor features that it needs, as `__builtin_cpu_supports` spells them."""

    masked_bits: int = 0
    """The narrowest elements that one instruction can load or store under a mask, or 0 if there is none."""


@dataclass(frozen=True)
class Unsupported:
    """What a target's kernels cannot hold. A function that needs any of it gets a build error that shows where."""

    dtypes: tuple[str, ...] = ()
    """As the IR spells them: `f16`, `u8`."""

    operations: tuple[str, ...] = ()
    """Names from `ir.OPS`."""

    features: tuple[Feature, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.dtypes or self.operations or self.features)


@dataclass(frozen=True)
class Grid:
    """A device with memory of its own, which runs a kernel as a grid of groups of threads."""

    threads: tuple[int, int, int] = (1024, 1024, 64)
    """The most threads of a group along each axis. The first also limits their product."""
    local_bytes: int = 32 * 1024
    """The memory that the threads of a group can share."""
    warp: int = 0
    """How many threads can read each other's registers, or 0."""
    tensor_cores: bool = False
    images: bool = False


@dataclass(frozen=True)
class Capabilities:
    """What holds for all of a target's instruction sets."""

    threads: bool = True
    grid: Grid | None = None
    """Set for a GPU. The passes that suit only a CPU are then left out, and only loops over groups become kernels."""
    unsupported: Unsupported = Unsupported()
    level2_bytes: int = 512 * 1024
    takes: tuple[Addition, ...] = ()
    """What its kernels may hold beyond the statements that every renderer must print."""

    @property
    def takes_routines(self) -> bool:
        return "routines" in self.takes and not self.grid

    @property
    def takes_externs(self) -> bool:
        return "externs" in self.takes and not self.grid
