"""Takes back the non-temporal stores that the processor could not combine."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.ir import (
    Body,
    Expr,
    For,
    Kernel,
    Stmt,
    Store,
    op,
)
from kernelbuild.core.ir.walk import rewrite_statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.widths import VectorPlan, first_address, vector_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class LimitStreams(BodyPass):
    """Stream only a few outputs whose vectors leave cache lines half written, as a processor can hold few such lines.

    for j in range(0, m):                               for j in range(0, m):
        ...                                     =>          ...
        b[8, j] = streaming(x, large)                       b[8, j] = streaming(x, large & (8 * stride % 8 == 0))
    """

    owners = (Kernel,)
    tunable = for_long_loops = True

    outputs: int = 4
    """How many stores of a loop may stream, however they are aligned."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For):
                return (stmt,)
            streams = [item for item in stmt.body if isinstance(item, Store) and item.streaming is not None]
            if len(streams) <= self.outputs or not isinstance(
                plan := unit.analysis(vector_loops).get(stmt.var), VectorPlan
            ):
                return (stmt,)

            def place(store: Store) -> Expr:
                return first_address(store.buffer, unit.memory.offset(store.buffer, store.indices), stmt) % plan.lanes

            def limit(item: Stmt) -> Stmt:
                if not isinstance(item, Store) or item.streaming is None or item in streams[: self.outputs]:
                    return item
                # The loop's vectors are aligned for the first of its streams.
                aligned = op("eq", place(item), place(streams[0]))
                whole = (
                    plan.lanes * item.buffer.dtype.itemsize >= unit.machine.line_bytes
                    and plan.form.varying.isdisjoint(aligned.free)
                )
                return replace(item, streaming=simplify(item.streaming & aligned) if whole else None)

            return (replace(stmt, body=tuple(map(limit, stmt.body))),)

        return rewrite_statements(body, visit)
