"""What a statement reads, writes and may do to the flow of control."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from kernelbuild.core.ir import (
    U8,
    Assign,
    Block,
    Buffer,
    Call,
    Check,
    Drop,
    Exit,
    Fetch,
    For,
    Intrinsic,
    Keep,
    Launch,
    Let,
    Map,
    Nonzero,
    Point,
    Pointer,
    Print,
    Push,
    Release,
    Reraise,
    Stmt,
    Store,
    Symbol,
    View,
    While,
)
from kernelbuild.core.ir.intrinsics import INTRINSICS
from kernelbuild.core.ir.walk import bodies, loads, operands, reductions

KEPT = Buffer("<kept>", U8)
"""Stands for every buffer that has been kept, here or in a caller, among what a call reads and writes."""


class Effects(NamedTuple):
    reads: frozenset[Buffer] = frozenset()
    writes: frozenset[Buffer] = frozenset()
    assigns: frozenset[Symbol] = frozenset()
    """Cells that get a new value."""
    exits: frozenset[str] = frozenset()
    """Labels of enclosing blocks that it may leave."""
    raises: bool = False
    loops: bool = False
    host_only: bool = False
    """Whether it needs the interpreter or owns memory, which a kernel cannot."""


_NONE = Effects()


def effects(*body: Stmt) -> Effects:
    parts = []
    for stmt in body:
        if (own := stmt.__dict__.get("_effects")) is None:
            own = _effects(stmt)
            own = stmt.__dict__["_effects"] = _NONE if own == _NONE else own
        if own is not _NONE:
            parts.append(own)
    if len(parts) < 2:
        return parts[0] if parts else _NONE
    return Effects._make([any(x) if isinstance(x[0], bool) else frozenset.union(*x) for x in zip(*parts, strict=True)])


def _effects(stmt: Stmt) -> Effects:
    if isinstance(stmt, Let) and stmt.value.stable:
        return _NONE
    if isinstance(stmt, Nonzero):
        return Effects(frozenset({stmt.marks}), frozenset(stmt.lists), loops=True)
    if isinstance(stmt, Intrinsic):
        rule = INTRINSICS[stmt.name]
        uses = {x: letter for x, letter in zip(stmt.operands, rule.operands, strict=True) if isinstance(x, Buffer)}
        reads = frozenset({*uses, *(load.buffer for load in loads(*stmt.operands))})
        return Effects(reads, frozenset(x for x in uses if uses[x] == "W"), host_only=rule.host)
    if isinstance(stmt, Call):
        may = stmt.may
        read = [load.buffer for load in loads(*operands(stmt))]
        kept = [KEPT] if may.keeps else []
        used, written = frozenset([*stmt.chosen(may.reads), *read, *kept]), frozenset([*stmt.chosen(may.writes), *kept])
        return Effects(used, written, raises=may.raises, loops=may.loops, host_only=may.host)
    inner = effects(*(item for body in bodies(stmt) for item in body))
    stores: Iterable[Store] = ()
    assigned: list[Symbol] = []
    if isinstance(stmt, Map):
        stores = stmt.stores
    elif isinstance(stmt, Store):
        stores = (stmt,)
    elif isinstance(stmt, Assign):
        assigned = [stmt.var]
    elif isinstance(stmt, Point | Fetch):
        assigned = [stmt.buffer]
    exits = inner.exits | {stmt.label} if isinstance(stmt, Exit) else inner.exits
    carried = isinstance(stmt, View) and stmt.source.role == "cell"
    return Effects(
        inner.reads.union([load.buffer for load in loads(*operands(stmt))]),
        inner.writes.union([store.buffer for store in stores]),
        inner.assigns.union(assigned),
        exits - {stmt.label} if isinstance(stmt, Block) else exits,
        inner.raises or isinstance(stmt, Check | Reraise),
        inner.loops or isinstance(stmt, For | While | Map) or bool(reductions(*operands(stmt))),
        inner.host_only
        or carried
        or isinstance(stmt, Pointer | Point | Keep | Fetch | Drop | Release | Print | Push | Launch),
    )
