"""The sizes of a program's launches, as expressions of its inputs."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core import ir
from kernelbuild.core.ir import Expr
from kernelbuild.core.ir.walk import statements, substitute
from kernelbuild.core.program import Program
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True)
class LaunchSize:
    kernel: str
    general: bool
    """Whether it belongs to a general body, which runs only where a guard fails."""
    grid: tuple[Expr, ...]
    block: tuple[Expr, ...]
    """Along x, y and z. The runtime still fits both to the limits of the device."""


def launch_sizes(program: Program) -> list[LaunchSize]:
    """In the order of the host program. A size may also mention a loop's variable, or a value that the host loads."""
    general = {kernel.name for kernels in program.kernels.values() for kernel in kernels if kernel.general}
    values: dict[Expr, Expr] = {}
    found = []
    for stmt in statements(program.host.body):
        if isinstance(stmt, ir.Let) and stmt.var.stable and stmt.value.stable:
            values[stmt.var] = substitute(stmt.value, values)
        elif isinstance(stmt, ir.Launch):
            grid, block = (tuple(simplify(substitute(x, values)) for x in sizes) for sizes in (stmt.grid, stmt.block))
            found.append(LaunchSize(stmt.kernel, stmt.kernel in general, grid, block))
    return found
