"""Fuses whole-array statements into the statements that read their results."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

from kernelbuild.core.analysis.cost import cost, node_cost, slow_cost
from kernelbuild.core.analysis.dependence import Access, accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import rewrite_each_block
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    BOOL,
    INT,
    ONE,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Expr,
    For,
    Let,
    Load,
    Map,
    Op,
    Reduce,
    Stmt,
    Symbol,
    Var,
    While,
    op,
)
from kernelbuild.core.ir.walk import (
    free_symbols,
    loads,
    map_operands,
    nodes,
    operands,
    reductions,
    rewrite_expressions,
    statements,
    substitute,
    transformer,
)
from kernelbuild.core.passes.rangeify.pieces import joined
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial, slope
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class Rangeify(BodyPass):
    """Replace each load of a temporary by the expression that would have filled it, at the load's own indices.

        for [i] in each(n): t[i] = a[i] * 2.0
        for [j] in each(n - 1): b[j] = t[j + 1] - t[j]   =>   b[j] = a[j + 1] * 2.0 - a[j] * 2.0

    Slices, transposes and broadcasts are already index arithmetic, so they compose by substitution.
    """

    shared: bool = True
    """Whether a value may be recomputed in several statements. Only within one region are its bits sure to agree."""
    stencil_budget: int = 64
    """The most work for each element that recomputing a value at several offsets may add."""
    window_budget: int = 24
    """The same, where a few rows of the value could be kept instead."""
    slow_budget: int = 12
    """The same, counting only divisions, roots and functions."""
    shared_budget: int = 8
    """The same, for a value that several statements read. Loop fusion can often share those for nothing."""
    peeled_budget: int = 300
    """The most work in the readers of an array with borders, once they compute it. Each edge is a copy of them."""
    operations: int = 160
    """The most that a value may have and still be moved. Each move copies it, so a long chain is cut in pieces."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        private = temporaries(body)

        def fuse(block: Body, facts: Facts) -> Body:
            worth_it = any(isinstance(stmt, Allocate) for stmt in block) and any(isinstance(s, Map) for s in block)
            return _Block(self, unit, block, facts, private).run() if worth_it else block

        return rewrite_each_block(body, unit.facts, fuse) if private else body


