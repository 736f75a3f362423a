"""Simplifies every expression with the facts that hold where it stands, and the control flow that follows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import cost
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import after, descend_unless_settled, is_unusual_exit, leaves
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    FALSE,
    TRUE,
    ZERO,
    Assign,
    Block,
    Body,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Map,
    Stmt,
    Symbol,
    Var,
    select,
)
from kernelbuild.core.ir.walk import (
    bodies,
    free_symbols,
    map_bodies,
    map_operands,
    nodes,
    same,
    substitute,
    substituter,
)
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class Simplify(BodyPass):
    """Fold what the facts decide: operations, checks, branches and loops.

        for i in range(0, n):
            check((-n <= i) & (i < n))          for i in range(0, n):
            if i < 0: ...                =>         a[i] = x
            a[wrap(i, n)] = x * 1.0

    Stable values replace their variables, and a branch that only assigns cheap values becomes selects.
    """

    select_cost: int = 12
    """The most that a branch may compute and still become selects."""
    depth: int = 32
    """How deep branches may come to nest in place of exits."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return self.under(body, unit.facts)

    def under(self, body: Body, facts: Facts) -> Body:
        """Simplify a block whose variables nothing after it uses."""
        return _Simplifier(self).block(body, facts)


class _Simplifier:
    def __init__(self, options: Simplify) -> None:
        self.options = options
        self.values: dict[Symbol, Expr] = {}
        self.resolve = substituter(self.values)
        """Each variable is defined before any use, so what this remembers stays right as `values` grows."""

    def changer(self, facts: Facts) -> Callable[[Expr], Expr]:
        return lambda expr: facts.simplify(self.resolve(expr))

    def block(self, body: Body, facts: Facts) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            for new in self.statement(stmt, facts):
                result.append(new)
                if leaves((new,)):
                    return tuple(result)
                facts = after(new, facts)
        return tuple(result)

    def statement(self, stmt: Stmt, facts: Facts) -> Body:
        if isinstance(stmt, Map):
            extents = tuple(map(self.changer(facts), stmt.extents))
            change = self.changer(facts.over(stmt.axes, extents))
            stores = tuple(map_operands(store, change) for store in stmt.stores)
            if extents != stmt.extents or not same(stores, stmt.stores):
                stmt = replace(stmt, extents=extents, stores=stores)
            return () if ZERO in extents else (stmt,)
        match stmt := map_operands(stmt, self.changer(facts)):
            case Let(var, value) if var.role != "cell" and value.stable:
                self.values[var] = value
                return ()
            case Assign(var, value) if value is var:
                return ()
            case Check(condition) if condition is TRUE:
                return ()
            case If(condition, then, otherwise) if condition in (TRUE, FALSE):
                return self.block(then if condition is TRUE else otherwise, facts)
            case For(_, start, stop) if facts.at_most(stop, start):
                return ()
        if not bodies(stmt):
            return (stmt,)
        circumstances = self.options, *(self.values.keys() & free_symbols([stmt]))
        match stmt := descend_unless_settled(stmt, facts, self.block, circumstances):
            case For(body=()):
                return ()
            case If(versioned=False):
                return self.branch(stmt, facts)
            case Block(label, body):
                body = _without_last_exits(body, label, self.options.depth)
                return (map_bodies(stmt, lambda _: body),) if label in effects(*body).exits else body
        return (stmt,)

    def branch(self, stmt: If, facts: Facts) -> Body:
        condition = stmt.condition
        match stmt.then, stmt.otherwise:
            case (Check() as check,), () if check.condition is FALSE and not effects(check).reads:
                return (replace(check, condition=facts.simplify(~condition)),)
        then, otherwise = _assignments(stmt.then), _assignments(stmt.otherwise)
        if then is None or otherwise is None or not condition.stable:
            return (stmt,)
        # A cell ends a formula, which would otherwise grow with each branch and be weighed again at the next.
        if max(value.height for value in (condition, *then.values(), *otherwise.values())) > CAPS.formula_height:
            return (stmt,)
        needed_anyway = (condition, *set(nodes(*then.values())).intersection(nodes(*otherwise.values())))
        if cost(condition, *then.values(), *otherwise.values()) - cost(*needed_anyway) > self.options.select_cost:
            return (stmt,)
        return tuple(
            Assign(var, facts.simplify(select(condition, then.get(var, var), otherwise.get(var, var))), at=stmt.at)
            for var in {**then, **otherwise}
        )


def _assignments(body: Body) -> dict[Var, Expr] | None:
    """The values that a block gives to cells, if it does nothing else and each depends on no other cell."""
    values: dict[Var, Expr] = {}
    for stmt in body:
        if not isinstance(stmt, Assign) or stmt.var in values:
            return None
        if not substitute(stmt.value, {stmt.var: Const(0, stmt.var.dtype)}).stable:
            return None
        values[stmt.var] = stmt.value
    return values


def _without_last_exits(body: Body, label: str, depth: int) -> Body:
    """Turn exits to the end of a block into structure: `if c: exit; rest` becomes `if c: pass; else: rest`."""
    for at, stmt in enumerate(body):
        if label not in effects(stmt).exits:
            continue
        rest = body[at + 1 :]
        if isinstance(stmt, Exit):
            return body[:at]
        if not depth or not isinstance(stmt, If) or stmt.versioned or is_unusual_exit(stmt):
            break
        if rest and not (leaves(stmt.then) or leaves(stmt.otherwise)):
            break
        then, otherwise = (
            _without_last_exits(side if leaves(side) else side + rest, label, depth - 1)
            for side in (stmt.then, stmt.otherwise)
        )
        unchanged = same(then, stmt.then) and same(otherwise, stmt.otherwise)
        return (*body[:at], stmt if unchanged else replace(stmt, then=then, otherwise=otherwise))
    return body
