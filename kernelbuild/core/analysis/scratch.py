"""The ways in which a loop's iterations use one scratch array without passing anything on through it."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import local_symbols, reads
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import FALSE, INT, Body, Buffer, Const, Expr, For, Let, Load, Op, Stmt, Store
from kernelbuild.core.ir.walk import expressions, operands, statements, transformer
from kernelbuild.core.rewrite.polynomial import polynomial


def stores_to(buffer: Buffer, body: Body) -> list[Store]:
    return [stmt for stmt in statements(body) if isinstance(stmt, Store) and stmt.buffer is buffer]


def stored_before(buffer: Buffer, body: Body, loop: Stmt) -> set[Expr]:
    """The values that a block stores in a buffer before it comes to a loop."""
    found = set[Expr]()
    for stmt in statements(body):
        if stmt is loop:
            break
        if isinstance(stmt, Store) and stmt.buffer is buffer:
            found.add(stmt.value)
    return found


def starts_by_writing(buffer: Buffer, body: Body) -> bool:
    """Whether a list is filled from a counter that each iteration starts again, or along an inner loop."""
    local = local_symbols(body)
    counters = {stmt.var for stmt in statements(body) if isinstance(stmt, For)}
    counters |= {stmt.var for stmt in statements(body) if isinstance(stmt, Let) and stmt.value in local}
    updates = {use.indices for stmt in statements(body) for use in reads(operands(stmt)) if use.buffer is buffer}
    places = [store.indices for store in stores_to(buffer, body) if len(store.indices) == 1]
    return any(not counters.isdisjoint(place[0].free) and place not in updates for place in places)


def seems_restored(buffer: Buffer, first: Expr, loop: For) -> bool:
    """Whether an iteration ends by putting back the first value, as one does that clears the marks it has made."""
    *earlier, last = stores_to(buffer, loop.body)
    return any(x.value is not first for x in earlier) and last.value is first and all(i.free for i in last.indices)


def _uncast(value: Expr) -> Expr:
    """Without the casts between signed integers of 32 bits or more."""
    while isinstance(value, Op) and value.name == "cast" and _is_wide(value) and _is_wide(value.args[0]):
        value = value.args[0]
    return value


def _is_wide(value: Expr) -> bool:
    return value.dtype.kind == "i" and value.dtype.bits >= 32


def last_stamp(buffer: Buffer, first: Expr, loop: For, facts: Facts) -> Expr | None:
    """The greatest value that is stored, if each iteration stores its own number, and only asks where that is.

    Other numbers are then as good as the first value, provided that all of them fit in 32 bits.
    """
    stamp, *others = {_uncast(store.value) for store in stores_to(buffer, loop.body)}
    if (
        others
        or stamp.dtype is not INT
        or not (isinstance(first, Const) and _is_wide(first) and first.value >= -(1 << 31))
    ):
        return None
    offset = (polynomial(stamp) - polynomial(loop.var)).constant
    if offset is None or not facts.at_most(Const(first.value), loop.start + offset):
        return None
    lets = (stmt for stmt in statements(loop.body) if isinstance(stmt, Let) and stmt.var.role != "cell")
    read: dict[Expr, Expr] = {x.var: x.value for x in lets if isinstance(x.value, Load) and x.value.buffer is buffer}

    def without_tests(node: Expr) -> Expr:
        if isinstance(node, Op) and node.name in ("eq", "ne"):
            a, b = map(_uncast, node.args)
            return FALSE if (a in read and b is stamp) or (b in read and a is stamp) else node
        return node

    rest = set(map(transformer(without_tests), expressions(loop.body))) - {buffer}
    uses = [use for stmt in statements(loop.body) for use in reads(operands(stmt)) if use.buffer is buffer]
    only_asks = len(uses) == len(read) and all(read.keys().isdisjoint(expr.free) for expr in rest)
    return loop.stop + (offset - 1) if only_asks else None
