"""Finds the masks that are sure to be equal, so that what they select has one length and one list of indices."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import count

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import only_accessed
from kernelbuild.core.ir import Allocate, Body, Buffer, Expr, For, Let, Map, Nonzero, Reduce, Stmt, Symbol, Var, While
from kernelbuild.core.ir.walk import (
    map_bodies,
    map_operands,
    operands,
    rewrite_statements,
    statements,
    substitute,
    substituter,
    transformer,
)
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class ShareMasks(BodyPass):
    """Use an earlier mask in place of one that is computed in the same way from the same contents.

    i = nonzero(x > 0); j = nonzero(x > 0)          i = nonzero(x > 0)
    y[i] = x[j]                                 =>  y[i] = x[i]
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        lists = [target for stmt in statements(body) if isinstance(stmt, Nonzero) for target in stmt.lists]
        if len(lists) < 2:
            return body
        others = rewrite_statements(body, lambda stmt: () if isinstance(stmt, Nonzero) else (stmt,))
        sharer = _Sharer(unit, set(only_accessed(others, lists)) - effects(*others).writes)
        shared = sharer.block(body, {})
        return RemoveDeadCode().rewrite(shared, unit) if sharer.replaced else body


class _Sharer:
    """Numbers values. Expressions that have the same spelling, with each symbol's number in its place, are equal."""

    def __init__(self, unit: Unit, constant: set[Buffer]) -> None:
        self.unit, self.constant = unit, constant
        self.replaced: dict[Symbol, Expr] = {}
        self.resolve = substituter(self.replaced)
        self.numbers: dict[Symbol, Symbol] = {}
        """What stands for the value of a variable, or for the present contents of a buffer that has been read."""
        self.spellings: dict[Hashable, Symbol] = {}
        self.fresh = count()
        self.blank: dict[Buffer, tuple[Expr, ...]] = {}
        """The shape of each buffer that has not been written yet."""

    def block(self, body: Body, earlier: dict[Symbol, Nonzero]) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            stmt = map_operands(stmt, self.resolve)
            if isinstance(stmt, Nonzero) and self.constant.issuperset(stmt.lists):
                first = earlier.setdefault(self.number(stmt.marks), stmt)
                if first is not stmt and isinstance(stmt.count, Var):
                    self.replaced |= zip((stmt.count, *stmt.lists), (first.count, *first.lists), strict=True)
                    continue
            spelling, repeats = self.spelling(stmt), isinstance(stmt, For | While)
            if repeats:
                self.forget(stmt)
            # A loop would read the indices again and again, where a mask of its own may need none.
            stmt = map_bodies(stmt, lambda inner: self.block(inner, {} if repeats else dict(earlier)))  # noqa: B023
            self.forget(stmt)
            if isinstance(stmt, Allocate):
                self.blank[stmt.buffer] = stmt.shape
            elif spelling and isinstance(stmt, Let | Map):
                subject = stmt.var if isinstance(stmt, Let) else stmt.stores[0].buffer
                self.numbers[subject] = self.spellings.setdefault(spelling, self.number(subject))
            result.append(stmt)
        return tuple(result)

    def number(self, symbol: Symbol) -> Symbol:
        if symbol not in self.numbers:
            self.numbers[symbol] = type(symbol)(f"<{next(self.fresh)}>", symbol.dtype)
        return self.numbers[symbol]

    def forget(self, stmt: Stmt) -> None:
        done, memory = effects(stmt), self.unit.memory
        changed = set(done.assigns)
        if done.writes:
            buffers = (symbol for symbol in (*self.numbers, *self.blank) if isinstance(symbol, Buffer))
            changed.update(buffer for buffer in buffers if memory.any_alias(done.writes, [buffer], self.unit.facts))
        for symbol in changed:
            self.numbers.pop(symbol, None)
            if isinstance(symbol, Buffer):
                self.blank.pop(symbol, None)

    def spelling(self, stmt: Stmt) -> Hashable:
        """What decides the value of a variable that a statement defines, or of a new buffer that it fills."""
        match stmt:
            # Buffers with equal contents have different addresses.
            case Let(_, value) if value.loads or not any(isinstance(symbol, Buffer) for symbol in value.free):
                return self.spell([value], ())
            case Map(axes, extents, stores) if effects(stmt).writes == {own := stores[0].buffer} and own in self.blank:
                parts = [*self.blank[own], *extents, *(part for store in stores for part in operands(store)[1:])]
                return len(self.blank[own]), len(extents), len(stores), self.spell(parts, axes)
        return None

    def spell(self, parts: Iterable[Expr], axes: tuple[Var, ...]) -> tuple[Expr, ...]:
        def anonymous(node: Expr) -> Expr:
            if not isinstance(node, Reduce):
                return node
            own = {axis: Var(f"<term {node.height} {at}>") for at, axis in enumerate(node.axes)}
            return Reduce(node.name, list(own.values()), node.extents, substitute(node.body, own), node.order)

        parts = [simplify(part) for part in parts]
        numbers = {symbol: self.number(symbol) for part in parts for symbol in part.free.difference(axes)}
        rename = substituter({**numbers, **{axis: Var(f"<axis {at}>") for at, axis in enumerate(axes)}})
        return tuple(map(transformer(anonymous, enter=lambda node: not node.stable), map(rename, parts)))
