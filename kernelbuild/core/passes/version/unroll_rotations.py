"""Unrolls time loops whose arrays change places, so that each statement has fixed arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import (
    TRUE,
    ZERO,
    Assign,
    Body,
    Buffer,
    Check,
    Expr,
    For,
    Function,
    Layout,
    Let,
    Point,
    Stmt,
    View,
)
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    free_symbols,
    reductions,
    rewrite_blocks,
    rewrite_expressions,
    substituter,
)
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.schedule.actions import trips
from kernelbuild.core.transform import BodyPass, Unit

State = dict[Expr, Expr]
"""The stable value of each cell, and the buffer at whose start each buffer cell points."""


@dataclass(frozen=True)
class UnrollRotations(BodyPass):
    """Unroll a time loop until its swaps of arrays cancel out, so that it can be tiled in time.

    for t in range(0, steps):               for t in range(0, steps // 2):
        v[...] = f(u)               =>          v[...] = f(u)
        u, v = v, u                             u[...] = f(v)
                                            ...the odd step, as it was
    """

    owners = (Function,)
    tunable = cpu_only = True

    period: int = 3
    budget: int = 300
    """The most code in a step."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body) -> Body:
            state: State = {}
            result: list[Stmt] = []
            for stmt in stmts:
                result += (self.unroll(stmt, state, unit) if isinstance(stmt, For) else None) or (stmt,)
                _note(stmt, state)
            return tuple(result)

        return rewrite_blocks(body, block)

    def unroll(self, loop: For, state: State, unit: Unit) -> Body | None:
        carried = effects(loop).assigns & free_symbols([loop])
        if not any(isinstance(cell, Buffer) for cell in carried) or not carried <= state.keys():
            return None
        if effects(loop).exits or size(loop.body) > self.budget or reductions(*expressions(loop.body)):
            return None
        start: State = {cell: state[cell] for cell in state if cell in carried}
        now, time, steps = dict(start), unit.names.like(loop.var), list[Stmt]()
        for period in range(1, min(self.period, 8) + 1):
            step = _step(clone(loop.body, unit.names, {loop.var: time + (period - 1)}), now, unit)
            if step is None or not any(effects(stmt).loops for stmt in step):
                return None
            steps += step
            # A flag that a check has passed is true, whichever way it is spelt.
            passed = {TRUE, *(stmt.condition for stmt in steps if isinstance(stmt, Check))}
            if all(now[cell] is first or {now[cell], first} <= passed for cell, first in start.items()):
                group, groups = unit.names.like(loop.var), trips(loop) // period
                body = rewrite_expressions(steps, substituter({time: loop.start + group * period}))
                body = Simplify().under(body, unit.facts)
                unit.remark(loop.at, f"unrolled {period} times, so that the swaps of its arrays cancel out")
                return For(group, ZERO, groups, body, at=loop.at), replace(loop, start=loop.start + groups * period)
        return None


def _note(stmt: Stmt, state: State) -> None:
    for cell in effects(stmt).assigns:
        state.pop(cell, None)
    match stmt:
        case Let(var, value) | Assign(var, value) if var.role == "cell" and value.stable:
            state[var] = value
        case Point(buffer, source, offset) if offset is ZERO and source.role != "cell":
            state[buffer] = source


def _step(body: Body, state: State, unit: Unit) -> list[Stmt] | None:
    """A step with the cells of `state` taken out of it, and followed there. None if one of them is hard to follow."""
    values: State = {}
    result = []
    for original in body:
        (stmt,) = rewrite_expressions([original], substituter(values))
        match stmt:
            case Let(var, value) if value in state and var.role != "cell":
                values[var] = state[value]
            case View(buffer, source, offset, shape, strides) if isinstance(known := state.get(source), Buffer):
                same = known.dtype is buffer.dtype and unit.memory.layouts.get(known) == Layout(known, shape, strides)
                if offset is not ZERO or not same:
                    return None
                values[buffer] = known
            case Assign(var, value) if var in state and value.stable:
                state[var] = value
            case Point(buffer, source, offset) if buffer in state and offset is ZERO and source.role != "cell":
                state[buffer] = source
            case _ if effects(stmt).host_only or not state.keys().isdisjoint(free_symbols([stmt])):
                return None
            case _:
                result.append(stmt)
    return result
