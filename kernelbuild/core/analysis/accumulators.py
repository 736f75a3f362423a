"""Finds the cells and buffers that a loop only accumulates into, so that its iterations can be shared out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from itertools import pairwise
from typing import NamedTuple

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.ir import Assign, Body, Buffer, Expr, For, If, Let, Load, Op, Stmt, Store, Symbol, Var, select
from kernelbuild.core.ir.ops import EXTREMES, REDUCTIONS
from kernelbuild.core.ir.walk import bodies, expressions, free_symbols, in_order, loads, nodes, operands, statements
from kernelbuild.core.options import MathMode
from kernelbuild.core.rewrite import simplify

RESTARTING = "restarting "
"""Before the name of an extreme whose total is its second operand. Python's `max(x, best)` starts again at each NaN."""

_CHOICES = ("min", "max", *EXTREMES, *(RESTARTING + name for name in EXTREMES))


class Step(NamedTuple):
    name: str
    term: Expr


def has_pairwise_sum(body: Body) -> bool:
    """Whether some statement adds to a sum that must be as accurate as NumPy's."""
    return any(isinstance(node, Op) and node.name == "accumulate" for node in nodes(*expressions(body)))


def _extreme(expr: Expr, totals: Set[Symbol]) -> Expr | None:
    """What `select(p & (total < x), x, total)` and its kin are, wherever their other conditions hold."""
    conditions: list[Expr] = []
    kept = set[Expr]()
    while isinstance(expr, Op) and expr.name == "select" and not totals.isdisjoint(expr.free):
        test, new, old = expr.args
        if not totals.isdisjoint(new.free) and (totals.isdisjoint(old.free) or new in kept or not new.args):
            test, new, old = simplify(~test), old, new
        conditions += [part for part in conjuncts(test) if not totals.isdisjoint(part.free)]
        kept.add(old)
        expr = new
    if len(conditions) != 1 or len(kept) != 1 or not totals.isdisjoint(expr.free):
        return None
    found = simplify(select(conditions[0], expr, kept.pop()))
    return found if isinstance(found, Op) and found.name in _CHOICES else None


def _steps(expr: Expr | None, totals: Set[Symbol]) -> list[Step] | None:
    """How an expression adds to a running total, or None if it is not that total plus terms."""
    if not isinstance(expr, Op):
        return [] if expr in totals else None
    holders = [at for at, arg in enumerate(expr.args) if not totals.isdisjoint(arg.free)]
    if expr.name == "select":
        if holders != [1, 2]:
            return _steps(_extreme(expr, totals), totals)
        own = []
    elif len(holders) == 1 and expr.name in (*REDUCTIONS, *EXTREMES, "accumulate"):
        restarts = expr.name in EXTREMES and holders == [1]
        own = [Step(RESTARTING + expr.name if restarts else expr.name, expr.args[1 - holders[0]])]
    elif (expr.name, holders) in (("sub", [0]), ("fma", [2])):
        own = [Step("add", expr.args[1])]
    else:
        return None
    for at in holders:
        if (inner := _steps(expr.args[at], totals)) is None:
            return None
        own += inner
    return own


def _combiner(steps: list[Step] | None, is_float: bool, math: MathMode, restarts: bool) -> str | None:
    """The one operation behind these steps, if it may be reordered.

    In another order a product could overflow or underflow where the source's does not, which is more than rounding.
    """
    names = {step.name.removeprefix(RESTARTING) if math == "fast" else step.name for step in steps or ()}
    if is_float and (("mul" in names and math != "fast") or ("add" in names and math == "strict")):
        return None
    if names == {"add", "accumulate"}:
        return "accumulate"
    name, *others = names or [None]
    return name if name and not others and (restarts or RESTARTING not in name) else None


def _placeholders(body: Body) -> Iterator[Let]:
    """Declarations whose value is never read, because the branch after them assigns the cell on both sides."""

    def assigns(block: Body, cell: Var) -> bool:
        first = next((stmt for stmt in block if cell in free_symbols([stmt])), None)
        if isinstance(first, If):
            whole = cell not in first.condition.free and not effects(first).exits
            return whole and all(assigns(inner, cell) for inner in bodies(first))
        return isinstance(first, Assign) and cell not in first.value.free

    for at, stmt in enumerate(body):
        if isinstance(stmt, Let) and stmt.var.role == "cell" and assigns(body[at + 1 :], stmt.var):
            yield stmt
        for inner in bodies(stmt):
            yield from _placeholders(inner)


def carriers(loop: For, total: Symbol) -> set[Symbol]:
    """A cell or a buffer, and the variables and cells that a loop computes from it."""
    definitions = [stmt for stmt in statements(loop.body) if isinstance(stmt, Let | Assign)]
    found, size = {total}, 0
    while size != len(found):
        size = len(found)
        found |= {stmt.var for stmt in definitions if not found.isdisjoint(stmt.value.free)}
    return found


