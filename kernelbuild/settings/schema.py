"""The table `[tool.kernelbuild]` as a JSON schema, made from the classes that hold the options."""

from __future__ import annotations

import ast
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any, Literal

from kernelbuild.core.options import Options
from kernelbuild.registry import installed
from kernelbuild.settings.options import field_types

Schema = dict[str, Any]

_SIMPLE = {bool: "boolean", int: "integer", float: "number", str: "string", dict: "object", list: "array"}
_STRINGS: Schema = {"type": ["string", "array"], "items": {"type": "string"}}


def schema(tool: str = "kernelbuild") -> Schema:
    """With the options of the plugins that are installed. validate-pyproject calls this."""
    registry = installed()
    built_in = {name: one for name, one in _fields(Options).items() if name != "tables"}
    tables = {name: _fields(kind) for name, kind in registry.tables.items()}
    definitions = {f"option-{name}": one for name, one in built_in.items()}
    shared = {name: {"$ref": f"#/definitions/option-{name}"} for name in built_in}
    inherited = dict(shared)
    for name in dict.fromkeys([*registry.targets, *tables]):
        definitions[f"table-{name}"] = _table({**(shared if name in registry.targets else {}), **tables.get(name, {})})
        inherited[name] = {"$ref": f"#/definitions/table-{name}"}
    variables = {"type": "object", "additionalProperties": _STRINGS}
    inherited["types"] = _about("Type variables, and the dtypes that each stands for.", variables)

    kernel = {
        "signatures": _about('The argument types to build for, such as "f64[:, :], int".', _STRINGS),
        "example": _about("What to tune on: FILE:FUNCTION, or shapes and values.", {"type": ["string", "array"]}),
    }
    kernels = {"anyOf": [_STRINGS, _table(kernel | inherited, ["signatures"])]}
    module = {
        "name": _about("The module to generate, such as mypkg._fast.", {"type": "string"}),
        "source": _about("The file that holds the functions.", {"type": "string"}),
        "kernels": _about("Each function's signatures.", {"type": "object", "additionalProperties": kernels}),
        "generator": _about("A function of the source that yields symbolic kernels.", {"type": "string"}),
    }
    modules = _table(module | inherited, ["name", "source"])
    modules["oneOf"] = [{"required": ["kernels"]}, {"required": ["generator"]}]
    project = {
        "targets": _about("The targets that must build. The first is the default.", _STRINGS),
        "optional-targets": _about("Targets that are skipped where their tools are missing.", _STRINGS),
        "fallback": _about("What a build does where there is no compiler.", {"enum": ["none", "python"]}),
        "portable": _about("Whether a -march among the compiler's flags is overridden.", {"type": "boolean"}),
        "modules": {"type": "array", "minItems": 1, "items": modules},
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "$id": f"https://{tool}.invalid/schema.json"}
    return head | _table(project | inherited, ["modules"]) | {"definitions": definitions}


def _about(description: str | None, kind: Schema) -> Schema:
    return {"description": " ".join(description.split()), **kind} if description else kind


def _table(keys: Mapping[str, Schema], required: Sequence[str] = ()) -> Schema:
    spelt = {form: one for key, one in keys.items() for form in (key.replace("_", "-"), key.replace("-", "_"))}
    table = {"type": "object", "additionalProperties": False, "properties": spelt}
    return table | ({"required": list(required)} if required else {})


def _fields(kind: type) -> dict[str, Schema]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError):
        definition = ast.Pass()
    docstrings = {
        ast.unparse(field.target): str(after.value.value)
        for field, after in itertools.pairwise(getattr(definition, "body", ()))
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
    }
    return {name: _about(docstrings.get(name), _value(one)) for name, one in field_types(kind).items()}


def _value(kind: Any) -> Schema:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        choices = [_value(one) for one in arguments if one is not types.NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return {"enum": list(arguments)}
    if arguments == (str, ...):
        return _STRINGS
    if origin is tuple and arguments[-1] is ...:
        listed = {"type": "array", "items": (item := _value(arguments[0]))}
        return {"anyOf": [listed, {"allOf": [{"type": "string"}, item]}]} if item else listed
    if origin is tuple:
        count = len(arguments)
        return {"type": "array", "items": list(map(_value, arguments)), "minItems": count, "maxItems": count}
    if isinstance(kind, type) and is_dataclass(kind):
        return _table(_fields(kind))
    return {"type": _SIMPLE[kind]} if kind in _SIMPLE else {}
