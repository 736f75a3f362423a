"""Global names from live objects, for `kernelbuild.compile` and for the library."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import lru_cache
from numbers import Number
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend.numba.decorators import Declaration, live_type, undecorated
from kernelbuild.core.frontend.source.reads import GlobalTable, NDArray, Reads
from kernelbuild.core.frontend.source.sources import TRUSTED, Definition, Namespace, SourceFile, SourceFunction
from kernelbuild.core.frontend.values import ExceptionClass, retuple
from kernelbuild.core.ir.externs import lineage
from kernelbuild.core.process import fork_safe_lock
from kernelbuild.core.watches import MISSING, Watches

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_UNCHANGING = (Number, Enum, str, bytes, frozenset, range, type(None), np.generic, np.dtype, np.ufunc)
_files: WeakValueDictionary[tuple[str, str], SourceFile] = WeakValueDictionary()
_noting = fork_safe_lock()


def from_callable(function: Callable[..., Any]) -> SourceFunction:
    """The source of a live function. Its globals are read when it is translated."""
    plain, declared = undecorated(function)
    if not isinstance(plain, FunctionType):
        raise BuildError(f"{function!r} is not a Python function", help="wrap it in a `def`")
    return _declaring(plain, declared, LiveReads((plain.__module__ or "").partition(".")[0]))


def _declaring(function: FunctionType, declared: Declaration | None, session: LiveReads) -> SourceFunction:
    plain = _function(function, session)
    if declared is None:
        return plain
    return session.declared.setdefault((function, repr(declared)), replace(plain, declared=declared))


def _parsed(name: str, text: str) -> SourceFile:
    """A function is known by its node, so a file has one tree for as long as anything holds it."""
    file = _files.get((name, text)) or SourceFile(name, text)
    with _noting:
        return _files.setdefault((name, text), file)


@lru_cache(maxsize=1024)
def _definition(code: CodeType, file: SourceFile) -> Definition | None:
    found: list[Definition] = []
    for node in ast.walk(file.tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if code.co_firstlineno == min([node.lineno, *(item.lineno for item in node.decorator_list)]):
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            found.append(node)
    if len(found) > 1:
        spans = [((line, start), (last, end)) for line, last, start, end in code.co_positions() if start or end]
        found = [node for node in found if all(_covers(node, *span) for span in spans)]
    return max(found, key=lambda node: node.col_offset, default=None)


def _covers(node: Any, first: Any, last: Any) -> bool:
    return bool((node.body.lineno, node.body.col_offset) <= first and last <= (node.end_lineno, node.end_col_offset))


def _function(function: FunctionType, session: LiveReads) -> SourceFunction:
    if function in session.functions:
        return session.functions[function]
    code, files = session.watches.attribute(function, "__code__"), session.files
    if code.co_filename not in files:
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        files[code.co_filename] = _parsed(code.co_filename, text)
    file = files[code.co_filename]
    if (node := _definition(code, file)) is None:
        advice = "its file has changed: import it again" if file.tree.body else "define it with `def`, in a file"
        raise BuildError(f"cannot find the source of {function.__name__}", help=advice)
    namespace = LiveModule(
        function.__globals__, dict(zip(code.co_freevars, function.__closure__ or (), strict=True)), session
    )

    def default(name: str, _: ast.expr) -> Any:
        watches, positional = session.watches, code.co_varnames[: code.co_argcount]
        if name in positional:
            given = watches.attribute(function, "__defaults__") or ()
            value = dict(zip(reversed(positional), reversed(given), strict=False)).get(name, MISSING)
        else:
            value = watches.item(watches.attribute(function, "__kwdefaults__") or {}, name)
        return inspect.Parameter.empty if value is MISSING else session.admit(value, f"{function.__name__}.{name}")

    return session.functions.setdefault(function, SourceFunction(node, file, namespace, default, function))


class LiveModule(Namespace):
    reads: LiveReads

    def __init__(self, variables: dict[str, Any], cells: Mapping[str, CellType], session: LiveReads) -> None:
        self.variables, self.cells, self.reads, self.files = variables, cells, session, session.files
        self.name = variables.get("__name__", "")

    def names(self) -> Iterable[str]:
        return [*self.cells, *self.variables]

    def lookup(self, name: str) -> Any:
        value, watches = MISSING, self.reads.watches
        if name in self.cells:
            with suppress(ValueError):
                value = watches.attribute(self.cells[name], "cell_contents")
        else:
            value = watches.item(self.variables, name)
        if value is MISSING:
            raise KeyError(name)
        return self.reads.admit(value, name)


class LiveReads(Reads):
    """What all the namespaces of one kernel share. Each thing is read once, so another thread cannot tear the code."""

    def __init__(self, package: str) -> None:
        super().__init__()
        self.package, self.watches = package, Watches()
        self.files: dict[str, SourceFile] = {}
        self.functions: dict[FunctionType, SourceFunction] = {}
        self.declared: dict[object, SourceFunction] = {}
        self.arrays: dict[int, tuple[NDArray, NDArray]] = {}
        """Each table's array, and a view that keeps the layout that it had."""
        self._objects: dict[int, tuple[object, str]] = {}

    def knows(self, value: object) -> bool:
        return id(value) in self._objects

    def apply(self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if function is getattr and self.knows(args[0]):
            owner, name = args
            return self.admit(self.watches.attribute(owner, name), f"{self._objects[id(owner)][1]}.{name}")
        return self.watches.result(lambda: function(*args, **keywords), object())

    def admit(self, value: Any, name: str) -> Any:
        value, declared = undecorated(value)
        if type(value).__module__.startswith("numba.core.types."):
            return live_type(value)
        if isinstance(value, np.ndarray):
            return self._table(value, name)
        if isinstance(value, tuple):
            return retuple(value, (self.admit(item, f"{name}[{at}]") for at, item in enumerate(value)))
        if isinstance(value, list):
            return [self.admit(item, f"{name}[{at}]") for at, item in enumerate(self.watches.contents(value))]
        if isinstance(value, dict):
            return {key: self.admit(item, f"{name}[{key!r}]") for key, item in self.watches.contents(value)}
        if isinstance(value, set):
            return set(self.watches.contents(value))
        if isinstance(value, ModuleType):
            return value if value.__name__.partition(".")[0] in TRUSTED else LiveModule(vars(value), {}, self)
        if isinstance(value, type) and issubclass(value, BaseException) and value.__module__ != "builtins":
            module, name = value.__module__, value.__qualname__
            found = ExceptionClass(f"{module}:{name}", lineage(value))
            if getattr(sys.modules.get(module), name, None) is not value:
                raise BuildError(f"the exception {name} is not defined at the top level of a module")
            return found
        if isinstance(value, FunctionType):
            package = (value.__module__ or "").partition(".")[0]
            installed = value.__code__.co_filename.startswith((*_INSTALLED, "<frozen"))
            if package in (self.package, "kernelbuild") or not (installed or package in TRUSTED):
                return _declaring(value, declared, self)
        if not isinstance(value, _UNCHANGING) and not (isinstance(value, type) and value.__module__ in TRUSTED):
            self._objects.setdefault(id(value), (value, name))
        return value

    def _table(self, array: NDArray, name: str) -> NDArray:
        if id(array) not in self.tables:
            like = array.view(np.ndarray)
            taken = any(table.name == name for table in self.tables.values())
            self.tables[id(array)] = GlobalTable.of(f"{name} ({len(self.tables)})" if taken else name, like)
            self.arrays[id(array)] = array, like
            self.watches.table(array, like, None)
        return array