class _Block:
    """Inlines the temporaries that one block allocates."""

    def __init__(
        self, options: Rangeify, unit: Unit, body: Body, facts: Facts, private: dict[Buffer, tuple[Expr, ...]]
    ) -> None:
        self.options, self.unit, self.facts = options, unit, facts
        self.body: list[Stmt | None] = list(body)
        self.candidates = {
            stmt.buffer: at for at, stmt in enumerate(body) if isinstance(stmt, Allocate) and stmt.buffer in private
        }
        self.users: dict[Symbol, set[int]] = defaultdict(set)
        for at, stmt in enumerate(body):
            for symbol in free_symbols([stmt]):
                self.users[symbol].add(at)

    def run(self) -> Body:
        # First what costs nothing, so that the cost of all that is left is known when it is weighed.
        for duplicate in (False, True, True):
            for buffer in list(self.candidates):
                while self.consider(buffer, duplicate):
                    pass
        for buffer in list(self.candidates) if self.options.shared else ():
            self.consider_pieces(buffer)
        return tuple(stmt for stmt in self.body if stmt is not None)

    def statement(self, at: int) -> Stmt:
        stmt = self.body[at]
        assert stmt is not None
        return stmt

    def users_of(self, buffer: Buffer) -> list[int]:
        # A use may have been folded away since it was noted.
        return sorted(at for at in self.users[buffer] if (stmt := self.body[at]) and buffer in free_symbols([stmt]))

    def consider(self, buffer: Buffer, duplicate: bool) -> bool:
        """Inline a buffer's first contents if that pays, and say whether it has later ones."""
        if len(users := self.users_of(buffer)) < 2:
            return False
        first, *rest = users
        producer = self.statement(first)
        if not isinstance(producer, Map) or not self.fills(producer, buffer) or buffer in effects(producer).reads:
            return False
        update = next((at for at in rest if buffer in effects(self.statement(at)).writes), None)
        if update is not None:
            if not self.replaces(self.statement(update), producer):
                return False
            rest = [at for at in rest if at <= update]
        consumers = [self.statement(at) for at in rest]
        if not self.pays(producer, consumers, duplicate):
            return False
        if not self.stays_valid(producer, first, rest[-1]):
            self.unit.remark(producer.at, "not fused, as its inputs may change before it is used", applied=False)
            return False
        self.inline(producer, rest)
        self.body[first] = None
        if update is None:
            self.body[self.candidates.pop(buffer)] = None
        return update is not None

    def consider_pieces(self, buffer: Buffer) -> None:
        """Inline what has borders, as padding and `np.gradient` have, if `peel-boundaries` will free the interior."""
        users = self.users_of(buffer)
        count = sum(buffer in effects(self.statement(at)).writes for at in users)
        pieces, consumers = ([self.statement(at) for at in part] for part in (users[:count], users[count:]))
        if not 1 < count < len(users) or buffer in effects(*pieces).reads | effects(*consumers).writes:
            return
        if self.facts.general or self.unit.context.capabilities.grid:
            return
        sites = [use for stmt in consumers for use in accesses([stmt]) if use.buffer is buffer]
        if not all(isinstance(stmt, Map | Let) for stmt in consumers) or not all(map(_is_near, sites)):
            return
        allocation = self.statement(self.candidates[buffer])
        assert isinstance(allocation, Allocate)
        if (producer := joined(allocation, pieces, self.facts, self.unit)) is None:
            return
        value = producer.stores[0].value
        arithmetic = sum(
            node_cost(node) for node in nodes(value) if node.dtype not in (INT, BOOL) and not _chooses(node)
        )
        work = cost(*(operand for stmt in consumers for operand in operands(stmt))) + cost(value) * len(sites)
        if arithmetic * (len(sites) - 1) > self.options.window_budget or work > self.options.peeled_budget:
            return
        extents = {extent for load in loads(value) for extent in self.unit.memory.layouts[load.buffer].shape}
        readable = all(site.facts(self.facts).proves(extent > 0) for site in sites for extent in extents)
        if readable and self.stays_valid(producer, users[0], users[-1]):
            self.inline(producer, users[count:])
            for at in (*users[:count], self.candidates.pop(buffer)):
                self.body[at] = None

    def inline(self, producer: Map, readers: list[int]) -> None:
        buffer, value = producer.stores[0].buffer, producer.stores[0].value
        if len(readers) > 1 and isinstance(value, Op) and value.name == "mul" and value.dtype.is_float:
            value = op("rounded", value)

        def inline(node: Expr) -> Expr:
            if not (isinstance(node, Load) and node.buffer is buffer):
                return node
            at = dict.fromkeys(producer.axes, ZERO) | dict(zip(producer.stores[0].indices, node.indices, strict=True))
            for axis in producer.axes:
                counters = [symbol for symbol in at[axis].free if self.unit.names.constructs(symbol)]
                if len(counters) == 1:
                    self.unit.names.absorb(counters[0], axis)
            return simplify(substitute(self.with_fresh_axes(value), at))

        change = transformer(inline, enter=lambda node: buffer in node.free)
        for at in readers:
            (reader,) = rewrite_expressions([self.statement(at)], change)
            if isinstance(reader, Map) and _is_padding(producer):
                # Where the shift and the padding cancel, nothing wraps round.
                reader = map_operands(reader, self.facts.over(reader.axes, reader.extents).simplify)
            self.body[at] = reader
        for symbol in free_symbols([producer]):
            self.users[symbol].update(readers)

    def replaces(self, update: Stmt, producer: Map) -> bool:
        """Whether a statement such as `t += x` reads what the producer wrote, and leaves none of it."""
        old = producer.stores[0]
        if not isinstance(update, Map) or not self.fills(update, old.buffer) or old.buffer not in effects(update).reads:
            return False
        new = update.stores[0]
        same_place = dict(zip(old.indices, new.indices, strict=True))
        return new.mask is None or (old.mask is not None and substitute(old.mask, same_place) is new.mask)

    def with_fresh_axes(self, value: Expr) -> Expr:
        def rename(node: Expr) -> Expr:
            if not isinstance(node, Reduce):
                return node
            axes = {axis: self.unit.names.like(axis) for axis in node.axes}
            return Reduce(node.name, list(axes.values()), node.extents, substitute(node.body, axes), node.order)

        return transformer(rename, enter=lambda node: not node.stable)(value)

    def fills(self, producer: Map, buffer: Buffer) -> bool:
        """Whether a statement gives every element of the buffer its value, and does nothing else."""
        if len(producer.stores) > 1 or effects(producer).writes != {buffer}:
            return False
        allocation = self.statement(self.candidates[buffer])
        assert isinstance(allocation, Allocate)
        extents: dict[Expr, Expr] = dict(zip(producer.axes, producer.extents, strict=True))
        for index, extent in zip(producer.stores[0].indices, allocation.shape, strict=True):
            covered = ONE if index is ZERO else extents.pop(index, None)
            if covered is None or self.facts.simplify(covered) is not self.facts.simplify(extent):
                return False
        no_cells = not any(symbol.role == "cell" for symbol in free_symbols([producer]))
        return no_cells and all(extent is ONE for extent in extents.values())

    def stays_valid(self, producer: Map, first: int, last: int) -> bool:
        """Whether nothing writes what the producer reads until its last reader has read."""
        reads_first = isinstance(self.statement(last), Map | Let)
        end = last if reads_first else last + 1
        between = [stmt for stmt in self.body[first + 1 : end] if stmt is not None]
        written = {buffer for stmt in between for buffer in effects(stmt).writes}
        return not self.unit.memory.any_alias(written, effects(producer).reads, self.facts)

    def pays(self, producer: Map, consumers: list[Stmt], duplicate: bool) -> bool:
        store = producer.stores[0]
        if len(nodes(store.value, enter=_computes)) > self.options.operations:
            return False
        sites = [use for stmt in consumers for use in accesses([stmt]) if use.buffer is store.buffer]
        own = cost(store.value, varying=producer.axes)
        in_while = any(isinstance(stmt, While) for stmt in statements(consumers))
        if reductions(store.value):
            (consumer, *others), site = consumers, sites[0]
            plain = isinstance(consumer, Map) and not reductions(*operands(consumer)) and not others
            return plain and len(sites) == 1 and not _repeats(site, everywhere=True)
        counts = own == 1 and store.value.dtype.is_integer and not store.value.loads
        if _is_padding(producer) and len(consumers) == 1 and self.is_small_stencil(consumers[0], sites):
            return True
        read = {stmt.var for stmt in statements(consumers) if isinstance(stmt, Let) and stmt.value.loads}
        gathered = any(site.loops and not read.isdisjoint(index.free) for site in sites for index in site.indices)
        # A window reads each element once for each of its places.
        is_dear = own > self.options.shared_budget or (own > 1 and isinstance(store.value, Load))
        is_dear |= any(index.loads for load in loads(store.value) for index in load.indices)
        repeats = in_while or gathered or any(map(_repeats, sites)) or (is_dear and any(map(_is_window, sites)))
        if isinstance(store.value, Load) or own == 0 or counts:
            picked_again = _picks_rows(producer) and all(not site.indices[-1].stable for site in sites)
            return own <= 1 or picked_again or (len(sites) == 1 and not repeats)
        if repeats or (own > self.options.window_budget and any(map(_is_scan, consumers))):
            return False
        # Indices that are computed from `arange` are read by the check of their range too, which they then spare.
        indexes = store.value.dtype.is_integer and not store.value.loads and own <= self.options.window_budget
        if len(sites) == 1 or (indexes and any(isinstance(stmt, Let) for stmt in consumers)):
            return True
        if not duplicate or (len(consumers) > 1 and not self.options.shared):
            return False
        # The host rounds products and library functions otherwise than kernels do, and `y - y[0]` must start with 0.
        if store.value.dtype.is_float and not all(site.loops for site in sites):
            return False
        offsets = max(sum(use.buffer is store.buffer for use in accesses([stmt])) for stmt in consumers)
        budget = self.options.stencil_budget if offsets > 1 else self.options.shared_budget
        if offsets > 1 and self.could_slide(producer, sites):
            budget = self.options.window_budget
        # The divider takes one operation at a time, so on a CPU a value that needs it is better read again.
        repeated = slow_cost(store.value, varying=producer.axes, floats_only=True) * (offsets - 1)
        if repeated > self.options.slow_budget and not self.unit.context.capabilities.grid:
            return False
        return own * (len(sites) - 1) <= budget

    def is_small_stencil(self, consumer: Stmt, sites: list[Access]) -> bool:
        """Whether `peel-boundaries` is likely to free the interior of what padding adds to each index."""
        if not isinstance(consumer, Map) or self.unit.context.capabilities.grid or len(sites) > 9:
            return False
        pairs = (pair for site in sites for pair in zip_longest(site.indices, consumer.axes, fillvalue=ZERO))
        near = all((polynomial(index) - polynomial(axis)).constant is not None for index, axis in pairs)
        return near and cost(*operands(consumer)) <= self.options.stencil_budget

    def could_slide(self, producer: Map, sites: list[Access]) -> bool:
        """Whether `buffer-lines` is likely to keep only a few rows, as they are read in order from what is unchanged.

        Until a guard has ruled out broadcasts, the order cannot be told.
        """
        after = self.body[next(at for at, stmt in enumerate(self.body) if stmt is producer) + 1 :]
        written = effects(*(stmt for stmt in after if stmt is not None)).writes
        roots = self.unit.memory.roots
        in_order = all(site.loops and slope(site.indices[0], site.loops[0][0]) is ONE for site in sites)
        return (
            not self.unit.context.capabilities.grid
            and len(producer.axes) > 1
            and (in_order or not self.options.shared)
            and all(roots(read).isdisjoint(roots(other)) for read in effects(producer).reads for other in written)
        )


