"""Keeps memory busy during a long loop body."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import (
    ZERO,
    Body,
    For,
    If,
    Kernel,
    Let,
    Load,
    Prefetch,
    Stmt,
    Store,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.schedule.streams import walks_along
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PrefetchAhead(BodyPass):
    """Fetch well ahead of a long loop body, which the processor cannot see far enough past by itself.

    for j in range(0, m):                       for j in range(0, m):
        b[i, j] = f(a[i, j], a[i + 1, j])   =>      prefetch(a[i + 1, j + 512]); prefetch(b[i, j + 512]); ...
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    distance: int = 4096
    """How far ahead, in bytes."""
    code: int = 8
    """The least code for each prefetch."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        own = local_symbols(body) - unit.memory.views

        def visit(stmt: Stmt, facts: Facts) -> Body:
            if not isinstance(stmt, For) or facts.general or effects(*stmt.body).loops:
                return (stmt,)
            if any(isinstance(item, Prefetch) for item in stmt.body):
                return (stmt,)
            if stmt.kind == "vector" and _reads_down_columns(stmt):
                return (stmt,)
            leading: dict[object, tuple[int, Stmt]] = {}
            for item in stmt.body:
                place = item.value if isinstance(item, Let) else item
                if not isinstance(place, Load | Store) or place.buffer in own or not walks_along(place, stmt, unit):
                    continue
                *outer, last = place.indices
                if facts.depths and not any(var in index.free for index in place.indices for var in facts.depths):
                    continue
                # A stencil's other rows were brought in by the iterations before.
                row = polynomial(outer[-1] if outer else ZERO)
                key = place.buffer, *outer[:-1], (row - row.offset).expression() if row.atoms else row.offset
                ahead = simplify(last + self.distance // place.buffer.dtype.itemsize)
                hint: Stmt = Prefetch(place.buffer, (*outer, ahead), at=item.at)
                if isinstance(place, Store) and place.streaming is not None:
                    hint = If(~place.streaming, (hint,), at=item.at)
                if key not in leading or leading[key][0] < row.offset:
                    leading[key] = row.offset, hint
            always = sum(isinstance(hint, Prefetch) for _, hint in leading.values())
            if not 0 < (always + len(leading)) * self.code // 2 <= size(stmt.body) or not isinstance(
                unit.analysis(vector_loops).get(stmt.var), VectorPlan
            ):
                return (stmt,)
            return (replace(stmt, body=(*(hint for _, hint in leading.values()), *stmt.body)),)

        return rewrite_innermost(body, unit.facts, visit) if unit.instruction_set.vector_bits else body


def _reads_down_columns(loop: For) -> bool:
    """Such a vector belongs to a tile, which ends long before the distance."""
    return any(loop.var in index.free for use in accesses(loop.body) for index in use.indices[:-1])
