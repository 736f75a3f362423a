"""The functions that an extension exports."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelbuild.core.frontend.source.portraits import Globals
from kernelbuild.core.frontend.source.reads import TableUse
from kernelbuild.core.layout import Layout
from kernelbuild.core.program import Program
from kernelbuild.core.signature import ArgumentType, ArrayType, ConstantType, Signature, TupleType
from kernelbuild.core.wording import tuple_text


@dataclass(frozen=True)
class Overload:
    signature: Signature
    program: Program
    globals: Globals = field(default_factory=Globals)

    @property
    def slots(self) -> list[TableUse]:
        """The global tables whose elements it reads, in the order in which a call is given them."""
        return [use for use in self.globals.tables if use.buffer or use.folded]


class Fixed(NamedTuple):
    """The parameters of a ufunc's function that keep their defaults, and for which NumPy would take an argument."""

    shadowed: str | None = None
    """The one in the position of the first output."""
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    name: str
    docstring: str | None
    parameters: inspect.Signature
    overloads: tuple[Overload, ...]
    layout: Layout | None = None
    """If it has one, it is the inner loop of a ufunc, which takes its place in the module."""
    fixed: Fixed = field(default_factory=Fixed)

    def by_specificity(self) -> list[int]:
        """The overloads' indices, with each before all that accept more than it does."""

        def demands(index: int) -> int:
            signature = self.overloads[index].signature
            return sum(map(_demands, signature)) + len(self.parameters.parameters) - len(signature)

        return sorted(range(len(self.overloads)), key=demands, reverse=True)


class Verbatim(str):
    """Shows in a signature as it is."""

    def __repr__(self) -> str:
        return str(self)


def _demands(argument: ArgumentType) -> int:
    if isinstance(argument, ArrayType):
        fixed = sum(axis.extent is not None for axis in argument.axes)
        return fixed + sum(axis.contiguous for axis in argument.axes)
    if isinstance(argument, TupleType):
        return sum(map(_demands, argument.items))
    return int(isinstance(argument, ConstantType))


def python_literal(value: object) -> str | None:
    """ASCII source text that needs no names, or None if the value has none."""
    if type(value) is float and not math.isfinite(value):
        if math.isnan(value):
            return "1e999-1e999"
        return "1e999" if value > 0 else "-1e999"
    if type(value) is tuple:
        items = [python_literal(item) for item in value]
        return None if None in items else tuple_text(items)
    if type(value) is complex:
        return ascii(value) if math.isfinite(abs(value)) else None
    return ascii(value) if value is None or type(value) in (bool, int, float, str, bytes) else None