def _is_padding(producer: Map) -> bool:
    """Whether a statement copies an array, with each index clamped or wrapped around after a constant shift."""

    def is_shifted(index: Expr, axis: Var) -> bool:
        match index:
            case Op("mod" | "min" | "max", (inner, limit)) if limit.stable and limit.free.isdisjoint(producer.axes):
                return is_shifted(inner, axis)
        return index.stable and (polynomial(index) - polynomial(axis)).constant is not None

    value = producer.stores[0].value
    fits = isinstance(value, Load) and len(value.indices) == len(producer.axes)
    return fits and all(map(is_shifted, value.args[1:], producer.axes))


def _is_near(site: Access) -> bool:
    """Whether a read follows the loops round it, each at a constant distance."""
    pairs = zip(site.indices, site.loops, strict=False)
    near = all((polynomial(index) - polynomial(var)).constant is not None for index, (var, _, _) in pairs)
    return near and len(site.indices) == len(site.loops)


def _is_window(site: Access) -> bool:
    counters = {var for var, _, stop in site.loops if stop is not ONE}
    forms = (polynomial(index).terms.items() for index in site.indices if index.stable)
    steps = ([term for term, factor in form if factor == len(term) == 1 and counters & term[0].free] for form in forms)
    return any(len(moving) > 1 for moving in steps)


