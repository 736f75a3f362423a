"""Chooses among tactics, and writes the choice on the loop as a hint, which a later pass carries out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import For
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.transform import Unit


def with_action(nest: LoopNest, tactics: Sequence[Tactic], unit: Unit) -> For:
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
