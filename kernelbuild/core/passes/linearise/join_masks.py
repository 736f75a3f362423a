"""Stores the flags of several vectors together."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.ir import BOOL, ONE, Body, Expr, Kernel, Op, Stmt, Store, op, ramp
from kernelbuild.core.ir.walk import rewrite_blocks
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class JoinMasks(BodyPass):
    """Narrow two masks in one step, where each would be narrowed to bytes by itself. AVX-512 has no need of it.

    c[ramp(i, 1)] = x
    c[ramp(i + 8, 1)] = y    =>     c[ramp(i, 1)] = join(x, y)
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        bits = unit.instruction_set.vector_bits
        if "joined_masks" not in unit.context.capabilities.takes or not 0 < bits < 512:
            return body
        return rewrite_blocks(body, lambda block: _joined(block, bits))


def _joined(block: Body, bits: int) -> Body:
    done: list[Stmt] = []
    for stmt in block:
        while done and (both := _as_one(done[-1], stmt, bits)):
            stmt = both
            done.pop()
        done.append(stmt)
    return tuple(done)


def _as_one(first: Stmt, second: Stmt, bits: int) -> Store | None:
    if not (isinstance(first, Store) and isinstance(second, Store) and first.buffer is second.buffer):
        return None
    start, later, dtype = _start(first), _start(second), first.value.dtype
    if start is None or later is None or second.value.dtype is not dtype or not 16 <= bits // dtype.lanes <= 64:
        return None
    if (polynomial(later) - polynomial(start + dtype.lanes)).terms:
        return None
    value = op("join", first.value, second.value)
    return replace(first, indices=(ramp(start, ONE, value.dtype.lanes),), value=value)


def _start(store: Store) -> Expr | None:
    """Where a dense store of flags begins, if nothing that it computes could see an earlier store."""
    match store.indices:
        case (Op("ramp", (base, step)),) if step is ONE and base.stable and store.mask is None:
            return base if store.value.dtype.scalar is BOOL and not store.value.loads else None
    return None
