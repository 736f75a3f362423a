"""What the rest of a program may still use, at each point of a block. Jumps are followed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.scopes import leaves
from kernelbuild.core.ir import Block, Body, For, Stmt, Symbol, While
from kernelbuild.core.ir.walk import bodies, exported

Symbols = frozenset[Symbol]


@dataclass(frozen=True)
class Future:
    """What is used after one point, and after each of the blocks around it."""

    uses: Callable[[Stmt], Iterable[Symbol]]
    """The symbols of interest that a statement uses, at any depth."""
    live: Symbols = frozenset()
    labels: Mapping[str, Symbols] = field(default_factory=dict)

    def before(self, stmt: Stmt) -> Future:
        replaced = () if bodies(stmt) else effects(stmt).assigns
        onward = frozenset() if leaves((stmt,)) else self.live.difference(exported(stmt), replaced)
        return replace(self, live=onward.union(self.uses(stmt), *(self.labels[label] for label in effects(stmt).exits)))

    def inside(self, stmt: Stmt) -> Future:
        """The future at the end of a statement's bodies, if this is the one after it."""
        if isinstance(stmt, Block):
            return replace(self, labels={**self.labels, stmt.label: self.live})
        return self.before(stmt) if isinstance(stmt, For | While) else self

    def through(self, body: Body) -> list[Future]:
        """The future before each statement of a block, and last this one, which is that at its end."""
        found = [self]
        for stmt in reversed(body):
            found.append(found[-1].before(stmt))
        return found[::-1]
