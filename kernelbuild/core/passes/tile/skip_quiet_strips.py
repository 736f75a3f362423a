"""Lets vectors look ahead of a loop whose iterations mostly do nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import each
from kernelbuild.core.ir import (
    BOOL,
    FALSE,
    INT,
    ONE,
    TRUE,
    ZERO,
    Assign,
    Block,
    Body,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Op,
    Stmt,
    Var,
    op,
    select,
)
from kernelbuild.core.ir.ops import EXTREMES
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import clone, free_symbols, loads
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.tactic import Tactic
from kernelbuild.core.schedule.widths import VectorPlan, choose_vector_loops, stays_scalar
from kernelbuild.core.transform import Unit

_LONGEST_PAUSE = 31


@dataclass(frozen=True)
class SkipQuietStrips(Tactic):
    """Test a strip of iterations at once for whether any would change anything, and run it only if one would.

    for i in range(0, n):                   for each strip:
        if a[i] < best:             =>          if any(a[i] < best for i in strip):
            best, at = a[i], i                      for i in strip: if a[i] < best: best, at = a[i], i

    Searches, running extremes and pairs within a cutoff have this form. If no iteration of a strip acts on the state
    that it starts with, then that state is all that any of them sees. After a busy strip, the tests pause for a while.
    """

    owners = (Kernel,)
    for_long_loops, takes_inner_loops = True, False
    verb, participle = "scan", "scanned by vectors"

    vectors: int = 2
    """The length of a strip."""

    def why_not(self, nest: LoopNest, unit: Unit) -> str | None:
        return None if _test(nest, Var("busy", BOOL, "cell")) else "not all that it does hangs on a test"

    def advise(self, nest: LoopNest, unit: Unit) -> int | str | None:
        if nest.loop.hints != NO_HINTS or not nest.is_bounded or not unit.machine.vector_bits:
            return None
        test = _test(nest, Var("busy", BOOL, "cell"))
        if test is None or not stays_scalar(nest, unit):
            return None
        # The test's loop is judged as a loop of its own would be.
        plan = choose_vector_loops((test,), unit, nest.facts).get(nest.var)
        if not isinstance(plan, VectorPlan) or None in plan.steps or plan.steps <= {ZERO}:
            return None
        length = max(plan.lanes * self.vectors, 8)
        return length if nest.facts.interval(nest.trips)[1] > 2 * length else None

    def perform(self, nest: LoopNest, size: int, unit: Unit) -> Body:
        loop, names, at = nest.loop, unit.names, nest.at
        busy, due, pause = (
            names.var("busy", BOOL, "cell"),
            names.var("due", INT, "cell"),
            names.var("pause", INT, "cell"),
        )
        strip, found, wait, paused = (
            names.var("strip"),
            names.var("found", BOOL),
            names.var("wait"),
            names.var("paused"),
        )
        test, start = _test(nest, busy), loop.start + strip * size
        assert test
        scan = (
            Assign(busy, FALSE),
            *clone([replace(test, start=start, stop=start + size, hints=Hints(vectors=self.vectors))], names),
            Let(hit := names.var("hit", BOOL), busy),
            Let(paused, pause),
            Assign(due, select(hit, strip + 1 + paused // 4, strip)),
            Assign(pause, select(hit, op("min", paused * 2 + 1, 4 * _LONGEST_PAUSE), 0)),
        )
        body = (
            Let(busy, TRUE, at=at),
            Let(wait, due),
            If((wait <= strip) & (start + size <= loop.stop), scan, at=at),
            Let(found, busy),
            If(found, (replace(loop, start=start, stop=op("min", start + size, loop.stop)),), at=at),
        )
        unit.remark(at, f"vectors skip {size} iterations at a time where none does anything")
        strips = For(strip, ZERO, (nest.trips + (size - 1)) // size, body, at=at)
        # A loop of a strip or two is as likely as not to be busy throughout.
        return Let(due, select(nest.trips > 2 * size, ZERO, ONE + 1), at=at), Let(pause, Const(0), at=at), strips


def _test(nest: LoopNest, busy: Var) -> For | None:
    """A loop that sets `busy` if some iteration would act, were it the first. It reads nothing that may not exist."""
    reads = list[Stmt]()
    acts = _acts(nest.loop.body, nest.inside, nest, reads, {}, None)
    if acts is None or isinstance(acts := simplify(acts), Const):
        return None
    needed: list[Stmt] = [Let(old := Var("old", BOOL), busy), Assign(busy, old | acts)]
    for read in reversed(reads):
        if isinstance(read, Let) and read.var in free_symbols(needed):
            needed.insert(0, read)
    return replace(nest.loop, body=tuple(needed), kind="serial") if size(needed) <= 200 else None


def _acts(
    body: Body, facts: Facts, nest: LoopNest, reads: list[Stmt], cells: dict[Expr, Expr], label: str | None
) -> Expr | None:
    """A condition without which some statements change nothing, or None if there may be none.

    `cells` tells which cell each variable is a copy of. An exit to `label` only ends the iteration.
    """
    acts: Expr = FALSE
    reached: Expr = TRUE
    for stmt, known in each(body, facts):
        own: Expr | None = FALSE
        match stmt:
            case Let(var, value) if var.role != "cell":
                # What the checks and branches on the way have shown does not hold for a lane that fails them.
                if not all(nest.memory.holds(load.buffer, load.indices, nest.inside) for load in loads(value)):
                    own = None
                reads.append(stmt)
                cells[var] = value
            case Assign(cell, value):
                own = _changes(value, cell, cells)
            case Check(condition):
                own = ~condition
            case If(condition, (Exit(target),), ()) if target == label and not condition.loads:
                reached &= ~condition
            case If(condition, then, otherwise, versioned=False) if not condition.loads:
                sides = (_acts(side, known, nest, reads, cells, label) for side in (then, otherwise))
                first, second = (TRUE if side is None else side for side in sides)
                own = (condition & first) | (~condition & second)
            case Block(inner, block) if stmt is nest.loop.body[-1]:
                own = _acts(block, known, nest, reads, cells, inner)
            case _:
                own = None
        if own is None or own.loads:
            return None if reached is TRUE else acts | reached
        acts |= reached & own
    return acts


def _changes(value: Expr, cell: Var, cells: dict[Expr, Expr]) -> Expr | None:
    """A condition without which a value is the one that the cell has."""
    if cells.get(value, value) is cell:
        return FALSE
    match value:
        case Op("select", (condition, a, b)):
            first, second = (TRUE if (side := _changes(x, cell, cells)) is None else side for x in (a, b))
            return None if first is second is TRUE else (condition & first) | (~condition & second)
        case Op("min" | "max" as name, (a, b)) if cells.get(b, b) is cell and cells.get(a, a) is not cell:
            return _changes(Op(name, (b, a), value.dtype), cell, cells)
        case Op(name, (a, b)) if name in (*EXTREMES, "min", "max") and cells.get(a, a) is cell:
            low, high = (a, b) if EXTREMES.get(name, name) == "max" else (b, a)
            strict = name in ("greater", "lesser") or not cell.dtype.is_float
            return low < high if strict else ~(high < low)
        case Op("or", (a, b)) if cell.dtype is BOOL and any(cells.get(x, x) is cell for x in (a, b)):
            return b & ~a if cells.get(a, a) is cell else a & ~b
        case Op("add", (a, Op("cast", (flag,)))) if flag.dtype is BOOL and cells.get(a, a) is cell:
            return None if cell.dtype.is_float else flag
    return None
