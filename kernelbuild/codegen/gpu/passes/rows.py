"""Schedules the nests whose iterations each walk along a row: softmax, norms, matrix-vector products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.options import THREADS, Grouping
from kernelbuild.codegen.gpu.passes.bounds import Ceilings, blocks, clamp
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, is_rowwise
from kernelbuild.codegen.gpu.passes.reductions import sole_reduction
from kernelbuild.codegen.gpu.passes.scratch import Scratch
from kernelbuild.codegen.gpu.passes.teams import LEAST_LANES, Declined, Team, shared_nests
from kernelbuild.codegen.gpu.passes.upcasts import share_loads
from kernelbuild.core import ir
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Expr, For, If, Let, Stmt, Var, fold, op
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import clone, expressions, loads, rewrite_expressions, substituter
from kernelbuild.core.transform import Unit


@dataclass(frozen=True)
class ScheduleMatrixVector(KernelPass):
    """Reduce several rows of a matrix at once, so that each element of the vector is loaded once for them all.

    for i in independent(0, n):                 for band in independent(0, (n + 1) // 2):
        for k in range(0, m):           =>          for k in range(0, m):
            s = s + a[i, k] * x[k]                      v = x[k]; s = s + a[i, k] * v; t = t + a[i + 1, k] * v
    """

    tunable = True

    rows: int = 4
    budget: int = 40
    """The most code in one row's loop."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        found, last = sole_reduction(nest, unit), nest.loops[-1]
        if self.rows < 2 or found is None or effects(last).raises or not is_rowwise(nest):
            return None
        at, inner, _ = found
        own = {last.var, *local_symbols(nest.body)} - {inner.var}
        vector = [x for x in loads(*expressions(inner.body)) if inner.var in x.free and own.isdisjoint(x.free)]
        if not vector or effects(*inner.body).loops or size(inner.body) > self.budget:
            return None
        band, before, steps, after = unit.names.var("band"), list[Stmt](), list[Stmt](), list[Stmt]()
        for row in (last.start + band * self.rows + k for k in range(self.rows)):
            # Rows past the end repeat the last one, and their results are dropped.
            copy = clone(nest.body, unit.names, {last.var: nest.outside.simplify(op("min", row, last.stop - 1))})
            loop = copy[at]
            assert isinstance(loop, For)
            before += copy[:at]
            steps += rewrite_expressions(loop.body, substituter({loop.var: inner.var}))
            after.append(If(nest.outside.simplify(row < last.stop), copy[at + 1 :]))
        unit.remark(inner.at, f"a matrix-vector product: {self.rows} rows share each load of the vector")
        bands = For(band, ir.ZERO, blocks(nest.lengths[-1], self.rows), (), at=last.at)
        return nest.only((*nest.loops[:-1], bands)).rebuilt((*before, replace(inner, body=share_loads(steps)), *after))


@dataclass(frozen=True)
class GroupRows(KernelPass):
    """Give each row to a group, whose threads read it side by side and reduce it in two stages.

    for i in independent(0, n):                 for i in groups_x(0, n):
        for k in range(0, m):           =>          for thread in threads_x(0, lanes): partial[thread] = ...
            s = s + a[i, k]                         s = s + the partial sums

    Rows that turn out to be short keep a thread each.
    """

    grouping: Grouping = "auto"
    terms: int = 4
    """How many elements of a row a thread should have, where the row is long enough."""
    groups: int = 2048
    """The most groups that hold scratch memory, so that it stays in the cache."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        if not is_rowwise(nest):
            return None
        whole, facts = nest.rebuilt(nest.body), nest.outside
        ceilings = Ceilings(whole)
        known = [ceilings.of(inner.total) for inner in shared_nests(nest.body, nest.inside, unit)]
        if not (lengths := [one for one in known if one is not None]):
            return None
        longest = facts.simplify(fold("max", lengths, ir.ZERO))
        if (worthwhile := facts.simplify(longest >= LEAST_LANES)) is ir.FALSE:
            return None
        wanted = clamp(blocks(longest, self.terms), LEAST_LANES, THREADS)
        bits = facts.simplify(64 - op("clz", wanted - 1))
        named = unit.names.var("bits")
        team = Team(bits if isinstance(bits, ir.Const) else named, self.grouping, unit)
        try:
            shared = replace(nest, body=team.block(nest.body, nest.inside))
        except Declined as reason:
            unit.remark(nest.at, f"a thread for each row, not a group: {reason}", applied=False)
            return None
        how = f", which reduces in two stages ({' and '.join(team.orders)})" if team.orders else ""
        unit.remark(nest.at, f"a kernel with a group for each row{how}")
        grouped = clone((Let(named, bits), *self.launch(shared, unit)), unit.names)
        return grouped if worthwhile is ir.TRUE else (If(worthwhile, grouped, whole, at=nest.at),)

    def launch(self, nest: Nest, unit: Unit) -> Body:
        kind: LoopKind = "strided_x" if effects(*nest.body).raises else "groups_x"

        def groups(group: Var, extent: Expr, body: Body) -> For:
            return For(group, ir.ZERO, extent, body, kind, at=nest.at)

        if not (scratch := Scratch(nest.rebuilt(nest.body), unit)):
            return (groups(group := unit.names.var("group"), nest.total, nest.at_place(group)),)

        def workers(slot: Var, slots: Var, turn: Var, turns: Callable[[Body], For]) -> Stmt:
            return groups(slot, slots, (turns(scratch.use(nest.at_place(turn), slot)),))

        return scratch.in_turns(nest.total, self.groups, workers)
