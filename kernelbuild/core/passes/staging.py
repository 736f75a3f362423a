"""Values that one loop computes into arrays, for a later loop to read."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Allocate, Body, Expr, Let, Load, Names, Store
from kernelbuild.core.ir.walk import replacer, rewrite_expressions


class Staging:
    """An array for each value, named after `stem`. Both loops find an iteration's element at `place`."""

    def __init__(
        self, values: Sequence[Expr], place: tuple[Expr, ...], stem: str, names: Names, at: Position | None
    ) -> None:
        self.at = at
        self.slots = {value: Load(names.buffer(stem, value.dtype), place) for value in values}
        self._named = {value: names.var("t", value.dtype) for value in values}

    def allocations(self, shape: tuple[Expr, ...]) -> Body:
        return tuple(Allocate(slot.buffer, shape, at=self.at) for slot in self.slots.values())

    def stores(self) -> Body:
        return tuple(Store(slot.buffer, slot.indices, value, at=self.at) for value, slot in self.slots.items())

    def reads(self) -> Body:
        return tuple(Let(self._named[value], slot, at=self.at) for value, slot in self.slots.items())

    def replaced(self, body: Body) -> Body:
        """The body with the names that `reads` defines in place of the values."""
        return rewrite_expressions(body, replacer(self._named))

    def slot_behind(self, name: Expr) -> Load | None:
        """What `reads` defines a name as, if it is one of those."""
        return next((self.slots[value] for value, own in self._named.items() if own is name), None)
