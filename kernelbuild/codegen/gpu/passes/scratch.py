"""Kernels cannot allocate, so the host does it for them: one slot of each scratch array for each worker."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kernelbuild.codegen.gpu.passes.bounds import clamp, largest_shapes
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, tell
from kernelbuild.core import ir
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.analysis.temporaries import only_accessed
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import F64, Body, Const, Expr, For, Stmt, Var, cast, fold, op
from kernelbuild.core.ir.walk import rewrite_statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.threads import share
from kernelbuild.core.transform import Unit


class Scratch:
    """The scratch arrays of some statements, whose shapes must have bounds."""

    def __init__(self, body: Body, unit: Unit) -> None:
        shapes = largest_shapes(body)
        assert shapes is not None
        self.shapes, self.unit = shapes, unit
        self.pools = {buffer: unit.names.like(buffer) for buffer in shapes}

    def __bool__(self) -> bool:
        return bool(self.shapes)

    def allocate(self, slots: Expr) -> Body:
        return tuple(ir.Allocate(self.pools[buffer], (slots, *shape)) for buffer, shape in self.shapes.items())

    def use(self, body: Body, slot: Expr, interleaved: Expr | None = None) -> Body:
        """Make each allocation a view of a slot. Where that many slots are `interleaved`, neighbours read together."""
        plain = only_accessed(body, self.shapes) if interleaved is not None else []

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, ir.Allocate) or stmt.buffer not in self.shapes:
                return (stmt,)
            strides, offset = (
                dense(stmt.buffer, stmt.shape).strides,
                fold("mul", (slot, *self.shapes[stmt.buffer]), slot),
            )
            if interleaved is not None and stmt.buffer in plain:
                strides, offset = tuple(simplify(stride * interleaved) for stride in strides), slot
            return (ir.View(stmt.buffer, self.pools[stmt.buffer], simplify(offset), stmt.shape, strides, at=stmt.at),)

        return rewrite_statements(body, visit)

    def in_turns(self, total: Expr, most: int, workers: Callable[[Var, Var, Var, Callable[[Body], For]], Stmt]) -> Body:
        """Share `total` iterations among as many slots as the budget allows, each taking a run of them in turn.

        `workers` gets the slot, the number of slots, the iteration, and what makes the loop over one slot's run.
        """
        sizes = (
            fold("mul", (cast(extent, F64) for extent in shape), Const(1.0, F64)) * buffer.dtype.itemsize
            for buffer, shape in self.shapes.items()
        )
        budget = Const(CAPS.scratch_bytes, F64)
        fitting = cast(op("min", budget / fold("add", (Const(1.0, F64), *sizes), ir.ZERO), most), ir.INT)
        slot, slots, turn = (self.unit.names.var(hint) for hint in ("slot", "slots", "turn"))

        def turns(body: Body) -> For:
            return For(turn, share(total, slots, slot), share(total, slots, slot + 1), body)

        work = (ir.Let(slots, clamp(fitting, 1, total)), *self.allocate(slots), workers(slot, slots, turn, turns))
        return (ir.If(simplify(total > 0), work),)


@dataclass(frozen=True)
class HoistScratch(KernelPass):
    """Allocate before a parallel loop the arrays that its iterations need, for a bounded number of threads.

    for i in independent(0, n):             pool = allocate(f64, [slots, m])
        t = allocate(f64, [m])      =>      for slot in threaded(0, slots):
        ...                                     for i in its share: t = view(pool, slot); ...
    """

    optional = False
    general = True

    threads: int = 1 << 16

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        if not (scratch := Scratch(nest.rebuilt(nest.body), unit)):
            return None
        tell(unit, nest.outside, nest.loops[0], "each thread has a slot of scratch memory, which the host allocates")

        def workers(slot: Var, slots: Var, turn: Var, turns: Callable[[Body], For]) -> Stmt:
            body = turns(scratch.use(nest.at_place(turn), slot, interleaved=slots))
            return For(slot, ir.ZERO, slots, (body,), "threaded", at=nest.at)

        return scratch.in_turns(nest.total, self.threads, workers)
