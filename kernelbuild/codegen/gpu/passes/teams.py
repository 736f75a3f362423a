"""Makes the threads of a group work on one iteration together: they share its inner loops, and combine their sums."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kernelbuild.codegen.gpu.options import THREADS, Grouping
from kernelbuild.codegen.gpu.passes.bounds import constant_bytes, count, scratch_arrays
from kernelbuild.codegen.gpu.passes.nests import Nest, nest_of, over, shared_by
from kernelbuild.core import ir
from kernelbuild.core.analysis.accumulators import why_order_shows
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each, inside
from kernelbuild.core.analysis.sharing import Sharing
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import Assign, Body, Buffer, Const, Expr, For, Let, Load, Stmt, Store, Var, op
from kernelbuild.core.ir.walk import bodies, free_symbols, rewrite_expressions, statements, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.transform import Unit

LEAST_LANES = 32
_LEADERS = 16
"""Where there are no shuffles, how many threads add up the others' results."""


class Declined(Exception):
    """Why a group cannot share an iteration."""


def needs_order(loop: For, cells: Mapping[Var, str], unit: Unit) -> bool:
    """Python's max and min keep the first of equal values, which shows where zeros of both signs tie."""
    return why_order_shows(loop, cells, unit.math) is not None


def plain(name: str) -> str:
    """A few partial sums need no compensation."""
    return "add" if name == "accumulate" else name


def shareable(stmt: Stmt, facts: Facts, unit: Unit) -> tuple[Nest, Sharing] | None:
    """The nest that a statement starts, if it is worth sharing among threads."""
    if not isinstance(stmt, For) or any(scratch_arrays(stmt.body)):
        return None
    found = shared_by(stmt, facts, unit)
    if isinstance(found, str) or found.buffers:
        return None
    nest = nest_of(stmt, facts, unit, found)
    return None if count(nest.total) < LEAST_LANES // 2 else (nest, found)


def shared_nests(body: Body, facts: Facts, unit: Unit) -> list[Nest]:
    nests = []
    for stmt, known in each(body, facts):
        if found := shareable(stmt, known, unit):
            nests.append(found[0])
            continue
        for block, held in zip(bodies(stmt), inside(stmt, known), strict=True):
            nests += shared_nests(block, held, unit)
    return nests


