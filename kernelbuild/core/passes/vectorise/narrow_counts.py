"""Adds small integers in narrow types."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import (
    I16,
    I32,
    Assign,
    Body,
    Const,
    DType,
    Expr,
    For,
    Kernel,
    Let,
    Op,
    Stmt,
    Symbol,
    Var,
    cast,
    select,
)
from kernelbuild.core.ir.walk import free_symbols, rewrite_expressions, transformer
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.schedule.actions import split, why_not_count
from kernelbuild.core.transform import BodyPass, Unit

_LEAST_BLOCK = 1024


@dataclass(frozen=True)
class NarrowCounts(BodyPass):
    """Count in 16 or 32 bits, over blocks that are too short for that to overflow, where the data is as narrow.

    for i in range(0, n):                       for each block of 16384:
        s = s + cast(i64, a[i] == 0)    =>          part: cell = i16(0)
                                                    for i in block: part = part + cast(i16, a[i] == 0)
                                                    s = s + cast(i64, part)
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
    return cast(term, dtype)


def _in_blocks(loop: For, terms: dict[Assign, Expr], dtype: DType, length: int, unit: Unit) -> For:
    names, at = unit.names, loop.at
    parts = {step.var: names.var("part", dtype, "cell") for step in terms}

    def adding(cell: Var, term: Expr) -> Body:
        old = names.var("old", cell.dtype)
        return Let(old, cell, at=at), Assign(cell, old + _narrow(term, cell.dtype), at=at)

    def narrowed(stmt: Stmt) -> Body:
        if isinstance(stmt, Let) and stmt.value in parts:
            return ()
        return adding(parts[stmt.var], terms[stmt]) if isinstance(stmt, Assign) and stmt in terms else (stmt,)

    blocks = split(replace(loop, body=tuple(new for stmt in loop.body for new in narrowed(stmt))), length, names)
    starts = (Let(part, Const(0, dtype), at=at) for part in parts.values())
    ends = (new for cell, part in parts.items() for new in adding(cell, part))
    return replace(blocks, body=(*starts, *blocks.body, *ends), kind="serial")
