"""Finds where a loop that its author calls parallel can be seen to race.

The dependence test asks whether two iterations may meet. This asks whether they are bound to, or leave it to the data.
What hangs on a parameter, or on a pattern such as a chessboard's, is left to the author's word.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import Access, Iterations, accesses
from kernelbuild.core.analysis.facts import Facts, conjuncts, slack
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import ZERO, Assign, Call, Const, Expr, For, If, Let, Load, Op, Store, Symbol, View
from kernelbuild.core.ir.walk import defined, operands, statements, substitute, transformer
from kernelbuild.core.rewrite.polynomial import polynomial, slope


@dataclass(frozen=True)
class Race:
    write: Access
    by_data: bool = False
    """Whether it updates elements that the data chooses, which races only if some are chosen twice."""


def races(loop: For, facts: Facts, memory: Memory) -> Iterator[Race]:
    """For a loop with no whole-array statements."""
    seen = _Loop(loop, facts, memory)
    found = [access for access in accesses(loop.body) if not seen.is_own(access)]
    for write in (access for access in found if access.writes):
        others = [access for access in found if access.buffer is write.buffer]
        updates = any(not other.writes and seen.named(other) == seen.named(write) for other in others)
        if seen.is_shared(write, updates) or any(seen.meet(write, other) for other in others):
            yield Race(write)
        elif updates and seen.is_chosen(write):
            yield Race(write, by_data=True)


def _unwrapped(node: Expr) -> Expr:
    return node.args[0] if isinstance(node, Op) and node.name in ("wrap", "stretch") else node


class _Loop:
    def __init__(self, loop: For, facts: Facts, memory: Memory) -> None:
        self.loop, self.facts, self.iterations = loop, facts, Iterations(loop, facts, memory)
        everything = list(statements(loop.body))
        self.counters = {loop.var, *(stmt.var for stmt in everything if isinstance(stmt, For))}
        self.plain = transformer(_unwrapped)
        self.values: dict[Expr, Expr] = {}
        """What each variable names, with the variables in that spelt out too."""
        for stmt in everything:
            if isinstance(stmt, Let) and stmt.var.role != "cell":
                self.values[stmt.var] = substitute(stmt.value, self.values)
        self.varying = self._varying()
        self.data = self.varying - self.counters
        self.cursors: set[Symbol] = set()
        """The cells that only ever step by one, as a `while` loop's does along a run of elements."""
        steps = [(stmt.var, substitute(stmt.value, self.values)) for stmt in everything if isinstance(stmt, Assign)]
        for cell in {cell for cell, _ in steps if cell.dtype.is_integer}:
            if all(new in (cell + 1, cell - 1) for own, new in steps if own is cell):
                self.cursors.add(cell)
        tests = [part for stmt in everything if isinstance(stmt, If) for part in conjuncts(stmt.condition)]
        self.patterned = any(self._is_pattern(test) for test in tests)

    def _varying(self) -> set[Symbol]:
        """What differs from one iteration to the next. An inner counter does if it starts elsewhere."""
        found: set[Symbol] = {self.loop.var}
        size = 0
        while size != len(found):
            size = len(found)
            for stmt in statements(self.loop.body):
                if isinstance(stmt, For):
                    inputs = [stmt.start]
                elif isinstance(stmt, View):
                    inputs = [stmt.offset]
                else:
                    inputs = list(operands(stmt))
                if all(found.isdisjoint(operand.free) for operand in inputs):
                    continue
                if isinstance(stmt, Store):
                    found |= {stmt.buffer} if self.iterations.private(stmt.buffer) else set()
                elif isinstance(stmt, Assign | Let | Call | For | View):
                    found.update([stmt.var] if isinstance(stmt, Assign) else defined(stmt))
        return found

    def _is_pattern(self, test: Expr) -> bool:
        """Whether a branch picks iterations by their counters, other than by cutting off an end of one range."""
        own, bound = self.counters & test.free, slack(test)
        if not own or not self.data.isdisjoint(test.free):
            return False
        return len(own) > 1 or bound is None or slope(bound.expression(), own.pop()) is None

    def is_own(self, access: Access) -> bool:
        """Whether it is to an array that the iteration made, or to a view that moves with it."""
        return self.iterations.private(access.buffer) or access.buffer in self.varying

    def named(self, access: Access) -> list[Expr]:
        return [self.facts.simplify(substitute(self.plain(index), self.values)) for index in access.indices]

    def is_shared(self, write: Access, updates: bool) -> bool:
        """Whether all iterations write the same elements, or runs of them do, by `//` or `%`."""
        moving = [self.plain(index) for index in write.indices if not self.varying.isdisjoint(index.free)]
        atoms = {atom for index in moving for atom in polynomial(index).atoms if self.varying & atom.free}
        match list(atoms):
            case [Op("floordiv" | "mod" as name, (dividend, divisor)) as atom] if not self.data & atom.free:
                if self.patterned or slope(dividend, self.loop.var) is not Const(1):
                    return False
                once = name == "mod" and self.facts.at_most(self.loop.stop - self.loop.start, divisor)
                return not once and (updates or isinstance(divisor, Const))
        return not moving

    def is_chosen(self, write: Access) -> bool:
        """Whether the data has a say in an element, and no axis keeps the iterations apart."""
        indices = [self.plain(index) for index in write.indices]
        chosen = any(not self.data.isdisjoint(part.free) for part in self._ends(write, Load(write.buffer, indices)))
        return chosen and not any(self._separates(write, index) for index in indices)

    def _ends(self, access: Access, expr: Expr) -> tuple[Expr, Expr]:
        """An expression where the inner loops start, and where they stop."""
        first = last = expr
        for var, start, stop in reversed(access.loops):
            first, last = substitute(first, {var: start}), substitute(last, {var: stop})
        return first, last

    def _separates(self, write: Access, index: Expr) -> bool:
        first, last = self._ends(write, index)
        if (step := slope(first, self.loop.var)) not in (None, ZERO):
            return self.data.isdisjoint(first.free) or step not in (Const(1), Const(-1))
        if any(self.values.get(atom) in self.cursors for atom in index.free):
            return True
        # A run whose end is read too, like a row of a sparse matrix, is the iteration's own. A window is not.
        direct = not self.counters.isdisjoint(index.free)
        return direct and not (self.data & last.free) <= first.free

    def meet(self, a: Access, b: Access) -> bool:
        """Whether two accesses are a constant distance apart at some end of the loop, and that lets them meet."""
        loop = self.loop
        a, b = (Access(x.buffer, tuple(map(self.plain, x.indices)), x.writes, x.loops) for x in (a, b))
        if self.patterned or not (self._is_regular(a) and self._is_regular(b)):
            return False

        def at(access: Access, counter: Expr) -> list[Expr]:
            return [substitute(self._ends(access, index)[0], {loop.var: counter}) for index in access.indices]

        ends = [(x, y) for x in (loop.start, loop.stop) for y in (loop.start, loop.stop)]
        near = any(
            all(polynomial(x - y).constant is not None for x, y in zip(at(a, here), at(b, there), strict=True))
            for here, there in ends
        )
        return near and (self.iterations.conflict(a, b) or self.iterations.conflict(b, a))

    def _is_regular(self, access: Access) -> bool:
        """Whether the dependence test is exact: each index and bound has one counter, or several with steps of one."""
        bounds = [bound for _, start, stop in access.loops for bound in (start, stop)]
        used = Load(access.buffer, access.indices).free
        for expr in (*access.indices, *(bounds if len(self.counters & used) > (self.loop.var in used) else ())):
            steps = [slope(expr, counter) for counter in self.counters & expr.free]
            if not expr.stable or not self.data.isdisjoint(expr.free) or not all(isinstance(x, Const) for x in steps):
                return False
            if (len(steps) > 1 or expr in bounds) and not {Const(1), Const(-1)}.issuperset(steps):
                return False
        return True
