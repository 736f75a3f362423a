"""Takes apart the containers whose every use is in sight."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import ZERO, Allocate, Body, Buffer, Const, Expr, Fetch, Keep, Point, Pointer, Stmt
from kernelbuild.core.ir.walk import rewrite_statements, statements
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PromoteSlots(BodyPass):
    """Make a buffer cell of each slot of a container that nothing else holds, if constants name all its slots.

        c = allocate(i64, [5])              c = allocate(i64, [5]); kept = pointer(f64)
        keep(c, 0, a, 0)            =>      point(kept, a, 0)
        fetch(p, c, 0)                      point(p, kept, 0)

    The container is then an ordinary temporary: a list's length can live in a register, and its loop on threads.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        named = [stmt for stmt in statements(body) if isinstance(stmt, Keep | Fetch) and isinstance(stmt.slot, Const)]
        if not named:
            return body
        ignored = set(map(id, named))
        others = rewrite_statements(body, lambda stmt: () if id(stmt) in ignored else (stmt,))
        private = temporaries(others).keys() - {stmt.source for stmt in named if isinstance(stmt, Keep)}
        cells: dict[Buffer, dict[Expr, Buffer]] = defaultdict(dict)
        for stmt in named:
            if stmt.holder in private and stmt.slot not in cells[stmt.holder]:
                dtype = (stmt.source if isinstance(stmt, Keep) else stmt.buffer).dtype
                cells[stmt.holder][stmt.slot] = unit.names.buffer("kept", dtype, "cell")

        def visit(stmt: Stmt) -> Body:
            match stmt:
                case Allocate(buffer) if buffer in cells:
                    return (stmt, *(Pointer(cell, at=stmt.at) for cell in cells[buffer].values()))
                case Keep(holder, slot, source, offset) if holder in cells:
                    return (Point(cells[holder][slot], source, offset, at=stmt.at),)
                case Fetch(buffer, holder, slot) if holder in cells:
                    return (Point(buffer, cells[holder][slot], ZERO, at=stmt.at),)
            return (stmt,)

        return rewrite_statements(body, visit)
