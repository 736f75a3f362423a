"""How a target describes itself. Passes ask these capabilities and never a target's name."""

from __future__ import annotations

from dataclasses import dataclass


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
class Capabilities:
    """What holds for all of a target's instruction sets."""

    threads: bool = True
    level2_bytes: int = 512 * 1024
    shared_cache_bytes: int = 1024 * 1024
    """How much of the last-level cache one thread can count on."""
