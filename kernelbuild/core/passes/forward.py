"""Gives each load a name, and reuses values that are already at hand."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import Access, may_meet
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend, each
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
from kernelbuild.core.ir.walk import free_symbols, map_operands, operands, reductions, transformer
from kernelbuild.core.passes.base import BodyPass, Unit
from kernelbuild.core.rewrite import simplify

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

    def block(self, body: Body, facts: Facts, known: Known) -> Body:
        result: list[Stmt] = []
        unread: dict[Expr, Stmt] = {}
        for stmt, held in each(body, facts):
            start = len(result)
            if isinstance(stmt, For | While):
                self.forget(stmt, held, known)
            stmt = self.name_reads(stmt, known, result)
            stmt = descend(stmt, held, lambda inner, inside: self.block(inner, inside, dict(known)))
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
                    del result[max(at for at, other in enumerate(result[:-1]) if other is dead)]
                if not isinstance(stmt, Let):
                    unread[place] = stmt
        return tuple(result)

    def name_reads(self, stmt: Stmt, known: Known, result: list[Stmt]) -> Stmt:
        """The statement with stable operands, after a `Let` for each read that is new."""
        whole_array = isinstance(stmt, Map) or bool(reductions(*operands(stmt)))

        def read(node: Expr) -> Expr:
            if isinstance(node, Symbol) and node in self.values:
                return self.values[node]
            if isinstance(node, Load) and not whole_array:
                node = simplify(node)
            elif not (isinstance(node, Var) and node.role == "cell"):
                return node
            if node not in known:
                hint = node.buffer if isinstance(node, Load) else node
                assert isinstance(hint, Symbol)
                known[node] = var = self.unit.names.var(hint.name, node.dtype)
                result.append(Let(var, node, at=stmt.at))
            return known[node]

        change = transformer(read, enter=lambda node: not (node.stable and self.values.keys().isdisjoint(node.free)))
        if isinstance(stmt, Assign):
            return replace(stmt, value=change(stmt.value))
        if isinstance(stmt, Let) and stmt.var.role != "cell" and not whole_array:
            # A variable that names a read keeps its own name, and its role.
            value = stmt.value
            if isinstance(value, Load):
                value = simplify(value.with_args([change(arg) for arg in value.args]))
            if (isinstance(value, Load) or (isinstance(value, Var) and value.role == "cell")) and value not in known:
                known[value] = stmt.var
                return replace(stmt, value=value)
        return map_operands(stmt, change)

    def forget(self, stmt: Stmt, facts: Facts, known: Known) -> None:
        """Drop what a statement may change."""
        done = effects(stmt)
        if not done.writes and not done.assigns:
            return
        elements = [load for load in known if isinstance(load, Load) and load.buffer in done.writes]
        for oldest in elements[: -CAPS.remembered_elements]:
            del known[oldest]
        for place in list(known):
            if place in done.assigns or (isinstance(place, Load) and self.clobbers(stmt, place, facts)):
                del known[place]

    def clobbers(self, stmt: Stmt, load: Load, facts: Facts) -> bool:
        same = isinstance(stmt, Store) and stmt.buffer is load.buffer and not facts.general
        if isinstance(stmt, Store) and same and not self.unit.memory.may_overlap_itself(load.buffer, facts):
            return may_meet(Access(stmt.buffer, stmt.indices, True), Access(load.buffer, load.indices, False), facts)
        return self.unit.memory.any_alias(effects(stmt).writes, [load.buffer], facts)

    def note_reads(self, added: list[Stmt], facts: Facts, unread: dict[Expr, Stmt]) -> None:
        """Take out of `unread` the writes that these statements may observe."""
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


def _place(stmt: Stmt) -> Expr | None:
    """The cell or element that a statement sets, if it can be named again later."""
    match stmt:
        case Let(var) | Assign(var) if var.role == "cell":
            return var
        case Store(buffer, indices, mask=None) if all(index.stable for index in indices):
            return simplify(Load(buffer, indices))
    return None
