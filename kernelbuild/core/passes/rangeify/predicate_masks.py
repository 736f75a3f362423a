"""Computes what a mask selects where it lies, so that nothing is compacted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from kernelbuild.core.analysis.cost import node_cost
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.scopes import descend, each
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    I64,
    INT,
    ONE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    For,
    If,
    Let,
    Load,
    Map,
    Nonzero,
    Op,
    Reduce,
    Stmt,
    Store,
    Var,
    While,
    cast,
    identity,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    free_symbols,
    map_operands,
    nodes,
    operands,
    reductions,
    replacer,
    rewrite_statements,
    statements,
    substitute,
)
from kernelbuild.core.passes.loops.tighten_loops import Triangle, triangle
from kernelbuild.core.passes.rangeify.share_limits import is_limit
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class PredicateMasks(BodyPass):
    """Give each selected element the place that it has in the mask, if nothing depends on its place in the selection.

        k = nonzero(m)
        for [j] in each(count): t[j] = exp(x[k[j]])             for [i] in each(n): t[i] = exp(x[i])
        for j in range(0, count): y[k[j]] = t[j]        =>      for [i] in each(n): y[i] = t[i], where m[i]
        s = sum(t[j] for j in range(count))                     s = sum(t[i] if m[i] else 0 for i in range(n))

    Operations cannot trap, so computing the other elements does no harm, and the result fuses like any other.
    """

    worth_skipping: int = 20
    """The least work for each element that is worth a test of whether any lane needs it."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not any(isinstance(stmt, Nonzero) for stmt in statements(body)):
            return body
        predicated = self.block(body, unit.facts, unit)
        return body if predicated == body else RemoveDeadCode().rewrite(predicated, unit)

    def block(self, body: Body, facts: Facts, unit: Unit) -> Body:
        places = list(each(body, facts))
        body = tuple(descend(stmt, held, partial(self.block, unit=unit)) for stmt, held in places)
        triangles: dict[Expr, Triangle] = {}
        # A selection from a selection comes later, and must become an ordinary statement about the first.
        for at, (stmt, held) in reversed(list(enumerate(places))):
            if isinstance(stmt, Nonzero):
                try:
                    shape = tuple(map(simplify, unit.memory.layouts[stmt.marks].shape))
                    counts = [item for item in body[:at] if isinstance(item, Let) and item.var is stmt.count]
                    found = triangle(stmt.marks, shape, body, held, unit.names) if counts else None
                    rest = body[at + 1 :]
                    body = (*body[:at], *_Selection(self, stmt, found, rest, unit).block(rest, held))
                    triangles |= {stmt.count: found} if found else {}
                    unit.remark(stmt.at, "computed under its mask, with nothing compacted")
                except _Listed as reason:
                    unit.remark(stmt.at, f"the mask's indices are listed, as {reason}", applied=False)

        def recounted(stmt: Stmt) -> Body:
            if isinstance(stmt, Let) and stmt.var in triangles:
                return triangles[stmt.var].counted(stmt, unit.names)
            return (stmt,)

        return tuple(new for stmt in body for new in recounted(stmt))


class _Listed(Exception):
    """Why a selection must stay as it is."""


_POSITIONS = "the positions in the selection matter"


