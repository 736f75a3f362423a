"""The planner's second level. It decides, and the passes after it carry its decisions out."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, rewrite_outermost
from kernelbuild.core.ir import Body, For, Kernel, Stmt
from kernelbuild.core.passes.tile.defer_results import DeferResults
from kernelbuild.core.passes.tile.interleave_searches import InterleaveSearches
from kernelbuild.core.passes.tile.jam_rows import JamRows
from kernelbuild.core.passes.tile.join_rows import JoinRows
from kernelbuild.core.passes.tile.skip_quiet_strips import SkipQuietStrips
from kernelbuild.core.passes.tile.stage_operands import StageOperands
from kernelbuild.core.passes.tile.tile_contractions import TileContractions
from kernelbuild.core.passes.tile.tile_transposes import TileTransposes
from kernelbuild.core.schedule.planner import with_action
from kernelbuild.core.transform import BodyPass, Unit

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
            loop = with_action(unit.nest(stmt, facts), tactics, unit)
            if any(one.takes_inner_loops and loop.hints.size(one.verb) is not None for one in tactics):
                return (loop,)
            return (descend(loop, facts, lambda inner, held: rewrite_outermost(inner, held, visit)),)

        return rewrite_outermost(body, unit.facts, visit)
