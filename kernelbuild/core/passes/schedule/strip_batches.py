"""Runs a chain of passes over a batch, or a loop of them, on one strip of the batch at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import after, descend
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import (
    F64,
    INT,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Expr,
    For,
    Function,
    If,
    Load,
    Stmt,
    cast,
    op,
)
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import (
    clone,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substituter,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.passes.schedule.fuse_scans import FuseScans
from kernelbuild.core.passes.schedule.runs import Run, Shape, longest_run
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.threads import may_use_threads
from kernelbuild.core.transform import BodyPass, Unit

_PAGE = 1024
"""Narrower strips of a tall array than this would defeat the processor's prefetching."""


@dataclass(frozen=True)
class StripBatches(BodyPass):
    """Take each strip of an axis through all the statements, where no element of it ever needs another.

    t = allocate(f64, [m, n])                           for strip in independent(0, strips):
    for step in range(0, steps):                            t = allocate(f64, [m, width])
        for k in range(0, m):                   =>          for step in range(0, steps):
            for i in range(0, n): t[k, i] = ...                 for k in range(0, m):
        for i in range(0, n): ... t[0, i] ...                       for i in the strip: ...

    The temporaries then stay in the cache, and threads are started once. A batch that is too small to share out, or
    whose single items overflow the cache, runs as it was.
    """

    owners = (Function,)
    tunable = cpu_only = True

    least: int = 16
    """The shortest axis that is cut in strips."""
    kilobytes: int = 4096
    """The most memory that the narrowest strip may touch."""
    budget: int = 1500
    """The most code that may be copied."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def block(stmts: Body, facts: Facts) -> Body:
            if facts.general or not effects(*stmts).loops:
                return stmts
            result, rest = list[Stmt](), stmts
            while rest:
                run = self.best(rest, (*result,), private, facts, unit)
                if run is None:
                    result.append(descend(rest[0], facts, block))
                    facts, rest = after(rest[0], facts), rest[1:]
                    continue
                result = [stmt for stmt in result if not run.owns(stmt)]
                result += [*(stmt for stmt in run.above if not run.owns(stmt)), self.stripped(run, unit)]
                rest = rest[run.count :]
            return tuple(result)

        return block(body, unit.facts)

    def best(self, body: Body, earlier: Body, private: dict[Buffer, Shape], facts: Facts, unit: Unit) -> Run | None:
        """The longest run from the first statement that gains, and of those the one along the outermost axis."""
        local = local_symbols(body[:1])
        loops = (stmt for stmt in statements(body[:1]) if isinstance(stmt, For) and stmt.start is ZERO)
        lengths = dict.fromkeys(loop.stop for loop in loops if local.isdisjoint(loop.stop.free))
        runs = (
            run
            for length in lengths
            if facts.interval(length)[1] >= self.least
            for run in longest_run(length, body, earlier, private, self.budget, facts, unit)
            if run.gains
        )
        return max(runs, key=lambda run: (len(run.batch.body), not run.is_across), default=None)

    def stripped(self, run: Run, unit: Unit) -> Stmt:
        batch, at = run.batch, run.batch.members[-1].nest.at
        strip, width = unit.names.var("strip"), _width(run, unit.machine)
        first, loops = strip * width, {member.nest.var for member in batch.members}

        def narrowed(stmt: Stmt) -> Body:
            if isinstance(stmt, For) and stmt.var in loops:
                hints = Hints(vectors=2) if run.turned & effects(stmt).writes else stmt.hints
                body = rewrite_expressions(stmt.body, substituter({stmt.var: first + stmt.var}))
                stop = op("min", batch.length - first, width)
                return (replace(stmt, stop=stop, body=body, kind="independent", hints=hints),)
            if isinstance(stmt, Allocate) and stmt.buffer in run.shrunk:
                return (replace(stmt, shape=run.with_axis(stmt.buffer, stmt.shape, width)),)
            return (stmt,)

        def place(buffer: Buffer, indices: Shape) -> Load:
            return Load(buffer, run.with_axis(buffer, indices, simplify(indices[run.shrunk[buffer]] - first)))

        steps = redirect(rewrite_statements((*run.allocations, *batch.body), narrowed), run.shrunk, place)
        hints = Hints(threads="dynamic" if may_use_threads(unit) else None)
        if run.is_across and (scans := unit.context.chosen(FuseScans())):
            hints = hints.planning(scans.name, 1)
        count = (batch.length + width - 1) // width
        strips = For(strip, ZERO, count, clone(steps, unit.names), "independent", hints=hints, at=at)
        for member in batch.members:
            unit.remark(member.nest.at, "runs a strip at a time, with the loops before and after it")
        return If(simplify(self.pays(run)), (strips,), (*run.allocations, *batch.body), at=at)

    def pays(self, run: Run) -> Expr:
        """This asks nothing of the machine, as the two forms may add in different orders."""
        batch, narrowest = run.batch, run.item_bytes * run.grain
        # The other form would have no threads for a running total, however many cores there are.
        enough = batch.length >= run.grain * (2 if run.is_across and run.has_scan else self.least)
        enough &= True if run.is_across else narrowest <= self.kilobytes << 10
        # Each strip does again what lies around the members.
        strips = cast(batch.length, F64) * run.item_bytes / op("max", narrowest, 64 << 10)
        return enough & (work(batch.frame) * strips * 4 <= work(batch.body)) if effects(*batch.frame).writes else enough


def _width(run: Run, machine: Machine) -> Expr:
    """As wide as fits the cache, and then so much less that each core gets as many strips."""
    grains, cores = (run.batch.length + (run.grain - 1)) // run.grain, machine.cores
    fitting = cast(op("min", cast(machine.level2_bytes, F64) / (run.item_bytes * (2 * run.grain)), 1 << 20), INT)
    most = op("min", op("max", fitting, _PAGE // run.grain if run.is_across else 1), 1 << 20)
    count = ((grains - 1) // (most * cores) + 1) * cores
    return op("max", op("min", (grains - 1) // count + 1, 1 << 20), 1) * run.grain