class _Selection:
    """One mask, and the statements that follow it."""

    def __init__(
        self, options: PredicateMasks, source: Nonzero, triangle: Triangle | None, body: Body, unit: Unit
    ) -> None:
        self.source, self.triangle, self.unit = source, triangle, unit
        self.count, self.shape = source.count, tuple(map(simplify, unit.memory.layouts[source.marks].shape))
        shapes = {buffer: [*map(simplify, shape)] for buffer, shape in temporaries(body).items()}
        self.spread = {buffer: shape.index(self.count) for buffer, shape in shapes.items() if self.count in shape}
        """The temporaries with an element for each selected one, and which of their axes that is."""
        self.buffers = {*source.lists, *self.spread}
        users = [stmt for stmt in statements(body) if self.touches(*operands(stmt))]
        work = [operand for stmt in users for operand in operands(stmt)]
        extents = [extent for buffer in self.spread for extent in shapes[buffer]]
        arithmetic = sum(node_cost(node) for node in nodes(*work) if isinstance(node, Op) and node.dtype is not INT)
        self.skips = arithmetic >= options.worth_skipping or self.has_rows(extents)
        """Whether the work for the other elements is to be left out, and not just its result."""
        self.is_wide = any(len(shapes[buffer]) > 1 for buffer in self.spread) and len(self.shape) > 1
        """Whether the temporaries would be several times the size of a grid."""
        self.limits: dict[Expr, tuple[str, Expr]] = {}
        """The variables that hold the least or the greatest listed index, and what they would be with all marked."""
        self.extremes: dict[Expr, Reduce] = {}
        """Those that hold the least or the greatest of some selected ints, which index another array."""

    def touches(self, *exprs: Expr) -> bool:
        return any(not self.buffers.isdisjoint(expr.free) for expr in exprs)

    def has_rows(self, extents: Sequence[Expr]) -> bool:
        others = (extent for extent in map(simplify, extents) if extent is not self.count)
        return any(not (isinstance(extent, Const) and extent.value <= 4) for extent in others)

    def block(self, body: Body, facts: Facts) -> Body:
        result: list[Stmt] = []
        for stmt, held in each(body, facts):
            if isinstance(stmt, Check) and (checks := self.lookup_checks(stmt)):
                result += checks
                continue
            # A check that something is selected would keep the loop of a maximum apart from that which counts.
            waits = result and isinstance(last := result[-1], Check) and last.condition.free == {self.count}
            early = waits and isinstance(stmt, Let) and effects(stmt).loops and effects(stmt).reads <= self.buffers
            result.insert(len(result) - 1 if early else len(result), self.statement(stmt, held))
        return tuple(result)

    def statement(self, stmt: Stmt, facts: Facts) -> Stmt:
        match stmt:
            case Allocate(buffer, shape) if buffer in self.spread:
                return replace(stmt, shape=self.spliced(shape, self.spread[buffer], self.shape))
            case Check() if (usual := self.sufficient(stmt.condition)) is not None:
                return If(usual, (), (stmt,), versioned=True, at=stmt.at)
            case _ if self.buffers.isdisjoint(free_symbols([stmt])) and self.buffers.isdisjoint(effects(stmt).writes):
                return stmt
            case For() if scatter := self.as_map(stmt, facts):
                try:
                    return self.assignment(scatter, facts)
                except _Listed:
                    return self.branching(stmt, facts)
            case For(start=Const(0)) if simplify(stmt.stop) is self.count:
                return self.branching(stmt, facts)
            case For() | While():
                raise _Listed("a loop reads them")
            case Map() if self.count in map(simplify, stmt.extents):
                try:
                    return self.assignment(stmt, facts)
                except _Listed:
                    if self.triangle is None or len(stmt.stores) > 1 or stmt.stores[0].mask is not None:
                        raise
                    return self.condensed(stmt, facts)
            case Let(var, Reduce(name="min" | "max" as name, axes=(k,), body=Op("cast", (Load(read, (i,)),)))):
                if read in self.source.lists and i is k:
                    self.limits[var] = name, ZERO if name == "min" else self.shape[self.source.lists.index(read)] - 1
            case Map() if self.has_rows(stmt.extents):
                raise _Listed("they pick the rows of a reduction")
        stmt = map_operands(stmt, _Elements(self, facts).value)
        if isinstance(stmt, Let) and is_limit(stmt.value) and stmt.var.dtype is INT and stmt.var not in self.limits:
            self.extremes[stmt.var] = stmt.value
        return descend(stmt, facts, self.block)

    def lookup_checks(self, check: Check) -> Body:
        """Check selected indices as they are then used, with 0 for the others. That needs an array to read from."""
        match [*conjuncts(check.condition)]:
            case [Op("le", (_, low)), Op("lt", (high, length))] if {low, high} <= self.extremes.keys():
                limits: dict[Expr, Let] = {}
                for var in (low, high):
                    old = self.extremes[var]
                    is_masked = isinstance(old.body, Op) and old.body.args[2:] == (identity(old.name, INT),)
                    if not is_masked or not length.stable:
                        return ()
                    term, extents = _or_zero(old.body.args[0], old.body.args[1]), _unless_empty(old.extents, length)
                    limits[var] = Let(self.unit.names.var(old.name), old.with_args((term, *extents)), at=check.at)
                plain = map_operands(check, partial(substitute, values={old: new.var for old, new in limits.items()}))
                return If(length > 0, (), (check,), versioned=True, at=check.at), *limits.values(), plain
        return ()

    def condensed(self, stmt: Map, facts: Facts) -> Stmt:
        """An assignment that needs each element's position in a triangle."""
        done, memory = effects(stmt), self.unit.memory
        if not memory.roots(stmt.stores[0].buffer).isdisjoint(memory.shared):
            raise _Listed(_POSITIONS)
        if memory.any_alias(done.writes, done.reads, facts):
            raise _Listed(_POSITIONS)
        (loop,) = nest(stmt.axes, stmt.extents, stmt.stores, "independent", stmt.at)
        assert isinstance(loop, For)
        return self.branching(loop, facts)

    def branching(self, loop: For, facts: Facts) -> Stmt:
        """A scatter, as a nest over the mask that takes the selected elements in their order."""
        plain = all(isinstance(stmt, Let | Store | For) for stmt in statements(loop.body))
        extents = [stmt.stop for stmt in statements(loop.body) if isinstance(stmt, For)]
        if not plain or simplify(loop.stop) is not self.count or any(self.count in extent.free for extent in extents):
            raise _Listed("a loop reads them")
        if self.triangle is None and (self.skips or self.is_wide):
            raise _Listed("the mask may be sparse, and a loop scatters much that is computed from them")
        elements = _Elements(self, facts, loop.var, under_mask=True)

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, Store):
                return (map_operands(stmt, elements.value),)
            place = elements.element(Load(stmt.buffer, stmt.indices))
            return (replace(stmt, indices=place.indices, value=elements.value(stmt.value)),)

        chosen = If(elements.marked, rewrite_statements(loop.body, visit), at=loop.at)
        row, *others = elements.axes
        inner = nest(others, self.shape[1:], (chosen,), loop.kind, loop.at)
        start = (Let(elements.start, Load(self.triangle.offsets, (row,)), at=loop.at),) if self.triangle else ()
        return For(row, ZERO, self.shape[0], (*start, *inner), loop.kind, at=loop.at)

    def spliced(self, items: Sequence[Expr], at: int, new: Sequence[Expr]) -> tuple[Expr, ...]:
        """Extents or indices, with those of the mask in place of the selection's."""
        if any(self.count in item.free for item in (*items[:at], *items[at + 1 :])):
            raise _Listed("each selected element meets the others")
        return *items[:at], *new, *items[at + 1 :]

    def sufficient(self, condition: Expr) -> Expr | None:
        """For a check that the listed indices are in range: a test, of the mask's shape alone, that implies it."""
        if self.limits.keys().isdisjoint(condition.free):
            return None
        for part in conjuncts(condition):
            if not (isinstance(part, Op) and part.name in ("lt", "le")):
                return None
            for side, name in zip(part.args, ("max", "min"), strict=True):
                if not self.limits.keys().isdisjoint(side.free) and self.limits.get(side, ("",))[0] != name:
                    return None
        return simplify(substitute(condition, {var: limit for var, (_, limit) in self.limits.items()}))

    def as_map(self, loop: For, facts: Facts) -> Map | None:
        """A nest that only stores selected elements, with values that it cannot change, as one assignment."""
        axes: list[Var] = []
        extents: list[Expr] = []
        body: Body = (loop,)
        while len(body) == 1 and isinstance(inner := body[0], For) and inner.start is ZERO:
            axes, extents, body = [*axes, inner.var], [*extents, inner.stop], inner.body
        values: dict[Expr, Expr] = {}
        stores: list[Store] = []
        for stmt in body:
            stmt = map_operands(stmt, partial(substitute, values=values))
            if isinstance(stmt, Let) and stmt.var.role != "cell" and effects(stmt).reads <= self.buffers:
                values[stmt.var] = stmt.value
            elif isinstance(stmt, Store):
                stores.append(stmt)
            else:
                return None
        done = effects(loop)
        if self.count not in map(simplify, extents) or any(not extent.free.isdisjoint(axes) for extent in extents):
            return None
        if len(done.writes) != 1 or self.unit.memory.any_alias(done.writes, done.reads, facts):
            return None
        return Map(tuple(axes), tuple(extents), tuple(stores), at=loop.at)

    def assignment(self, stmt: Map, facts: Facts) -> Map:
        if reductions(*operands(stmt)) and self.has_rows(stmt.extents):
            raise _Listed("they pick the rows of a product")
        at = [*map(simplify, stmt.extents)].index(self.count)
        elements = _Elements(self, facts, stmt.axes[at])
        axes = (*stmt.axes[:at], *elements.axes, *stmt.axes[at + 1 :])
        stores = [self.store(store, elements) for store in stmt.stores]
        if not _is_one_to_one(stores, axes, self.spliced(stmt.extents, at, self.shape)):
            raise _Listed("an element may be written twice")
        return Map(axes, self.spliced(stmt.extents, at, elements.extents), tuple(stores), at=stmt.at)

    def store(self, store: Store, elements: _Elements) -> Store:
        place, value = elements.element(Load(store.buffer, store.indices)), elements.value(store.value)
        memory, mask = self.unit.memory, elements.marked
        # Only in memory of its own may a kernel store the other elements back.
        visible = place.buffer in memory.shared or place.buffer in memory.views
        if store.mask is not None or self.skips or visible:
            mask = mask if store.mask is None else mask & elements.value(store.mask)
            return replace(store, indices=place.indices, value=value, mask=mask)
        value = value if place.buffer in self.spread else select(mask, value, place)
        return replace(store, indices=place.indices, value=value)


