"""Finds the loops that could become kernels, and the nests of loops that can be taken as one range."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from kernelbuild.codegen.gpu.passes.bounds import constant_bytes, count, largest_shapes, length, product
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Body, Expr, For, Stmt, Var
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import rewrite_expressions, statements, substituter
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.transform import BodyPass, Unit

SMALL_BYTES = 16 * 1024
"""An array of this size crosses to the host as quickly as one element does."""
_FEW_ITERATIONS = 2048


@dataclass(frozen=True)
class Nest:
    """Loops, outermost first, whose bounds do not depend on each other and whose iterations may run in any order."""

    loops: tuple[For, ...]
    body: Body
    outside: Facts

    @property
    def at(self) -> Position | None:
        return self.loops[0].at

    @property
    def axes(self) -> set[Var]:
        return {loop.var for loop in self.loops}

    @property
    def lengths(self) -> list[Expr]:
        return [length(loop, self.outside) for loop in self.loops]

    @property
    def total(self) -> Expr:
        return product(self.lengths, self.outside)

    @property
    def inside(self) -> Facts:
        facts = self.outside
        for loop in self.loops:
            facts = facts.within(loop.var, loop.start, loop.stop)
        return facts

    def only(self, loops: Sequence[For]) -> Nest:
        return replace(self, loops=tuple(loops))

    def place(self, flat: Expr) -> dict[Var, Expr]:
        """The value of each loop's variable in one iteration of them all."""
        values = {}
        for loop, extent in list(zip(self.loops, self.lengths, strict=True))[:0:-1]:
            if isinstance(extent, ir.Const):
                rest = flat // extent
            else:
                # Unsigned division is much the cheaper.
                rest = ir.cast(ir.cast(flat, ir.U64) // ir.cast(extent, ir.U64), ir.INT)
            values[loop.var], flat = loop.start + flat - rest * extent, rest
        values.update({loop.var: loop.start + flat for loop in self.loops[:1]})
        return {loop.var: self.outside.simplify(values[loop.var]) for loop in self.loops}

    def at_place(self, flat: Expr) -> Body:
        return rewrite_expressions(self.body, substituter(self.place(flat)))

    def rebuilt(self, body: Body) -> Body:
        """The loops around a body that accumulates nothing across them."""
        for loop in reversed(self.loops):
            body = (replace(loop, body=body, kind="threaded"),)
        return body


def shared_by(loop: For, facts: Facts, unit: Unit) -> Sharing | str:
    """A loop that a pass has marked `threaded` is independent, even where its new indices are past proving."""
    return Sharing() if loop.is_threaded else sharing(loop, facts, unit.memory)


def inner_loop(loop: For, around: set[Var], facts: Facts, unit: Unit) -> For | None:
    """The loop that is a loop's whole body, if its bounds vary neither with that nor with those `around`."""
    inner = unit.nest(loop, facts).rectangle
    return inner.loop if inner and around.isdisjoint(inner.loop.start.free | inner.loop.stop.free) else None


def nest_of(loop: For, facts: Facts, unit: Unit, found: Sharing | None = None) -> Nest:
    """A loop with as many inner ones as can join it: those that accumulate nothing but what it has `found`."""
    nest = Nest((loop,), loop.body, facts)
    while inner := inner_loop(nest.loops[-1], nest.axes, nest.only(nest.loops[:-1]).inside, unit):
        if shared_by(inner, nest.inside, unit) != (found or Sharing()):
            break
        nest = Nest((*nest.loops, inner), inner.body, facts)
    return nest


def walks_along(indices: Sequence[Expr], axes: set[Var]) -> bool:
    """Whether the fastest axis of an access that moves at all moves with one of these variables."""
    moving = [index for index in indices if index.free]
    return bool(moving) and not axes.isdisjoint(moving[-1].free)


def is_rowwise(nest: Nest) -> bool:
    """Whether each iteration walks along a row of its own, so that neighbouring threads would read far apart."""
    # The innermost loop tells neighbours apart. If it is short, those around it do too.
    long = [at for at, extent in enumerate(nest.lengths) if count(extent) >= 32]
    own = {loop.var for loop in nest.loops[max(long, default=0) :]}
    along = across = 0
    for access in accesses(nest.body):
        inner, free = {var for var, _, _ in access.loops}, ir.Load(access.buffer, access.indices).free
        if not inner.isdisjoint(free) and not own.isdisjoint(free):
            last = [index for index in access.indices if index.free][-1]
            if not inner.isdisjoint(last.free) and slope(last, nest.loops[-1].var) is not ir.ONE:
                along += 1
            else:
                across += 1
    return along > across


def why_on_host(stmt: Stmt) -> str | None:
    """Why no kernel can hold a statement."""
    everything = list(statements([stmt]))
    if any(map(is_grid, everything)):
        return "it launches kernels"
    if effects(stmt).host_only:
        return "it prints, or rebinds or keeps an array"
    if any(isinstance(inner, ir.Call) for inner in everything):
        return "it sorts, or calls a recursive function"
    return "it makes arrays whose sizes depend on data" if largest_shapes((stmt,)) is None else None


def touches_little(stmt: Stmt, unit: Unit) -> bool:
    done, layouts = effects(stmt), unit.memory.layouts
    roots = {root for buffer in done.reads | done.writes for root in unit.memory.roots(buffer)}
    return all(root in layouts and constant_bytes(root, layouts[root].shape) <= SMALL_BYTES for root in roots)


def _most_iterations(body: Body, facts: Facts) -> float:
    total = 1.0
    for stmt in body:
        inner = sum(_most_iterations(block, facts) for block in ir.walk.bodies(stmt))
        trips = facts.interval(length(stmt, facts))[1] if isinstance(stmt, For) else 1
        total += math.inf if isinstance(stmt, ir.While) else trips and trips * inner
    return total


def may_overlap(stmt: Stmt, facts: Facts, unit: Unit) -> bool:
    """Whether it writes an argument whose elements may overlap. Its kernel must then be able to run as one thread."""
    return any(unit.memory.may_overlap_itself(buffer, facts) for buffer in effects(stmt).writes)


def parallelism(loop: For, facts: Facts, unit: Unit) -> Sharing | str:
    """How a loop's iterations can be shared among the threads of one kernel, or why they are not."""
    if not unit.context.options.parallel:
        return "the option `parallel` is off"
    if reason := why_on_host(loop):
        return reason
    if any(isinstance(stmt, ir.Intrinsic) for stmt in statements(loop.body)):
        # A pass has given it what only a device can do, however short that has left it.
        return shared_by(loop, facts, unit)
    if touches_little(loop, unit) and _most_iterations((loop,), facts) <= _FEW_ITERATIONS:
        return "it is short"
    found = shared_by(loop, facts, unit)
    if isinstance(found, Sharing) and effects(*loop.body).loops:
        nest = nest_of(loop, facts, unit, found)
        if count(nest.total) < 8 and effects(*nest.body).loops:
            return "it is short"
    return found


@dataclass(frozen=True)
class KernelPass(BodyPass):
    """A pass that is offered each outermost loop that could be a kernel and is not yet one."""

    owners: ClassVar[tuple[type, ...]] = (ir.Function,)
    general: ClassVar[bool] = False
    """Whether it also serves general bodies, and loops whose writes may overlap."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        return None

    def accumulating(self, loop: For, found: Sharing, facts: Facts, unit: Unit) -> Body | None:
        return None

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if is_grid(stmt) or (facts.general and not self.general):
                return (stmt,)
            if not isinstance(stmt, For) or isinstance(found := parallelism(stmt, facts, unit), str):
                return None
            if not self.general and may_overlap(stmt, facts, unit):
                return (stmt,)
            if found == Sharing():
                return self.independent(nest_of(stmt, facts, unit), unit) or (stmt,)
            return self.accumulating(stmt, found, facts, unit)

        return rewrite_outermost(body, unit.facts, visit)


def tell(unit: Unit, facts: Facts, stmt: Stmt, text: str, applied: bool = True) -> None:
    """Leave a remark, unless it would be about a general body."""
    if not facts.general:
        unit.remark(stmt.at, text, applied=applied)


def over(kind: ir.statements.LoopKind, extent: Expr | int, unit: Unit, body: Callable[[Var], Sequence[Stmt]]) -> For:
    """A loop from 0 with a new variable, which is named for its kind."""
    var = unit.names.var({"groups": "group", "threads": "thread"}.get(kind.partition("_")[0], "step"))
    return For(var, ir.ZERO, ir.Const(extent) if isinstance(extent, int) else extent, tuple(body(var)), kind)
