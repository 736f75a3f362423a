"""The names under which the library's functions can be called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {}


def implements(*dotted: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        if taken := IMPLEMENTATIONS.keys() & dotted:
            raise ValueError(f"{sorted(taken)} implemented twice")
        IMPLEMENTATIONS.update(dict.fromkeys(dotted, function))
        return function

    return register
