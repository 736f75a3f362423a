"""Finds the cells and buffers that a loop only accumulates into, so that its iterations can be shared out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Assign, Body, Buffer, Expr, For, If, Let, Load, Op, Stmt, Store, Symbol, Var
from kernelbuild.core.ir.ops import REDUCTIONS
from kernelbuild.core.ir.walk import bodies, expressions, free_symbols, in_order, loads, nodes, operands, statements
from kernelbuild.core.options import MathMode


def has_pairwise_sum(body: Body) -> bool:
    """Whether some statement adds to a sum that must be as accurate as NumPy's."""
    return any(isinstance(node, Op) and node.name == "accumulate" for node in nodes(*expressions(body)))


def _steps(expr: Expr, is_total: Callable[[Expr], bool], mentions: Callable[[Expr], bool]) -> set[str] | None:
    """The operations by which an expression adds to a running total, or None if it is not that total plus terms."""
    if is_total(expr):
        return set()
    if not isinstance(expr, Op):
        return None
    holders = [at for at, arg in enumerate(expr.args) if mentions(arg)]
    if expr.name == "select" and holders == [1, 2]:
        own = set()
    elif (len(holders) == 1 and (expr.name in REDUCTIONS or expr.name == "accumulate")) or (
        expr.name in ("greater", "lesser") and holders == [0]
    ):
        own = {expr.name}
    elif (expr.name, holders) in (("sub", [0]), ("fma", [2])):
        own = {"add"}
    else:
        return None
    for at in holders:
        if (inner := _steps(expr.args[at], is_total, mentions)) is None:
            return None
        own |= inner
    return own


def _combiner(steps: set[str], is_float: bool, math: MathMode) -> str | None:
    """The one operation behind these steps, if it may be reordered."""
    if is_float and math == "strict" and steps & {"add", "mul"}:
        return None
    if steps == {"add", "accumulate"}:
        return "accumulate"
    return next(iter(steps)) if len(steps) == 1 else None


def _placeholders(body: Body) -> Iterator[Let]:
    """Declarations whose value is never read, because the branch after them assigns the cell on both sides."""

    def assigns(block: Body, cell: Var) -> bool:
        first = next((stmt for stmt in block if cell in free_symbols([stmt])), None)
        return isinstance(first, Assign) and cell not in first.value.free

    for at, stmt in enumerate(body):
        if isinstance(stmt, Let) and stmt.var.role == "cell":
            user = next((other for other in body[at + 1 :] if stmt.var in free_symbols([other])), None)
            whole = isinstance(user, If) and stmt.var not in user.condition.free and not effects(user).exits
            if whole and user and all(assigns(block, stmt.var) for block in bodies(user)):
                yield stmt
        for inner in bodies(stmt):
            yield from _placeholders(inner)


def cell_accumulator(loop: For, cell: Symbol, math: MathMode) -> str | None:
    """The operation by which a loop accumulates into a cell, if that is all that it does with it.

    The total may pass through variables and inner cells, so long as each holds the total plus terms, and is used for
    nothing else.
    """
    everything = list(statements(loop.body))
    totals: set[Symbol] = {cell}
    size = 0
    while size != len(totals):
        size = len(totals)
        totals |= {s.var for s in everything if isinstance(s, Let | Assign) and not totals.isdisjoint(s.value.free)}
    if not totals <= {cell} | {stmt.var for stmt in everything if isinstance(stmt, Let)}:
        return None
    unread = list(_placeholders(loop.body))
    steps: set[str] = set()
    for stmt in everything:
        if isinstance(stmt, Let | Assign) and stmt.var in totals and stmt not in unread:
            found = _steps(stmt.value, totals.__contains__, lambda expr: not totals.isdisjoint(expr.free))
            if found is None:
                return None
            steps |= found
        elif any(not totals.isdisjoint(operand.free) for operand in operands(stmt)):
            return None
    return _combiner(steps, cell.dtype.is_float, math)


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

    if math == "fast" or {"greater", "lesser"}.isdisjoint(totals.values()):
        return None
    assigned = [stmt.value for stmt in statements(loop.body) if isinstance(stmt, Assign | Store)]
    steps = [node for node in nodes(*assigned) if isinstance(node, Op) and node.name in ("greater", "lesser")]
    if all(unsigned(step.args[1]) for step in steps):
        return None
    return '`max` and `min` keep the first of 0.0 and -0.0, so the order shows (`math = "fast"` allows it)'


def buffer_accumulator(loop: For, buffer: Buffer, math: MathMode) -> str | None:
    """The operation by which a loop accumulates into a buffer's elements, if that is all that it does with them."""
    if buffer not in free_symbols([loop]):
        return None
    steps: set[str] = set()
    paired: list[Stmt] = []
    for block in [loop.body, *(inner for stmt in statements(loop.body) for inner in bodies(stmt))]:
        users = [stmt for stmt in block if any(buffer in operand.free for operand in operands(stmt))]
        for read, write in pairwise(users):
            if not (isinstance(read, Let) and isinstance(write, Store) and write.buffer is buffer):
                continue
            old = read.var
            between = block[block.index(read) + 1 : block.index(write)]
            readers = [stmt for stmt in statements(block) if any(old in operand.free for operand in operands(stmt))]
            if read.value is not Load(buffer, write.indices) or readers != [write] or old.role == "cell":
                return None
            if buffer in effects(*between).writes or any(old in index.free for index in write.indices):
                return None
            found = _steps(write.value, {old}.__contains__, lambda expr, old=old: old in expr.free)  # type: ignore[misc]
            if found is None or loads(write.value, *write.indices):
                return None
            steps |= found
            paired += [read, write]
    users = [stmt for stmt in statements(loop.body) if any(buffer in operand.free for operand in operands(stmt))]
    return _combiner(steps, buffer.dtype.is_float, math) if len(users) == len(paired) else None
