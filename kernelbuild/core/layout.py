"""The layout of a generalised ufunc, such as `(n),()->(n)`: the core axes of each operand."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kernelbuild.core.errors import BuildError

Core = tuple[str, ...]
"""A name, or an extent in digits, for each core axis."""

MAX_OPERANDS = 32

_AXIS = r"(?:[A-Za-z_]\w*|[1-9][0-9]{0,14})"
_OPERAND = rf"\((?:{_AXIS}(?:,{_AXIS})*)?\)"
_SIDE = rf"{_OPERAND}(?:,{_OPERAND})*"


@dataclass(frozen=True)
class Layout:
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]

    @classmethod
    def parse(cls, text: str) -> Layout:
        found = re.fullmatch(f"({_SIDE})->({_SIDE})", re.sub(r"\s*([(),]|->)\s*", r"\1", text), re.ASCII)
        if not found:
            advice = "give the core axes of each input and output, as in `(n),()->(n)`, or `(),()->()` for scalars"
            raise BuildError(f"cannot read the layout `{text}`", help=advice)
        inputs, outputs = (
            tuple(tuple(re.findall(r"\w+", core)) for core in re.findall(_OPERAND, side)) for side in found.groups()
        )
        if len(inputs) + len(outputs) > MAX_OPERANDS:
            raise BuildError(f"a layout has at most {MAX_OPERANDS} operands")
        return cls(inputs, outputs)

    @property
    def operands(self) -> tuple[Core, ...]:
        return (*self.inputs, *self.outputs)

    def __str__(self) -> str:
        return "->".join(",".join(f"({','.join(core)})" for core in side) for side in (self.inputs, self.outputs))
