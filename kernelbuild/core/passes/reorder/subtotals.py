"""Gives each iteration of a loop its own part of a result that its inner loops carry, to be merged at its end."""

from __future__ import annotations

from dataclasses import replace

from kernelbuild.core.analysis.accumulators import carried_cells, carriers, cell_accumulator
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.ir import (
    FALSE,
    INT,
    TRUE,
    ZERO,
    Assign,
    Body,
    Check,
    Const,
    Expr,
    For,
    Let,
    Op,
    Stmt,
    Symbol,
    Var,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.walk import (
    bodies,
    free_symbols,
    operands,
    replacer,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substituter,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit

_WAYS = {"lesser": "min", "greater": "max"}


def _is_overflow_check(stmt: Stmt) -> bool:
    match stmt:
        case Check(Op("not", (Op("add_overflows" | "sub_overflows"),)), caught_as=()):
            return True
    return False


def with_own_sums(loop: For, unit: Unit) -> For:
    """Each iteration adds up its own terms of a checked sum, and then adds them to the total."""
    checks = [stmt for stmt in statements(loop.body) if isinstance(stmt, Check) and _is_overflow_check(stmt)]
    for cell in carried_cells(loop) if checks else ():
        totals = carriers(loop, cell)
        own = [check for check in checks if not totals.isdisjoint(check.condition.free)]
        if not (own and isinstance(cell, Var) and cell.dtype is INT):
            continue
        unchecked = rewrite_statements(loop.body, lambda stmt: () if stmt in own else (stmt,))  # noqa: B023
        if cell_accumulator(replace(loop, body=unchecked), cell, unit.math) == "add":
            part, term, total = unit.names.like(cell), unit.names.var("term"), unit.names.var(cell.name)
            check = replace(own[0], condition=~op("add_overflows", total, term))
            ending = Let(term, part), Let(total, cell), check, Assign(cell, total + term)
            body = rewrite_expressions(loop.body, substituter({cell: part}))
            loop = replace(loop, body=(Let(part, ZERO, at=loop.at), *body, *ending))
    return loop


def ordered_cells(loop: For, unit: Unit) -> list[Symbol]:
    """The cells that a loop carries and does not just accumulate into."""
    return [x for x in carried_cells(loop) if not (isinstance(x, Var) and cell_accumulator(loop, x, unit.math, True))]


def with_own_best(loop: For, unit: Unit) -> For:
    """Each iteration finds its own best value and what goes with it, and then compares that with the best so far."""
    cells = [cell for cell in ordered_cells(loop, unit) if isinstance(cell, Var)]
    inner = [body for stmt in statements(loop.body) for body in bodies(stmt)]
    sites = [body for body in inner if any(_mentions(stmt, set(cells)) for stmt in body)]
    if len(cells) < 2 or any(_mentions(stmt, set(cells)) for stmt in loop.body):
        return loop
    found, *others = {_contest(body, cells) for body in sites}
    if found is None or others:
        return loop
    (key, way), names = found, unit.names
    own = {cell: names.like(cell) for cell in cells}
    old, new = ({cell: names.var(cell.name, cell.dtype) for cell in cells} for _ in range(2))
    wins = new[key] < old[key] if way == "min" else old[key] < new[key]
    body = (
        *(Let(own[x], identity(way, x.dtype) if x is key else Const(0, x.dtype), at=loop.at) for x in cells),
        *rewrite_expressions(loop.body, substituter(own)),
        *(Let(new[x], own[x]) for x in cells),
        *(Let(old[x], x) for x in cells),
        *(Assign(x, select(wins, new[x], old[x]), at=loop.at) for x in cells),
    )
    return replace(loop, body=body)


def _mentions(stmt: Stmt, symbols: set[Expr]) -> bool:
    """Whether it does so itself, and not in its bodies."""
    return any(not symbols.isdisjoint(operand.free) for operand in operands(stmt))


def _contest(body: Body, cells: list[Var]) -> tuple[Var, str] | None:
    """The cell that decides, and `min` or `max`, if a block replaces all the cells whenever a value beats that one."""
    uses = [stmt for stmt in body if _mentions(stmt, set(cells))]
    old = {x.value: x.var for x in uses[: len(cells)] if isinstance(x, Let) and x.var.role != "cell"}
    updates = [stmt for stmt in uses[len(cells) :] if isinstance(stmt, Assign) and stmt.value.stable]
    new: dict[Expr, Expr] = {stmt.var: stmt.value for stmt in updates}
    if len(uses) != 2 * len(cells) or not old.keys() == new.keys() == set(cells):
        return None
    among = body[body.index(updates[0]) : body.index(updates[-1])]
    if effects(*among).exits or any(bodies(x) and not free_symbols([x]).isdisjoint(cells) for x in body):
        return None
    copies = set[Expr](old.values())
    if any(_mentions(stmt, copies) for stmt in statements(body) if stmt not in updates):
        return None
    for key in cells:
        if (form := _choice(new[key], old[key])) is None:
            continue
        way, value, test = form
        won, lost = (replacer({test: outcome}) for outcome in (TRUE, FALSE))
        conditions = [part for part in conjuncts(test) if not copies.isdisjoint(part.free)]
        follows = all(
            copies.isdisjoint(simplify(won(new[x])).free) and simplify(lost(new[x])) is old[x]
            for x in cells
            if x is not key
        )
        if follows and len(conditions) == 1 and copies.isdisjoint(value.free):
            return key, way
    return None


def _choice(update: Expr, old: Expr) -> tuple[str, Expr, Expr] | None:
    """`min` or `max`, a value, and when it replaces the old one, which it must strictly beat."""

    def beats(way: str, value: Expr) -> Expr:
        return simplify(value < old if way == "min" else old < value)

    match update:
        case Op("lesser" | "greater" as name, (first, value)) if first is old:
            return _WAYS[name], value, beats(_WAYS[name], value)
        case Op("min" | "max" as name, (a, b)) if old in (a, b) and old.dtype.is_integer:
            return name, b if a is old else a, beats(name, b if a is old else a)
        case Op("select", (test, value, kept)) if kept is old and old.dtype.kind != "b":
            return next(((way, value, test) for way in ("min", "max") if beats(way, value) in conjuncts(test)), None)
    return None
