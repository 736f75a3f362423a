"""Makes scattered sums parallel: histograms, and their kin."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.passes.nests import KernelPass, may_overlap, tell
from kernelbuild.codegen.gpu.passes.orders import LiftParallelLoops, scatters
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.sharing import Sharing
from kernelbuild.core.ir import Body, Buffer, For, Let, Load, Stmt, Store
from kernelbuild.core.ir.walk import rewrite_blocks, rewrite_statements, substitute
from kernelbuild.core.passes.schedule.thread_loops import ThreadLoops
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class ScatterSums(KernelPass):
    """Add to elements that the data chooses with atomics, or else in private copies that are then added up.

    for i in range(0, n):                       for i in independent(0, n):
        h[bin[i]] = h[bin[i]] + w[i]    =>          atomic_add(h, bin[i], w[i])

    The order of atomic additions changes from run to run, so floats get them only under `fast`.
    """

    general = True

    copies: int = 4096
    """The most private copies."""

    def accumulating(self, loop: For, found: Sharing, facts: Facts, unit: Unit) -> Body | None:
        if not found.buffers or (effects(*loop.body).loops and not scatters(loop, found)):
            return None
        if not local_symbols(loop.body).isdisjoint(found.buffers):
            return None
        if all(self.has_atomics(buffer, name, unit) for buffer, name in found.buffers.items()):
            tell(unit, facts, loop, "adds with atomics")
            body = rewrite_blocks(loop.body, lambda block: self.atomics(block, found, facts, unit))
            return (replace(loop, body=body, kind="independent"),)
        if facts.general or may_overlap(loop, facts, unit):
            return None
        floats = any(buffer.dtype.is_float and name == "add" for buffer, name in found.buffers.items())
        advice = '; math = "fast" would allow atomics' if floats and unit.math != "fast" else ""
        unit.remark(loop.at, f"accumulates in private copies, which are combined in order{advice}")
        split = ThreadLoops(grain=64, copies=self.copies).split(loop, found, unit)
        # The copies are combined element by element, side by side.
        return rewrite_statements(split, lambda stmt: LiftParallelLoops().lift(stmt, facts, unit))

    def has_atomics(self, buffer: Buffer, name: str, unit: Unit) -> bool:
        exact = buffer.dtype.is_integer or unit.math == "fast"
        return name == "add" and buffer.dtype.bits >= 32 and exact

    def atomics(self, block: Body, found: Sharing, facts: Facts, unit: Unit) -> Body:
        """What is stored, with zero for the old value, is the term."""
        zeros: dict[ir.Expr, ir.Expr] = {}
        result: list[Stmt] = []
        for stmt in block:
            if isinstance(stmt, Let) and isinstance(stmt.value, Load) and stmt.value.buffer in found.buffers:
                zeros[stmt.var] = empty_total("add", stmt.var.dtype)
            elif isinstance(stmt, Store) and stmt.buffer in found.buffers:
                offset, term = unit.memory.offset(stmt.buffer, stmt.indices), substitute(stmt.value, zeros)
                operands = (stmt.buffer, facts.simplify(offset), facts.simplify(term))
                result.append(ir.Intrinsic("atomic_add", operands, at=stmt.at))
            else:
                result.append(stmt)
        return tuple(result)
