"""Leaves the clearing of a large array to the system, where little of it will be touched."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.ir import (
    BOOL,
    F64,
    ZERO,
    Allocate,
    Block,
    Body,
    Buffer,
    Call,
    Const,
    Expr,
    For,
    Function,
    If,
    Keep,
    Let,
    Op,
    Point,
    Pointer,
    Stmt,
    Store,
    Symbol,
    View,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.walk import bodies, free_symbols, map_bodies, nodes, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import is_ring, slope
from kernelbuild.core.transform import BodyPass, Unit

_HUGE_PAGE = 2 << 20
"""What one touch of new memory may cause the system to clear."""
_NONE, _ONE = Const(0, F64), Const(1, F64)


@dataclass(frozen=True)
class UseZeroPages(BodyPass):
    """Ask for memory that is zero already, if the shapes show that most of its pages will never be touched.

    t = allocate(f64, [n])                  fresh = few accesses follow
    for i in range(0, n): t[i] = 0.0    =>  t = allocate(f64, [n], 'zeroed') if fresh else allocate(f64, [n])
    t[0] = 1.0                              if not fresh: for i in range(0, n): t[i] = 0.0
                                            t[0] = 1.0

    Otherwise a block from the runtime's cache is better: filling it costs less than faulting in new pages does.
    """

    owners = (Function,)
    cpu_only = True

    least_bytes: int = 1 << 20
    uncached_bytes: int = 256 << 20
    """The runtime keeps no larger block, so such memory is new in any case."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        for at, stmt in enumerate(body):
            if isinstance(stmt, Allocate) and (changed := self.lazily(stmt, body[at + 1 :], unit)):
                return (*self.rewrite(body[:at], unit), *self.rewrite(changed, unit))
        inner = (
            s if isinstance(s, For | While) else map_bodies(s, lambda part: self.rewrite(part, unit)) for s in body
        )
        return tuple(inner)

    def lazily(self, stmt: Allocate, rest: Body, unit: Unit) -> Body | None:
        """What replaces an allocation and the rest of its block."""
        buffer, names, at = stmt.buffer, unit.names, stmt.at
        fills = {id(loop) for loop in _fills(rest, buffer)}
        if not fills or not any(extent.free for extent in stmt.shape):
            return None
        if (pages := _pages(rest, stmt, fills, local_symbols(rest))) is None:
            return None
        size = fold("mul", (cast(extent, F64) for extent in stmt.shape), _ONE) * buffer.dtype.itemsize
        pays = (size >= self.least_bytes) & (pages * _HUGE_PAGE <= size) | (size > self.uncached_bytes)
        fresh, pointer = names.var("fresh", BOOL), names.buffer(buffer.name, buffer.dtype, "cell")

        def allocated(space: str) -> Body:
            return replace(stmt, buffer=(own := names.like(buffer)), space=space), Point(pointer, own, ZERO, at=at)

        def skipped(block: Body) -> Body:
            return tuple(If(~fresh, (s,), at=s.at) if id(s) in fills else map_bodies(s, skipped) for s in block)

        unit.remark(at, "a large array of zeros gets new pages, where few of them will be touched")
        return (
            Let(fresh, simplify(pays), at=at),
            Pointer(pointer, at=at),
            If(fresh, allocated("zeroed"), allocated(""), at=at),
            View(buffer, pointer, ZERO, stmt.shape, dense(buffer, stmt.shape).strides, at=at),
            *skipped(rest),
        )


def _fills(body: Body, buffer: Buffer) -> Iterator[For]:
    """The loops that only store zeros in a buffer, and are the first on their paths to name it."""
    for stmt in body:
        if buffer not in free_symbols([stmt]):
            continue
        if isinstance(stmt, If | Block):
            yield from (loop for inner in bodies(stmt) for loop in _fills(inner, buffer))
        elif isinstance(stmt, For) and all(isinstance(x, For) or _clears(x, buffer) for x in statements(stmt.body)):
            yield stmt
        return


def _clears(stmt: Stmt, buffer: Buffer) -> bool:
    if not (isinstance(stmt, Store) and stmt.buffer is buffer and isinstance(stmt.value, Const)):
        return False
    return not any(stmt.value.dtype.numpy.type(stmt.value.value).tobytes())


def _pages(body: Body, made: Allocate, fills: set[int], unknown: set[Symbol]) -> Expr | None:
    """About the most pages of a new buffer that statements touch. None if that is unknown, or is all of them."""
    total: Expr = _NONE
    for stmt in body:
        if id(stmt) in fills or made.buffer not in free_symbols([stmt]):
            continue
        if isinstance(stmt, While | Call | View | Point | Keep):
            return None
        own: Expr = _ONE if made.buffer in effects(stmt).reads | effects(stmt).writes and not bodies(stmt) else _NONE
        for inner in bodies(stmt):
            if (part := _pages(inner, made, fills, unknown)) is None:
                return None
            own += part
        if isinstance(stmt, For):
            if not (_is_known(stmt.start, unknown) and _is_known(stmt.stop, unknown)):
                return None
            trips = op("max", cast(stmt.stop, F64) - cast(stmt.start, F64), 0)
            if not _runs_along(stmt, made.buffer):
                own *= trips
            elif made.shape[-1] in (stmt.stop, simplify(op("max", stmt.stop, 0))):
                return None
            else:
                own *= trips * (made.buffer.dtype.itemsize / _HUGE_PAGE) + _ONE
        total += own
    return total


def _is_known(bound: Expr, unknown: set[Symbol]) -> bool:
    """Whether it can be computed early. A sum or a product may be in range only after some check."""
    return unknown.isdisjoint(bound.free) and not any(isinstance(node, Op) and is_ring(node) for node in nodes(bound))


def _runs_along(loop: For, buffer: Buffer) -> bool:
    """Whether a loop touches only neighbouring elements of a buffer."""
    uses = [use.indices for use in accesses(loop.body) if use.buffer is buffer]
    varying = {loop.var, *local_symbols(loop.body)}
    return all(
        slope(last, loop.var) is Const(1)
        and last.free & varying == {loop.var}
        and all(varying.isdisjoint(index.free) for index in others)
        for *others, last in uses
    )
