"""Adds small integers in narrow types."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import (
    BOOL,
    I16,
    I32,
    ONE,
    U8,
    U16,
    ZERO,
    Allocate,
    Assign,
    Body,
    Const,
    DType,
    Expr,
    For,
    Kernel,
    Let,
    Load,
    Names,
    Op,
    Stmt,
    Store,
    Symbol,
    Var,
    cast,
    select,
)
from kernelbuild.core.ir.walk import clone, free_symbols, rewrite_expressions, transformer
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.schedule.actions import split, why_not_count
from kernelbuild.core.schedule.widths import VectorPlan, lies_in_lanes, vector_loops
from kernelbuild.core.transform import BodyPass, Unit

_LEAST_BLOCK = 1024


@dataclass(frozen=True)
class NarrowCounts(BodyPass):
    """Count in 16 or 32 bits, over blocks that are too short for that to overflow, where the data is as narrow.

    for i in range(0, n):                       for each block of 16384:
        s = s + cast(i64, a[i] == 0)    =>          part: cell = i16(0)
                                                    for i in block: part = part + cast(i16, a[i] == 0)
                                                    s = s + cast(i64, part)

    A lone count of bytes is kept in bytes, one for each lane.
    """

    owners = (Kernel,)
    tunable = cpu_only = for_long_loops = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(nest: LoopNest) -> Body | None:
            if not nest.is_innermost:
                return None
            done = nest.effects
            terms = {} if done.exits or done.raises or why_not_count(nest.loop, nest.facts) else _terms(nest.loop)
            widest = max((use.buffer.dtype.bits for use in nest.accesses), default=64)
            largest = max((abs(end) for term in terms.values() for end in interval(term)), default=0)
            for dtype in (I16, I32) if largest else ():
                length = 1 << (dtype.limits[1] // largest).bit_length() >> 1
                if widest <= dtype.bits < min(step.var.dtype.bits for step in terms) and length >= _LEAST_BLOCK:
                    if _counts_bytes(nest, terms, unit):
                        return _in_bytes(nest, terms, unit)
                    return (_in_blocks(nest.loop, terms, dtype, length, unit),)
            return (_counting(nest.loop),)

        return unit.rewrite_nests(body, visit) if unit.machine.vector_bits else body


def _counting(loop: For) -> For:
    """A counter in a chain of branches takes one choice, by all their tests together."""

    def joined(node: Expr) -> Expr:
        match node:
            case Op("select", (test, a, b)) if node.dtype.is_integer:
                for outer, old, other in ((~test, a, b), (test, b, a)):
                    if isinstance(other, Op) and other.name == "select" and isinstance(old, Var) and old in other.free:
                        inner, then, otherwise = other.args
                        if old is otherwise or old is then:
                            inner, new = (inner, then) if old is otherwise else (~inner, otherwise)
                            return select(outer & inner, new, old)
        return node

    return replace(loop, body=rewrite_expressions(loop.body, transformer(joined)))


def _terms(loop: For) -> dict[Assign, Expr]:
    """The step of each cell that the loop carries, with its term, if all are sums that nothing else reads."""
    copies = {stmt.var: stmt.value for stmt in loop.body if isinstance(stmt, Let)}
    found = {}
    for cell in carried_cells(loop):
        own = {cell, *(var for var, value in copies.items() if value is cell)}
        users = [
            stmt for stmt in loop.body if own & free_symbols([stmt]) and not (isinstance(stmt, Let) and stmt.var in own)
        ]
        match users:
            case [Assign(_, value) as step] if cell.dtype.is_integer and step.var is cell:
                if (term := _term(value, own)) is not None:
                    found[step] = term
                    continue
        return {}
    return found


def _term(value: Expr, totals: set[Symbol]) -> Expr | None:
    """What a value adds to a total."""
    match value:
        case Op("add" | "sub" as name, (a, b)) if a in totals and totals.isdisjoint(b.free):
            return b if name == "add" else Const(0, b.dtype) - b
        case Op("add", (a, b)) if b in totals and totals.isdisjoint(a.free):
            return a
        case Op("select", (test, a, b)) if totals.isdisjoint(test.free):
            one, other = _term(a, totals), _term(b, totals)
            return None if one is None or other is None else select(test, one, other)
    return Const(0, value.dtype) if value in totals else None


def _narrow(term: Expr, dtype: DType) -> Expr:
    if isinstance(term, Op) and term.name == "select":
        return select(term.args[0], *(_narrow(side, dtype) for side in term.args[1:]))
    is_flag = isinstance(term, Op) and term.name == "cast" and term.args[0].dtype is BOOL
    return cast(term.args[0] if is_flag else term, dtype)


def _adding(cell: Var, term: Expr, at: Position | None, names: Names) -> Body:
    old = names.var("old", cell.dtype)
    return Let(old, cell, at=at), Assign(cell, old + _narrow(term, cell.dtype), at=at)


def _into(parts: dict[Var, Var], loop: For, terms: dict[Assign, Expr], names: Names) -> Body:
    """A loop's body, with each total's terms added to its part."""

    def narrowed(stmt: Stmt) -> Body:
        if isinstance(stmt, Let) and stmt.value in parts:
            return ()
        if isinstance(stmt, Assign) and stmt in terms:
            return _adding(parts[stmt.var], terms[stmt], loop.at, names)
        return (stmt,)

    return tuple(new for stmt in loop.body for new in narrowed(stmt))


def _in_blocks(loop: For, terms: dict[Assign, Expr], dtype: DType, length: int, unit: Unit) -> For:
    names, at = unit.names, loop.at
    parts = {step.var: names.var("part", dtype, "cell") for step in terms}
    blocks = split(replace(loop, body=_into(parts, loop, terms, names)), length, names)
    starts = (Let(part, Const(0, dtype), at=at) for part in parts.values())
    ends = (new for cell, part in parts.items() for new in _adding(cell, part, at, names))
    return replace(blocks, body=(*starts, *blocks.body, *ends), kind="serial")


def _counts_bytes(nest: LoopNest, terms: dict[Assign, Expr], unit: Unit) -> bool:
    """Whether a long loop does nothing but keep one count, of bytes that lie side by side."""
    if len(terms) != 1 or nest.effects.writes or nest.facts.interval(nest.trips)[1] < _LEAST_BLOCK:
        return False
    if any(use.buffer.dtype.bits > 8 for use in nest.accesses) or lies_in_lanes(nest, unit):
        return False
    plan = unit.analysis(vector_loops).get(nest.var)
    low, high = interval(*terms.values())
    return isinstance(plan, VectorPlan) and plan.steps <= {ZERO, ONE} and low >= 0 and high <= 1


def _in_bytes(nest: LoopNest, terms: dict[Assign, Expr], unit: Unit) -> Body:
    """The elements are taken as the rows of a table, and each column is counted in a byte for as long as that holds."""
    loop, names, at, width = nest.loop, unit.names, nest.at, 4 * unit.machine.vector_bits // 8
    (cell,) = (step.var for step in terms)
    part, counts, both = names.var("part", U8, "cell"), names.buffer("counts", U8), names.var("part", U16, "cell")
    row, column, other = names.var("row"), names.var("column"), names.var("column")
    rows, count, found = nest.trips // width, names.var("count", U8), names.var("count", U8)
    step = clone(_into({cell: part}, loop, terms, names), names, {loop.var: loop.start + row * width + column})
    tiles = split(For(row, ZERO, rows, step, at=at), U8.limits[1], names)
    down = (Let(part, Const(0, U8)), *tiles.body, Let(count, part), Store(counts, (column,), count))
    across = (Let(found, Load(counts, (other,))), *_adding(both, found, at, names))
    body = (
        Allocate(counts, (Const(width),), at=at),
        For(column, ZERO, Const(width), down, "vector", at=at),
        Let(both, Const(0, U16)),
        For(other, ZERO, Const(width), across, at=at),
        *_adding(cell, both, at, names),
    )
    rest = replace(loop, start=loop.start + rows * width)
    return replace(tiles, body=body), _in_blocks(rest, terms, I16, width, unit)
