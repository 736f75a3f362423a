"""Tells which accesses a loop is sure to make, and what it leaves alone."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import Access, may_meet
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import Body, For, If, Stmt


def undisturbed(place: Access, others: list[Access], loop: For, facts: Facts, memory: Memory) -> bool:
    """Whether none of the other accesses in a loop can touch an element that is the same in every iteration."""
    inside = facts.within(loop.var, loop.start, loop.stop)
    return not any(
        may_meet(place, other, inside)
        if other.buffer is place.buffer and not facts.general
        else memory.may_alias(place.buffer, other.buffer, facts)
        for other in others
    )


def if_it_runs(loop: For, body: Body, safe: bool, facts: Facts) -> Body:
    return body if safe or facts.at_most(loop.start, loop.stop, 1) else (If(loop.start < loop.stop, body, at=loop.at),)


def certain(loop: For) -> list[Stmt]:
    """The statements that are sure to run in a loop's first iteration."""
    done = [effects(stmt) for stmt in loop.body]
    return list(loop.body[: next((at for at, each in enumerate(done) if each.raises or each.exits), len(done))])
