"""The planner's first level. It decides, and the passes after it carry its decisions out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import descend, each
from kernelbuild.core.ir import Body, For, Function, Stmt, While
from kernelbuild.core.passes.schedule.block_products import BlockProducts
from kernelbuild.core.passes.schedule.skew_recurrences import SkewRecurrences
from kernelbuild.core.passes.schedule.thread_loops import ThreadLoops
from kernelbuild.core.passes.schedule.tile_time import TileTime
from kernelbuild.core.schedule.planner import with_action
from kernelbuild.core.schedule.threads import may_use_threads
from kernelbuild.core.transform import BodyPass, Unit

FOR_ALL_SETS = (BlockProducts(), TileTime(), SkewRecurrences())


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
        loop = with_action(nest, FOR_ALL_SETS[:1] if nest.facts.general else FOR_ALL_SETS, unit)
        if threads is None:
            return replace(loop, hints=replace(loop.hints, threads="none")) if loop.hints.threads else loop
        if loop.hints.size(TileTime.verb) is not None:
            # Its bands are always independent.
            return replace(loop, hints=replace(loop.hints, threads=loop.hints.threads or "static"))
        if loop.hints.size(SkewRecurrences.verb) is not None:
            return loop
        return threads.planned(nest.with_loop(loop), depth, unit)
