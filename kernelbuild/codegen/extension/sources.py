"""The C units of an extension, apart from its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from kernelbuild.codegen.c.unit import FLAGS, abi_header, string_literal
from kernelbuild.codegen.extension.entries import Entry
from kernelbuild.codegen.extension.host import host_unit
from kernelbuild.codegen.extension.tables import module_tables
from kernelbuild.core.target import InstructionSet
from kernelbuild.hooks import Source


@cache
def _read(*names: str) -> str:
    return "\n".join((files(__package__) / "runtime" / name).read_text(encoding="utf-8") for name in names)


def extension_sources(
    module: str, entries: Sequence[Entry], instruction_sets: Sequence[InstructionSet], *, threads: bool
) -> list[Source]:
    """The runtime and the binding are the same for every module, so a cache compiles them once."""
    headers = abi_header() + _read("runtime.h", "tables.h")
    support = "\n".join(map(string_literal, _read("support.py").splitlines(keepends=True)))
    binding = [
        _read("binding.h"),
        headers,
        f"static const char support_source[] =\n{support};\n",
        _read("objects.c", "arrays.c", "match.c", "module.c"),
    ]
    hosts = [overload.program for entry in entries for overload in entry.overloads]
    return [
        Source("binding", "\n".join(binding), flags=("-O2", *FLAGS)),
        Source("runtime", headers + _read("memory.c", "parallel.c"), flags=("-O2", *FLAGS, *["-fopenmp"] * threads)),
        Source("tables", headers + module_tables(module, entries, instruction_sets), flags=("-O1", *FLAGS)),
        *(
            Source(
                f"{program.host.name}_host",
                host_unit(program, instruction_sets, _read("runtime.h")),
                flags=("-O1", *FLAGS),
            )
            for program in hosts
        ),
    ]
