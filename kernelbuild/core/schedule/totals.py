"""What the parts of a loop accumulate by themselves, and how that is then combined in order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import nan

from kernelbuild.core.analysis.accumulators import RESTARTING, carriers
from kernelbuild.core.ir import (
    FALSE,
    Body,
    Buffer,
    Const,
    DType,
    Expr,
    For,
    Let,
    Load,
    Names,
    Stmt,
    Symbol,
    Var,
    differs,
    fold,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.ops import EXTREMES
from kernelbuild.core.ir.walk import bodies, clone, exported, in_order, map_bodies, map_operands, operands, substituter


def empty_total(name: str, dtype: DType) -> Expr:
    # Adding -0 changes nothing, not even the sign of a zero.
    return Const(-0.0, dtype) if name in ("add", "accumulate") else identity(EXTREMES.get(name, name), dtype)


@dataclass(frozen=True)
class Track:
    """A cell or a buffer that each part accumulates into from a start, and where the parts leave their results."""

    symbol: Var | Buffer
    start: Expr
    partials: Buffer


class Total:
    """An extreme that restarts has two tracks. One from NaN takes the part's first term. One from beyond every term
    stays there, unless the part has a NaN that makes the total before it irrelevant."""

    def __init__(self, symbol: Var | Buffer, name: str, names: Names) -> None:
        self.symbol, self.name, self.names = symbol, name.removeprefix(RESTARTING), names
        empty = empty_total(self.name, symbol.dtype)
        starts = {symbol: empty}
        if name != self.name:
            assert isinstance(empty, Const)
            starts = {symbol: Const(nan, symbol.dtype), names.like(symbol): Const(-empty.value, symbol.dtype)}
        self.tracks = [Track(own, start, names.buffer(symbol.name, symbol.dtype)) for own, start in starts.items()]

    def tracked(self, loop: For) -> For:
        """The loop, with each of its steps made on every track."""
        if len(self.tracks) == 1:
            return loop
        twins: dict[Symbol, Symbol] = {x: self.names.like(x) for x in in_order(carriers(loop, self.symbol))}
        twins[self.symbol] = self.tracks[1].symbol

        def both(stmt: Stmt) -> Body:
            if all(twins.keys().isdisjoint(x.free) for x in (*operands(stmt), *exported(stmt))):
                return (map_bodies(stmt, lambda body: (new for inner in body for new in both(inner))),)
            if bodies(stmt):
                return (stmt, *clone([stmt], self.names, twins))
            twin = map_operands(stmt, substituter(twins))
            return stmt, replace(twin, var=twins[twin.var]) if isinstance(twin, Let) else twin  # type: ignore[arg-type]

        return replace(loop, body=tuple(new for stmt in loop.body for new in both(stmt)))

    def merged(self, total: Expr, place: tuple[Expr, ...]) -> Expr:
        """The total after one more part."""
        own, *beyond = (Load(track.partials, place) for track in self.tracks)
        if not beyond:
            return op(self.name, total, own)
        continued = select(op("ne", own, own), total, op(self.name, own, total))
        return select(op("eq", beyond[0], self.tracks[1].start), continued, beyond[0])

    def touched(self, place: tuple[Expr, ...]) -> Expr:
        return fold("or", (differs(Load(track.partials, place), track.start) for track in self.tracks), FALSE)