class _Elements:
    """Rewrites expressions, in which `position` may count the selected elements, in terms of the mask's own axes."""

    def __init__(
        self, selection: _Selection, facts: Facts, position: Var | None = None, under_mask: bool = False
    ) -> None:
        self.selection, self.facts, self.position = selection, facts, position
        self.under_mask = under_mask
        """Whether they are computed only for the marked elements."""
        self.start = selection.unit.names.var("start")
        self.axes = () if position is None else tuple(selection.unit.names.var("i") for _ in selection.shape)
        if position is not None:
            for axis in self.axes:
                selection.unit.names.absorb(axis, position)
        self.extents = list(selection.shape)
        """The part of the mask that the arrays which it indexes cover. Checks have found nothing marked beyond it."""
        self.marked: Expr = Load(selection.source.marks, self.axes)
        if position is not None and (known := selection.triangle):
            self.marked = substitute(known.marked, dict(zip(known.axes, self.axes, strict=True)))
        self.done: dict[Expr, Expr] = {}

    def value(self, node: Expr) -> Expr:
        if node not in self.done:
            self.done[node] = self.rewritten(node)
        return self.done[node]

    def rewritten(self, node: Expr) -> Expr:
        if self.position not in node.free and not self.selection.touches(node):
            return node
        match node:
            case Load():
                return cast(self.axes[at], I64) if (at := self.listed(node)) is not None else self.element(node)
            case Reduce() if self.selection.count in map(simplify, node.extents):
                return self.reduction(node)
            case Var() if self.under_mask and self.selection.triangle:
                return self.start + self.axes[1]
            case Var() | Buffer():
                raise _Listed(_POSITIONS)
        return node.with_args([self.value(arg) for arg in node.args])

    def is_position(self, index: Expr) -> bool:
        match simplify(index):
            case Op("stretch", (inner, extent)):
                return inner is self.position and extent is self.selection.count
            case other:
                return other is self.position

    def listed(self, node: Expr) -> int | None:
        """The axis of the mask, if this is the present element's index along it."""
        lists = self.selection.source.lists
        found = isinstance(node, Load) and node.buffer in lists and self.is_position(node.indices[0])
        return lists.index(node.args[0]) if found else None

    def element(self, place: Load) -> Load:
        selection, indices = self.selection, place.indices
        if (at := selection.spread.get(place.buffer)) is not None and self.is_position(indices[at]):
            indices = selection.spliced(indices, at, self.axes)
        elif place.buffer in selection.buffers:
            raise _Listed(_POSITIONS)
        return Load(place.buffer, [self.index(index) for index in indices])

    def index(self, index: Expr) -> Expr:
        """One that is computed from selected elements could be out of range for the others."""
        if self.under_mask:
            return self.value(index)
        found: dict[Expr, Expr] = {}
        for node in nodes(index, enter=lambda node: node.loads):
            match node:
                case Op("wrap", (Op("cast", (read,)), length)) if (at := self.listed(read)) is not None:
                    found[node], own = self.axes[at], self.selection.shape[at]
                    if not self.facts.assume(op("ne", own, 0)).at_most(own, length):
                        self.extents[at] = op("min", self.extents[at], length)
        match index := replacer(found)(index):
            case _ if self.position not in index.free and not self.selection.touches(index):
                return index
            case Op("wrap", (picked, length)) if self.position is not None and length.stable and picked.loads:
                self.extents = _unless_empty(self.extents, length)
                return op("wrap", _or_zero(self.marked, self.value(picked)), length)
        raise _Listed("they are used to look up other elements" if index.loads else _POSITIONS)

    def reduction(self, node: Reduce) -> Reduce:
        selection = self.selection
        if self.position is not None:
            raise _Listed("each selected element meets the others")
        if selection.has_rows(node.extents) or reductions(node.body):
            raise _Listed("they pick the rows of a reduction")
        at = [*map(simplify, node.extents)].index(selection.count)
        inner = _Elements(selection, self.facts, node.axes[at])
        term = inner.value(node.body)
        term = select(inner.marked, term, identity(node.name, node.dtype))
        axes = (*node.axes[:at], *inner.axes, *node.axes[at + 1 :])
        return Reduce(node.name, axes, selection.spliced(node.extents, at, inner.extents), term, node.order)


def _or_zero(marked: Expr, index: Expr) -> Expr:
    """Not a `select`, of which a C compiler would make a branch."""
    return index & -cast(marked, INT)


def _unless_empty(extents: Sequence[Expr], length: Expr) -> list[Expr]:
    return [select(length > 0, extents[0], 0), *extents[1:]]


def _is_one_to_one(stores: Sequence[Store], axes: Sequence[Var], extents: Sequence[Expr]) -> bool:
    """Whether each store has an affine index for each axis, and those to one buffer differ in a constant index."""
    needed = {axis for axis, extent in zip(axes, extents, strict=True) if simplify(extent) is not ONE}
    for store in stores:
        moving = [(index, own) for index in store.indices if (own := index.free & needed)]
        steps = [slope(index, axis) if len(own) == 1 else None for index, own in moving for axis in own]
        if not all(isinstance(step, Const) and step.value for step in steps):
            return False
        if {axis for _, own in moving for axis in own} != needed or not all(index.stable for index in store.indices):
            return False
    return all(a.buffer is not b.buffer or any(map(_differ, a.indices, b.indices)) for a, b in combinations(stores, 2))


def _differ(a: Expr, b: Expr) -> bool:
    return isinstance(a, Const) and isinstance(b, Const) and a is not b
