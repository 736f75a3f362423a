"""Whether two statements of a block may change places."""

from __future__ import annotations

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import hides_error
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import Check, For, Stmt
from kernelbuild.core.ir.walk import exported, free_symbols


def share_cells(a: Stmt, b: Stmt) -> bool:
    return not (effects(a).assigns.isdisjoint(free_symbols([b])) and effects(b).assigns.isdisjoint(free_symbols([a])))


def commute(earlier: Stmt, later: Stmt, facts: Facts, memory: Memory) -> bool:
    """Whether two statements may change places."""
    one, two = effects(earlier), effects(later)
    if one.exits or two.exits or one.host_only or two.host_only or share_cells(earlier, later):
        return False
    # What follows a check may rely on it.
    if isinstance(earlier, Check) or (one.raises and not isinstance(earlier, For)):
        return False
    if not free_symbols([later]).isdisjoint(exported(earlier)) or hides_error(earlier, later):
        return False
    alias = memory.any_alias
    return not (alias(one.writes, two.reads | two.writes, facts) or alias(one.reads, two.writes, facts))
