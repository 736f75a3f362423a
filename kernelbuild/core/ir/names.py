"""Fresh names, which depend on nothing but the order in which they are asked for, and what each stands for."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import TypeVar

from kernelbuild.core.ir.dtypes import INT, DType
from kernelbuild.core.ir.expressions import Buffer, Role, Symbol, Var

S = TypeVar("S", bound=Symbol)


def stem(name: str) -> str:
    """A name without the number that made it fresh."""
    return re.sub(r"_\d+$", "", name)


@lru_cache(maxsize=4096)
def _identifier(hint: str) -> str:
    return re.sub(r"^[\d_]+|_\d+$", "", re.sub(r"\W", "", hint, flags=re.ASCII))[:32] or "t"


class Names:
    """Hands out ASCII identifiers that start with a letter, whatever the hints hold, and never one twice."""

    def __init__(self, taken: Iterable[str] = (), constructs: Mapping[str, str] = MappingProxyType({})) -> None:
        self._taken = {*taken, "inf", "nan"}
        self._counts: dict[str, int] = {}
        self._constructs: dict[str, tuple[str, ...]] = {
            name: (construct,) for name, construct in constructs.items() if name in self._taken
        }

    def fresh(self, hint: str) -> str:
        name = stem = _identifier(hint)
        while name in self._taken or keyword.iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def var(self, hint: str, dtype: DType = INT, role: Role = "value") -> Var:
        return Var(self.fresh(hint), dtype, role)

    def buffer(self, hint: str, dtype: DType, role: Role = "value") -> Buffer:
        return Buffer(self.fresh(hint), dtype, role)

    def like(self, symbol: S) -> S:
        """A copy of a loop's variable stands for the same constructs of the source."""
        made = type(symbol)(self.fresh(symbol.name), symbol.dtype, symbol.role)
        self.absorb(made, symbol)
        return made

    def constructs(self, symbol: Symbol) -> tuple[str, ...]:
        """The construct of the source that a loop's variable stands for, and then those that were fused into it."""
        return self._constructs.get(symbol.name, ())

    def absorb(self, kept: Symbol, gone: Symbol) -> None:
        """Note that the loop over one variable now does the work of the loop over another."""
        if added := self.constructs(gone):
            self._constructs[kept.name] = tuple(dict.fromkeys([*self.constructs(kept), *added]))

    def disown(self, symbol: Symbol) -> None:
        self._constructs.pop(symbol.name, None)
