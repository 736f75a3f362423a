"""The units of IR: a function with its inputs, tables and routines, and the kernels that are split from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from kernelbuild.core.ir.expressions import Buffer, Expr, Symbol, Var
from kernelbuild.core.ir.origins import Origins
from kernelbuild.core.ir.statements import Body


@dataclass(frozen=True)
class ArrayInput:
    """An array argument. Each extent and stride is a variable that it defines, or a constant that the signature fixes.

    Strides count the buffer's elements. A complex array is a real buffer with a last axis of extent 2 and stride 1. The
    stride of an axis of extent 0 or 1 is what it would be in a C-ordered array.
    """

    buffer: Buffer
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    writable: Var


@dataclass(frozen=True)
class Table:
    """A constant, C-ordered array, which is never written."""

    buffer: Buffer
    shape: tuple[int, ...]
    data: bytes


Place = Literal["any", "host", "kernel"]


@dataclass(frozen=True)
class Routine:
    """What a `Call` runs. Its results are cells, which start at 0 or point nowhere.

    A buffer among its parameters is reached only through a `View`, which the body makes at its start.
    """

    name: str
    parameters: tuple[Symbol, ...]
    results: tuple[Symbol, ...]
    body: Body
    may_recurse: bool = True
    place: Place = "any"
    """A `host` routine is part of the host program, and may launch kernels. A `kernel` routine does only what a kernel
    can. Passes treat a routine of `any` place as they do a function, until the kernels are split from that."""
    shared: bool = False
    """Whether it is one of the library's, which is the same for all callers. It calls no other, and its buffers do not
    overlap."""
    external: bool = False
    """Whether other units may call it by its name. If it then has no body, it lies in one of them."""

    @property
    def is_elsewhere(self) -> bool:
        return self.external and not self.body


@dataclass(frozen=True)
class Kernel:
    """A loop nest that a `Launch` runs, given its parameters and a range."""

    name: str
    parameters: tuple[Symbol, ...]
    begin: Var
    end: Var
    body: Body
    exclusive: tuple[Buffer, ...] = ()
    """Parameters whose memory, where the kernel writes it at all, is reached through no other parameter."""
    general: bool = False
    """Whether it belongs to a general body, which is compiled once, for the baseline."""
    layouts: tuple[Layout, ...] = ()
    """The layouts of the buffers among the parameters, until accesses are flattened."""


@dataclass(frozen=True)
class Layout:
    buffer: Buffer
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]


@dataclass(frozen=True)
class Function:
    """One source function with one signature.

    `inputs` follow the signature with tuples flattened. A constant has no input, a complex scalar has two, and a
    run-time string has an `int`. A Python number may be followed by the code of its type.
    """

    name: str
    inputs: tuple[Var | ArrayInput, ...]
    body: Body
    tables: tuple[Table, ...] = ()
    routines: tuple[Routine, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    strings: tuple[str, ...] = ()
    """A run-time string is its index here. The k-th string input, if it is none of these, is -1 - k, for the least k
    that has its text."""
    returns: str = "None"
    """The result's type as a stub spells it, with `numpy`, `numpy.typing` and `typing` imported."""
    origins: Origins = field(default_factory=Origins, compare=False, repr=False)
