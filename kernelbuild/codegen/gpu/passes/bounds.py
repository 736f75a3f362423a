"""Sizes: of loops, and the most that a size can be in any iteration of the loops around it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import Body, Buffer, Const, Expr, For, Op, op
from kernelbuild.core.ir.walk import bodies, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import distance, interval

_ENDLESS = 1 << 62


def length(loop: For, facts: Facts) -> Expr:
    return facts.simplify(op("max", distance(loop.start, loop.stop), 0))


def product(lengths: Sequence[Expr], facts: Facts) -> Expr:
    """The iterations of a nest. More than could ever run are cut off, so that the count cannot overflow."""
    total: Expr = lengths[-1] if lengths else ir.ONE
    for extent in lengths[-2::-1]:
        if max(facts.interval(part)[1] for part in (extent, lengths[-1])) > ir.MAX_SIZE:
            extent = op("min", extent, Const(_ENDLESS) // op("max", total, 1))
        total = facts.simplify(extent * total)
    return total


def blocks(extent: Expr, size: Expr | int) -> Expr:
    """How many blocks cover an extent that is not negative."""
    return simplify((extent - 1) // size + 1 if interval(extent)[1] > _ENDLESS else (extent + size - 1) // size)


def clamp(value: Expr, low: Expr | int, high: Expr | int) -> Expr:
    return simplify(op("max", op("min", value, high), low))


def count(extent: Expr) -> float:
    """A constant's value. Anything else counts as endless."""
    return extent.value if isinstance(extent, Const) else math.inf


def constant_bytes(buffer: Buffer, shape: Sequence[Expr]) -> float:
    return math.prod(max(count(extent), 1) for extent in shape) * buffer.dtype.itemsize


class Ceilings:
    """Upper bounds that can be computed before some statements run."""

    def __init__(self, body: Body) -> None:
        self.hidden = local_symbols(body)
        everything = list(statements(body))
        self.loops: dict[Expr, For] = {stmt.var: stmt for stmt in everything if isinstance(stmt, For)}
        self.values: dict[Expr, Expr] = {
            stmt.var: stmt.value for stmt in everything if isinstance(stmt, ir.Let) and stmt.var.stable
        }

    def of(self, size: Expr) -> Expr | None:
        size = simplify(size)
        if size.stable and self.hidden.isdisjoint(size.free):
            return size
        found = self._sum(size)
        return Const(interval(size)[1]) if found is None and interval(size)[1] <= 4096 else found

    def _sum(self, size: Expr) -> Expr | None:
        whole = polynomial(size)
        varying = [atom for atom in whole.atoms if not (atom.stable and self.hidden.isdisjoint(atom.free))]
        if not varying:
            return size
        # The innermost loop goes first, as its bounds may cancel with the others' variables.
        order = list(self.loops)
        atom = max(varying, key=lambda atom: order.index(atom) if atom in self.loops else len(order))
        slope, rest = whole.split(atom)
        if slope.constant is None or not rest.representable:
            return None
        found = (self.of(rest.expression() + end * slope.constant) for end in self._ends(atom, slope.constant > 0))
        return next((bound for bound in found if bound is not None), None)

    def _ends(self, atom: Expr, upper: bool) -> Iterator[Expr]:
        """What is sure to be no less than an atom, or no greater."""
        if atom in self.loops:
            yield self.loops[atom].stop - 1 if upper else self.loops[atom].start
        elif atom in self.values and self.values[atom].stable:
            yield self.values[atom]
        elif isinstance(atom, Op) and atom.name == ("min" if upper else "max"):
            yield from sorted(atom.args, key=lambda arg: not self.hidden.isdisjoint(arg.free))
        elif isinstance(atom, Op) and upper and atom.name in ("max", "broadcast", "select"):
            first, second = (self.of(arg) for arg in atom.args[-2:])
            if first is not None and second is not None:
                yield op("max", first, second)
        elif isinstance(atom, Op) and upper and atom.name == "floordiv" and 0 < count(atom.args[1]) < math.inf:
            most = self.of(atom.args[0])
            yield from () if most is None else (most // atom.args[1],)
        if not upper and interval(atom)[0] >= 0:
            yield ir.ZERO


def scratch_arrays(body: Body) -> Iterator[ir.Allocate]:
    """The allocations that are too large for a thread to keep, or whose size is not constant."""
    for stmt in body:
        if (
            isinstance(stmt, ir.Allocate)
            and not stmt.space
            and constant_bytes(stmt.buffer, stmt.shape) > CAPS.private_bytes
        ):
            yield stmt
        for inner in bodies(stmt):
            yield from scratch_arrays(inner)


def largest_shapes(body: Body) -> dict[Buffer, tuple[Expr, ...]] | None:
    """The largest shape of each scratch array, or None if one has no bound that is known beforehand."""
    arrays, shapes = list(scratch_arrays(body)), {}
    ceilings = Ceilings(body if arrays else ())
    for array in arrays:
        bounds = [ceilings.of(extent) for extent in array.shape]
        if any(bound is None for bound in bounds):
            return None
        shapes[array.buffer] = tuple(simplify(op("max", bound, 0)) for bound in bounds if bound is not None)
    return shapes