class Team:
    """A group of `1 << bits` threads, which is at least a warp."""

    def __init__(self, bits: Expr, grouping: Grouping, unit: Unit) -> None:
        self.bits, self.grouping, self.unit, self.names = bits, grouping, unit, unit.names
        self.lanes = simplify(op("shl", ir.ONE, bits))
        self.warp = grid.warp if (grid := unit.context.capabilities.grid) else 0
        self.orders: dict[str, None] = {}
        """The ways in which reductions were dealt out."""

    def block(self, body: Body, facts: Facts) -> Body:
        """Every thread computes the scalars alike. One does the stores between the shared loops."""
        return tuple(new for stmt, known in each(body, facts) for new in self.statement(stmt, known))

    def statement(self, stmt: Stmt, facts: Facts) -> Body:
        if found := shareable(stmt, facts, self.unit):
            return self.share(found[0], found[1].cells, ir.ZERO, found[0].total)
        done = effects(stmt)
        if done.exits:
            raise Declined("it may end early")
        if isinstance(stmt, ir.Allocate) and constant_bytes(stmt.buffer, stmt.shape) <= CAPS.private_bytes:
            return (replace(stmt, space="local"),)
        if not shared_nests((stmt,), facts, self.unit):
            loops = [inner for inner in statements([stmt]) if isinstance(inner, For | ir.While)]
            if not facts.general and not all(isinstance(x, For) and isinstance(x.stop, Const) for x in loops):
                raise Declined("it has a loop that must run in order")
            if not done.writes:
                return (stmt,)
            if done.assigns.isdisjoint(free_symbols([stmt])):
                return (over("threads_x", 1, self.unit, lambda _: (stmt,)),)
        if not isinstance(stmt, For | ir.If):
            raise Declined("it has a loop that must run in order")
        return (descend(stmt, facts, self.block),)

    def share(self, nest: Nest, cells: Mapping[Var, str], first: Expr, total: Expr) -> Body:
        """Run `total` iterations of a nest from `first`. Afterwards every thread has all of each sum."""
        ordered = needs_order(nest.loops[0], cells, self.unit)
        contiguous = bool(cells) and (ordered or self.grouping == "contiguous")
        if cells:
            self.orders["contiguous" if contiguous else "interleaved"] = None
        own = {cell: self.names.like(cell) for cell in cells}
        partials = {cell: self.names.buffer("partial", cell.dtype) for cell in cells}

        def work(thread: Var) -> Body:
            step: Expr
            if contiguous:
                run = op("shr", total + self.lanes - 1, self.bits)
                start, step, steps = thread * run, ir.ONE, op("min", run, total - thread * run)
            else:
                start, step, steps = thread, self.lanes, op("shr", total - thread + self.lanes - 1, self.bits)
            loop = over("serial", simplify(steps), self.unit, lambda k: nest.at_place(first + start + k * step))
            return (
                *(Let(own[cell], empty_total(name, cell.dtype)) for cell, name in cells.items()),
                *rewrite_expressions([replace(loop, at=nest.at)], substituter(own)),
                *(Store(partials[cell], (thread,), own[cell]) for cell in cells),
            )

        space = "registers" if self.warp else "local"
        return (
            *(ir.Allocate(buffer, (Const(THREADS),), space) for buffer in partials.values()),
            over("threads_x", self.lanes, self.unit, work),
            *(self.combine(cells, partials, contiguous) if cells else ()),
        )

    def combine(self, cells: Mapping[Var, str], partials: dict[Var, Buffer], contiguous: bool) -> Body:
        """The second stage: down to a few results in local memory, which every thread then adds up for itself."""
        results = {cell: self.names.buffer("results", cell.dtype) for cell in cells}
        if self.warp:
            left = simplify(self.lanes // self.warp)
            stage = self.shuffle(cells, partials, results)
        else:
            left, run = Const(_LEADERS), simplify(self.lanes // _LEADERS)

            def lead(thread: Var) -> Body:
                start, step = (thread * run, 1) if contiguous else (thread, _LEADERS)
                steps, totals = self.gather(cells, partials, start, step, run)
                return (*steps, *(Store(results[cell], (thread,), totals[cell]) for cell in cells))

            stage = (over("threads_x", left, self.unit, lead),)
        steps, totals = self.gather(cells, results, ir.ZERO, 1, left)
        return (
            *(ir.Allocate(buffer, (Const(_LEADERS),), "local") for buffer in results.values()),
            *stage,
            *steps,
            *(Assign(cell, op(name, cell, totals[cell])) for cell, name in cells.items()),
        )

    def gather(
        self, cells: Mapping[Var, str], sources: dict[Var, Buffer], start: Expr, step: int, terms: Expr
    ) -> tuple[Body, dict[Var, Var]]:
        totals = {cell: self.names.like(cell) for cell in cells}

        def add(k: Var) -> list[Stmt]:
            index = (simplify(start + k * step),)
            return [Assign(totals[c], op(plain(name), totals[c], Load(sources[c], index))) for c, name in cells.items()]

        starts = (Let(totals[cell], empty_total(name, cell.dtype)) for cell, name in cells.items())
        return (*starts, over("serial", terms, self.unit, add)), totals

    def shuffle(self, cells: Mapping[Var, str], held: dict[Var, Buffer], results: dict[Var, Buffer]) -> Body:
        """Neighbours first, so that the first thread of each warp meets its terms in order."""
        steps: list[Stmt] = []
        for reach in (1 << k for k in range(self.warp.bit_length() - 1)):
            old, held = held, {cell: self.names.like(held[cell]) for cell in cells}
            thread = self.names.var("thread")
            pairs = (
                Store(held[c], (thread,), op(plain(name), Load(old[c], (thread,)), Load(old[c], (thread ^ reach,))))
                for c, name in cells.items()
            )
            steps += [ir.Allocate(buffer, (Const(THREADS),), "registers") for buffer in held.values()]
            steps.append(For(thread, ir.ZERO, self.lanes, tuple(pairs), "threads_x"))

        def lead(thread: Var) -> Body:
            stores = tuple(Store(results[cell], (thread // self.warp,), Load(held[cell], (thread,))) for cell in cells)
            return (ir.If(op("eq", thread % self.warp, 0), stores),)

        return (*steps, over("threads_x", self.lanes, self.unit, lead))
