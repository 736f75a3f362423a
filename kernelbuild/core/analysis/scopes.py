"""Walks statements while keeping track of the facts that hold at each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import FALSE, Body, Check, Exit, For, If, Stmt
from kernelbuild.core.ir.walk import bodies, map_bodies


def leaves(body: Body) -> bool:
    """Whether a block is sure not to run on past its end."""
    match body[-1] if body else None:
        case Exit():
            return True
        case Check(condition):
            return condition is FALSE
        case If(_, then, otherwise):
            return leaves(then) and leaves(otherwise)
    return False


def is_unusual_exit(stmt: Stmt) -> bool:
    """Whether a statement is a branch that stands for a check, whose failure a handler catches."""
    match stmt:
        case If(_, [*_, Exit(unusual=True)], ()):
            return True
    return False


def inside(stmt: Stmt, facts: Facts) -> list[Facts]:
    """The facts at the start of each of a statement's bodies."""
    match stmt:
        case For(var, start, stop):
            return [facts.within(var, start, stop)]
        case If(condition, versioned=True):
            return [facts.assume(condition), facts.generalised()]
        case If(condition, _, otherwise):
            return [facts.assume(condition), facts.assume(~condition) if otherwise else facts]
    return [facts for _ in bodies(stmt)]


def after(stmt: Stmt, facts: Facts) -> Facts:
    match stmt:
        case Check(condition):
            return facts.assume(condition)
        case If(condition, then, versioned=False) if leaves(then):
            return facts.assume(~condition)
        case If(condition, _, otherwise, versioned=False) if leaves(otherwise):
            return facts.assume(condition)
    return facts


def each(body: Iterable[Stmt], facts: Facts) -> Iterator[tuple[Stmt, Facts]]:
    """The statements of one block, each with the facts just before it."""
    for stmt in body:
        yield stmt, facts
        facts = after(stmt, facts)


def descend(stmt: Stmt, facts: Facts, change: Callable[[Body, Facts], Iterable[Stmt]]) -> Stmt:
    """The statement with `change` applied to each of its bodies."""
    if not bodies(stmt):
        return stmt
    inner = iter(inside(stmt, facts))
    return map_bodies(stmt, lambda body: change(body, next(inner)))


def descend_unless_settled(
    stmt: Stmt, facts: Facts, change: Callable[[Body, Facts], Iterable[Stmt]], circumstances: Hashable
) -> Stmt:
    """`descend`, which is skipped if it has left this statement as it was, under these facts and circumstances.

    Tidying runs after most passes, which each touch few of a function's loops.
    """
    key = id(stmt), circumstances
    if key in facts.settled:
        return stmt
    if (changed := descend(stmt, facts, change)) is stmt:
        facts.settled[key] = stmt
    return changed


def rewrite_outermost(body: Body, facts: Facts, change: Callable[[Stmt, Facts], Iterable[Stmt] | None]) -> Body:
    """Replace statements from the outside in. Where `change` gives None, look inside the statement."""
    result: list[Stmt] = []
    for stmt, known in each(body, facts):
        changed = change(stmt, known)
        if changed is None:
            changed = [descend(stmt, known, lambda inner, held: rewrite_outermost(inner, held, change))]
        result += changed
    return tuple(result)


def rewrite_innermost(body: Body, facts: Facts, change: Callable[[Stmt, Facts], Iterable[Stmt]]) -> Body:
    """Replace statements from the inside out."""

    def visit(stmt: Stmt, known: Facts) -> Iterable[Stmt]:
        return change(descend(stmt, known, lambda inner, held: rewrite_innermost(inner, held, change)), known)

    return rewrite_outermost(body, facts, visit)


def rewrite_each_block(body: Body, facts: Facts, change: Callable[[Body, Facts], Body]) -> Body:
    """Replace each block, and then the blocks within what replaced it."""
    return tuple(
        descend(stmt, known, lambda inner, held: rewrite_each_block(inner, held, change))
        for stmt, known in each(change(body, facts), facts)
    )
