"""The `.pyi` file of an extension."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from kernelbuild.codegen.extension.entries import Entry, Overload, Verbatim, python_literal
from kernelbuild.core import signature as types

_HEADER = """\
# Signatures that differ in rank, layout or weakness look alike to a type checker.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false
import typing

import numpy
import numpy.typing

__isa__: str
"""


def _annotation(argument: types.ArgumentType) -> str:
    match argument:
        case types.ArrayType(dtype):
            return f"numpy.typing.NDArray[numpy.{'bool_' if dtype.kind == 'b' else dtype.name}]"
        case types.NumpyScalar(dtype):
            weak = {"b": "bool", "f": "float", "c": "complex"}.get(dtype.kind, "int")
            return f"numpy.{'bool_' if dtype.kind == 'b' else dtype.name} | {weak}"
        case types.PythonScalar(kind):
            return "int | numpy.integer[typing.Any]" if kind == "int" else kind
        case types.FunctionType(value):
            return f"typing.Callable[..., typing.Any] | typing.Literal[{value!r}]"
        case types.ConstantType(value):
            return "None" if value is None else f"typing.Literal[{value!r}]"
        case types.TupleType(items):
            return f"tuple[{', '.join(map(_annotation, items)) or '()'}]"
    return "str"


def _parameters(entry: Entry, overload: Overload) -> str:
    spelt = []
    for k, parameter in enumerate(entry.parameters.parameters.values()):
        default = parameter.default
        if k < len(overload.signature):
            annotation = _annotation(overload.signature[k])
        elif type(default) in (bool, int, str):
            annotation = f"typing.Literal[{python_literal(default)}]"
        elif default is None:
            annotation = "None"
        else:
            annotation = "float" if type(default) is float else "typing.Any"
        shown = default if default is parameter.empty else Verbatim("...")
        spelt.append(parameter.replace(annotation=Verbatim(annotation), default=shown))
    return str(inspect.Signature(spelt))


def _untyped(parameter: inspect.Parameter) -> inspect.Parameter:
    default = parameter.default if parameter.default is parameter.empty else Verbatim("...")
    return parameter.replace(annotation=Verbatim("typing.Any"), default=default)


def stub(entries: Sequence[Entry], device: bool = False) -> str:
    parts = [_HEADER]
    if device and all(entry.name != "select_device" for entry in entries):
        parts.append("def select_device(choice: object, /) -> None: ...\n")
    for entry in entries:
        if entry.layout:
            parts.append(f"{entry.name}: numpy.ufunc\n")
            continue
        results: dict[str, dict[str, None]] = {}
        for index in entry.by_specificity():
            overload = entry.overloads[index]
            results.setdefault(_parameters(entry, overload), {})[overload.program.host.returns] = None
        if device:
            # Arrays of the device have no common type.
            spelt = entry.parameters.replace(parameters=[*map(_untyped, entry.parameters.parameters.values())])
            results[str(spelt.replace(return_annotation=spelt.empty))] = {"typing.Any": None}
        body = f"\n    {entry.docstring!r}" if entry.docstring else " ..."
        decorator = "@typing.overload\n" if len(results) > 1 else ""
        parts += [
            f"{decorator}def {entry.name}{parameters} -> {' | '.join(returns)}:{body}\n"
            for parameters, returns in results.items()
        ]
    return "\n".join(parts)
