"""The C units of an extension, apart from its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from kernelbuild.codegen.c.unit import FLAGS, abi_header, string_literal, system_header
from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.codegen.devices import device_python, runtime_text
from kernelbuild.codegen.extension.device_host import device_host_unit
from kernelbuild.codegen.extension.entries import Entry, Overload
from kernelbuild.codegen.extension.externs import extern_sources
from kernelbuild.codegen.extension.globals import globals_python
from kernelbuild.codegen.extension.host import computes, host_unit
from kernelbuild.codegen.extension.tables import module_tables
from kernelbuild.codegen.extension.ufuncs import ufunc_sources
from kernelbuild.core.target import InstructionSet
from kernelbuild.hooks import DeviceRuntime, Source

_HOST = "cache.c", "memory.c", "stack.c", "machine.c", "registers.c"
_THREADS = "load.c", "budget.c", "openmp.c", "parallel.c"


def _process_name() -> str:
    """Modules share a cache, a budget and a thread only if they agree in every line that touches those."""
    touching = runtime_text("runtime.h", "process.h", "process.c", *_HOST, *_THREADS)
    return f"_kernelbuild_process_{digest([system_header(), touching])[:16]}"


@cache
def _text(name: str, text: str) -> str:
    lines = "\n".join(map(string_literal, text.splitlines(keepends=True)))
    return f"static const char {name}[] =\n{lines};\n"


def _device_parts(device: DeviceRuntime) -> tuple[str, str]:
    """What a GPU adds to the runtime, and to the binding."""
    runtime = runtime_text(*_HOST, "serial.c", "blocks.c", "mirrors.c", "launches.c") + device.c
    python = device_python(device, "foreign.py")
    # Extensions share contexts and memory pools only if they agree in every line.
    name = f"_kernelbuild_driver_{digest([runtime_text('device.h'), runtime, python])[:16]}"
    binding = _text("device_module_name", name) + _text("device_source", python) + runtime_text("on_device.c")
    return "#define KB_DEVICE\n" + runtime, binding


def _extern_parts() -> str:
    python = (files("kernelbuild.core.ir") / "externs.py").read_text(encoding="utf-8")
    return "#define KB_EXTERNS\n" + _text("externs_source", python) + runtime_text("externs.c")


def extension_sources(
    module: str,
    entries: Sequence[Entry],
    instruction_sets: Sequence[InstructionSet],
    *,
    threads: bool,
    device: DeviceRuntime | None = None,
) -> list[Source]:
    """The runtime and the binding are the same for every module of a target, so a cache compiles them once."""
    header = runtime_text("runtime.h", "device.h") if device else runtime_text("runtime.h")
    headers = abi_header() + header + runtime_text("tables.h")
    on_host = runtime_text(*_HOST, *(_THREADS if threads else ["serial.c"])), runtime_text("on_host.c")
    runtime, place = _device_parts(device) if device else on_host
    externs = extern_sources(entries, headers)
    binding = [
        runtime_text("binding.h"),
        system_header() + headers + runtime_text("process.h"),
        _text("process_name", _process_name()),
        _text("support_source", runtime_text("support.py")),
        _text("globals_module_name", f"_kernelbuild_globals_{digest([globals_python()])[:16]}"),
        _text("globals_source", globals_python()),
        runtime_text("process.c", "signals.c", "objects.c", "globals.c"),
        place,
        runtime_text("arrays.c"),
        *([_extern_parts()] if externs else []),
        runtime_text("match.c", "module.c"),
    ]

    def host(overload: Overload) -> Source:
        program, slots = overload.program, [use.buffer for use in overload.slots]
        text = (
            device_host_unit(program, header, slots) if device else host_unit(program, instruction_sets, header, slots)
        )
        level = "-O2" if computes(program) and not device else "-O1"
        debug = ["-g"] if program.debug else []
        return Source(f"{program.host.name}_host", text, flags=(level, *FLAGS, *debug))

    runtime = system_header(runtime=True) + headers + runtime_text("process.h") + runtime
    tables = module_tables(module, entries, instruction_sets)
    # A call of a device takes microseconds anyway.
    level = "-Os" if device else "-O2"
    openmp = ["-fopenmp"] if threads else []
    return [
        Source("binding", "\n".join(binding), flags=(level, *FLAGS)),
        Source("runtime", runtime, flags=(level, *FLAGS, *openmp)),
        Source("tables", system_header() + headers + tables, flags=("-O1", *FLAGS)),
        *(host(overload) for entry in entries for overload in entry.overloads),
        *ufunc_sources(entries),
        *externs,
    ]
