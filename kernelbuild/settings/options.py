"""Reading options, from a table of pyproject.toml or from keywords. The fields of dataclasses say what is allowed."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal

from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.layout import Layout
from kernelbuild.core.options import Options
from kernelbuild.core.suggestions import suggest
from kernelbuild.hooks import InstructionSet, Target
from kernelbuild.registry import Registry, installed
from kernelbuild.settings.lock import read_schedule
from kernelbuild.settings.toml import Node


def field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {one.name: hints[one.name] for one in fields(kind) if one.init}


OPTION_TYPES = {name: kind for name, kind in field_types(Options).items() if name != "tables"}

_MACHINES = ("x86_64", "aarch64")
"""One pyproject.toml serves all machines, so `isa` may name a set of any."""


class OptionReader:
    """Reads as much as is sound, and collects the faults in `errors`."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.errors: list[BuildError] = []
        self.names = list(dict.fromkeys([*OPTION_TYPES, *registry.targets, *registry.tables]))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except BuildError as error:
            self.errors.append(error)

    def keys(self, node: Node, allowed: Sequence[str]) -> dict[str, Node]:
        spellings = {name.replace("_", "-"): name for name in allowed}
        found: dict[str, Node] = {}
        for key, child in node.table().items():
            name = spellings.get(str(key).replace("_", "-"))
            if name is None:
                message = f"unknown {'key' if child.key_at else 'option'} `{key}`"
                self.errors.append(BuildError(message, child.key_at, help=suggest(str(key), allowed)))
                self.errors[-1].notes += self.registry.faults()
            elif found.setdefault(name, child) is not child:
                self.errors.append(BuildError(f"`{name}` is set twice", child.key_at, help="`-` and `_` are the same"))
        return found

    def level(self, given: Mapping[str, Node], outer: Mapping[str, Options]) -> dict[str, Options]:
        """By target, the options in force once those of `names` that one table sets are laid over the outer ones."""
        targets = self.registry.targets
        options, before = dict(outer), len(self.errors)
        for name in outer:
            options[name] = self._built_in(given, [targets[name] for name in outer], outer[name])
            if len(self.errors) > before:
                break
        for table, node in given.items():
            if table in OPTION_TYPES:
                continue
            with self.collecting():
                kind = self.registry.tables.get(table)
                own = field_types(kind) if kind else {}
                found = self.keys(node, [*own, *(OPTION_TYPES if table in targets else ())])
                values = {key: child for key, child in found.items() if key in own}
                for name in [table] if table in targets else list(options):
                    before = len(self.errors)
                    current = (
                        self._built_in(found, [targets[name]], options.get(name, Options()))
                        if table in targets
                        else options[name]
                    )
                    if kind and values:
                        current = current.with_table(self._updated(current.table(kind), values, node))
                    options[name] = current
                    if len(self.errors) > before:
                        break
        return options

    def _built_in(self, given: Mapping[str, Node], targets: Iterable[Target], outer: Options) -> Options:
        values = {}
        for name, node in given.items():
            with self.collecting():
                if name in OPTION_TYPES:
                    values[name] = self.value(OPTION_TYPES[name], node, getattr(outer, name))
                if name == "isa":
                    _check_sets(node, targets)
                if name == "schedule":
                    read_schedule(node)
                if name == "layout" and node.value is not None:
                    _check_layout(node)
        return replace(outer, **values)

    def _updated(self, table: Any, given: Mapping[str, Node], node: Node) -> Any:
        kinds, values = field_types(type(table)), {}
        for name, child in given.items():
            with self.collecting():
                values[name] = self.value(kinds[name], child, getattr(table, name))
        try:
            return replace(table, **values)
        except ValueError as error:
            at = next(iter(given.values())).at if len(given) == 1 else node.key_at
            raise BuildError(f"in `{node.name}`, {error}", at) from None

    def value(self, kind: Any, node: Node, outer: Any = None) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (typing.Union, types.UnionType):
            *first, last = (one for one in arguments if one is not types.NoneType)
            if node.value is None and types.NoneType in arguments:
                return None
            for one in first:
                try:
                    return self.value(one, node, outer)
                except BuildError:
                    continue
            return self.value(last, node, outer)
        if origin is Literal:
            if not any(type(node.value) is type(choice) and node.value == choice for choice in arguments):
                advice = suggest(str(node.value), map(str, arguments))
                raise BuildError(f"`{node.name}` cannot be {node.value!r}", node.at, help=advice)
            return node.value
        if origin is tuple:
            items = node.strings() if isinstance(node.value, str) or arguments == (str, ...) else node.items()
            kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
            if len(items) != len(kinds):
                raise BuildError(f"`{node.name}` must have {len(kinds)} items", node.at)
            return tuple(map(self.value, kinds, items))
        if isinstance(kind, type) and is_dataclass(kind):
            table = outer if isinstance(outer, kind) else kind()
            if isinstance(node.value, dict) and node.value.get("enable") is False:
                # What an outer table set for it is beside the point now, and is no conflict.
                table = kind()
            return self._updated(table, self.keys(node, list(field_types(kind))), node)
        return float(node.value) if kind is float and type(node.value) is int else node.expect(kind)


def _check_layout(node: Node) -> None:
    try:
        Layout.parse(node.value)
    except BuildError as error:
        raise BuildError(error.message, node.at, help=error.help) from None


def _check_sets(node: Node, targets: Iterable[Target]) -> None:
    known = {one.name: 0 for target in targets for machine in _MACHINES for one in target.instruction_sets(machine)}
    for item in node.strings():
        if item.value not in known:
            raise BuildError(f"unknown instruction set `{item.value}`", item.at, help=suggest(item.value, known))


def keyword_options(keywords: Mapping[str, Any], target: Target, registry: Registry | None = None) -> Options:
    reader = OptionReader(registry or installed())
    options = reader.level(reader.keys(Node(dict(keywords)), reader.names), {target.name: Options()})
    if reader.errors:
        raise BuildErrors(reader.errors)
    return options[target.name]


def read_types(node: Node) -> dict[str, list[str]]:
    table = node.table('write, for one, types = { T = ["f32", "f64"] }')
    return {name: [item.value for item in values.strings()] for name, values in table.items()}


def chosen_sets(target: Target, machine: str, options: Options) -> Sequence[InstructionSet]:
    """The baseline, and those of the other sets that the option `isa` allows."""
    baseline, *others = target.instruction_sets(machine)
    return (baseline, *(one for one in others if not options.isa or one.name in options.isa))
