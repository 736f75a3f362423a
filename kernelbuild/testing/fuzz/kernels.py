"""A generated kernel: its source, and what its inputs must be like."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbuild.core.options import MathMode

WEAK = {"int": int, "float": float, "complex": complex}
"""The types of Python's scalars. Any other type is the name of a dtype."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    axes: tuple[str, ...] = ()
    """Each is the name of an extent, or a constant one."""
    indexes: str | None = None
    """The extent that its elements are indices into."""
    contiguous: bool = False

    def spelling(self) -> str:
        axes = [axis if axis.isdigit() else ":" for axis in self.axes]
        if self.contiguous and axes[-1:] == [":"]:
            axes[-1] = "::1"
        return f"{self.type}[{', '.join(axes)}]" if axes else self.type


@dataclass(frozen=True)
class Work:
    """A statement that Python runs once for each point of `loops`, on arrays with the extents `axes`."""

    loops: tuple[str, ...]
    axes: tuple[str, ...]


@dataclass(frozen=True)
class Kernel:
    seed: int
    parameters: tuple[Parameter, ...]
    body: str
    math: MathMode
    work: frozenset[Work] = frozenset()
    checks: bool = True
    schedule: tuple[str, ...] = ()
    caps: tuple[tuple[str, int], ...] = ()
    """Those of `core.caps` that are lowered while it is compiled."""

    @property
    def options(self) -> dict[str, Any]:
        """As keywords of `kernelbuild.compile`."""
        unusual = ({} if self.checks else {"checks": False}) | ({"schedule": self.schedule} if self.schedule else {})
        return {"math": self.math} | unusual

    @property
    def name(self) -> str:
        return f"kernel{self.seed}"

    @property
    def signature(self) -> str:
        return ", ".join(parameter.spelling() for parameter in self.parameters)

    @property
    def source(self) -> str:
        head = f"def {self.name}({', '.join(parameter.name for parameter in self.parameters)}):\n"
        return head + "".join(f"    {line}\n" for line in self.body.splitlines())

    def function(self) -> Callable[..., Any]:
        """The live function, with its source where the frontend looks for it."""
        file, source = f"<{self.name}>", self.source
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        variables: dict[str, Any] = {"np": np, "__name__": "fuzzed"}
        exec(compile(source, file, "exec"), variables)
        function: Callable[..., Any] = variables[self.name]
        return function


def kind_of(name: str) -> str:
    """`b`, `i`, `f` or `c`."""
    return np.dtype(name).kind.replace("u", "i")
