"""Turns the `and` of a test and something that only that test makes safe into branches, one inside the other."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.ir import FALSE, Assign, Body, Exit, Expr, If, Let, Op, Stmt, Var
from kernelbuild.core.ir.walk import free_symbols
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class NestConditions(BodyPass):
    """Move a branch on a flag to the one place where the flag may be set, so that it shares what was read there.

    if p: x = a[k]; t = x < y                   if p:
    else: t = False                     =>          x = a[k]
    if t: a[k] = y                                  if x < y: a[k] = y

    The test of `while p and x < y` becomes an exit for each part, so that the rest of the loop knows that both hold.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body, facts: Facts) -> Body:
            for at in () if facts.general else range(len(stmts) - 3, -1, -1):
                if isinstance(stmts[at], If):
                    rest = _as_exits(stmts[at:])
                    stmts = (*stmts[:at], *(_nested(rest) if facts.depths else rest))
            return stmts

        return rewrite_each_block(body, unit.facts, block)


def _nested(body: Body) -> Body:
    match body:
        case (If(versioned=False) as first, Let(copy, Var(role="cell") as flag), *rest):
            # The cells that the second branch assigns on both of its sides are declared just before it.
            count = next((at for at, stmt in enumerate(rest) if not _declares(stmt)), len(rest))
            declarations, (second, *later) = rest[:count], rest[count:] or [first]
            if not isinstance(second, If) or second.condition is not copy or second.versioned:
                return body
            plain = all(isinstance(stmt, Assign) for stmt in second.otherwise)
            if plain and {flag, copy}.isdisjoint(free_symbols([*second.then, *second.otherwise, *later])):
                moved, copies = _moved((first,), flag, second)
                return (*declarations, *moved, *later) if copies == 1 else body
    return body


def _as_exits(body: Body) -> Body:
    match body:
        case (
            If(test, (*before, Assign(flag, value)), (Assign(same, unset),), versioned=False),
            Let(copy, read),
            If(Op("not", (tested,)), (*_, Exit()) as leaving, (), versioned=False) as second,
            *later,
        ) if flag is same is read and unset is FALSE and tested is copy:
            plain = all(isinstance(stmt, Assign | Exit) for stmt in leaving)
            if plain and {flag, copy}.isdisjoint(free_symbols([*leaving, *later])):
                rest = (*before, replace(second, condition=simplify(~value)), *later)
                for at in range(len(before) - 2, -1, -1):
                    rest = (*rest[:at], *_as_exits(rest[at:]))
                return (replace(second, condition=simplify(~test)), *rest)
    return body


def _declares(stmt: Stmt) -> bool:
    return isinstance(stmt, Let) and stmt.var.role == "cell" and not stmt.value.free


def _moved(body: Body, flag: Expr, branch: If) -> tuple[Body, int]:
    """A block with the branch in place of the assignments that end it, and how many copies of the branch that takes."""
    match body:
        case (*before, Assign(var, value) as last) if var is flag:
            ending = branch.otherwise if value is FALSE else (replace(branch, condition=value),)
            return (*before, last, *ending), int(value is not FALSE)
        case (*before, If(_, then, otherwise, versioned=False) as last):
            (then, some), (otherwise, others) = _moved(then, flag, branch), _moved(otherwise, flag, branch)
            return (*before, replace(last, then=then, otherwise=otherwise)), some + others
    return body, 2
