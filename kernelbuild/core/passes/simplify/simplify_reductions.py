"""Takes repeated terms and invariant factors out of sums."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.ir import (
    ONE,
    Body,
    Expr,
    Op,
    Reduce,
    Stmt,
    cast,
    fold,
)
from kernelbuild.core.ir.walk import (
    loads,
)
from kernelbuild.core.passes.simplify.axes import dead_axes, rewrite_reductions, without_axis
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class SimplifyReductions(BodyPass):
    """Multiply where a sum repeats a term, and take out of a sum the factors that do not vary in it.

        reduce('add', (x for k in range(n)))            =>      x * n
        reduce('add', (a[k] * x for k in range(n)))     =>      reduce('add', (a[k] for k in range(n))) * x

    Both are exact for integers. For floats the first only rounds less, so it needs `math` not to be strict. The second
    can turn a NaN into an infinity, and needs it to be fast.
    """

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def change(node: Reduce, facts: Facts, stmt: Stmt) -> Expr:
            if node.name != "add" or (node.dtype.is_float and (unit.math == "strict" or node.order == "sequential")):
                return node
            for axis, extent in dead_axes(node, facts):
                unit.remark(stmt.at, "a sum of equal terms became a product")
                result = without_axis(node, axis, node.body * cast(extent, node.dtype), facts)
                return change(result, facts, stmt) if isinstance(result, Reduce) else result
            if node.dtype.is_float and unit.math != "fast":
                return node
            factors = list(_factors(node.body))
            outside = [
                one for one in factors if one.free.isdisjoint(node.axes) and _may_precede(one, node, facts, unit)
            ]
            if not 0 < len(outside) < len(factors):
                return node
            unit.remark(stmt.at, "factors that do not vary were taken out of a sum")
            inside = fold("mul", (one for one in factors if one not in outside), ONE)
            return fold("mul", (node.with_args((inside, *node.extents)), *outside), ONE)

        return rewrite_reductions(body, unit.facts, change)


def _factors(term: Expr) -> Iterator[Expr]:
    if isinstance(term, Op) and term.name == "mul":
        yield from (factor for operand in term.args for factor in _factors(operand))
    else:
        yield term


def _may_precede(factor: Expr, node: Reduce, facts: Facts, unit: Unit) -> bool:
    """Whether a factor can be computed even if the reduction has no terms."""
    in_range = all(unit.memory.holds(load.buffer, load.indices, facts) for load in loads(factor))
    return in_range or all(facts.proves(extent > 0) for extent in node.extents)
