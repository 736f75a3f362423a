"""The options that steer how one kernel is compiled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

MathMode = Literal["strict", "default", "fast"]
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """Each field but `tables` is a key of pyproject.toml and a keyword of `kernelbuild.compile`."""

    math: MathMode = "default"
    """How freely floating-point arithmetic may be rearranged."""

    checks: bool = True
    """Whether indices and Python integers are checked for range."""

    parallel: bool = True
    """Whether loops may run on several threads."""

    optimize: bool = True
    """Whether to optimise. When false, every array operation is one plain loop."""

    convert: bool = False
    """Whether lists, and arrays that cast safely, are accepted for array arguments that the kernel does not write."""

    schedule: tuple[str, ...] = ()
    """Actions that steer the loops, such as `"tile i 32 256"`. Each is checked for legality."""

    isa: tuple[str, ...] = ()
    """The instruction sets to build beside the baseline. Empty means all that the target has."""

    tables: tuple[Any, ...] = ()
    """The plugins' own options, where any were set."""

    def table(self, kind: type[T]) -> T:
        """The options in force for a dataclass that a plugin gave to `kernelbuild_options`."""
        found: list[T] = [table for table in self.tables if type(table) is kind]
        return found[0] if found else kind()

    def with_table(self, table: object) -> Options:
        others = (other for other in self.tables if type(other) is not type(table))
        return replace(self, tables=tuple(sorted((*others, table), key=repr)))
