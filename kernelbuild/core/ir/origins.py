"""Which construct of the source each loop variable stands for. docs/schedules.md says how constructs are spelt."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

MARK = "@"
"""What the name of a construct starts with, and that of a loop never does."""


@dataclass(frozen=True)
class Origins:
    """The frontend fills it in. From then on `Names` hands a variable's constructs to those that are made like it."""

    constructs: Mapping[str, str] = field(default_factory=dict)
    """By the name of the variable of a loop, a whole-array statement or a reduction."""
    trees: tuple[str, ...] = ()
    """The name and the hash of the kernel, and of each helper that it reaches."""
    scopes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each path of calls, such as `@` or `@smooth.2/`, the trees in which the next label is counted."""

    def counted_in(self, construct: str) -> list[str]:
        """The trees that give a construct's name its meaning."""
        return [tree for path, trees in self.scopes.items() if construct.startswith(path) for tree in trees]
