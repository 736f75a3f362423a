"""The parts of a loop that computes one reduction for each element of a result, however it was written."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import Assign, Body, Expr, For, Let, Load, Stmt, Var
from kernelbuild.core.ir.walk import loads, map_operands, operands, substitute


@dataclass(frozen=True)
class Reduction:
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


def reduction_in(loop: For, first: For) -> Reduction | None:
    """By its form alone, given the one loop in its body. `LoopNest.reduction` adds the tests of dependence."""
    inner = [first]
    while len(inner[-1].body) == 1 and isinstance(deeper := inner[-1].body[0], For):
        inner.append(deeper)
    place = next(at for at, stmt in enumerate(loop.body) if stmt is first)
    before, finish = loop.body[:place], loop.body[place + 1 :]
    values: dict[Expr, Expr] = {}
    declarations = _inline_reads(before, values)
    steps = _inline_reads(inner[-1].body, values)
    cells = {stmt.var: stmt.value for stmt in declarations if isinstance(stmt, Let) and stmt.var.role == "cell"}
    if not cells or len(cells) != len(declarations) or not all(isinstance(step, Let | Assign) for step in steps):
        return None
    if any(symbol.role == "cell" for start in cells.values() for symbol in start.free):
        return None
    return Reduction(loop, cells, tuple(inner), tuple(steps), (*filter(is_read, before), *finish))
