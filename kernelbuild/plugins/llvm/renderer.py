"""A unit of kernels for one instruction set, as the text of an LLVM module. Printing it needs no llvmlite."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild import sdk
from kernelbuild.plugins.llvm.builder import Module
from kernelbuild.plugins.llvm.functions import kernel_functions, routine_function
from kernelbuild.sdk import ir


class LlvmRenderer:
    def render(
        self,
        name: str,
        kernels: Sequence[ir.Kernel],
        routines: Sequence[ir.Routine],
        instruction_set: sdk.InstructionSet,
    ) -> sdk.Source:
        module = Module(instruction_set)
        functions = [
            *(routine_function(module, one) for one in routines),
            *(kernel_functions(module, kernel, f"{kernel.name}_{instruction_set.name}") for kernel in kernels),
        ]
        attributes = "nounwind uwtable"
        if module.x86:
            if "avx512f" in module.features:
                level = "x86-64-v4"
            else:
                level = "x86-64-v3" if "avx2" in module.features else "generic"
            bits = instruction_set.vector_bits
            attributes += f' "tune-cpu"="{level}" "prefer-vector-width"="{bits}" "probe-stack"="inline-asm"'
        text = "\n".join([*functions, f"attributes #0 = {{ {attributes} }}", *module.lines(), ""])
        return sdk.Source(name, text, "ll", tuple(f"+{feature}" for feature in instruction_set.features))
