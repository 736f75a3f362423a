"""Whether two accesses may touch the same element. The tests are affine and conservative."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import gcd

from kernelbuild.core.analysis.effects import KEPT
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.polynomial import polynomial, slope
from kernelbuild.core.ir import ZERO, Buffer, Call, Expr, For, Load, Map, Stmt, Store, Symbol, Var
from kernelbuild.core.ir.statements import ANYWHERE
from kernelbuild.core.ir.walk import bodies, defined, operands, outside_reductions, statements, substituter

Range = tuple[Var, Expr, Expr]


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    indices: tuple[Expr, ...]
    writes: bool
    loops: tuple[Range, ...] = ()
    """The loops around it, within the statements that were searched."""


def axis_ranges(axes: Sequence[Var], extents: Sequence[Expr]) -> tuple[Range, ...]:
    return tuple((axis, ZERO, extent) for axis, extent in zip(axes, extents, strict=True))


def reads(roots: Iterable[Expr], loops: tuple[Range, ...] = ()) -> Iterator[Access]:
    plain, found = outside_reductions(*roots, enter=lambda node: node.loads)
    for node in plain:
        if isinstance(node, Load):
            yield Access(node.buffer, node.indices, False, loops)
    for node in found:
        yield from reads(node.extents, loops)
        yield from reads([node.body], loops + axis_ranges(node.axes, node.extents))


_UNKNOWN = Var("<unknown>", role="cell")
"""An index that is not stable, so that no test concludes anything from it."""


def _lent(call: Call, loops: tuple[Range, ...]) -> Iterator[Access]:
    places = [at for at, argument in enumerate(call.arguments) if isinstance(argument, Buffer)]
    windows = call.windows or [(ANYWHERE,)] * len(places)
    for at, buffer, window in zip(places, call.buffers, windows, strict=True):
        indices = tuple(_UNKNOWN if index is ANYWHERE else index for index in window)
        for writes, among in ((False, call.may.reads), (True, call.may.writes)):
            if at in among:
                yield Access(buffer, indices, writes, loops)
    if call.may.keeps:
        yield Access(KEPT, (_UNKNOWN,), True, loops)


def accesses(body: Iterable[Stmt], loops: tuple[Range, ...] = ()) -> list[Access]:
    """Each distinct access in the statements."""
    found: list[Access] = []
    for stmt in body:
        if isinstance(stmt, Map):
            found += accesses(stmt.stores, loops + axis_ranges(stmt.axes, stmt.extents))
            continue
        found += reads(operands(stmt), loops)
        if isinstance(stmt, Store):
            found.append(Access(stmt.buffer, stmt.indices, True, loops))
        elif isinstance(stmt, Call):
            found += _lent(stmt, loops)
        for inner in bodies(stmt):
            found += accesses(inner, (*loops, (stmt.var, stmt.start, stmt.stop)) if isinstance(stmt, For) else loops)
    return list(dict.fromkeys(found))


def local_symbols(body: Iterable[Stmt]) -> set[Symbol]:
    return {symbol for stmt in statements(body) for symbol in defined(stmt)}


def twin(symbol: Symbol) -> Var:
    """The same variable, as another iteration sees it."""
    return Var(symbol.name + "'", symbol.dtype, symbol.role)


def may_meet(a: Access, b: Access, facts: Facts, varying: Iterable[Symbol] = ()) -> bool:
    """Whether two accesses to one buffer may touch the same element. Each has its own values of `varying`."""
    own = {*varying, *(var for var, _, _ in b.loops)}
    rename = substituter({symbol: twin(symbol) for symbol in own if isinstance(symbol, Var)})
    pairs = [(x, rename(y)) for x, y in zip(a.indices, b.indices, strict=True) if x.stable and y.stable]
    gaps = [polynomial(x) - polynomial(y) for x, y in pairs]
    for gap in gaps:
        common = gcd(*(factor for monomial, factor in gap.terms.items() if monomial))
        if gap.offset % common if common else gap.offset:
            return False
    for var, start, stop in a.loops:
        facts = facts.within(var, start, stop)
    for var, start, stop in b.loops:
        facts = facts.within(twin(var), rename(start), rename(stop))
    for x, y in pairs:
        gap = polynomial(facts.simplify(x)) - polynomial(facts.simplify(y))
        if facts.nonnegative(gap - 1) or facts.nonnegative(-gap - 1):
            return False
        # They can only meet if this axis matches, which may rule out the next.
        facts = facts.assume(x <= y, y <= x)
    return True


class Iterations:
    """Compares the accesses of different iterations of one loop."""

    def __init__(self, loop: For, facts: Facts, memory: Memory) -> None:
        self.loop, self.facts, self.memory = loop, facts, memory
        self.locals = local_symbols(loop.body)
        var = loop.var
        self._ordered = facts.within(var, loop.start, loop.stop).within(twin(var), var + 1, loop.stop)

    def private(self, buffer: Buffer) -> bool:
        return self.memory.roots(buffer) <= self.locals

    def conflict(self, earlier: Access, later: Access) -> bool:
        """Whether an access may touch what one in a later iteration does, where either writes."""
        if not (earlier.writes or later.writes) or self.private(earlier.buffer) or self.private(later.buffer):
            return False
        if earlier.buffer is not later.buffer or earlier.buffer in self.locals:
            return self.memory.may_alias(earlier.buffer, later.buffer, self.facts)
        if any(a is b and self._tells_apart(a) for a, b in zip(earlier.indices, later.indices, strict=True)):
            return False
        return may_meet(earlier, later, self._ordered, {*self.locals, self.loop.var})

    def _tells_apart(self, index: Expr) -> bool:
        """Whether an index has a different value in each iteration."""
        step = slope(index, self.loop.var) if index.stable and index.free.isdisjoint(self.locals) else None
        if step is None:
            return False
        return self.facts.at_most(ZERO, step, 1) or self.facts.at_most(step, ZERO, 1)

    def carried(self, among: Collection[Buffer] | None = None) -> Iterator[tuple[Access, Access]]:
        """Each pair of accesses, to any buffers or to some, that forbids running the iterations in another order."""
        found = [access for access in accesses(self.loop.body) if among is None or access.buffer in among]
        return ((earlier, later) for earlier in found for later in found if self.conflict(earlier, later))
