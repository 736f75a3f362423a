"""The unit that defines a module's table of external functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from kernelbuild.codegen.c.unit import FLAGS, string_literal
from kernelbuild.codegen.extension.entries import Entry
from kernelbuild.codegen.externs import entry_expression, entry_symbol
from kernelbuild.core import ir
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.program import Program
from kernelbuild.hooks import Source


def _calls(program: Program) -> Iterator[ir.ExternCall]:
    units = [unit for some in program.library.values() for unit in some.values()]
    kernels = chain(*program.kernels.values(), *(unit.kernels for unit in units))
    routines = chain(program.host.routines, *program.routines.values(), *(unit.routines for unit in units))
    bodies = [program.host.body, *(kernel.body for kernel in kernels), *(routine.body for routine in routines)]
    return (stmt for body in bodies for stmt in statements(body) if isinstance(stmt, ir.ExternCall))


def extern_sources(entries: Sequence[Entry], headers: str) -> list[Source]:
    calls = (call for entry in entries for overload in entry.overloads for call in _calls(overload.program))
    table = {entry_symbol(call): entry_expression(call) for call in calls}
    if not table:
        return []
    rows = "".join(f"    {{&{symbol}, {string_literal(expression)}}},\n" for symbol, expression in table.items())
    pointers = "".join(f"KB_HIDDEN void *{symbol};\n" for symbol in table)
    return [
        Source("externs", f"{headers}{pointers}const kb_extern kb_externs[] = {{\n{rows}    {{0, 0}}}};\n", flags=FLAGS)
    ]
