"""Fresh names, which depend on nothing but the order in which they are asked for."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable
from functools import lru_cache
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

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*taken, "inf", "nan"}
        self._counts: dict[str, int] = {}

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
        return type(symbol)(self.fresh(symbol.name), symbol.dtype, symbol.role)
