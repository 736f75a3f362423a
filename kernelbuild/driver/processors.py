"""The instruction sets that this processor can run."""

from __future__ import annotations

import os

from kernelbuild.codegen.compiler import Cache, CCompiler, supported_sets
from kernelbuild.core.errors import BuildError
from kernelbuild.core.options import Options
from kernelbuild.core.suggestions import suggest
from kernelbuild.hooks import InstructionSet, Target, Toolchain
from kernelbuild.settings.options import chosen_sets


def running_set(target: Target, toolchain: Toolchain, options: Options, store: Cache) -> InstructionSet:
    """The instruction set that a wheel would pick at import."""
    return runnable_sets(target, toolchain, options, store)[-1]


def runnable_sets(target: Target, toolchain: Toolchain, options: Options, store: Cache) -> list[InstructionSet]:
    """Those that this processor has, as far as the options and KERNELBUILD_ISA allow, from worst to best."""
    sets = target.instruction_sets(toolchain.machine)
    if target.capabilities.grid:
        return list(sets)
    names = [one.name for one in sets]
    cap = os.environ.get("KERNELBUILD_ISA") or names[-1]
    if cap not in (*names, "baseline"):
        raise BuildError(f"KERNELBUILD_ISA names an unknown instruction set, `{cap}`", help=suggest(cap, names))
    allowed = sets[: names.index(cap) + 1 if cap in names else 1]
    wanted = chosen_sets(target, toolchain.machine, options)
    return [one for one in supported_sets(sets, CCompiler(toolchain), store) if one in allowed and one in wanted]
