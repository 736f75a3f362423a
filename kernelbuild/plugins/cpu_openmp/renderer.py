"""Kernels as C, with the compiler flags of their instruction set."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c import FLAGS, render_kernels
from kernelbuild.core.ir import Kernel, Routine
from kernelbuild.core.target import InstructionSet
from kernelbuild.hooks import Source


class CRenderer:
    def render(
        self, name: str, kernels: Sequence[Kernel], routines: Sequence[Routine], instruction_set: InstructionSet
    ) -> Source:
        # Only the features that are tested for at import are allowed, which a -march level would exceed.
        features = tuple(f"-m{feature}" for feature in instruction_set.features)
        flags = ("-O2", *FLAGS, *features)
        if instruction_set.features:
            # The scheduler has vectorised what should be; a second attempt costs build time. Elsewhere it merges the
            # operations that are printed lane by lane.
            flags += ("-fno-tree-vectorize",)
        return Source(name, render_kernels(kernels, routines, instruction_set), flags=flags)
