"""How a target describes itself. Passes ask these capabilities and never a target's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Feature = Literal["recursion", "allocation", "errors", "while"]
"""The statements `Call`, `Allocate`, `Check` and `While`, in a kernel."""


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
class Capabilities:
    """What holds for all of a target's instruction sets."""

    threads: bool = True
    unsupported: Unsupported = Unsupported()
    level2_bytes: int = 512 * 1024
    shared_cache_bytes: int = 1024 * 1024
    """How much of the last-level cache one thread can count on."""
