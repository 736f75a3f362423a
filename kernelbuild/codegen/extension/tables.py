"""The tables that describe a module to the binding, as `runtime/tables.h` lays them out."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelbuild.codegen.c.messages import type_letter
from kernelbuild.codegen.c.unit import string_literal
from kernelbuild.codegen.extension.entries import Entry, Overload, Verbatim, python_literal
from kernelbuild.codegen.extension.globals import Description
from kernelbuild.codegen.extension.host import bytes_literal, input_slots
from kernelbuild.codegen.extension.ufuncs import ufunc_name
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import SourceFunction
from kernelbuild.core.ir import ArrayInput, Var
from kernelbuild.core.target import InstructionSet

_LADDER = ("baseline", "neon", "avx2", "avx512")
"""One value of KERNELBUILD_ISA serves all modules, so each must know the names of sets that it was built without."""


class _Tables:
    def __init__(self, module: str, exported: Sequence[str]) -> None:
        self.module, self.exported = module, exported
        self.objects: dict[str, int] = {}

    def index(self, source: str) -> int:
        return self.objects.setdefault(source, len(self.objects))

    def default(self, value: object) -> int | str:
        if value is inspect.Parameter.empty:
            return "KB_REQUIRED"
        if isinstance(value, np.generic) and (item := python_literal(value.item())):
            return self.index(f"__import__('numpy').dtype({value.dtype.name!r}).type({item})")
        source = python_literal(value.name if isinstance(value, SourceFunction) else value)
        return "KB_OPAQUE" if source is None else self.index(source)

    def pattern(self, argument: types.ArgumentType, typed: bool) -> Iterator[int | str]:
        match argument:
            case types.ArrayType(dtype, axes):
                yield from ("KB_ARRAY", repr(type_letter(f"numpy.{dtype.name}")), len(axes))
                for axis in axes:
                    yield from (-1 if axis.extent is None else axis.extent, int(axis.contiguous))
            case types.PythonScalar(kind):
                yield from ("KB_TYPED_SCALAR" if typed else "KB_SCALAR", repr(type_letter(kind)))
            case types.NumpyScalar(dtype):
                yield from ("KB_SCALAR", repr(type_letter(f"numpy.{dtype.name}")))
            case types.FunctionType(value, name, module):
                own = value, ufunc_name(value)
                known = (f"{module} {name}", *[f"{self.module} {one}" for one in own if value in self.exported])
                yield from ("KB_FUNCTION", self.index(ascii((value, name, *known))))
            case types.ConstantType(value):
                yield from ("KB_CONSTANT", self.index(ascii(value)))
            case types.StringType():
                yield "KB_STRING"
            case types.TupleType(items):
                yield from ("KB_TUPLE", len(items))
                for item in items:
                    yield from self.pattern(item, typed)

    def overload(self, overload: Overload, parameters: int, first_table: int) -> dict[str, Any]:
        host = overload.program.host
        typed = any(isinstance(item, Var) and item.role == "type" for item in host.inputs)
        pattern = [code for argument in overload.signature for code in self.pattern(argument, typed)]
        conversions = tuple(_conversions(overload))
        arrays = [item.buffer for item in host.inputs if isinstance(item, ArrayInput)]
        return {
            "host": host.name,
            "conversions": self.index(ascii(conversions)) if conversions else -1,
            "pattern": pattern + ["KB_DEFAULT"] * (parameters - len(overload.signature)),
            "strings": self.index(ascii(host.strings)),
            "slots": sum(map(input_slots, host.inputs)),
            "arrays": len(arrays),
            "texts": pattern.count("KB_STRING"),
            "first_table": first_table,
            "table_count": len(overload.slots),
            "written": "".join(str(int(buffer not in overload.program.unwritten)) for buffer in arrays),
        }

    def entry(self, entry: Entry) -> dict[str, Any]:
        parameters = list(entry.parameters.parameters.values())
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise BuildError(f"{entry.name} cannot take {parameter}", help="name each parameter, or pass a tuple")
        starts = accumulate((len(overload.slots) for overload in entry.overloads), initial=0)
        spelt = tuple(_spell(entry.parameters, overload.signature) for overload in entry.overloads)
        return {
            "name": entry.name,
            "documentation": f"{entry.name}({_spell(entry.parameters)})\n--\n\n{entry.docstring or ''}",
            "positional_only": sum(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters),
            "positional": sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters),
            "description": self.index(ascii((entry.name, tuple(entry.parameters.parameters), spelt))),
            "defaults": [self.default(parameter.default) for parameter in parameters],
            "overloads": [self.overload(one, len(parameters), next(starts)) for one in entry.overloads],
            "reads_globals": int(any(one.globals.read or one.globals.records or one.slots for one in entry.overloads)),
            "by_specificity": entry.by_specificity(),
        }


def _conversions(overload: Overload) -> Iterator[tuple[int, str, str]]:
    """The position, dtype and order of each parameter that takes whatever converts to an array."""

    def count(argument: types.ArgumentType) -> int:
        if isinstance(argument, types.TupleType):
            return sum(map(count, argument.items))
        return 1 if isinstance(argument, types.ArrayType) else 0

    program = overload.program
    arrays = [item.buffer for item in program.host.inputs if isinstance(item, ArrayInput)]
    for position, argument in enumerate(overload.signature):
        before = sum(map(count, overload.signature[:position]))
        if isinstance(argument, types.ArrayType) and arrays[before] in program.convertible:
            contiguous = [axis.contiguous for axis in argument.axes]
            if any(contiguous[-1:]):
                order = "C"
            else:
                order = "F" if any(contiguous) else "K"
            yield position, argument.dtype.name, order


def _spell(parameters: inspect.Signature, signature: types.Signature | None = None) -> str:
    """The parameters, with a signature's types if given. `inspect` reads defaults back, so they must be literals."""
    spelt = []
    for k, parameter in enumerate(parameters.parameters.values()):
        typed = signature is not None and k < len(signature)
        default = parameter.default.item() if isinstance(parameter.default, np.generic) else parameter.default
        if default is not parameter.empty:
            note = " (fixed)" if signature is not None and not typed else ""
            default = Verbatim((python_literal(default) or "...") + note)
        annotation = Verbatim(signature[k]) if signature and typed else parameter.empty
        spelt.append(parameter.replace(annotation=annotation, default=default))
    return str(inspect.Signature(spelt))[1:-1]


def _caps(instruction_sets: Sequence[InstructionSet]) -> dict[str, int]:
    """For each value of KERNELBUILD_ISA, the index of the best set that it allows."""
    own = {isa.name: k for k, isa in enumerate(instruction_sets)}
    return {name: max(own.get(lower, 0) for lower in _LADDER[: k + 1]) for k, name in enumerate(_LADDER)} | own


def module_tables(module: str, entries: Sequence[Entry], instruction_sets: Sequence[InstructionSet]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    environment.filters["c"] = string_literal
    tables, last = _Tables(module, [entry.name for entry in entries]), module.rpartition(".")[2]
    described, read = [tables.entry(entry) for entry in entries], Description(entries)
    return environment.get_template("module.c.j2").render(
        module=module,
        initializer=f"PyInit_{last}"
        if last.isascii()
        else f"PyInitU_{last.encode('punycode').decode().replace('-', '_')}",
        entries=described,
        globals=bytes_literal(read.text.encode()),
        tables=[(bytes_literal(data), len(data)) for data in read.memory],
        has_ufuncs=any(entry.layout for entry in entries),
        objects=f"({''.join(f'{source}, ' for source in tables.objects)})",
        instruction_sets=list(instruction_sets),
        caps=_caps(instruction_sets),
    )
