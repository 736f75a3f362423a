"""What the pipeline makes of one function with one signature, for one target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Buffer, Function, Kernel, Routine
from kernelbuild.core.ir.origins import MARK


@dataclass(frozen=True)
class Remark:
    """What a pass did to a source line, or why it declined."""

    source: str
    text: str
    at: Position | None
    applied: bool
    notice: bool = False
    """Whether a build prints it too: the author asked for something that was not done."""


@dataclass(frozen=True)
class Loop:
    """A loop that a schedule can name."""

    name: str
    outer: str | None
    innermost: bool
    at: Position | None
    constructs: tuple[str, ...]
    """Its names after the source, which outlast changes to other loops."""

    @property
    def construct(self) -> str:
        """The one that no other loop has."""
        return self.constructs[0]

    def answers_to(self, subject: str) -> bool:
        names = self.constructs if subject.startswith(MARK) else (self.name,)
        return any(fnmatchcase(name, subject) for name in names)


@dataclass(frozen=True)
class Program:
    host: Function
    """The host program, in linear form. Its `Launch` statements name the kernels."""

    kernels: Mapping[str, tuple[Kernel, ...]]
    """Kernels in linear form, by instruction set. General kernels are listed under the first set alone."""

    remarks: tuple[Remark, ...] = ()

    convertible: tuple[Buffer, ...] = ()
    """The array inputs for which a call may pass something else, to be converted."""

    loops: tuple[Loop, ...] = ()

    debug: bool = False

    unwritten: tuple[Buffer, ...] = ()
    """The array inputs that it only reads."""

    routines: Mapping[str, tuple[Routine, ...]] = field(default_factory=dict)
    """Those that the kernels call, by instruction set. The host program has its own."""

    library: Mapping[str, Mapping[str, Function]] = field(default_factory=dict)
    """By instruction set and by name, the units that hold the kernels and routines which have no body above."""
