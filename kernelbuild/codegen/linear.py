"""What any renderer needs to know about the linear form, whatever language it prints."""

from __future__ import annotations

import math

from kernelbuild.core import ir
from kernelbuild.core.ir import Const, Expr, Op, Var

TOO_DEEP = ir.Message("maximum recursion depth exceeded")


class Definitions:
    """The values behind the names of one function, so that a constant, a ramp or a comparison is recognised."""

    def __init__(self) -> None:
        self.definitions: dict[Expr, Expr] = {}
        self.data: set[Expr] = set()
        """The names whose values follow from what has been read from memory."""

    def note(self, var: Var, value: Expr) -> None:
        if value.loads or not self.data.isdisjoint(value.free):
            self.data.add(var)
        if var.stable and value.stable:
            self.definitions[var] = self.behind(value)

    def behind(self, node: Expr) -> Expr:
        return self.definitions.get(node, node)

    def uniform(self, node: Expr) -> Expr | None:
        """The scalar that all lanes hold, if that is known."""
        node = self.behind(node)
        if node.dtype.lanes == 1:
            return node
        return self.behind(node.args[0]) if isinstance(node, Op) and node.name == "splat" else None

    def constant(self, node: Expr) -> float | None:
        scalar = self.uniform(node)
        return scalar.value if isinstance(scalar, Const) else None

    def fixed_count(self, stmt: ir.Allocate) -> int | None:
        """Enough elements for a buffer whose shape is constant."""
        extents = [self.constant(extent) for extent in stmt.shape]
        return None if None in extents else math.prod(int(extent or 1) for extent in extents)
