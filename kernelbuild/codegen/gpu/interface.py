"""What a kernel asks of its launch. The host program and the kernel's printer both go by this."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.codegen.c.messages import failure_text
from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import Buffer, Kernel, Symbol
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import expressions, free_symbols, nodes, statements


@dataclass(frozen=True)
class Interface:
    """After its own parameters a kernel takes its first group along each axis, or nothing if it is strided. If it can
    fail, it then takes the status buffer."""

    parameters: dict[Symbol, str]
    """Those that are used, each with a letter: read, written, image, or the bytes of a scalar."""
    failures: tuple[str, ...]
    """The failure texts. A kernel reports one by its index."""
    strided: bool
    together: bool
    """Whether the threads of a group wait for each other."""
    exact: bool
    """Whether threads keep registers from one loop to the next, so that a group cannot be made smaller."""
    divisible: bool
    """Whether one thread alone would run the iterations in their order."""
    doubles: bool

    @classmethod
    def of(cls, kernel: Kernel) -> Interface:
        everything, used, memory = list(statements(kernel.body)), free_symbols(kernel.body), Memory(kernel.body)
        written = {source for buffer in effects(*kernel.body).writes for source in memory.sources(buffer)}
        intrinsics = [stmt for stmt in everything if isinstance(stmt, ir.Intrinsic)]
        images = {stmt.operands[0] for stmt in intrinsics if stmt.name == "image"}

        def letter(parameter: Symbol) -> str:
            if not isinstance(parameter, Buffer):
                return str(parameter.dtype.itemsize)
            if parameter in written:
                return "w"
            return "i" if parameter in images else "r"

        checks = [failure_text(stmt.exception, stmt.message) for stmt in everything if isinstance(stmt, ir.Check)]
        kinds = [stmt.kind for stmt in everything if isinstance(stmt, ir.For) and is_grid(stmt)]
        exact = any(isinstance(stmt, ir.Allocate) and stmt.space in ("registers", "fragments") for stmt in everything)
        together = exact or any(stmt.name == "barrier" for stmt in intrinsics)
        threads = [stmt for stmt in everything if isinstance(stmt, ir.For) and stmt.kind.startswith("threads")]
        values = nodes(*expressions(kernel.body), *(value for _, shown in checks for value in shown))
        return cls(
            {parameter: letter(parameter) for parameter in kernel.parameters if parameter in used},
            tuple(dict.fromkeys(text for text, _ in checks)),
            kinds[0].startswith("strided"),
            together,
            exact,
            kinds == ["strided_x"] and len(threads) == 1 and not together,
            any(value.dtype is ir.F64 for value in values),
        )
