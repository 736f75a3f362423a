"""`LoopNest`: the one description of a loop and what it holds, which all scheduling reads, for CPUs and GPUs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kernelbuild.core.analysis.dependence import Access, Iterations, accesses, clashes, local_symbols, may_meet, twin
from kernelbuild.core.analysis.effects import Effects, effects
from kernelbuild.core.analysis.endings import hides_error
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.reductions import Reduction, is_read, reduction_in
from kernelbuild.core.analysis.scopes import each
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Body, Buffer, Check, Expr, For, Let, Op, Stmt, Symbol, Var, op
from kernelbuild.core.ir.expressions import MAX_BOUND
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.walk import exported, free_symbols, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance, extremes


class Around(NamedTuple):
    """A body with one loop in it."""

    before: Body
    inner: LoopNest
    after: Body


@dataclass(frozen=True, eq=False)
class LoopNest:
    """A loop where it stands. Each answer is worked out when it is first asked for."""

    loop: For
    facts: Facts
    """What holds just before the loop."""
    memory: Memory

    @property
    def var(self) -> Var:
        return self.loop.var

    @property
    def at(self) -> Position | None:
        return self.loop.at

    @property
    def effects(self) -> Effects:
        return effects(self.loop)

    @property
    def inside(self) -> Facts:
        return self.facts.within(self.loop.var, self.loop.start, self.loop.stop)

    @property
    def trips(self) -> Expr:
        return simplify(op("max", distance(self.loop.start, self.loop.stop), 0))

    @property
    def is_bounded(self) -> bool:
        """Whether its bounds are so far from the limits of an int that some multiples may be added to them."""
        ends = (self.facts.interval(bound) for bound in (self.loop.start, self.loop.stop))
        return all(max(-low, high) <= MAX_BOUND for low, high in ends)

    @cached_property
    def varying(self) -> frozenset[Symbol]:
        """What each iteration has its own of."""
        return frozenset({self.var, *local_symbols(self.loop.body)})

    @cached_property
    def accesses(self) -> list[Access]:
        return accesses(self.loop.body)

    def with_loop(self, loop: For) -> LoopNest:
        return LoopNest(loop, self.facts, self.memory)

    # The loops inside it

    @property
    def is_innermost(self) -> bool:
        return not effects(*self.loop.body).loops

    @cached_property
    def children(self) -> list[LoopNest]:
        """The loops among the statements of its body."""
        found = each(self.loop.body, self.inside)
        return [LoopNest(stmt, facts, self.memory) for stmt, facts in found if isinstance(stmt, For)]

    @cached_property
    def around(self) -> Around | None:
        """Its body, if one statement of it is a loop and no other holds any."""
        body = self.loop.body
        places = [at for at, stmt in enumerate(body) if effects(stmt).loops]
        if len(places) != 1 or not isinstance(body[places[0]], For):
            return None
        return Around(body[: places[0]], self.children[0], body[places[0] + 1 :])

    @cached_property
    def inner(self) -> LoopNest | None:
        """The loop that is its whole body, once what is named before that is moved inside. Its bounds may vary."""
        if self.around is None or self.around.after:
            return None
        named, inner, _ = self.around
        if not named:
            return inner
        if not all(isinstance(stmt, Let) and stmt.var.role != "cell" for stmt in named):
            return None
        if not local_symbols(named).isdisjoint(inner.loop.start.free | inner.loop.stop.free):
            return None
        if inner.effects.assigns & free_symbols(named):
            return None
        if self.memory.any_alias(effects(*named).reads, inner.effects.writes, self.facts):
            return None
        return inner.with_loop(replace(inner.loop, body=(*named, *inner.loop.body)))

    @property
    def rectangle(self) -> LoopNest | None:
        """`inner`, if its range is the same each time."""
        return self.inner if self.inner and self.keeps_range(self.inner.loop) else None

    @property
    def perfect(self) -> For:
        """The loop with `inner` as its only statement."""
        assert self.inner
        return replace(self.loop, body=(self.inner.loop,))

    def keeps_range(self, inner: For) -> bool:
        return self.varying.isdisjoint(inner.start.free | inner.stop.free)

    def hull(self, inner: For, start: Expr | None = None, stop: Expr | None = None) -> tuple[Expr, Expr] | None:
        """The least range that covers those of a loop inside it, over some iterations or all, which must not be none.

        There is one for triangles and bands: wherever each bound moves one way only.
        """
        if not (self.varying - {self.var}).isdisjoint(inner.start.free | inner.stop.free):
            return None
        first, last = self.loop.start if start is None else start, (self.loop.stop if stop is None else stop) - 1
        low, high = (extremes(bound, self.var, first, last) for bound in (inner.start, inner.stop))
        return (low[0], high[1]) if low and high else None

    # Dependences

    @cached_property
    def iterations(self) -> Iterations:
        return Iterations(self.loop, self.facts, self.memory)

    @cached_property
    def is_independent(self) -> bool:
        done = self.effects
        if done.exits or done.host_only or done.assigns & free_symbols([self.loop]):
            return False
        return self.loop.kind != "serial" or next(self.iterations.carried(), None) is None

    @cached_property
    def sharing(self) -> Sharing | str:
        return sharing(self.loop, self.facts, self.memory)

    def carries(self, earlier: Iterable[Stmt], later: Iterable[Stmt]) -> str | None:
        """An array through which some statements of the body meet others of a later iteration."""
        return _first_array(clashes(accesses(earlier), accesses(later), self.iterations.conflict))

    def crossing(self, inner: For, slope: int = 0) -> str | None:
        """An array through which an iteration of an inner loop depends on one that is `slope` further on for each
        iteration of this loop that it is back, or further still. With none at slope 0, the two loops can be swapped."""
        i, j, stop = self.var, inner.var, self.loop.stop
        later = {symbol: twin(symbol) for symbol in inner.start.free | inner.stop.free if symbol in self.varying}
        facts = self.inside.within(twin(i), i + 1, stop).within(j, inner.start, inner.stop)
        facts = facts.within(twin(j), substitute(inner.start, later), j - (twin(i) - i) * slope if slope else j)
        facts = facts.assume(twin(j) < substitute(inner.stop, later)) if later else facts

        def crosses(a: Access, b: Access) -> bool:
            plain = a.buffer is b.buffer and a.buffer not in self.varying
            return self.iterations.conflict(a, b) and (not plain or may_meet(a, b, facts, self.varying))

        uses = accesses(inner.body)
        return _first_array(clashes(uses, uses, crosses))

    def is_in_range(self, buffer: Buffer, indices: Sequence[Expr], earlier: Iterable[Stmt]) -> bool:
        """Whether an access that the body makes would be in range even if the `earlier` statements did not raise.

        A kernel has lost its guard's facts. But what proved an index that no data moves cannot have been about floats.
        """
        if self.memory.holds(buffer, indices, self.inside):
            return True
        fixed = all(index.stable and index.free & self.varying <= {self.var} for index in indices)
        raising = (stmt for stmt in earlier if effects(stmt).raises or effects(stmt).exits)
        # Without checks, it may be the loop's exit that keeps later iterations from the end of the array.
        fixed &= not self.effects.exits
        return fixed and all(isinstance(stmt, Check) and _tests_floats(stmt.condition) for stmt in raising)

    @cached_property
    def parts(self) -> list[LoopNest]:
        """The most loops that it can be distributed in, which each run some of the body for all the iterations."""
        body, done = self.loop.body, self.effects
        if done.exits or done.host_only or done.assigns & free_symbols([self.loop]):
            return [self]
        found = list[Body]()
        for piece in pieces(body):
            rest = body[sum(map(len, found)) :]
            earlier = found[-1] if found else ()
            stuck = hides_error(self._of(rest), self._of(earlier))
            if found and (stuck or (self.loop.kind == "serial" and self.carries(rest, earlier))):
                found[-1] += piece
            else:
                found.append(piece)
        return [self.with_loop(self._of(piece)) for piece in found] if len(found) > 1 else [self]

    def _of(self, body: Body) -> For:
        return replace(self.loop, body=body)

    # What it computes

    @cached_property
    def reduction(self) -> Reduction | None:
        """The reduction that each iteration is, if they are independent."""
        found = self.around and not self.effects.raises and reduction_in(self.loop, self.around.inner.loop)
        if not found or not all(map(self.keeps_range, found.inner)):
            return None
        apart = not self.memory.any_alias(self.effects.writes, effects(found.inner[0]).reads, self.facts)
        return found if apart and self.is_independent else None

    @cached_property
    def product(self) -> Reduction | None:
        """The inner nest of `for i: for j: for k`, where that combines what varies with i and what varies with j.

        Matrix products have this form, and so have all-pairs distances. The columns may be a triangle or a band,
        and `k` may be several loops. A plan that puts the vectors along `k` makes it a nest like any other.
        """
        if not (self.around and self.around.inner.around and all(map(is_read, self.around.before)) and self.inner):
            return None
        found = self.inner.reduction
        if found is None or not all(map(self.keeps_range, found.inner)):
            return None
        if found.inner[-1].hints.vectors:
            return None
        row, column, terms = self.var, self.inner.var, {loop.var for loop in found.inner}
        uses = {load.free & {row, column, *terms} for load in found.loads}
        crossed = {frozenset({axis, *terms}) for axis in (row, column)} <= uses
        if not crossed or any({row, column} <= used for used in uses) or not self._covers_columns(found):
            return None
        return found if self.is_independent else None

    @property
    def is_stack_of_products(self) -> bool:
        """Whether it is a product, or only loops around one."""
        return bool(self.product) or (self.inner is not None and self.inner.is_stack_of_products)

    def _covers_columns(self, found: Reduction) -> bool:
        """Whether the operands exist for all the columns of the hull, and not just for those of each row."""
        columns = found.loop
        if (hull := self.hull(columns)) is None:
            return False
        if self.var not in columns.start.free & columns.stop.free:
            return True
        facts = self.inside.within(columns.var, *hull)
        for terms in found.inner:
            facts = facts.within(terms.var, terms.start, terms.stop)
        return all(self.memory.holds(load.buffer, load.indices, facts) for load in found.loads)


def _tests_floats(condition: Expr) -> bool:
    if isinstance(condition, Op) and condition.name in ("and", "or", "not"):
        return all(map(_tests_floats, condition.args))
    return isinstance(condition, Op) and condition.args[0].dtype.is_float


def _first_array(found: Iterable[tuple[Access, Access]]) -> str | None:
    return next((stem((a if a.writes else b).buffer.name) for a, b in found), None)


def pieces(body: Body) -> Iterator[Body]:
    """A block cut wherever nothing that it has defined so far is used again."""
    last_uses = {symbol: at for at, stmt in enumerate(body) for symbol in free_symbols([stmt])}
    start = reach = 0
    for at, stmt in enumerate(body):
        reach = max(reach, at, *(last_uses.get(symbol, at) for symbol in exported(stmt)))
        if reach == at:
            yield body[start : at + 1]
            start = at + 1
