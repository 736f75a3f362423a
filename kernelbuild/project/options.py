"""Reading options, from a table of pyproject.toml or from keywords. The fields of `Options` say what is allowed."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from kernelbuild.core.errors import BuildError
from kernelbuild.core.options import Options
from kernelbuild.core.suggestions import suggest
from kernelbuild.hooks import InstructionSet, Target
from kernelbuild.project.toml import Node

OPTION_TYPES: dict[str, Any] = typing.get_type_hints(Options)

_MACHINES = ("x86_64", "aarch64")
"""One pyproject.toml serves all machines, so `isa` may name a set of any."""


def read_option(name: str, node: Node, targets: Iterable[Target]) -> Any:
    kind = OPTION_TYPES[name]
    if typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        if not isinstance(node.value, str) or node.value not in choices:
            raise BuildError(f"`{name}` cannot be {node.value!r}", node.at, help=suggest(str(node.value), choices))
        return node.value
    if typing.get_origin(kind) is not tuple:
        return node.expect(kind)
    items = node.strings()
    if name == "isa":
        known = {one.name: 0 for target in targets for machine in _MACHINES for one in target.instruction_sets(machine)}
        for item in items:
            if item.value not in known:
                raise BuildError(f"unknown instruction set `{item.value}`", item.at, help=suggest(item.value, known))
    return tuple(item.value for item in items)


def keyword_options(keywords: Mapping[str, Any], target: Target) -> Options:
    for name in keywords:
        if name not in OPTION_TYPES:
            raise BuildError(f"unknown option `{name}`", help=suggest(name, OPTION_TYPES))
    return Options(**{name: read_option(name, Node(value, (name,)), [target]) for name, value in keywords.items()})


def read_types(node: Node) -> dict[str, list[str]]:
    table = node.table('write, for one, types = { T = ["f32", "f64"] }')
    return {name: [item.value for item in values.strings()] for name, values in table.items()}


def chosen_sets(target: Target, machine: str, options: Options) -> Sequence[InstructionSet]:
    """The baseline, and those of the other sets that the option `isa` allows."""
    baseline, *others = target.instruction_sets(machine)
    return (baseline, *(one for one in others if not options.isa or one.name in options.isa))
