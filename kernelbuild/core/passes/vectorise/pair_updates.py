"""Updates two neighbouring elements at once in a scalar loop, as one that spreads a particle over a grid does."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import F64, ONE, Body, Const, Expr, Kernel, Let, Load, Op, Stmt, Store, ramp, splat
from kernelbuild.core.ir.walk import free_symbols, rewrite_blocks, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

_STEPS = ("add", "sub", "fma")


@dataclass(frozen=True)
class PairUpdates(BodyPass):
    """Make one vector of two elements that are added to in turn, which halves the loads and stores that may collide.

    x = a[k]; a[k] = x + p
    y = a[k + 1]; a[k + 1] = y + q      =>      v = a[k : k + 2]; a[k : k + 2] = v + (p, q)
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def block(stmts: Body) -> Body:
            for at in range(len(stmts) - 4, -1, -1):
                if isinstance(stmts[at + 1], Store) and (pair := _paired(stmts[at : at + 4], stmts[at + 4 :], unit)):
                    stmts = (*stmts[:at], *pair, *stmts[at + 4 :])
            return stmts

        wanted = unit.instruction_set.vector_bits and unit.context.options.cpu.vectorize.enable
        return rewrite_blocks(body, block) if wanted else body


def _paired(four: Body, rest: Body, unit: Unit) -> Body:
    first, second = _update(*four[:2]), _update(*four[2:])
    if not (first and second):
        return ()
    (x, here, one), (y, there, other) = first, second
    if here.buffer is not there.buffer or unit.memory.layouts[here.buffer].strides[-1] is not ONE:
        return ()
    *outer, last = here.indices
    if list(there.indices[:-1]) != outer or simplify(there.indices[-1] - last) is not ONE:
        return ()
    # Neighbours of a loop's counter were stored by the last iteration, and half of a vector is slow to read back.
    if last.free.isdisjoint(unit.analysis(_data)) or one.name != other.name:
        return ()
    if x in other.free or not {x, y}.isdisjoint(free_symbols(rest)):
        return ()
    both, lanes = unit.names.var("pair", F64.vector(2)), list[Expr]()
    for a, b in zip(one.args, other.args, strict=True):
        if (a is x) != (b is y) or (a is not x and (x in a.free or y in b.free)):
            return ()
        lanes.append(both if a is x else _two(a, b))
    indices = (*outer, ramp(last, ONE, 2))
    value = Op(one.name, lanes, both.dtype)
    return Let(both, Load(here.buffer, indices), at=four[0].at), Store(here.buffer, indices, value, at=four[1].at)


def _update(read: Stmt, write: Stmt) -> tuple[Expr, Load, Op] | None:
    """The old value of an element that two statements add to, the element, and its new value."""
    match read, write:
        case Let(old, Load() as place), Store(buffer, indices, Op() as new, None, None):
            is_same = Load(buffer, indices) is place and place.dtype is F64 and old.role == "value"
            if is_same and new.name in _STEPS and new.stable and all(index.stable for index in indices):
                return old, place, new
    return None


def _data(unit: Unit) -> set[Expr]:
    return {stmt.var for stmt in statements(unit.owner.body) if isinstance(stmt, Let) and stmt.value.loads}


def _two(a: Expr, b: Expr) -> Expr:
    return splat(a, 2) if a is b else Op("shuffle", (splat(a, 2), splat(b, 2), Const(0), Const(2)), F64.vector(2))
