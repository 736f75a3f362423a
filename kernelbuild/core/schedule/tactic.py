"""What the planner and a schedule need of an action that a later pass carries out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import Body, For, Stmt
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class Tactic(BodyPass):
    """An action, its check and its heuristic. As a pass, it carries out the action on the loops whose plan has it."""

    tunable = True

    verb: ClassVar[str]
    participle: ClassVar[str]
    """What `explain` says that a loop is not, where the action is rejected."""
    takes_inner_loops: ClassVar[bool] = True
    """Whether it settles the loops inside the one that it is planned for."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        """Why the action is not legal."""
        raise NotImplementedError

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        """The size to do it with; or the reason not to; or None for a nest that is not of the kind that it serves."""
        raise NotImplementedError

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        raise NotImplementedError

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not self.is_planned(stmt):
                return (stmt,)
            if not isinstance(stmt, For) or (size := stmt.hints.size(self.verb)) is None:
                return None
            nest = unit.nest(replace(stmt, hints=stmt.hints.planning(self.verb, None)), facts)
            # Another action of a schedule, or a plugin's pass, may have changed the nest since it was planned.
            if reason := self.why_not(nest, unit):
                unit.remark(stmt.at, f"not {self.participle}: {reason}", applied=False)
                return rewrite_outermost((nest.loop,), facts, visit)
            return rewrite_outermost(self.perform(nest, size, unit), facts, visit)

        return rewrite_outermost(body, unit.facts, visit)

    def is_planned(self, stmt: Stmt) -> bool:
        return any(isinstance(one, For) and one.hints.size(self.verb) is not None for one in statements([stmt]))
