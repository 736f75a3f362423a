"""Reads the columns of a square as its rows, and turns it in registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from kernelbuild.core.ir import ONE, Body, Const, Expr, Kernel, Let, Load, Op, Stmt, ramp
from kernelbuild.core.ir.walk import rewrite_blocks
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit

_SEGMENT_BITS = 128
"""Shuffles are cheapest within parts of a vector that are this wide."""


@dataclass(frozen=True)
class TransposeVectors(BodyPass):
    """Replace loads down as many neighbouring columns as a vector has lanes by dense loads and shuffles.

    x = a[ramp(i, 1), j]                    p, q = a[i, ramp(j, 1)], a[i + 1, ramp(j, 1)]
    y = a[ramp(i, 1), j + 1]        =>      x, y = shuffle(p, q, 0, 2), shuffle(p, q, 1, 3)
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body) -> Body:
            runs = groupby(stmts, lambda stmt: isinstance(stmt, Let) and stmt.var.role != "cell")
            return tuple(new for named, run in runs for new in (_turned(list(run), unit) if named else run))

        return rewrite_blocks(body, block) if unit.machine.vector_bits else body


def _column(stmt: Stmt, unit: Unit) -> tuple[Load, int] | None:
    """For a load down a column: that load in the column from which its own is counted, and the count."""
    match stmt:
        case Let(_, Load(buffer, (*others, last), mask=None) as load) if load.dtype.lanes > 1 == last.dtype.lanes:
            affine = all(x.dtype.lanes == 1 or (isinstance(x, Op) and x.name == "ramp") for x in others)
            if affine and all(x.stable for x in load.indices) and unit.memory.layouts[buffer].strides[-1] is ONE:
                place = polynomial(last)
                return Load(buffer, (*others, (place - place.offset).expression())), place.offset
    return None


def _turned(run: list[Stmt], unit: Unit) -> Iterator[Stmt]:
    """Statements that only name values, so that no store comes between their loads."""
    columns = [_column(stmt, unit) for stmt in run]
    made: dict[tuple[Load, int], Expr] = {}
    for stmt, column in zip(run, columns, strict=True):
        if column and column not in made:
            origin, first = column
            square = [(origin, first + k) for k in range(origin.dtype.lanes)]
            if all(one in columns for one in square):
                rows = [Let(unit.names.var("row", origin.dtype), load, at=stmt.at) for load in _rows(origin, first)]
                yield from rows
                made.update(zip(square, _transposed([row.var for row in rows], unit), strict=True))
        yield replace(stmt, value=made[column]) if isinstance(stmt, Let) and column in made else stmt


def _rows(origin: Load, first: int) -> Iterator[Load]:
    *others, last = origin.indices
    for lane in range(origin.dtype.lanes):
        own = (simplify(x.args[0] + x.args[1] * lane) if isinstance(x, Op) and x.name == "ramp" else x for x in others)
        yield Load(origin.buffer, (*own, ramp(simplify(last + first), ONE, origin.dtype.lanes)))


def _transposed(rows: Sequence[Expr], unit: Unit) -> list[Expr]:
    """First the small squares that lie within segments are turned, and then they change places."""
    vectors, lanes = list(rows), len(rows)
    # A mask's lanes are as wide as fills a register.
    bits = min(unit.machine.vector_bits // lanes, 64) if rows[0].dtype.kind == "b" else rows[0].dtype.bits
    segment = min(_SEGMENT_BITS // bits, lanes)

    def mixed(a: Expr, b: Expr, picks: Iterator[int]) -> Expr:
        return Op("shuffle", (a, b, *map(Const, picks)), a.dtype)

    def zipped(row: int) -> Expr:
        a, half = row - row % segment + row % segment // 2, row % 2 * segment // 2
        picks = (k - k % segment + k % segment // 2 + half + k % 2 * lanes for k in range(lanes))
        return mixed(vectors[a], vectors[a + segment // 2], picks)

    def swapped(row: int, gap: int) -> Expr:
        picks = ((k & ~gap | row & gap) + (lanes if k & gap else 0) for k in range(lanes))
        return mixed(vectors[row & ~gap], vectors[row | gap], picks)

    for gap in (1 << step for step in range(lanes.bit_length() - 1)):
        vectors = [zipped(row) if gap < segment else swapped(row, gap) for row in range(lanes)]
    return vectors
