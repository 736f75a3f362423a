"""Keeps the errors of arrays that are too big to exist, which later passes may never allocate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang
from kernelbuild.core.ir import (
    F64,
    FALSE,
    I64,
    INT,
    MAX_SIZE,
    ONE,
    Allocate,
    Body,
    Check,
    Const,
    Expr,
    For,
    If,
    Let,
    Message,
    Push,
    Stmt,
    Symbol,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.expressions import MAX_BOUND
from kernelbuild.core.ir.walk import exported, free_symbols, map_bodies, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.transform import BodyPass, Unit

_ADDRESS_SPACE = 1 << 47
"""The most bytes that a process can be given. Whether it gets fewer depends on the machine."""
_MODEST = _ADDRESS_SPACE // 8
"""So many elements are possible in any type."""

_TOO_BIG = Message("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size.")


@dataclass(frozen=True)
class CheckSizes(BodyPass):
    """Raise for an impossible shape as its allocation would. A guard takes the test out of loops.

    t = allocate(f64, [n, m])    =>     if guard(n * m is modest): pass
                                        else: check(it can be described); check(it can be addressed)
                                        t = allocate(f64, [n, m])
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        results = {stmt.values[0] for stmt in statements(body) if isinstance(stmt, Push) and stmt.kind == "array"}
        values: dict[Expr, Expr] = {}

        def block(stmts: Body, tested: set[tuple[object, ...]], varying: set[Symbol] | None) -> Body:
            """`varying` is what the loops around it define, if there are any."""
            result: list[Stmt] = []
            for stmt in stmts:
                if isinstance(stmt, Let) and stmt.var.role == "value" and stmt.value.stable and stmt.var.dtype is INT:
                    values[stmt.var] = substitute(stmt.value, values)
                elif isinstance(stmt, Allocate):
                    shape, itemsize = [simplify(substitute(x, values)) for x in stmt.shape], stmt.buffer.dtype.itemsize
                    # A result is always allocated, which is test enough.
                    if stmt.buffer not in results and (itemsize, *shape) not in tested:
                        _insert(result, _test(stmt, shape, varying))
                    tested.update((size, *shape) for size in (1, 2, 4, 8) if size <= itemsize)
                inner = local_symbols([stmt]) if varying is None and isinstance(stmt, For | While) else varying
                result.append(map_bodies(stmt, lambda body: block(body, set(tested), inner)))  # noqa: B023
            return tuple(result)

        return block(body, set(), None)


def _insert(body: list[Stmt], test: If | None) -> None:
    """As early as nothing can tell, so that it does not stand between statements that could be fused."""
    if test is None:
        return
    at, needed = len(body), free_symbols([test])
    while at and needed.isdisjoint(exported(last := body[at - 1])):
        if (done := effects(last)).raises or done.exits or done.host_only or may_hang(last):
            break
        at -= 1
    body.insert(at, test)


def _is_borrowed(extent: Expr) -> bool:
    """Whether an extent is about as long as an axis of some other array, or shorter."""
    return interval(extent)[1] <= MAX_BOUND and any(symbol.role == "size" for symbol in extent.free)


def _elements(shape: Sequence[Expr]) -> Expr:
    return fold("mul", (cast(op("max", extent, 1), F64) for extent in shape), Const(1, F64))


def _test(stmt: Allocate, shape: list[Expr], varying: set[Symbol] | None) -> If | None:
    telling = shape
    if varying is not None:
        # The slices of a loop are no bigger than their array, and a test of each would be paid in every iteration.
        telling = [extent for extent in shape if varying.isdisjoint(extent.free) or not _is_borrowed(extent)]
        free = [extent for extent in telling if extent.free]
        if len(free) == 1 and _is_borrowed(free[0]):
            return None
    if prod(max(interval(extent)[1], 1) for extent in telling) <= _MODEST:
        return None
    itemsize = stmt.buffer.dtype.itemsize
    room = fold("floordiv", (Const(INT.limits[1] // itemsize), *(op("max", extent, 1) for extent in shape[1:])), ONE)
    empty = fold("or", (op("eq", extent, 0) for extent in shape), FALSE)
    longest = fold("max", shape, ONE)
    described = (op("max", shape[0], 1) <= room) & (~empty | (longest <= MAX_SIZE))
    size = fold("mul", (cast(extent, I64) for extent in shape), ONE) * itemsize
    unable = Message("Unable to allocate {:,} bytes for an array", ("int",), (cast(size, INT),))
    checks = (
        Check(described, "ValueError", _TOO_BIG, at=stmt.at),
        Check(size <= _ADDRESS_SPACE, "MemoryError", unable, at=stmt.at),
    )
    return If(simplify(_elements(telling) <= _MODEST), (), checks, versioned=True, at=stmt.at)
