"""Gathers the scalar math of several rows into vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.accumulators import carried_cells
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import Allocate, Body, Const, Expr, For, Kernel, Let, Load, Op, Store, Symbol, Var
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.statements import NO_HINTS
from kernelbuild.core.ir.walk import (
    clone,
    exported,
    expressions,
    free_symbols,
    in_order,
    nodes,
    operands,
    replacer,
    rewrite_expressions,
)
from kernelbuild.core.schedule import actions
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class BatchMath(BodyPass):
    """Reduce a few rows, apply functions such as `exp` to all their totals at once, and only then go on with each.

    for i in range(0, n):                       for each batch of rows:
        s = sum of row i                =>          for i in batch: t[i] = sum of row i
        use exp(s)                                  for i in batch: e[i] = exp(t[i])
                                                    for i in batch: use e[i]
    """

    owners = (Kernel,)
    tunable = True

    rows: int = 16

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if unit.facts.general or not unit.instruction_set.vector_bits or not _calls(*expressions(body)):
            return body
        vectorised = [plan.loop for plan in unit.analysis(vector_loops).values() if isinstance(plan, VectorPlan)]
        wide = local_symbols(vectorised)

        def visit(nest: LoopNest) -> Body | None:
            if nest.var in wide or nest.product:
                return (nest.loop,)
            batched = self.batch(nest.loop, nest.facts, unit) if nest.loop.hints == NO_HINTS else nest.loop
            return None if batched is nest.loop else (batched,)

        return unit.rewrite_nests(body, visit)

    def batch(self, loop: For, facts: Facts, unit: Unit) -> For:
        cut = next((at for at, stmt in enumerate(loop.body) if _calls(*operands(stmt))), 0)
        carried = carried_cells(loop)
        running = [stmt for stmt in loop.body[:cut] if isinstance(stmt, Let) and stmt.value in carried]
        before, after = tuple(stmt for stmt in loop.body[:cut] if stmt not in running), (*running, *loop.body[cut:])
        early, done = effects(*before), effects(loop)
        if not early.loops or early.writes or done.raises or done.exits or done.host_only:
            return loop
        made = {symbol for stmt in before for symbol in exported(stmt)}
        handed = in_order(made & free_symbols(after))
        if any(symbol.role == "cell" or symbol in local_symbols(running) for symbol in free_symbols(before)):
            return loop
        if not all(isinstance(symbol, Var) and symbol.role == "value" for symbol in handed):
            return loop
        late = local_symbols(after)
        calls = [call for call in _calls(*expressions(after)) if call.stable and late.isdisjoint(call.free)]
        if not calls or unit.memory.any_alias(done.writes, early.reads, facts):
            return loop
        names, at = unit.names, loop.at
        batches = actions.split(loop, self.rows, names)
        (rows,) = batches.body
        assert isinstance(rows, For)
        results = {call: names.var("t", call.dtype) for call in calls}
        slots = {
            var: Load(names.buffer(var.name, var.dtype), (loop.var - rows.start,))
            for var in (*handed, *results.values())
        }

        def part(reads: list[Symbol], work: Body, writes: dict[Symbol, Expr]) -> Body:
            fetch = (Let(var, slots[var], at=at) for var in reads if isinstance(var, Var))
            keep = (Store(slots[var].buffer, slots[var].indices, value, at=at) for var, value in writes.items())
            return clone([replace(rows, body=(*fetch, *work, *keep))], names)

        rest = rewrite_expressions(after, replacer(results))
        steps = (
            *(Allocate(slot.buffer, (Const(self.rows),), at=at) for slot in slots.values()),
            *part([], before, {var: var for var in handed}),
            *part(handed, (), {var: call for call, var in results.items()}),
            *part(in_order(free_symbols(rest) & slots.keys()), rest, {}),
        )
        unit.remark(at, f"its functions are computed for {self.rows} rows at once")
        return replace(batches, body=steps)


def _calls(*roots: Expr) -> list[Expr]:
    """The outermost calls of math functions."""
    found: list[Expr] = []

    def enter(node: Expr) -> bool:
        if is_call := isinstance(node, Op) and node.name in MATH:
            found.append(node)
        return not is_call

    nodes(*roots, enter=enter)
    return found