def cell_steps(loop: For, cell: Symbol) -> list[Step] | None:
    """How a loop accumulates into a cell, if that is all that it does with it.

    The total may pass through variables and inner cells, so long as each holds the total plus terms, and is used for
    nothing else.
    """
    everything, totals = list(statements(loop.body)), carriers(loop, cell)
    if not totals <= {cell} | {stmt.var for stmt in everything if isinstance(stmt, Let)}:
        return None
    unread = list(_placeholders(loop.body))
    steps: list[Step] = []
    for stmt in everything:
        if isinstance(stmt, Let | Assign) and stmt.var in totals and stmt not in unread:
            if (found := _steps(stmt.value, totals)) is None:
                return None
            steps += found
        elif stmt not in unread and any(not totals.isdisjoint(operand.free) for operand in operands(stmt)):
            return None
    return steps


def cell_accumulator(loop: For, cell: Symbol, math: MathMode, restarts: bool = False) -> str | None:
    """The operation by which a loop accumulates into a cell. With `restarts`, it may be one that is `RESTARTING`."""
    return _combiner(cell_steps(loop, cell), cell.dtype.is_float, math, restarts)


def carried_cells(loop: For) -> list[Symbol]:
    """The cells from outside a loop that it assigns."""
    return in_order(effects(loop).assigns & free_symbols([loop]))


def cell_accumulators(loop: For, math: MathMode) -> dict[Var, str] | None:
    """The operation for each cell that a loop carries, or None if one of them is not an accumulator."""
    found = {}
    for cell in carried_cells(loop):
        if not isinstance(cell, Var) or (name := cell_accumulator(loop, cell, math)) is None:
            return None
        found[cell] = name
    return found


def why_order_shows(loop: For, totals: Mapping[Var, str] | Mapping[Buffer, str], math: MathMode) -> str | None:
    """Parts of a running maximum can be combined in order, but its terms cannot always change places."""

    def unsigned(value: Expr) -> bool:
        match value:
            case Op("abs" | "hypot", _):
                return True
            case Op("mul", (a, b)):
                return a is b
            case Op("add" | "sqrt" | "cast", args):
                return all(not arg.dtype.is_float or unsigned(arg) for arg in args)
            case Op("fma", (a, b, c)):
                return a is b and unsigned(c)
        return False

    for total in (total for total, name in totals.items() if name in EXTREMES and math != "fast"):
        steps = _buffer_steps(loop, total) if isinstance(total, Buffer) else cell_steps(loop, total)
        if steps is None or not all(unsigned(step.term) for step in steps):
            return '`max` and `min` keep the first of 0.0 and -0.0, so the order matters (`math = "fast"` allows it)'
    return None


def _stored(body: Body, place: Load, old: Var) -> Expr | None:
    """What an element that held `old` holds after statements that only read others, branch and store to it."""
    *before, last = body or (None,)
    if not all(isinstance(stmt, Let) and place.buffer not in stmt.value.free for stmt in before):
        return None
    if any(isinstance(stmt, Let) and old in stmt.value.free for stmt in before):
        return None
    if isinstance(last, If):
        then, otherwise = (_stored(side, place, old) for side in bodies(last))
        return None if then is None or otherwise is None else select(last.condition, then, otherwise)
    if isinstance(last, Store):
        return last.value if Load(last.buffer, last.indices) is place else None
    return old if last is None else None


def _buffer_steps(loop: For, buffer: Buffer) -> list[Step] | None:
    """Each read of an element must be followed by a store to it, or by a branch that stores a new extreme."""

    def uses(body: Body, symbol: Symbol) -> list[Stmt]:
        return [stmt for stmt in statements(body) if any(symbol in operand.free for operand in operands(stmt))]

    steps: list[Step] = []
    paired = 0
    for block in [loop.body, *(inner for stmt in statements(loop.body) for inner in bodies(stmt))]:
        users = Counter(symbol for stmt in block for symbol in free_symbols([stmt]))
        for read, write in pairwise(stmt for stmt in block if buffer in free_symbols([stmt])):
            if not (isinstance(read, Let) and isinstance(place := read.value, Load) and place.buffer is buffer):
                continue
            old = read.var
            value = _stored((write,), place, old)
            if value is None or old.role == "cell" or users[old] > (old in free_symbols([write])):
                return None
            if loads(value, *place.indices) or (found := _steps(value, {old})) is None:
                return None
            if isinstance(write, If) and any(step.name not in _CHOICES for step in found):
                return None
            steps += found
            paired += len(uses((read, write), buffer))
    return steps if paired == len(uses(loop.body, buffer)) else None


def buffer_accumulator(loop: For, buffer: Buffer, math: MathMode, restarts: bool = False) -> str | None:
    """The operation by which a loop accumulates into a buffer's elements, if that is all that it does with them."""
    if buffer not in free_symbols([loop]):
        return None
    return _combiner(_buffer_steps(loop, buffer), buffer.dtype.is_float, math, restarts)
