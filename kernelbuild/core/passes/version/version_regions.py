"""Gives each region a guard, a fast body that may assume it, and a general body that assumes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import after, descend
from kernelbuild.core.analysis.speculation import Speculation
from kernelbuild.core.ir import (
    TRUE,
    Allocate,
    Assign,
    Block,
    Body,
    Call,
    Const,
    Expr,
    For,
    Function,
    If,
    Keep,
    Let,
    Map,
    Pointer,
    Print,
    Push,
    Stmt,
    Symbol,
    View,
    While,
    op,
)
from kernelbuild.core.ir.walk import (
    clone,
    exported,
    free_symbols,
    operands,
    reductions,
    rewrite_expressions,
    substituter,
)
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class VersionRegions(BodyPass):
    """Test once for unit strides, no overlap, no surprise broadcast and indices in range; keep a fallback path.

        for i in range(0, n):               if guard((n <= len_a) & (stride_a == 1)):
            check(i < len_a)        =>          for i in range(0, n): a[i] = 0
            a[i] = 0                        else:
                                                for i in range(0, n): check(i < len_a); a[i] = 0

    What cannot be tested before a loop is tested inside it, as far out as its operands are known.
    """

    owners = (Function,)

    depth: int = 3
    """How many guards may nest. Those below them test only what fast bodies take for granted."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _Versioner(unit).block(body, unit.facts, self.depth)


class _Versioner:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def block(self, body: Body, facts: Facts, depth: int) -> Body:
        if facts.general or not effects(*body).loops:
            return body
        result: list[Stmt] = []
        for first, last in _regions(body):
            pieces = list(body[first:last])
            if not any(map(_computes, pieces)):
                pieces = [descend(stmt, facts, lambda inner, held: self.block(inner, held, depth)) for stmt in pieces]
            else:
                pieces = self.region(pieces, free_symbols(body[last:]), facts, depth)
            for stmt in pieces:
                facts = after(stmt, facts)
            result += pieces
        return tuple(result)

    def region(self, stmts: list[Stmt], needed: set[Symbol], facts: Facts, depth: int) -> list[Stmt]:
        heavy = [at for at, stmt in enumerate(stmts) if _computes(stmt)]
        rest = stmts[heavy[-1] + 1 :]
        needed = needed | free_symbols(rest)
        before: list[Stmt] = []
        region: list[Stmt] = []
        for at, stmt in enumerate(stmts[: heavy[-1] + 1]):
            used_early = isinstance(stmt, Allocate) and stmt.buffer in free_symbols(stmts[at + 1 : heavy[0]])
            if isinstance(stmt, Allocate) and stmt.buffer not in needed and not used_early:
                region.append(stmt)
            elif at < heavy[0]:
                before.append(stmt)
            elif isinstance(stmt, Allocate):
                # It moves ahead of the checks that keep its extents from being negative.
                before.append(replace(stmt, shape=tuple(simplify(op("max", extent, 0)) for extent in stmt.shape)))
            else:
                region.append(stmt)
        for stmt in before:
            facts = after(stmt, facts)
        speculation = Speculation(tuple(region), facts, self.unit.memory, bare=depth <= 0)
        if speculation.guard is TRUE:
            return [*before, *self.inner(speculation.without_unusual(region), facts, depth), *rest]
        declarations, region, snapshots = self.export(region, needed)
        general = clone(region, self.unit.names)
        fast = Simplify().under(speculation.without_unusual(region), speculation.entry)
        fast = tuple(self.inner(fast, speculation.entry, depth - 1))
        guarded = If(speculation.guard, fast, general, versioned=True, at=stmts[heavy[0]].at)
        return [*before, *declarations, guarded, *snapshots, *rest]

    def inner(self, region: Body, facts: Facts, depth: int) -> list[Stmt]:
        result = []
        for stmt in region:
            result.append(descend(stmt, facts, lambda inner, held: self.block(inner, held, depth)))
            facts = after(stmt, facts)
        return result

    def export(self, region: list[Stmt], needed: set[Symbol]) -> tuple[list[Stmt], list[Stmt], list[Stmt]]:
        """Pass the variables that are used after a region out of it, through cells."""
        names = self.unit.names
        leaving = [stmt.var for stmt in region if isinstance(stmt, Let) and stmt.var in needed]
        inner = {var: names.like(var) for var in leaving}
        cells = {var: var if var.role == "cell" else names.var(var.name, var.dtype, "cell") for var in leaving}
        region = [
            replace(stmt, var=inner[stmt.var]) if isinstance(stmt, Let) and stmt.var in inner else stmt
            for stmt in rewrite_expressions(region, substituter(inner))
        ]
        return (
            [Let(cell, Const(0, cell.dtype)) for cell in cells.values()],
            [*region, *(Assign(cell, inner[var]) for var, cell in cells.items())],
            [Let(var, cell) for var, cell in cells.items() if cell is not var],
        )


def _computes(stmt: Stmt) -> bool:
    """Whether a statement is a loop, as opposed to a branch or a block that has loops in it."""
    if isinstance(stmt, Block):
        return sum(effects(inner).loops for inner in stmt.body) == 1 and any(
            isinstance(inner, For | While) for inner in stmt.body
        )
    return effects(stmt).loops and not isinstance(stmt, If | Call)


def _sizes(stmt: Stmt) -> list[Expr]:
    """The expressions that a guard for this statement would need before it."""
    match stmt:
        case Allocate(_, shape):
            return list(shape)
        case For(_, start, stop):
            return [start, stop]
        case Block(_, body):
            return [size for inner in body for size in _sizes(inner)]
    return [
        *(stmt.extents if isinstance(stmt, Map) else ()),
        *(e for r in reductions(*operands(stmt)) for e in r.extents),
    ]


def _regions(body: Body) -> Iterator[tuple[int, int]]:
    """Cut a block into runs, such that each run's sizes and buffers are known before its first loop."""
    first, started = 0, False
    computed: set[Symbol] = set()
    for at, stmt in enumerate(body):
        nested = effects(stmt).loops and not _computes(stmt)
        apart = nested or isinstance(stmt, View | Pointer | Keep | Call | Print | Push)
        if apart or any(not computed.isdisjoint(size.free) for size in _sizes(stmt)):
            yield first, at
            first, started, computed = at, False, set()
        if apart:
            yield at, at + 1
            first = at + 1
        started |= _computes(stmt)
        if started and isinstance(stmt, Let):
            computed.update(exported(stmt))
    yield first, len(body)
