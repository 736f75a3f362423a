"""The table that makes equal expressions one object, without keeping them alive."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import ref

from kernelbuild.core.process import fork_safe_lock

T = TypeVar("T")

_LEAST_ROOM = 1 << 16


class Table:
    """Nodes by a key that names their operands by `id`, which is sound: a node that lives keeps its operands alive.

    Dead entries are swept out together, which costs far less than the callback for each that a WeakValueDictionary has.
    """

    def __init__(self) -> None:
        self.entries: dict[object, ref[Any]] = {}
        self._room = _LEAST_ROOM
        self._lock = fork_safe_lock()
        self._held: list[Any] = []
        self._holders = 0

    def add(self, key: object, node: T, worth_holding: bool = True) -> T:
        """The node for a key: this one, unless another thread has been quicker."""
        with self._lock:
            entry = self.entries.get(key)
            if entry is not None and (earlier := entry()) is not None:
                return cast(T, earlier)
            if len(self.entries) >= self._room:
                self._sweep()
            self.entries[key] = ref(node)
            if self._holders and worth_holding:
                self._held.append(node)
        return node

    def _sweep(self) -> None:
        self.entries = {key: entry for key, entry in self.entries.items() if entry() is not None}
        self._room = max(2 * len(self.entries), _LEAST_ROOM)

    def nodes(self) -> list[Any]:
        with self._lock:
            return [node for entry in self.entries.values() if (node := entry()) is not None]

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep new nodes alive for now, with what analyses have noted on them: passes build the same ones again."""
        with self._lock:
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                self._held = []


INTERNED = Table()
