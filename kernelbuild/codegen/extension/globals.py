"""What a module's kernels have read of their globals, as `runtime/globals.py` and `runtime/globals.c` take it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.codegen.devices import runtime_text
from kernelbuild.codegen.extension.entries import Entry
from kernelbuild.core import watches
from kernelbuild.core.frontend.source.reads import GlobalTable


@cache
def globals_python() -> str:
    text = "\n".join([inspect.getsource(watches), runtime_text("globals.py")])
    return re.sub(r"(?m)^from kernelbuild\S* import .*\n", "", text)


class Description:
    """With `compared`, all tables count as folded: kernels cannot be pointed at others."""

    def __init__(self, entries: Sequence[Entry], compared: bool = False) -> None:
        self.memory: list[bytes] = []
        """The contents of the tables."""
        self._compared = compared
        self._rows: dict[object, list[Any]] = {}
        described = [self._entry(entry) for entry in entries]
        self.text = ascii(([*self._rows.values()], described))

    def _entry(self, entry: Entry) -> tuple[object, ...]:
        read, places, uses, slots = dict[object, None](), dict[object, object](), dict[str, Any](), list[str]()
        for overload in entry.overloads:
            read |= dict.fromkeys(overload.globals.read)
            places |= overload.globals.places
            slots += [use.table.name for use in overload.slots]
            for use in overload.globals.tables:
                _, folded, loaded = uses.get(use.table.name, (0, False, False))
                loaded |= use.buffer is not None
                folded |= use.folded or (loaded and self._compared)
                uses[use.table.name] = self._table(use.table, folded, loaded), folded, loaded
        homes = dict.fromkeys(home for overload in entry.overloads for home in overload.globals.records)
        return entry.name, [*read], places, uses, slots, [*homes]

    def _table(self, table: GlobalTable, folded: bool, loaded: bool) -> int:
        data = table.data
        key = table.name, data.dtype, data.shape, table.order, digest([data.tobytes()])
        row = self._rows.setdefault(key, [data.dtype.name, data.shape, table.order, -1, False])
        if (folded or loaded) and row[3] < 0:
            row[3] = len(self.memory)
            self.memory.append(data.tobytes())
        row[4] |= folded
        return [*self._rows].index(key)
