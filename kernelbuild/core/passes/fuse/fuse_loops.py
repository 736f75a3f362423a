"""Merges loops that run over the same range and share data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice

from kernelbuild.core.analysis.accumulators import buffer_accumulator, cell_accumulators
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import Access, Iterations, accesses, clashes, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import hides_error
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.reordering import commute, share_cells
from kernelbuild.core.analysis.scopes import after, rewrite_each_block
from kernelbuild.core.ir import Body, Buffer, For, Stmt
from kernelbuild.core.ir.walk import rewrite_expressions, substituter
from kernelbuild.core.transform import BodyPass, Unit

Merged = tuple[list[Stmt], For, list[Stmt]]


@dataclass(frozen=True)
class FuseLoops(BodyPass):
    """Run two loops as one, where each iteration of the second needs only the same iteration of the first.

    for i in range(0, n): m[i] = ...            for i in range(0, n):
    for j in range(0, n): b[j] = m[j] ...  =>       m[i] = ...
                                                    b[i] = m[i] ...
    """

    tunable = True

    lookback: int = 6
    """How many loops back to look for a partner."""
    budget: int = 1200
    """The most code that a fused loop may hold."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return rewrite_each_block(body, unit.facts, lambda block, facts: self.block(block, facts, unit))

    def block(self, body: Body, facts: Facts, unit: Unit) -> Body:
        if facts.general:
            return body
        result: list[Stmt] = []
        started = False
        for stmt in body:
            if isinstance(stmt, For):
                result = self.extended(result, stmt, facts, unit)
            else:
                result.append(stmt)
            started |= isinstance(stmt, For)
            if not started:
                facts = after(stmt, facts)
        return tuple(result)

    def extended(self, earlier: list[Stmt], loop: For, facts: Facts, unit: Unit) -> list[Stmt]:
        """The statements and one more loop. Once fused, it may share data with yet earlier ones."""
        loops = (at for at in reversed(range(len(earlier))) if isinstance(earlier[at], For))
        for at in islice(loops, self.lookback):
            if merged := self.merge(earlier[at:], loop, facts, unit):
                above, fused, below = merged
                return [*self.extended([*earlier[:at], *above], fused, facts, unit), *below]
        return [*earlier, loop]

    def merge(self, earlier: list[Stmt], second: Stmt, facts: Facts, unit: Unit) -> Merged | None:
        """The statements from the first loop to the second, reordered round the fused loop."""
        first, *between = earlier
        assert isinstance(first, For) and isinstance(second, For)
        one, two, both = effects(first), effects(second), effects(first, second)
        if not self.spans(first, second) or both.exits or both.host_only:
            return None
        if (one.reads | one.writes).isdisjoint(two.reads | two.writes) or size([first, second]) > self.budget:
            return None
        if hides_error(first, second):
            return None
        above: list[Stmt] = []
        below: list[Stmt] = []
        for stmt in between:
            free = all(commute(other, stmt, facts, unit.memory) for other in (first, *below))
            (above if free else below).append(stmt)
        if not all(commute(stmt, second, facts, unit.memory) for stmt in below) or share_cells(first, second):
            return None
        if (accepted := self.joined(first, second, facts, unit)) is None:
            return None
        unit.names.absorb(accepted.var, first.var)
        line = first.at.line if first.at and second.at and first.at.line != second.at.line else None
        unit.remark(second.at, f"fused with line {line}" if line else "fused")
        return above, accepted, below

    def spans(self, first: For, second: For) -> bool:
        return (first.start, first.stop) == (second.start, second.stop)

    def joined(self, first: For, second: For, facts: Facts, unit: Unit) -> For | None:
        """One loop for two that stand side by side, if that is legal and gains."""
        # The later loop is more often the author's own, whose name a schedule will use.
        head = rewrite_expressions(first.body, substituter({first.var: second.var}))
        kind = first.kind if first.kind == second.kind else "serial"
        fused = replace(second, body=head + second.body, kind=kind)
        iterations = Iterations(fused, facts, unit.memory)
        # Two scatters into one array may take turns, where the order of what they add is free.
        written = effects(first).writes & effects(second).writes
        sums = {x for x in written if _is_scatter(fused, x) and buffer_accumulator(fused, x, unit.math)}
        own, others = accesses(head), accesses(second.body)

        def conflict(a: Access, b: Access) -> bool:
            both_add = a.buffer is b.buffer and a.buffer in sums
            return not both_add and (iterations.conflict(a, b) or iterations.conflict(b, a))

        if any(clashes(own, others, conflict)):
            return None
        if unit.nest(first, facts).product or unit.nest(second, facts).product:
            return None
        if (shareable := _shareable(first, facts, unit)) != _shareable(second, facts, unit):
            return None
        if shareable and first.kind != second.kind and not _shareable(fused, facts, unit):
            # One loop is known to be independent, which no analysis would find again.
            if not all(unit.nest(loop, facts).is_independent for loop in (first, second)):
                return None
            fused = replace(fused, kind="independent")
        return fused


def _is_scatter(loop: For, buffer: Buffer) -> bool:
    """Whether an innermost loop writes only where what it reads tells it to."""
    reads = local_symbols(loop.body)
    places = (use.indices for use in accesses(loop.body) if use.buffer is buffer)
    return not effects(*loop.body).loops and all(any(reads & index.free for index in place) for place in places)


def _shareable(loop: For, facts: Facts, unit: Unit) -> bool:
    """Whether a loop's iterations can run side by side. Fusing it with one whose cannot would lose that."""
    if cell_accumulators(loop, unit.math) is None:
        return False
    carried = () if loop.kind != "serial" else Iterations(loop, facts, unit.memory).carried()
    nested = effects(*loop.body).loops
    return all(nested and a.buffer is b.buffer and buffer_accumulator(loop, a.buffer, unit.math) for a, b in carried)
