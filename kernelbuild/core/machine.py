"""What every heuristic asks of the processor: its caches, cores and vectors, and what a launch costs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from kernelbuild.core.ir import Const, Expr, Op, op
from kernelbuild.core.ir.ops import FIGURES, ON_HOST
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.target import Capabilities, InstructionSet


@dataclass(frozen=True)
class Machine:
    """A figure that is an expression is read when the module is imported, and the host program hands it to kernels.

    Such a figure may decide when an operation is done, but never the order of a sum: the bits of a result must be the
    same on every machine that has the instruction set.
    """

    capabilities: Capabilities
    instruction_set: InstructionSet

    line_bytes: ClassVar[int] = 64
    widest_tile_bytes: ClassVar[int] = 256
    """The width of a register tile divides this on every instruction set."""
    launch_cycles: ClassVar[int] = 20_000
    """What it costs to wake threads and wait for them, and so the least work that is worth a part of its own."""
    most_parts: ClassVar[int] = 768
    """The most parts of a loop whose split must not depend on the cores. The usual counts of cores all divide it."""

    @property
    def level2_bytes(self) -> Expr:
        """The largest cache that a core has to itself."""
        return _measured("level2_bytes", self.capabilities.level2_bytes, 128 << 10, 2 << 20)

    @property
    def last_level_bytes(self) -> Expr:
        """The cache that the cores share. A process on a large server cannot count on all of it."""
        return _measured("last_level_bytes", 32 << 20, 4 << 20, 32 << 20)

    @property
    def cores(self) -> Expr:
        return _measured("cores", 4, 1, 1024)

    @property
    def vector_bits(self) -> int:
        return self.instruction_set.vector_bits

    @property
    def registers(self) -> int:
        return self.instruction_set.registers

    @property
    def is_narrow(self) -> bool:
        """Whether its cores make up for short vectors by working on many at once, as Arm's do."""
        return self.vector_bits <= 128 and self.registers >= 32

    def lanes(self, values: Iterable[Expr]) -> int:
        """How many of each of these fit in a vector."""
        return self.vector_bits // max((value.dtype.bits for value in values), default=8)


def _measured(figure: str, assumed: int, least: int, most: int) -> Expr:
    return op("max", op("min", op("machine", Const(FIGURES.index(figure)), assumed), most), least)


def asks_machine(value: Expr) -> bool:
    return any(isinstance(node, Op) and node.name in ON_HOST for node in nodes(value))


def assumed(node: Expr) -> Expr:
    """For a figure of the machine, its usual value. A routine that runs in a kernel makes do with that."""
    return node.args[1] if isinstance(node, Op) and node.name in ON_HOST else node
