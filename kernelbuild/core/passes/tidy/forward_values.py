"""Gives each load a name, and reuses values that are already at hand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from kernelbuild.core.analysis.dependence import Access, may_meet
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend_unless_settled, each
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    Assign,
    Body,
    Buffer,
    Expr,
    For,
    Let,
    Load,
    Map,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
)
from kernelbuild.core.ir.walk import bodies, free_symbols, map_operands, operands, reductions, substituter, transformer
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit

Known = dict[Expr, Expr]


@dataclass(frozen=True)
class ForwardValues(BodyPass):
    """Read each element and each mutable variable once, and not at all where its value is known.

        t[i] = a[i] * a[i]                  x = a[i]
        b[i] = t[i] + a[i]          =>      t[i] = x * x
                                            b[i] = x * x + x

    Afterwards all arithmetic outside whole-array statements is stable. A store that is overwritten unread goes too.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _Forwarder(unit).block(body, unit.facts, {})


class _Forwarder:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.values: dict[Symbol, Expr] = {}
        self.resolve = substituter(self.values)
        """Each variable is defined before any use, so what this remembers stays right as `values` grows."""

    def block(self, body: Body, facts: Facts, known: Known) -> Body:
        result: list[Stmt] = []
        unread: dict[Expr, Stmt] = {}
        for stmt, held in each(body, facts):
            start = len(result)
            if isinstance(stmt, For | While):
                self.forget(stmt, held, known)
            stmt = self.name_reads(stmt, known, result)
            if bodies(stmt):
                stmt = self.enter(stmt, held, known)
            self.forget(stmt, held, known)
            if isinstance(stmt, Let) and stmt.var.role != "cell" and stmt.value.stable:
                self.values[stmt.var] = stmt.value
            else:
                result.append(stmt)
            self.note_reads(result[start:], held, unread)
            place = _place(stmt)
            if place is not None and isinstance(stmt, Let | Assign | Store):
                if stmt.value.stable:
                    known[place] = stmt.value
                if (dead := unread.get(place)) is not None:
                    # Unrolling can put one statement object in several places, of which only the latest is dead.
                    del result[next(at for at in reversed(range(len(result) - 1)) if result[at] is dead)]
                if not isinstance(stmt, Let):
                    unread[place] = stmt
        return tuple(result)

    def enter(self, stmt: Stmt, facts: Facts, known: Known) -> Stmt:
        used = free_symbols([stmt])
        wanted = {place: value for place, value in known.items() if _holder(place) in used}
        circumstances = ForwardValues, *wanted.items(), *(self.values.keys() & used)
        return descend_unless_settled(
            stmt, facts, lambda body, held: self.block(body, held, dict(wanted)), circumstances
        )

    def name_reads(self, stmt: Stmt, known: Known, result: list[Stmt]) -> Stmt:
        """The statement with stable operands, after a `Let` for each read that is new."""
        stmt = map_operands(stmt, self.resolve)
        if all(operand.stable for operand in operands(stmt)):
            return stmt
        whole_array = isinstance(stmt, Map) or bool(reductions(*operands(stmt)))

        def read(node: Expr) -> Expr:
            if isinstance(node, Load) and not whole_array:
                node = simplify(node)
            elif not (isinstance(node, Var) and node.role == "cell"):
                return node
            if node not in known:
                known[node] = var = self.unit.names.var(_holder(node).name, node.dtype)
                result.append(Let(var, node, at=stmt.at))
            return known[node]

        change = transformer(read, enter=lambda node: not node.stable)
        if isinstance(stmt, Assign):
            return _with_value(stmt, change(stmt.value))
        if isinstance(stmt, Let) and stmt.var.role != "cell" and not whole_array:
            # A variable that names a read keeps its own name, and its role.
            value = stmt.value
            if isinstance(value, Load):
                value = simplify(value.with_args([change(arg) for arg in value.args]))
            if (isinstance(value, Load) or (isinstance(value, Var) and value.role == "cell")) and value not in known:
                known[value] = stmt.var
                return _with_value(stmt, value)
        return map_operands(stmt, change)

    def forget(self, stmt: Stmt, facts: Facts, known: Known) -> None:
        """Drop what a statement may change."""
        done = effects(stmt)
        if not done.writes and not done.assigns:
            return
        _keep_newest(known)
        elements = [load for load in known if isinstance(load, Load) and load.buffer in done.writes]
        for oldest in elements[: -CAPS.remembered_elements]:
            del known[oldest]
        memory, buffers = self.unit.memory, {load.buffer for load in known if isinstance(load, Load)}
        touched = {buffer for buffer in buffers if memory.any_alias(done.writes, [buffer], facts)}
        for place in list(known):
            if place in done.assigns or (
                isinstance(place, Load) and place.buffer in touched and not self.misses(stmt, place, facts)
            ):
                del known[place]

    def misses(self, stmt: Stmt, load: Load, facts: Facts) -> bool:
        """Whether a statement is a store to another element of the same buffer."""
        if not isinstance(stmt, Store) or stmt.buffer is not load.buffer or facts.general:
            return False
        return not self.unit.memory.may_overlap_itself(load.buffer, facts) and not may_meet(
            Access(stmt.buffer, stmt.indices, True), Access(load.buffer, load.indices, False), facts
        )

    def note_reads(self, added: list[Stmt], facts: Facts, unread: dict[Expr, Stmt]) -> None:
        """Take out of `unread` the writes that these statements may observe."""
        if not unread:
            return
        _keep_newest(unread)
        done = effects(*added)
        if done.exits or done.host_only:
            unread.clear()
        used = {
            symbol
            for stmt in added
            for symbol in (stmt.value.free if isinstance(stmt, Assign) else free_symbols([stmt]))
        }
        for place in list(unread):
            if isinstance(place, Load):
                visible = done.raises and not self.is_private(place.buffer)
                if visible or self.unit.memory.any_alias(done.reads, [place.buffer], facts):
                    del unread[place]
            elif place in used:
                del unread[place]

    def is_private(self, buffer: Buffer) -> bool:
        return self.unit.memory.roots(buffer).isdisjoint(self.unit.memory.shared)


def _holder(place: Expr) -> Symbol:
    """The buffer of an element, or a cell itself."""
    holder = place.buffer if isinstance(place, Load) else place
    assert isinstance(holder, Symbol)
    return holder


def _with_value(stmt: Let | Assign, value: Expr) -> Stmt:
    return stmt if value is stmt.value else replace(stmt, value=value)


def _keep_newest(places: dict[Expr, Any]) -> None:
    for oldest in list(islice(places, max(len(places) - CAPS.remembered_values, 0))):
        del places[oldest]


def _place(stmt: Stmt) -> Expr | None:
    """The cell or element that a statement sets, if it can be named again later."""
    match stmt:
        case Let(var) | Assign(var) if var.role == "cell":
            return var
        case Store(buffer, indices, mask=None) if all(index.stable for index in indices):
            return simplify(Load(buffer, indices))
    return None
