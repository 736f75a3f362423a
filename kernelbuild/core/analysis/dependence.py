"""Whether two accesses may touch the same element. The tests are affine and conservative."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product, starmap
from math import gcd

from kernelbuild.core.analysis.effects import KEPT
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import INT, MAX_SIZE, ZERO, Buffer, Call, Const, Expr, For, Load, Map, Stmt, Store, Symbol, Var
from kernelbuild.core.ir.statements import ANYWHERE
from kernelbuild.core.ir.walk import bodies, defined, operands, outside_reductions, statements, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial, slope

Range = tuple[Var, Expr, Expr]


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    indices: tuple[Expr, ...]
    writes: bool
    loops: tuple[Range, ...] = ()
    """The loops around it, within the statements that were searched."""

    def facts(self, outside: Facts) -> Facts:
        """What holds inside those loops."""
        for loop in self.loops:
            outside = outside.within(*loop)
        return outside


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


def may_meet(a: Access, b: Access, facts: Facts, varying: Container[Symbol] = ()) -> bool:
    """Whether two accesses to one buffer may touch the same element. Each has its own values of `varying`."""
    parts = (*b.indices, *(bound for _, *bounds in b.loops for bound in bounds))
    own = {symbol for part in parts for symbol in part.free if symbol in varying}.union(var for var, _, _ in b.loops)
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
    for at, (x, y) in enumerate(pairs, 1):
        gap = polynomial(facts.simplify(x)) - polynomial(facts.simplify(y))
        if facts.nonnegative(gap - 1) or facts.nonnegative(-gap - 1):
            return False
        # They can only meet if this axis matches, which may rule out the next.
        if at < len(pairs):
            facts = facts.assume(x <= y, y <= x)
    return True


class _Family:
    """Accesses that differ only by constants in their indices, as a stencil's do."""

    def __init__(self, members: list[Access]) -> None:
        self.members = members

    @cached_property
    def hull(self) -> Access:
        """One access, in a loop over each axis's constants, that touches all that the members do."""
        first = self.members[0]
        indices, loops = list(first.indices), list(first.loops)
        for axis, index in enumerate(first.indices):
            offsets = [polynomial(member.indices[axis]).offset for member in self.members]
            if (width := max(offsets) - min(offsets)) > 0:
                loops.append((shift := Var(f"shift {axis}"), ZERO, Const(width + 1)))
                indices[axis] = simplify(index + (min(offsets) - offsets[0]) + shift)
        return Access(first.buffer, tuple(indices), first.writes, tuple(loops))


def _families(found: Iterable[Access]) -> dict[Buffer, list[_Family]]:
    def varying_part(index: Expr) -> object:
        whole = index.dtype is not INT or abs(polynomial(index).offset) > MAX_SIZE
        return index if whole else frozenset(item for item in polynomial(index).terms.items() if item[0])

    groups: dict[Buffer, dict[object, list[Access]]] = defaultdict(lambda: defaultdict(list))
    for access in found:
        groups[access.buffer][access.writes, access.loops, *map(varying_part, access.indices)].append(access)
    return {buffer: list(map(_Family, own.values())) for buffer, own in groups.items()}


def clashes(
    these: Iterable[Access], those: Iterable[Access], test: Callable[[Access, Access], bool]
) -> Iterator[tuple[Access, Access]]:
    """For each two buffers, one pair of accesses that `test` cannot keep apart, of which at least one writes.

    Whole families are tested first, so the tests do not grow with the square of the number of accesses.
    """

    def clash(one: _Family, other: _Family) -> tuple[Access, Access] | None:
        a, b = one.members[0], other.members[0]
        if not (a.writes or b.writes):
            return None
        if a.buffer is not b.buffer:
            return (a, b) if test(a, b) else None
        if len(one.members) * len(other.members) > 2 and not test(one.hull, other.hull):
            return None
        pairs = enumerate(product(one.members, other.members))
        return next((pair for tried, pair in pairs if tried >= CAPS.access_pairs or test(*pair)), None)

    for ones, others in product(_families(these).values(), _families(those).values()):
        yield from islice(filter(None, starmap(clash, product(ones, others))), 1)


class Iterations:
    """Compares the accesses of different iterations of one loop."""

    def __init__(self, loop: For, facts: Facts, memory: Memory) -> None:
        self.loop, self.facts, self.memory = loop, facts, memory
        self.locals = local_symbols(loop.body)
        self._varying = {*self.locals, loop.var}

    @cached_property
    def _ordered(self) -> Facts:
        loop = self.loop
        return self.facts.within(loop.var, loop.start, loop.stop).within(twin(loop.var), loop.var + 1, loop.stop)

    def private(self, buffer: Buffer) -> bool:
        return self.memory.roots(buffer) <= self.locals

    def conflict(self, earlier: Access, later: Access) -> bool:
        """Whether an access may touch what one in a later iteration does, where either writes."""
        if not (earlier.writes or later.writes) or self.private(earlier.buffer) or self.private(later.buffer):
            return False
        if earlier.buffer is not later.buffer or earlier.buffer in self.locals:
            return self.memory.may_alias(earlier.buffer, later.buffer, self.facts)
        inner = [var for var, _, _ in earlier.loops]
        axes = zip(earlier.indices, later.indices, strict=True)
        if any(a is b and a.free.isdisjoint(inner) and self._tells_apart(a) for a, b in axes):
            return False
        return may_meet(earlier, later, self._ordered, self._varying)

    def _tells_apart(self, index: Expr) -> bool:
        """Whether an index has a different value in each iteration."""
        step = slope(index, self.loop.var) if index.stable and index.free.isdisjoint(self.locals) else None
        if step is None:
            return False
        return self.facts.at_most(ZERO, step, 1) or self.facts.at_most(step, ZERO, 1)

    def carried(self, among: Collection[Buffer] | None = None) -> Iterator[tuple[Access, Access]]:
        """The `clashes`, among all buffers or some, that forbid running the iterations in another order."""
        found = [access for access in accesses(self.loop.body) if among is None or access.buffer in among]
        return clashes(found, found, self.conflict)
