"""Whether the iterations of a loop can run in any order, and what they then accumulate."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernelbuild.core.analysis.accumulators import buffer_accumulator, carried_cells, cell_accumulator
from kernelbuild.core.analysis.dependence import Iterations
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.owners import rebinds_only_its_own
from kernelbuild.core.ir import Buffer, For, Var
from kernelbuild.core.ir.names import stem


@dataclass
class Sharing:
    """What a loop accumulates into, with the operation for each."""

    cells: dict[Var, str] = field(default_factory=dict)
    buffers: dict[Buffer, str] = field(default_factory=dict)


def sharing(loop: For, facts: Facts, memory: Memory, restarts: bool = False, rebinds: bool = False) -> Sharing | str:
    """How a loop's iterations can run in any order, or the reason that they cannot.

    Only `ThreadLoops.split` can deal with the totals that `restarts` admits. With `rebinds`, an iteration may rebind
    arrays of its own.
    """
    done, found = effects(loop), Sharing()
    if done.host_only and not (rebinds and rebinds_only_its_own(loop)):
        return "it prints, or rebinds or keeps an array"
    if done.exits:
        return "it may end early"
    for cell in carried_cells(loop):
        if not isinstance(cell, Var) or (name := cell_accumulator(loop, cell, facts.math, restarts)) is None:
            return f"each iteration needs the previous one's `{stem(cell.name)}`"
        found.cells[cell] = name
    updated = {x: name for x in done.writes if (name := buffer_accumulator(loop, x, facts.math, restarts))}
    for a, b in Iterations(loop, facts, memory).carried(None if loop.kind == "serial" else updated):
        if a.buffer is b.buffer and a.buffer in updated:
            found.buffers[a.buffer] = updated[a.buffer]
        elif loop.kind == "serial":
            written = stem((a if a.writes else b).buffer.name)
            return f"one iteration may touch an element of `{written}` that another writes"
    return found