def _is_scan(stmt: Stmt) -> bool:
    """Whether it is a loop that stores a running value, and so has neither threads nor vectors to offer."""
    if not isinstance(stmt, For) or effects(*stmt.body).loops:
        return False
    return bool(effects(stmt).writes and effects(stmt).assigns & free_symbols([stmt]))


def _chooses(node: Expr) -> bool:
    return isinstance(node, Op) and node.name == "select" and node.args[0].stable


def _picks_rows(producer: Map) -> bool:
    """Whether a statement copies whole rows, so that finding one is little work for each of its elements."""
    value, last = producer.stores[0].value, producer.axes[-1:]
    if not (isinstance(value, Load) and last and value.indices[-1:] == last):
        return False
    return all(index.free.isdisjoint(last) for index in value.indices[:-1])


def _computes(node: Expr) -> bool:
    return node.loads and not isinstance(node, Load)


def _repeats(site: Access, everywhere: bool = False) -> bool:
    """Whether a load meets the same element again and again, in a way that hoisting it from loops cannot spare."""
    used: set[Symbol] = {symbol for index in site.indices for symbol in index.free}
    if any(not index.stable for index in site.indices):
        return True
    loops: list[Var] = [var for var, _, stop in site.loops if stop is not ONE]
    while loops and loops[-1] not in used and not everywhere:
        loops.pop()
    return any(var not in used for var in loops)
