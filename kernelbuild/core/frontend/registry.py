"""The functions that kernels may call, by dotted name: primitives, and library functions in the kernel language."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.sources import TRUSTED, SourceFunction
from kernelbuild.core.library.registry import IMPLEMENTATIONS

F = TypeVar("F", bound=Callable[..., Any])
Primitive = Callable[..., Any]
"""Takes the context, and then the call's arguments as values."""

_PRIMITIVES: dict[str, Primitive] = {}
TAKE_MIXED: set[Primitive] = set()
"""Those that are given a number of mixed type whole. Any other is called for each of its types."""


def primitive(*dotted: str, mixed: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        _PRIMITIVES.update(dict.fromkeys(dotted, function))
        if mixed:
            TAKE_MIXED.add(function)
        return function

    return register


@cache
def _entries() -> dict[str, Any]:
    values.kinds()
    for package in map(importlib.import_module, ("kernelbuild.core.frontend.primitives", "kernelbuild.core.library")):
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    return _PRIMITIVES | IMPLEMENTATIONS


def names() -> list[str]:
    return sorted(_entries())


@cache
def find(dotted: str) -> Primitive | SourceFunction | None:
    found = _entries().get(dotted)
    return from_callable(IMPLEMENTATIONS[dotted]) if dotted in IMPLEMENTATIONS else found


def _resolve(dotted: str) -> object:
    """The object with a dotted name, if its package is trusted or has been imported already."""
    package, *path = dotted.split(".")
    found: Any = importlib.import_module(package) if package in TRUSTED else sys.modules.get(package)
    for name in path:
        found = getattr(found, name, None)
    return found


@cache
def _by_identity() -> dict[int, tuple[object, str]]:
    objects = ((_resolve(name), name) for name in _entries() if name.partition(".")[0] in TRUSTED)
    return {id(found): (found, name) for found, name in objects if found is not None}


def name_of(function: object) -> str | None:
    """The name that a real object is registered under."""
    return _by_identity().get(id(function), (None, None))[1]


def plugin_for(function: object, plugins: Mapping[str, Callable[..., Any]]) -> Callable[..., Any] | None:
    return next((plugins[name] for name in plugins if function is not None and _resolve(name) is function), None)
