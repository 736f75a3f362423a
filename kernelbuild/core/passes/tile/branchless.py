"""Rewrites statements that only read, assign and branch as straight-line code, which gives up where it might fail."""

from __future__ import annotations

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import (
    FALSE,
    TRUE,
    U64,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    If,
    Let,
    Load,
    Op,
    Stmt,
    bitcast,
    op,
    select,
)
from kernelbuild.core.ir.walk import expressions, nodes, operands, statements, substitute
from kernelbuild.core.passes.vectorise.branch_on_negatives import checked_wrap
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit


def can_straighten(body: Body) -> bool:
    def is_plain(stmt: Stmt) -> bool:
        if isinstance(stmt, Let) and isinstance(stmt.value, Load):
            return not any(index.loads for index in stmt.value.indices)
        known = isinstance(stmt, Let | Assign | Check | Block | Exit) or (isinstance(stmt, If) and not stmt.versioned)
        return known and not any(operand.loads for operand in operands(stmt))

    return all(map(is_plain, statements(body)))


def _wraps(index: Expr) -> bool:
    return isinstance(index, Op) and index.name == "wrap"


def _is_below(index: Expr, extent: Expr) -> Expr:
    return bitcast(index, U64) < bitcast(simplify(op("max", extent, 0)), U64)


class Straightener:
    """Follows every path at once. A failed check, a negative index or a read out of range leaves the block `retry`."""

    def __init__(self, values: dict[Expr, Expr], retry: str, facts: Facts, unit: Unit) -> None:
        self.values, self.retry, self.facts, self.unit = dict(values), retry, facts, unit
        """`values` has the stable expression that each variable and cell stands for by now."""
        self.body = list[Stmt]()
        self.left: dict[str, Expr] = {}
        """When each block has been left."""
        self.wraps: dict[Expr, list[Op]] = {}
        self.tested = set[Expr]()
        self.tests = set[Expr]()
        self.limits: dict[Expr, int] = {}
        """Where in the body each index is tested, against its `extents`."""
        self.extents: dict[Expr, Expr] = {}

    def run(self, body: Body, active: Expr = TRUE) -> Expr:
        """Append statements that count where `active` holds, and say where their end is reached."""
        for node in nodes(*expressions(body)):
            if isinstance(node, Op) and _wraps(node):
                self.wraps.setdefault(node.args[0], []).append(node)
        for stmt in body:
            active = self.statement(stmt, active)
        return active

    def value(self, expr: Expr) -> Expr:
        return simplify(substitute(expr, self.values))

    def statement(self, stmt: Stmt, active: Expr) -> Expr:
        match stmt:
            case Let(var, Load(buffer, indices)):
                if active is TRUE and not any(map(_wraps, indices)):
                    self.tested.update(place := [self.value(index) for index in indices])
                else:
                    pairs = zip(indices, self.unit.memory.layouts[buffer].shape, strict=True)
                    place = [self.position(index, extent, active) for index, extent in pairs]
                self.values[var] = read = self.unit.names.var(var.name, var.dtype)
                self.body.append(Let(read, Load(buffer, place), at=stmt.at))
            case Let(var, value):
                self.values[var] = self.value(value)
            case Assign(var, value):
                self.values[var] = simplify(select(active, self.value(value), self.values[var]))
            case Check(condition):
                if (wrap := checked_wrap(stmt, self.wraps)) is not None:
                    self.position(wrap, wrap.args[1], active)
                else:
                    self.insist(simplify(self.value(condition) | ~active))
            case If(condition, then, otherwise):
                taken, before = self.value(condition), dict(self.left)
                ends = self.run(then, simplify(active & taken)), self.run(otherwise, simplify(active & ~taken))
                return active if self.left == before else simplify(ends[0] | ends[1])
            case Block(label, body):
                before = dict(self.left)
                end = simplify(self.run(body, active) | self.left.pop(label, FALSE))
                return active if self.left == before else end
            case Exit(label):
                self.left[label] = simplify(self.left.get(label, FALSE) | active)
                return FALSE
        return active

    def position(self, index: Expr, extent: Expr, active: Expr) -> Expr:
        """An index that is in range on every path, and the one that was written where `active` holds."""
        wraps = _wraps(index) and index.args[1] is extent
        is_fixed = self.values.keys().isdisjoint(extent.free)
        index, extent = self.value(index.args[0] if wraps else index), self.value(extent)
        if (active is TRUE and not wraps) or self.facts.proves((index >= 0) & (index < extent)):
            self.tested.add(index)
            return index
        # What has served as an index on every path nearly always suits other arrays too.
        if index not in self.tested:
            index = simplify(select(active, index, 0))
        self.tested.add(index)
        if is_fixed and (at := self.limits.get(index)) is not None:
            # The arrays that share an index are nearly always equally long, so one test serves for all.
            self.extents[index] = extent = simplify(op("min", self.extents[index], extent))
            self.body[at] = self.unless(_is_below(index, extent))
        elif _is_below(index, extent) not in self.tests:
            self.limits[index], self.extents[index] = len(self.body), extent
            self.insist(_is_below(index, extent))
        return index

    def unless(self, usual: Expr) -> If:
        return If(usual, (), (Exit(self.retry),), versioned=True)

    def trust(self) -> None:
        """Drop the tests so far, which are known to pass."""
        self.body, self.limits = [stmt for stmt in self.body if not isinstance(stmt, If)], {}

    def insist(self, condition: Expr) -> None:
        if condition is not TRUE and condition not in self.tests:
            self.tests.add(condition)
            self.body.append(self.unless(condition))
