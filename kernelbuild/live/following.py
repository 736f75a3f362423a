"""Keeps a compiled function true to its globals. The binding asks for another answer when a watch fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

from kernelbuild.codegen.extension import Entry
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend.source.live import LiveReads
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.ir import Function, format_ir
from kernelbuild.core.process import Locks
from kernelbuild.core.watches import laid_out
from kernelbuild.driver.variants import Variant

Answer = tuple[tuple[Any, ...], tuple[Any, ...], dict[str, type], Callable[..., Any] | None]
"""What to watch, the tables, the classes of named tuples, and a function to call instead."""


class RetypedError(TypeError):
    """A change has given a ufunc's results other dtypes, and NumPy cannot replace its loops."""


@dataclass(frozen=True)
class Translation:
    """Every signature of a live function, as its globals were at one time."""

    overloads: Sequence[tuple[Variant, Function, Findings]]

    @cached_property
    def code(self) -> object:
        """Equal for translations that one compiled function serves."""
        parts: list[object] = [repr(self.overloads[0][0].function.parameters)]
        for _, function, findings in self.overloads:
            slots = [(use.buffer, use.folded) for use in findings.tables]
            pointed = {buffer for buffer, _ in slots}
            own = tuple(table for table in function.tables if table.buffer.name not in pointed)
            shapes = [(table.buffer.name, table.buffer.dtype, table.shape) for table in function.tables]
            parts += [format_ir(replace(function, tables=own)), *slots, *shapes]
        return tuple(parts)

    @property
    def folded(self) -> list[bytes]:
        return [use.table.data.tobytes() for *_, findings in self.overloads for use in findings.tables if use.folded]

    def answer(self) -> Answer:
        readers = {id(one): one for *_, found in self.overloads for one in found.reads if isinstance(one, LiveReads)}
        sources = {id(table): (one, *one.arrays[at]) for one in readers.values() for at, table in one.tables.items()}
        tables = []
        for use in (use for *_, findings in self.overloads for use in findings.tables if use.buffer or use.folded):
            reads, array, like = sources[id(use.table)]
            dense = laid_out(like, use.table.order) if use.buffer else like
            if use.folded:
                reads.watches.table(array, like, use.table.contents())
            elif dense is not like:
                reads.watches.table(array, like, dense.copy())
            tables.append((use.table.name, array, like, dense))
        records = {tag: kind for *_, findings in self.overloads for tag, kind in findings.records.items()}
        return tuple(watch for one in readers.values() for watch in one.watches.listed()), tuple(tables), records, None


class Follower:
    """Translating again takes milliseconds, and tells whether anything has to be compiled."""

    def __init__(
        self,
        first: Translation,
        entry: Entry,
        translate: Callable[[bool], Translation],
        build: Callable[[Translation], tuple[ModuleType, Entry]],
    ) -> None:
        """`translate` is told whether it may fold tables."""
        self._translate, self._build, self._loops = translate, build, _loops(entry)
        self._modules: dict[object, ModuleType | None] = {first.code: None}
        self._folded, self._locks = first.folded, Locks()

    def __call__(self, index: int) -> Answer:
        with self._locks[index]:
            now = self._translated()
            if now.code not in self._modules:
                module, entry = self._build(now)
                if _loops(entry) != self._loops:
                    raise RetypedError(f"a global of {entry.name} has changed its results' dtypes: compile it again")
                self._modules[now.code] = module
            watches, tables, records, _ = now.answer()
            if (other := self._modules[now.code]) is None:
                return watches, tables, records, None
            return watches, (), {}, other.__follow__(0, None, ((), tables, records, None))

    def _translated(self) -> Translation:
        """A table that has changed is likely to change again, so its elements are constants only if they must be."""
        now = self._translate(True)
        if now.folded and now.folded != self._folded:
            try:
                return self._translate(False)
            except BuildError:
                return now
        return now


def _loops(entry: Entry) -> object:
    return entry.layout and [overload.signature for overload in entry.overloads]
