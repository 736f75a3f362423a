"""Finds the variables that a loop is handed and overwrites unread, as it does a counter that outlives it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import each, inside, leaves
from kernelbuild.core.ir import Assign, Block, Body, Expr, For, If, Let, Stmt, Var, While
from kernelbuild.core.ir.walk import bodies, expressions, free_symbols, operands, statements


def unread_copies(body: Body, facts: Facts, runs: Callable[[For, Facts], bool]) -> dict[Var, list[For]]:
    """The cells, declared in a loop as copies of others, whose first value is never read.

    Each comes with the loops that must make a trip for that to hold, all of which pass the test `runs`.
    """
    lets = [stmt for stmt in statements(body) if isinstance(stmt, Let)]
    copies: set[Expr] = {stmt.var for stmt in lets if isinstance(stmt.value, Var) and stmt.value.role == "cell"}
    found: dict[Var, list[For]] = {}
    if not any(stmt.var.role == "cell" and stmt.value in copies for stmt in lets):
        return found
    uses: Counter[Expr] = Counter(symbol for expr in expressions(body) for symbol in expr.free)

    # Backwards, since a copy that is itself unread does not count as a read.
    def block(stmts: Body, outer: Facts) -> None:
        for at, (stmt, held) in reversed(list(enumerate(each(stmts, outer)))) if not outer.general else ():
            for inner, known in zip(bodies(stmt), inside(stmt, held), strict=True):
                block(inner, known)
            if isinstance(stmt, Let) and stmt.var.role == "cell" and stmt.value in copies and held.depths:
                first = _FirstValue(stmt.var, uses, runs)
                first.survives(stmts[at + 1 :], held)
                if not first.is_read:
                    found[stmt.var] = first.loops
                    uses[stmt.value] -= 1

    block(body, facts)
    return found


def overwrites(loop: For, cell: Var, facts: Facts) -> bool:
    """Whether each iteration of a loop that has no exit assigns a cell, and never reads what it was left."""
    first = _FirstValue(cell, None, is_entered)
    return not first.survives(loop.body, facts.within(loop.var, loop.start, loop.stop)) and not first.is_read


def is_entered(loop: For, facts: Facts) -> bool:
    return facts.at_most(loop.start, loop.stop, 1)


class _FirstValue:
    """Follows the paths on which a cell has not been assigned yet."""

    def __init__(self, cell: Var, uses: Counter[Expr] | None, runs: Callable[[For, Facts], bool]) -> None:
        self.cell, self.uses, self.runs = cell, uses, runs
        self.is_read = False
        self.exits: set[str] = set()
        self.loops: list[For] = []

    def survives(self, body: Body, facts: Facts) -> bool:
        """Whether such a path runs off the end of a block."""
        return all(not self.is_read and self.passes(stmt, held) for stmt, held in each(body, facts))

    def passes(self, stmt: Stmt, facts: Facts) -> bool:
        if self.cell not in free_symbols([stmt]):
            self.exits |= effects(stmt).exits
            return not leaves((stmt,))
        match stmt:
            case Let(copy) if self.uses is not None and not self.uses[copy]:
                return True
            case Assign(var, value):
                self.is_read |= self.cell in value.free
                return var is not self.cell
        self.is_read |= any(self.cell in operand.free for operand in operands(stmt))
        ends = [self.survives(body, held) for body, held in zip(bodies(stmt), inside(stmt, facts), strict=True)]
        match stmt:
            case If():
                return any(ends)
            case Block(label):
                return any(ends) or label in self.exits
            case For() if not any(ends) and self.runs(stmt, facts):
                self.loops.append(stmt)
                return False
        return not isinstance(stmt, While)
