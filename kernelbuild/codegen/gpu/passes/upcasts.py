"""Gives a thread several iterations of a straight-line body, so that it can load vectors or reuse what it loaded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.passes.bounds import blocks, count
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest
from kernelbuild.core import ir
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Const, Expr, For, If, Intrinsic, Let, Load, Stmt, Store, fold, op
from kernelbuild.core.ir.walk import clone, rewrite_expressions, substitute, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial, slope
from kernelbuild.core.transform import Unit

_VECTOR_BYTES = 16


def is_straight(body: Body) -> bool:
    return all(isinstance(stmt, Store) or (isinstance(stmt, Let) and stmt.var.stable) for stmt in body)


def place_of(stmt: Stmt) -> Load | None:
    """The element that a statement stores, or loads into a variable."""
    if isinstance(stmt, Store):
        return Load(stmt.buffer, stmt.indices)
    return stmt.value if isinstance(stmt, Let) and isinstance(stmt.value, Load) and stmt.var.stable else None


def share_loads(body: Iterable[Stmt]) -> Body:
    """Load each element once between one write and the next."""
    held: dict[Load, Expr] = {}
    same: dict[Expr, Expr] = {}
    result = []
    for stmt in body:
        (stmt,) = rewrite_expressions([stmt], substituter(same))
        place = place_of(stmt)
        if effects(stmt).writes:
            held = {}
        elif isinstance(stmt, Let) and place is not None and all(index.stable for index in place.indices):
            first = held.setdefault(Load(place.buffer, [simplify(index) for index in place.indices]), stmt.var)
            if first is not stmt.var:
                same[stmt.var] = first
                continue
        result.append(stmt)
    return tuple(result)


def _in_bands(nest: Nest, axis: int, width: int, band: ir.Var, wanted: Expr, full: Body, unit: Unit) -> Body:
    """The nest with one loop running over bands. A band that is cut short, or is not `wanted`, runs as it was."""
    loop = nest.loops[axis]
    first = loop.start + band * width
    rest = replace(loop, start=simplify(first), stop=simplify(op("min", first + width, loop.stop)), body=nest.body)
    loops = list(nest.loops)
    loops[axis] = For(band, ir.ZERO, blocks(nest.lengths[axis], width), (), at=loop.at)
    choice = If(simplify((first + width <= loop.stop) & wanted), full, (replace(rest, kind="serial"),))
    return nest.only(loops).rebuilt((choice,))


def _copies(nest: Nest, loop: For, band: ir.Var, width: int, unit: Unit) -> list[Sequence[Stmt]]:
    """For each statement, its copies in the iterations of one band."""
    places = (simplify(loop.start + band * width + k) for k in range(width))
    return list(zip(*(clone(nest.body, unit.names, {loop.var: place}) for place in places), strict=True))


@dataclass(frozen=True)
class LoadVectors(KernelPass):
    """Move 16 bytes at a time, as float4 or double2, where the addresses turn out to be aligned.

    for i in independent(0, n):             for band in independent(0, (n + 3) // 4):
        b[i] = a[i] * 2             =>          if whole and aligned: move(v, a); w[0] = v[0] * 2; ...; move(b, w)
    """

    tunable = True

    budget: int = 100
    """The most code in one iteration. Longer ones are not limited by their loads."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        loop, hidden = nest.loops[-1], local_symbols(nest.body)
        if not is_straight(nest.body) or size(nest.body) > self.budget or count(nest.lengths[-1]) < 16:
            return None
        offsets: dict[Load, Expr] = {}
        for place in (found for found in map(place_of, nest.body) if found is not None):
            if loop.var in place.free and hidden.isdisjoint(place.free) and place.dtype.itemsize >= 4:
                offset = nest.outside.simplify(unit.memory.offset(place.buffer, place.indices))
                if slope(offset, loop.var) is ir.ONE:
                    offsets[place] = offset
        lanes = _VECTOR_BYTES // max((place.dtype.itemsize for place in offsets), default=_VECTOR_BYTES)
        # Neighbours along the row, as in a stencil, cannot all be aligned.
        shifts = (polynomial(substitute(place.indices[-1], {loop.var: loop.start})).offset for place in offsets)
        if not offsets or any(shift % lanes for shift in shifts):
            return None
        band, body, aligned = unit.names.var("band"), list[Stmt](), dict[Expr, None]()
        for stmt, copies in zip(nest.body, _copies(nest, loop, band, lanes, unit), strict=True):
            if (element := place_of(stmt)) is None or element not in offsets:
                body += copies
                continue
            place = element
            start = simplify(substitute(offsets[place], {loop.var: loop.start + band * lanes}))
            address = op("address", place.buffer) + start * place.dtype.itemsize
            aligned[op("eq", address & (lanes * place.dtype.itemsize - 1), 0)] = None
            body += self.vector(place.buffer, start, copies, unit)
        kinds = dict.fromkeys(f"{lanes} x {place.dtype}" for place in offsets)
        unit.remark(loop.at, f"loads and stores vectors of {', '.join(kinds)}")
        return _in_bands(nest, -1, lanes, band, fold("and", aligned, ir.TRUE), tuple(body), unit)

    def vector(self, buffer: ir.Buffer, start: Expr, copies: Sequence[Stmt], unit: Unit) -> Body:
        held, lanes = unit.names.buffer("vector", buffer.dtype), Const(len(copies))
        if isinstance(copies[0], Store):
            writes = (Store(held, (Const(k),), x.value) for k, x in enumerate(copies) if isinstance(x, Store))
            return (ir.Allocate(held, (lanes,)), *writes, Intrinsic("move", (buffer, start, held, ir.ZERO, lanes)))
        reads = (Let(x.var, Load(held, (Const(k),))) for k, x in enumerate(copies) if isinstance(x, Let))
        return (ir.Allocate(held, (lanes,)), Intrinsic("move", (held, ir.ZERO, buffer, start, lanes)), *reads)


@dataclass(frozen=True)
class UpcastRows(KernelPass):
    """Compute several rows of a stencil in each thread, which keeps in registers the elements that they share.

    for i in independent(0, n):                 for band in independent(0, (n + 1) // 2):
        b[i, j] = a[i, j] + a[i + 1, j]   =>        x, y, z = a[i, j], a[i + 1, j], a[i + 2, j]
                                                    b[i, j] = x + y; b[i + 1, j] = y + z
    """

    tunable = True

    rows: int = 4
    budget: int = 200
    """The most code in one iteration."""
    registers: int = 64
    """The most 32-bit registers that the loads of a band may fill."""
    saving: float = 0.1
    """The least share of the loads that it must save."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        if len(nest.loops) < 2 or not is_straight(nest.body) or size(nest.body) > self.budget:
            return None
        loop, band, rows = nest.loops[-2], unit.names.var("band"), self.rows

        def words(body: Body) -> int:
            return sum(max(x.var.dtype.itemsize // 4, 1) for x in body if isinstance(x, Let) and x.value.loads)

        while rows > 1:
            body = share_loads(stmt for copies in _copies(nest, loop, band, rows, unit) for stmt in copies)
            if words(body) >= (1 - self.saving) * rows * words(nest.body):
                return None
            if words(body) <= self.registers:
                unit.remark(loop.at, f"each thread computes {rows} rows, which share their loads")
                return _in_bands(nest, -2, rows, band, ir.TRUE, body, unit)
            rows //= 2
        return None
