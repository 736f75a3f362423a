"""The planner. It decides, and writes its decisions on the loops as hints; the passes after it carry them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import descend, each, rewrite_outermost
from kernelbuild.core.ir import Body, For, Function, Kernel, Stmt, While
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.schedule.blocks import BlockProducts
from kernelbuild.core.schedule.deferring import DeferResults
from kernelbuild.core.schedule.jam import JamRows
from kernelbuild.core.schedule.lockstep import InterleaveSearches
from kernelbuild.core.schedule.orders import TileTransposes
from kernelbuild.core.schedule.quiet import SkipQuietStrips
from kernelbuild.core.schedule.rows import JoinRows
from kernelbuild.core.schedule.staging import StageOperands
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.threads import ThreadLoops, may_use_threads
from kernelbuild.core.schedule.tiles import TileContractions
from kernelbuild.core.schedule.time_tiles import TileTime
from kernelbuild.core.schedule.wavefronts import SkewRecurrences

FOR_ALL_SETS = (BlockProducts(), TileTime(), SkewRecurrences())
FOR_EACH_SET = (
    TileContractions(),
    TileTransposes(),
    JoinRows(),
    JamRows(),
    InterleaveSearches(),
    SkipQuietStrips(),
    StageOperands(),
    DeferResults(),
)


def _with_action(nest: LoopNest, tactics: Sequence[Tactic], unit: Unit) -> For:
    """The loop with the first action that is advised, unless a schedule has given it one."""
    loop = nest.loop
    if any(loop.hints.size(tactic.verb) is not None for tactic in tactics):
        return loop
    for tactic in filter(None, map(unit.context.chosen, tactics)):
        advice = tactic.advise(nest, unit)
        if isinstance(advice, int):
            return replace(loop, hints=loop.hints.planning(tactic.verb, advice))
        if advice and not nest.facts.general:
            unit.remark(loop.at, f"not {tactic.participle}: {advice}", applied=False)
    return loop


@dataclass(frozen=True)
class PlanLoops(BodyPass):
    """Plan what holds for every instruction set: first blocks for the caches, and then the threads that share them.

    for t in range(0, steps):       =>      for t in range(0, steps, threads='static', actions=(('time-tile', 12),)):
    """

    owners = (Function,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        threads = unit.context.chosen(ThreadLoops()) if may_use_threads(unit) else None
        return self.block(body, unit.facts, threads, 0, unit)

    def block(self, body: Body, facts: Facts, threads: ThreadLoops | None, depth: int, unit: Unit) -> Body:
        """There are no `threads` to give within a loop that has them. `depth` counts the loops around."""
        result = list[Stmt]()
        for stmt, held in each(body, facts):
            if not effects(stmt).loops:
                result.append(stmt)
                continue
            planned = self.loop(unit.nest(stmt, held), threads, depth, unit) if isinstance(stmt, For) else stmt
            taken = isinstance(planned, For) and planned.hints.threads in ("static", "dynamic")
            inside = partial(self.block, threads=None if taken else threads, unit=unit)
            result.append(descend(planned, held, partial(inside, depth=depth + isinstance(stmt, For | While))))
        return tuple(result)

    def loop(self, nest: LoopNest, threads: ThreadLoops | None, depth: int, unit: Unit) -> For:
        loop = _with_action(nest, FOR_ALL_SETS[:1] if nest.facts.general else FOR_ALL_SETS, unit)
        if threads is None:
            return replace(loop, hints=replace(loop.hints, threads="none")) if loop.hints.threads else loop
        if loop.hints.size(TileTime.verb) is not None:
            # Its bands are always independent.
            return replace(loop, hints=replace(loop.hints, threads=loop.hints.threads or "static"))
        if loop.hints.size(SkewRecurrences.verb) is not None:
            return loop
        return threads.planned(nest.with_loop(loop), depth, unit)


@dataclass(frozen=True)
class PlanKernels(BodyPass):
    """Plan for one instruction set what vectors are to work on: register tiles, long rows, or parts of scalar loops.

    for i in independent(begin, end):   =>      for i in independent(begin, end, actions=(('register-tile', 6),)):
    """

    owners = (Kernel,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general or not effects(stmt).loops:
                return (stmt,)
            if not isinstance(stmt, For):
                return None
            tactics = [one for one in FOR_EACH_SET if not (one.for_long_loops and stmt.hints.short)]
            loop = _with_action(unit.nest(stmt, facts), tactics, unit)
            if any(one.takes_inner_loops and loop.hints.size(one.verb) is not None for one in tactics):
                return (loop,)
            return (descend(loop, facts, lambda inner, held: rewrite_outermost(inner, held, visit)),)

        return rewrite_outermost(body, unit.facts, visit)
