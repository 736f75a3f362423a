"""Ends each hold on memory as soon as nothing can use it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from math import inf, prod

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.futures import Future, Symbols
from kernelbuild.core.analysis.owners import borrowers, counted
from kernelbuild.core.analysis.scopes import leaves
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    Allocate,
    Body,
    Buffer,
    Call,
    Const,
    Fetch,
    For,
    Function,
    Point,
    Pointer,
    Release,
    Routine,
    Stmt,
    Symbol,
    Var,
    View,
    While,
)
from kernelbuild.core.ir.walk import bodies, exported, free_symbols, in_order, map_bodies, operands, statements
from kernelbuild.core.transform import BodyPass, Unit

_ALLOCATOR = Var("<allocator>")
"""What a statement that may allocate is taken to use."""


@dataclass(frozen=True)
class ReleaseBuffers(BodyPass):
    """Release a buffer after its last use on each path, if more may be allocated later.

    A temporary of a loop that nothing else can hold is not released, so that the next trip finds its memory.
    """

    owners = (Function, Routine)
    optional = False
    knows_launches = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        owner = unit.owner
        if isinstance(owner, Routine) and owner.place != "host":
            return body
        holding, results = _holding(body), frozenset(owner.results if isinstance(owner, Routine) else ())
        borrowed = borrowers(body)
        lenders: dict[Symbol, set[Symbol]] = {}
        for made in statements(body):
            if isinstance(made, View | Point) and made.buffer in borrowed:
                lenders[made.buffer] = {made.source, *lenders.get(made.source, ())}
        holding -= borrowed

        def uses(stmt: Stmt) -> set[Symbol]:
            allocates = any(isinstance(inner, Allocate | Call) for inner in statements([stmt]))
            named = free_symbols([stmt])
            read = named.union(*(lenders.get(symbol, ()) for symbol in named)) & holding
            if isinstance(stmt, Point | Fetch) and operands(stmt).count(stmt.buffer) == 1:
                read.discard(stmt.buffer)
            return read | ({_ALLOCATOR} if allocates else set())

        return _release(body, frozenset(), Future(uses, results), holding) if holding else body


def _holding(body: Body) -> Symbols:
    """The buffers whose release may free something."""
    shared, found = counted(body), set[Symbol]()

    def visit(block: Body, repeats: bool) -> None:
        for stmt in block:
            match stmt:
                case Allocate(buffer, shape):
                    size = prod(extent.value if isinstance(extent, Const) else inf for extent in shape)
                    if buffer in shared or not (repeats or size * buffer.dtype.itemsize <= CAPS.stack_array_bytes):
                        found.add(buffer)
                case Pointer(buffer):
                    found.add(buffer)
                case Call(results=results):
                    found.update(result for result in results if isinstance(result, Buffer))
                case View(buffer, source) if source in found:
                    found.add(buffer)
            for inner in bodies(stmt):
                visit(inner, repeats or isinstance(stmt, For | While))

    visit(body, False)
    return frozenset(found)


def _release(body: Body, held: Symbols, end: Future, holding: Symbols) -> Body:
    def releases(future: Future) -> list[Stmt]:
        unused = in_order(held - future.live) if _ALLOCATOR in future.live else []
        return [Release(buffer) for buffer in unused if isinstance(buffer, Buffer)]

    result: list[Stmt] = []
    for stmt, (before, after) in zip(body, pairwise(end.through(body)), strict=True):
        result += releases(before)
        held &= before.live
        if bodies(stmt):
            inside = after.inside(stmt)
            stmt = map_bodies(stmt, lambda inner: _release(inner, held, inside, holding))  # noqa: B023
            held &= inside.live
        result.append(stmt)
        held |= holding.intersection([*exported(stmt), *effects(stmt).assigns & free_symbols([stmt])])
    return (*result, *([] if leaves(body) else releases(end)))
