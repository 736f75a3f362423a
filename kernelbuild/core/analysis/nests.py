"""Recognises loops that compute one reduction for each element of a result, however they were written."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import Iterations, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import hides_error
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import Assign, Body, Check, Expr, For, Let, Load, Stmt, Var
from kernelbuild.core.ir.walk import exported, free_symbols, loads, map_operands, operands, substitute


@dataclass(frozen=True)
class ReductionNest:
    """`for j: cells = starts; for k...: steps; finish`, with the loads that were named put back in place."""

    loop: For
    cells: dict[Var, Expr]
    inner: tuple[For, ...]
    """The reducing loops, outermost first. Only their ranges matter."""
    steps: Body
    finish: Body

    @property
    def loads(self) -> list[Load]:
        return loads(*(operand for step in self.steps for operand in operands(step)))

    @property
    def down_columns(self) -> bool:
        """Whether it is the loop over results that walks along memory, more than the reducing one."""
        column, row = self.loop.var, self.inner[-1].var
        lasts = [[i for i in load.indices if i.free][-1].free for load in self.loads if {column, row} <= load.free]
        return sum(column in last for last in lasts) > sum(row in last for last in lasts)


def is_read(stmt: Stmt) -> bool:
    return isinstance(stmt, Let) and isinstance(stmt.value, Load) and stmt.var.role != "cell"


def _inline_reads(body: Body, values: dict[Expr, Expr]) -> list[Stmt]:
    rest = []
    for stmt in body:
        inlined = map_operands(stmt, lambda expr: substitute(expr, values))
        if is_read(stmt) and isinstance(inlined, Let):
            values[inlined.var] = inlined.value
        else:
            rest.append(inlined)
    return rest


def only_loop(stmt: Stmt, facts: Facts) -> For | None:
    """The loop that is a loop's whole body, if its bounds are the same each time."""
    match stmt:
        case For(var, _, _, (For() as inner,)) if var not in inner.start.free | inner.stop.free and not facts.general:
            return inner
    return None


def is_independent(loop: For, facts: Facts, memory: Memory) -> bool:
    done = effects(loop)
    if done.exits or done.host_only or done.assigns & free_symbols([loop]):
        return False
    return loop.kind != "serial" or next(Iterations(loop, facts, memory).carried(), None) is None


def reduction_nest(loop: For, facts: Facts, memory: Memory, outer: Body = ()) -> ReductionNest | None:
    """`outer` are reads from just outside the loop, to be taken as part of it."""
    found = [at for at, stmt in enumerate(loop.body) if effects(stmt).loops]
    if len(found) != 1 or not isinstance(first := loop.body[found[0]], For) or effects(loop).raises:
        return None
    inner = [first]
    while len(inner[-1].body) == 1 and isinstance(deeper := inner[-1].body[0], For):
        inner.append(deeper)
    varying = {loop.var, *local_symbols((*outer, *loop.body))}
    if any(not varying.isdisjoint(bound.free) for each in inner for bound in (each.start, each.stop)):
        return None
    before, finish = (*outer, *loop.body[: found[0]]), loop.body[found[0] + 1 :]
    values: dict[Expr, Expr] = {}
    declarations = _inline_reads(before, values)
    steps = _inline_reads(inner[-1].body, values)
    cells = {stmt.var: stmt.value for stmt in declarations if isinstance(stmt, Let) and stmt.var.role == "cell"}
    if not cells or len(cells) != len(declarations) or not all(isinstance(step, Let | Assign) for step in steps):
        return None
    if any(symbol.role == "cell" for start in cells.values() for symbol in start.free):
        return None
    if memory.any_alias(effects(loop).writes, effects(first, *outer).reads, facts):
        return None
    if not is_independent(loop, facts, memory):
        return None
    return ReductionNest(loop, cells, tuple(inner), tuple(steps), (*filter(is_read, before), *finish))


def contraction(loop: For, facts: Facts, memory: Memory) -> ReductionNest | None:
    """The inner nest, if a loop is `for i: for j: for k`, combining what varies with i and what varies with j.

    Matrix products have this form, and so have all-pairs distances.
    """
    *outer, last = loop.body or (None,)
    if not isinstance(last, For) or not all(stmt and is_read(stmt) for stmt in outer):
        return None
    nest = reduction_nest(last, facts.within(loop.var, loop.start, loop.stop), memory, loop.body[:-1])
    if nest is None or len(nest.inner) > 1:
        return None
    varying = {loop.var, *local_symbols(loop.body)}
    if any(not varying.isdisjoint(bound.free) for each in (last, *nest.inner) for bound in (each.start, each.stop)):
        return None
    axes = {loop.var, last.var, nest.inner[0].var}
    uses = {frozenset(load.free & axes) for load in nest.loads}
    crossed = {frozenset(axes - {loop.var}), frozenset(axes - {last.var})} <= uses
    apart = not any({loop.var, last.var} <= used for used in uses)
    return nest if crossed and apart and is_independent(loop, facts, memory) else None


def share_cells(a: Stmt, b: Stmt) -> bool:
    return not (effects(a).assigns.isdisjoint(free_symbols([b])) and effects(b).assigns.isdisjoint(free_symbols([a])))


def commute(earlier: Stmt, later: Stmt, facts: Facts, memory: Memory) -> bool:
    """Whether two statements may change places."""
    one, two = effects(earlier), effects(later)
    if one.exits or two.exits or one.host_only or two.host_only or share_cells(earlier, later):
        return False
    # What follows a check may rely on it.
    if isinstance(earlier, Check) or (one.raises and not isinstance(earlier, For)):
        return False
    if not free_symbols([later]).isdisjoint(exported(earlier)) or hides_error(earlier, later):
        return False
    alias = memory.any_alias
    return not (alias(one.writes, two.reads | two.writes, facts) or alias(one.reads, two.writes, facts))
