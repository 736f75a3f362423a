"""The globals that a build took from files, described so that a built module can tell whether they are still so."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from kernelbuild.core.frontend.numba.decorators import PACKAGES, NumbaType, is_stand_in
from kernelbuild.core.frontend.source.reads import Findings, GlobalTable, Reads, TableUse
from kernelbuild.core.frontend.source.sources import Namespace, SourceFunction
from kernelbuild.core.frontend.values import ExceptionClass, Foreign
from kernelbuild.core.watches import MISSING, spelling

Place = tuple[str, str, str]
"""A module, a name in it, and, for the default of a parameter of that function, the parameter."""
Portrait = tuple[Any, ...]
"""A literal, which `runtime/globals.py` holds against a real object."""

_EXACT = frozenset({"array", "asarray", "dict", "float", "float32", "float64", "list", "ones", "tuple", "zeros"})


@dataclass(frozen=True)
class Globals:
    """What one signature has read."""

    tables: tuple[TableUse, ...] = ()
    read: tuple[Place, ...] = ()
    places: tuple[tuple[Place, tuple[Portrait, bool, tuple[Place, ...]]], ...] = ()
    """What each holds, whether its floats were rounded on the way, and what it was made from in other modules."""
    records: tuple[tuple[str, str, str, bool], ...] = ()
    """For each named tuple that it returns: the tag, where the class is, and whether that module may be imported."""


class FileReads(Reads):
    def __init__(self) -> None:
        super().__init__()
        self.direct: dict[Place, None] = {}
        self._asking = [self.direct]
        self._inputs: dict[Place, dict[Place, None]] = {}
        self._values: dict[Place, Any] = {}
        self._portraits: dict[Place, Portrait] = {}
        self._rounded: set[Place] = set()
        self._arrays: dict[Place, list[Any]] = {}
        self._attributes: dict[int, tuple[Place, dict[str, Portrait]]] = {}
        self._kept: list[object] = []

    @contextmanager
    def defining(self, place: Place, source: Sequence[ast.AST]) -> Iterator[None]:
        """What is asked for meanwhile goes into this place's value, and is not read by the kernel."""
        self._asking.append(inputs := self._inputs.setdefault(place, {}))
        try:
            yield
        finally:
            self._asking.pop()
        if self._rounded.intersection(inputs) or any(_rounds(node) for top in source for node in ast.walk(top)):
            self._rounded.add(place)

    def note(self, place: Place, value: Any) -> None:
        self._asking[-1][place] = None
        if place not in self._portraits:
            self._values[place] = value
            self._portraits[place] = self._portrait(value, place, ".".join(filter(None, place)))

    def knows(self, value: object) -> bool:
        return id(value) in self._attributes

    def apply(self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        value = function(*args, **keywords)
        if function is getattr and self.knows(args[0]) and not callable(value):
            place, attributes = self._attributes[id(args[0])]
            self._kept.append(value)
            attributes[args[1]] = self._portrait(value, place, ".".join(filter(None, [*place, args[1]])))
        return value

    def _portrait(self, value: Any, place: Place, name: str) -> Portrait:
        match value:
            case _ if value is MISSING:
                return ("builtin",)
            case np.ndarray() if value.dtype.kind in "biufc":
                self._arrays.setdefault(place, []).append(value)
                if id(value) not in self.tables:
                    self.tables[id(value)] = GlobalTable.of(name, value)
                return "table", self.tables[id(value)].name
            case float() | complex() | np.inexact():
                return "number", type(value).__name__, repr(complex(value))
            case tuple() | list():
                items = (self._portrait(item, place, f"{name}[{at}]") for at, item in enumerate(value))
                return "sequence", isinstance(value, list), getattr(value, "_fields", None), *items
            case dict():
                return "dict", *((spelling(k), self._portrait(v, place, f"{name}[{k!r}]")) for k, v in value.items())
            case SourceFunction(node=node):
                line = node.lineno if isinstance(node, ast.Lambda) else 0
                return "function", value.namespace.name, value.name, line, value.declared is not None
            case Namespace():
                return "plain", value.name
            case ExceptionClass():
                return "plain", value.spelling.partition("|")[0].rpartition(":")[2]
            case NumbaType() if hasattr(value, "dtype"):
                return "type", value.dtype.name
            case Foreign() if value.name.partition(".")[0] not in PACKAGES:
                return "foreign", value.name
            case _ if isinstance(value, Foreign) or is_stand_in(value):
                # A source may make do with anything else where these are not installed.
                return ("anything",)
            case _ if hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | np.ufunc):
                return "object", spelling(value), self._attributes.setdefault(id(value), (place, {}))[1]
        return "plain", spelling(value)

    def _origins(self, place: Place, seen: set[Place]) -> Iterator[Place]:
        """What a place is made from in other modules, which may be loaded though its own is not."""
        if isinstance(self._values[place], SourceFunction) and not any(
            self._values[one] is self._values[place] for one in self._inputs.get(place, ())
        ):
            return  # What its decorators read has no bearing on its code.
        for one in self._inputs.get(place, ()):
            if one not in seen:
                seen.add(one)
                yield from self._origins(one, seen) if one[0] == place[0] else [one]

    def describe(self, uses: dict[str, TableUse], places: dict[Place, Any]) -> None:
        """Add all that was read, and the tables that it was made from."""
        pending = [*self.direct]
        while pending:
            if (place := pending.pop(0)) in places:
                continue
            origins = tuple(self._origins(place, {place}))
            places[place] = self._portraits[place], place in self._rounded, origins
            pending += origins
            for array in self._arrays.get(place, ()):
                table = self.tables[id(array)]
                if table.name not in uses:
                    others = (other for one in places for other in self._arrays.get(one, ()) if other is not array)
                    shown = place not in self.direct and any(np.may_share_memory(array, other) for other in others)
                    uses[table.name] = TableUse(table, None, shown or (table.is_small and place not in self.direct))


def _rounds(node: ast.AST) -> bool:
    """Whether the last bits of what a node computes may depend on the machine."""
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] not in _EXACT
    return isinstance(node, ast.Pow | ast.MatMult)


def globals_of(findings: Findings) -> Globals:
    """Without files, there are the tables alone."""
    files = [reads for reads in findings.reads if isinstance(reads, FileReads)]
    uses, places = {use.table.name: use for use in findings.tables}, dict[Place, Any]()
    for reads in files:
        reads.describe(uses, places)
    more = (use for name, use in uses.items() if all(name != own.table.name for own in findings.tables))
    read = dict.fromkeys(place for reads in files for place in reads.direct)
    records = tuple(
        (tag, kind.__module__, kind.__qualname__, getattr(kind, "_importable", kind.__module__.startswith("numpy.")))
        for tag, kind in findings.records.items()
    )
    return Globals((*findings.tables, *more), tuple(read), tuple(places.items()), records)
