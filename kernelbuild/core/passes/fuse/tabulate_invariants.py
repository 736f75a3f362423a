"""Computes once, in tables, what the inner loops of a nest would compute again for each iteration of the outer one."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import slow_cost
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.walks import is_long, paths
from kernelbuild.core.ir import (
    F64,
    Body,
    Check,
    Const,
    Expr,
    For,
    Function,
    If,
    Let,
    Load,
    Op,
    Stmt,
    Symbol,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    nodes,
    rewrite_statements,
    statements,
)
from kernelbuild.core.passes.staging import Staging
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial
from kernelbuild.core.rewrite.ranges import extremes
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class TabulateInvariants(BodyPass):
    """Tabulate the costly values that depend on one or two inner counters, and not on the loop around them.

    for i in range(0, n):                           for k in range(0, m): t[k] = cos(angle[k])
        for k in range(0, m):               =>      for i in range(0, n):
            b[i, k] = a[i] * cos(angle[k])              for k in range(0, m): b[i, k] = a[i] * t[k]

    A check stays where it is, and reads its outcome from a table. A table that could be larger than any array is made
    only if it fits in the caches and is used several times.
    """

    owners = (Function,)
    tunable = cpu_only = True

    gain: int = 8
    """The least cost of roots and functions for which a loop gets tables."""
    kilobytes: int = 4096
    """The most that the tables of a loop may take, unless they are no longer than some array."""
    uses: int = 4

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(nest: LoopNest) -> Body | None:
            if nest.is_innermost or nest.product:
                return (nest.loop,)
            found = list(paths(nest.loop.body, nest.inside, nest.memory)) if is_long(nest) else []
            every = (_Tables(nest, [one for one in path if one]) for path in found if path[-1])
            tables = [one for one in every if one.gain >= self.gain]
            if not tables:
                return None
            made, bodies, sizes = list[Stmt](), dict[Symbol, Body](), list[Expr]()
            for one in tables:
                unit.remark(one.inner.at, "what does not change with the outer loop is computed once, in tables")
                start, bodies[one.inner.var] = one.apply(unit)
                made += start
                sizes += [] if one.is_modest else [one.bytes]

            def reading(stmt: Stmt) -> Body:
                return (replace(stmt, body=bodies[stmt.var]) if isinstance(stmt, For) and stmt.var in bodies else stmt,)

            made += rewrite_statements([nest.loop], reading)
            if not sizes:
                return tuple(made)
            pays = (fold("add", sizes, sizes[0]) <= self.kilobytes << 10) & (nest.trips >= self.uses)
            return (If(simplify(pays), tuple(made), clone([nest.loop], unit.names), at=nest.at),)

        changed = unit.rewrite_nests(body, visit)
        return body if changed == body else RemoveDeadCode().rewrite(changed, unit)


class _Tables:
    """The values of one innermost loop that could be computed before `outer`. `path` leads from that to it."""

    def __init__(self, outer: LoopNest, path: list[LoopNest]) -> None:
        self.outer, self.inner, self.path = outer, path[-1], path
        self.values, self.reads, self.known = list[Expr](), list[Let](), set[Symbol]()
        self.loops = list[For]()
        if any(nest.product for nest in path) or not self.slow(*expressions([self.inner.loop])):
            return
        # The innermost loop alone, or with one of the others.
        choices = [[self.inner.loop], *([nest.loop, self.inner.loop] for nest in path[:-1])]
        gains = [self.choose(loops) / len(loops) for loops in choices]
        self.choose(choices[gains.index(max(gains))])

    @property
    def gain(self) -> int:
        return self.slow(*self.values)

    def slow(self, *values: Expr) -> int:
        return slow_cost(*values, varying=self.inner.varying, floats_only=True)

    def choose(self, loops: list[For]) -> int:
        outer, facts = self.outer, self.outer.facts
        self.loops, self.values, self.reads, self.known = loops, [], [], set()
        for loop in loops:
            if not (self.has(loop.start) and self.has(loop.stop) and self.span(loop)):
                return 0
            self.known.add(loop.var)
            facts = facts.within(loop.var, loop.start, loop.stop)
        for stmt in statements(outer.loop.body):
            if isinstance(stmt, Let) and stmt.var.stable and isinstance(load := stmt.value, Load):
                readable = load.buffer not in outer.varying and all(map(self.has, load.indices))
                readable = readable and not outer.memory.any_alias([load.buffer], outer.effects.writes, outer.facts)
                if readable and outer.memory.holds(load.buffer, load.indices, facts):
                    self.reads.append(stmt)
                    self.known.add(stmt.var)
        body = self.inner.loop.body
        tests = {stmt.condition for stmt in statements(body) if isinstance(stmt, Check)}

        def enter(node: Expr) -> bool:
            if self.inner.varying.isdisjoint(node.free):
                return False
            # A product stays with the sum that it may be contracted into.
            whole = node in tests or (isinstance(node, Op) and node.dtype.is_float and node.name != "mul")
            if whole and self.has(node) and self.slow(node):
                self.values.append(node)
                return False
            return True

        nodes(*expressions(body), enter=enter)
        return self.gain

    def has(self, value: Expr) -> bool:
        return value.stable and value.free & self.outer.varying <= self.known

    def span(self, loop: For) -> tuple[Expr, Expr] | None:
        """The first value of a counter, and how many it has, over all that the tables hold."""
        start, stop, first = loop.start, loop.stop, self.loops[0]
        if loop is not first:
            low, high = (extremes(bound, first.var, first.start, first.stop - 1) for bound in (start, stop))
            if not (low and high):
                return None
            start, stop = low[0], high[1]
        if not self.outer.with_loop(replace(loop, start=start, stop=stop)).is_bounded:
            return None
        return simplify(start), simplify(op("max", stop - start, 0))

    @property
    def spans(self) -> list[tuple[Expr, Expr]]:
        return [span for loop in self.loops if (span := self.span(loop))]

    @property
    def is_modest(self) -> bool:
        """Whether each table is no longer than some array."""
        length = polynomial(self.inner.loop.stop - self.inner.loop.start)
        is_size = length.degree <= 1 and all(isinstance(atom, Symbol) and atom.role == "size" for atom in length.atoms)
        return len(self.loops) == 1 and is_size and sum(n for n in length.terms.values() if n > 0) <= 4096

    @property
    def bytes(self) -> Expr:
        each = Const(sum(value.dtype.itemsize for value in self.values), F64)
        return fold("mul", (each, *(cast(length, F64) for _, length in self.spans)), each)

    def apply(self, unit: Unit) -> tuple[Body, Body]:
        """What makes the tables, and the innermost loop's new body."""
        names, at = unit.names, self.inner.at
        place = tuple(simplify(loop.var - start) for loop, (start, _) in zip(self.loops, self.spans, strict=True))
        staging = Staging(self.values, place, "table", names, at)
        fill: Body = (*self.reads, *staging.stores())
        for loop in reversed(self.loops):
            fill = (For(loop.var, loop.start, loop.stop, fill, "independent", at=at),)
        tables = staging.allocations(tuple(length for _, length in self.spans))
        return (*tables, *clone(fill, names)), (*staging.reads(), *staging.replaced(self.inner.loop.body))
