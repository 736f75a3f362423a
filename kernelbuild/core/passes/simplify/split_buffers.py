"""Breaks temporaries into the parts that are used apart."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import redirect, temporaries
from kernelbuild.core.ir import Allocate, Body, Buffer, Const, Expr, Load, Map, Stmt
from kernelbuild.core.ir.walk import clone, rewrite_statements
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SplitBuffers(BodyPass):
    """Make a buffer of each slice of a temporary that is only ever indexed by constants along some axes.

        f = allocate(f64, [2, n])           f0 = allocate(f64, [n]); f1 = allocate(f64, [n])
        f[0, i] = ...; f[1, i] = ...   =>   f0[i] = ...; f1[i] = ...

    Each part can then be inlined, or kept in a register, by itself.
    """

    parts: int = 128
    """The most parts that one buffer may become."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)
        uses: dict[Buffer, list[Access]] = defaultdict(list)
        for access in accesses(body):
            uses[access.buffer].append(access)
        fixed: dict[Buffer, list[int]] = {}
        parts: dict[Buffer, dict[tuple[Expr, ...], Buffer]] = {}
        for buffer, shape in private.items():
            axes = [k for k in range(len(shape)) if all(isinstance(use.indices[k], Const) for use in uses[buffer])]
            keys = dict.fromkeys(tuple(use.indices[k] for k in axes) for use in uses[buffer])
            if axes and 0 < len(keys) <= self.parts:
                fixed[buffer], parts[buffer] = axes, {key: unit.names.like(buffer) for key in keys}

        def rest(buffer: Buffer, items: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple(item for axis, item in enumerate(items) if axis not in fixed[buffer])

        def place(buffer: Buffer, indices: tuple[Expr, ...]) -> Load:
            return Load(parts[buffer][tuple(indices[axis] for axis in fixed[buffer])], rest(buffer, indices))

        def visit(stmt: Stmt) -> Body:
            if isinstance(stmt, Allocate) and stmt.buffer in parts:
                shape = rest(stmt.buffer, stmt.shape)
                return tuple(replace(stmt, buffer=part, shape=shape) for part in parts[stmt.buffer].values())
            if isinstance(stmt, Map) and len(stmt.stores) > 1:
                done = effects(stmt)
                if len(done.writes) == len(stmt.stores) and done.writes <= own and done.writes.isdisjoint(done.reads):
                    return tuple(_alone(stmt, at, unit) for at in range(len(stmt.stores)))
            return (stmt,)

        own = {*private, *(part for split in parts.values() for part in split.values())}
        return rewrite_statements(redirect(body, parts, place), visit)


def _alone(stmt: Map, at: int, unit: Unit) -> Stmt:
    return clone([replace(stmt, stores=(stmt.stores[at],))], unit.names)[0]
