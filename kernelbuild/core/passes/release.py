"""Frees temporaries early."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import Allocate, Block, Body, Const, Function, If, Release, Stmt
from kernelbuild.core.ir.walk import free_symbols, map_bodies, statements
from kernelbuild.core.passes.base import BodyPass, Unit


@dataclass(frozen=True)
class ReleaseBuffers(BodyPass):
    """Release a buffer after its last use, if more is allocated later. One in a loop is kept for the next round."""

    owners = (Function,)
    optional = False
    knows_launches = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _release(body, False)


def _release(body: Body, more_to_come: bool) -> Body:
    last_use = {symbol: at for at, stmt in enumerate(body) for symbol in free_symbols([stmt])}
    allocating = [at for at, stmt in enumerate(body) if any(isinstance(s, Allocate) for s in statements([stmt]))]
    horizon = len(body) if more_to_come else max(allocating, default=0)
    releases: dict[int, list[Stmt]] = {}
    for at, stmt in enumerate(body):
        if isinstance(stmt, Allocate) and not all(isinstance(extent, Const) for extent in stmt.shape):
            releases.setdefault(last_use.get(stmt.buffer, at), []).append(Release(stmt.buffer))
    result: list[Stmt] = []
    for at, stmt in enumerate(body):
        later = at < horizon
        result.append(map_bodies(stmt, lambda inner: _release(inner, later)) if isinstance(stmt, If | Block) else stmt)  # noqa: B023
        result += releases.get(at, []) if later else []
    return tuple(result)
