"""Kernels as C, with the compiler flags of their instruction set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild.sdk import C_FLAGS, InstructionSet, Source, ir, render_c


@dataclass(frozen=True)
class CRenderer:
    debug: bool = False

    def render(
        self, name: str, kernels: Sequence[ir.Kernel], routines: Sequence[ir.Routine], instruction_set: InstructionSet
    ) -> Source:
        # Only the features that are tested for at import are allowed, which a -march level would exceed.
        features = tuple(f"-m{feature}" for feature in instruction_set.features)
        flags = ("-O2", *C_FLAGS, *features)
        if self.debug:
            flags += ("-g",)
        if instruction_set.vector_bits:
            # The scheduler has vectorised what should be; a second attempt costs build time.
            flags += ("-fno-tree-vectorize",)
        return Source(name, render_c(kernels, routines, instruction_set, self.debug), flags=flags)
