"""Updates a stencil in place, keeping only the few rows that must wait."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import accesses, may_meet
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import ONE, ZERO, Allocate, Body, Expr, For, Function, If, Load, Map, Stmt, Store, select
from kernelbuild.core.ir.walk import clone
from kernelbuild.core.machine import Machine
from kernelbuild.core.rewrite.polynomial import polynomial, slope
from kernelbuild.core.schedule.threads import band_count, share
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class RollOverlaps(BodyPass):
    """Write each row of `u[1:-1] = f(u[:-2], u[2:])` as soon as no later row reads it, with no full-size temporary.

    The rows are split in bands that can run on threads. A band's first and last rows, which its neighbours read, are
    held back until every band is done.
    """

    owners = (Function,)
    cpu_only = True

    reach: int = 4
    """The furthest that a row may read from itself."""
    band: int = 24
    """The least height of a band, as a multiple of the reach."""
    bands: int = Machine.most_parts

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, Map) or facts.general or len(stmt.axes) < 2 or len(stmt.stores) > 1:
                return None
            reach = reach_of(stmt, facts, unit)
            return self.roll(stmt, reach, unit) if reach is not None and 0 < reach <= self.reach else None

        return rewrite_outermost(body, unit.facts, visit)

    def roll(self, stmt: Map, reach: int, unit: Unit) -> Body:
        names, at, (store,) = unit.names, stmt.at, stmt.stores
        (row, *axes), (rows, *extents) = stmt.axes, stmt.extents
        count = band_count(rows, self.band * reach, self.bands)
        band, step, held = names.var("band"), names.var("row"), names.buffer("held", store.buffer.dtype)
        names.absorb(step, row)
        first = share(rows, count, band)
        height = rows // count + select(band < rows % count, ONE, ZERO)

        def slot(index: Expr) -> tuple[Expr, ...]:
            return (band, select(index < reach, index, index % (reach + 1) + reach), *axes)

        def one_row(index: Expr, assignment: Store) -> Body:
            return clone([Map(tuple(axes), tuple(extents), (assignment,), at=at)], names, {row: first + index})

        def write(index: Expr) -> Body:
            return one_row(index, Store(store.buffer, store.indices, Load(held, slot(index)), at=at))

        def each_row(*body: Stmt) -> Body:
            return clone([For(band, ZERO, count, (For(step, ZERO, height, body, at=at),), "independent", at=at)], names)

        unit.remark(at, f"updated in place, {reach + 1} rows at a time")
        compute = one_row(step, Store(held, slot(step), store.value, at=at))
        return (
            Allocate(held, (count, ONE + 2 * reach, *extents), at=at),
            *each_row(*compute, If(step >= 2 * reach, write(step - reach), at=at)),
            *each_row(If((step < reach) | (step >= height - reach), write(step), at=at)),
        )


def reach_of(stmt: Map, facts: Facts, unit: Unit) -> int | None:
    """How many rows away from its own a row reads the buffer that it writes, if that is a constant."""
    if stmt.stores[0].mask is not None:
        return None
    found = accesses([stmt])
    write = next(access for access in found if access.writes)
    others = set(stmt.axes[1:])
    axis = next((at for at, index in enumerate(write.indices) if slope(index, stmt.axes[0]) is ONE), None)
    if axis is None or axis == len(write.indices) - 1 or not others.isdisjoint(write.indices[axis].free):
        return None
    reach = 0
    for read in found:
        if read.buffer is not write.buffer:
            if unit.memory.may_alias(read.buffer, write.buffer, facts):
                return None
        elif not read.writes and may_meet(read, write, facts):
            distance = (polynomial(read.indices[axis]) - polynomial(write.indices[axis])).constant
            if distance is None:
                return None
            reach = max(reach, abs(distance))
    return reach
