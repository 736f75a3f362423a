"""A unit of kernels for one instruction set, each exported with the ABI of `abi.h`."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c.statements import FunctionPrinter, slot_member
from kernelbuild.codegen.c.unit import Unit
from kernelbuild.core.ir import Kernel, Routine
from kernelbuild.core.target import InstructionSet


def render_kernels(
    kernels: Sequence[Kernel], routines: Sequence[Routine], instruction_set: InstructionSet, debug: bool = False
) -> str:
    """C that exports each kernel as `<kernel.name>_<instruction_set.name>`."""
    unit = Unit(instruction_set, debug)
    return unit.text(
        *(FunctionPrinter(unit).routine_head(routine) + ";" for routine in routines),
        *(FunctionPrinter(unit, routine.body).routine(routine) for routine in routines if not routine.is_elsewhere),
        *(_kernel(unit, kernel, f"{kernel.name}_{instruction_set.name}") for kernel in kernels),
    )


def _kernel(unit: Unit, kernel: Kernel, symbol: str) -> str:
    """The body is a function of its own because GCC honours `restrict` on parameters alone.

    It is not inlined: that would overflow GCC's guesses of how often deep loops run, and their pointers would spill.
    """
    printer = FunctionPrinter(unit, kernel.body)
    printer.block(kernel.body)
    parameters = [
        printer.declaration(parameter, "restrict " if parameter in kernel.exclusive else "")
        for parameter in (*kernel.parameters, kernel.begin, kernel.end)
    ]
    arguments = [f"arguments[{k}].{slot_member(parameter)}" for k, parameter in enumerate(kernel.parameters)]
    head = f"__attribute__((noinline)) static int body_{symbol}({', '.join([*parameters, 'kb_context *context'])})"
    return (
        printer.finish(head)
        + f"int {symbol}(const kb_slot *arguments, int64_t begin, int64_t end, kb_context *context) {{\n"
        + f"    return body_{symbol}({', '.join([*arguments, 'begin', 'end', 'context'])});\n}}\n"
    )
