"""Computes only the lower part of a matrix times its own transpose."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    FALSE,
    TRUE,
    ZERO,
    Assign,
    Body,
    Expr,
    For,
    Function,
    Let,
    Load,
    Op,
    Stmt,
    Store,
    op,
    select,
)
from kernelbuild.core.ir.statements import NO_HINTS, Hints
from kernelbuild.core.ir.walk import statements, substitute
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class HalveSymmetricProducts(BodyPass):
    """Take blocks of columns from the diagonal down, and copy the rest. Each block is an ordinary product.

        for i in range(0, n):                           for block in range(0, blocks):
            for j in range(0, n):               =>          for i in range(start, n): for j in range(start, stop): ...
                c[i, j] = sum(a[i, k] * a[j, k])            for j in range(start, stop): for i in range(stop, n):
                                                                c[j, i] = c[i, j]

    The result has the same bits. Small products are one block.
    """

    owners = (Function,)
    tunable = cpu_only = True

    columns: int = 128
    """The fewest columns that are worth two blocks. A block is a multiple of a quarter of them."""
    cycles: int = 80
    """The least work for each element that is worth more than its copy."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not isinstance(stmt, For):
                return (stmt,) if facts.general else None
            planned = any(isinstance(one, For) and one.hints != NO_HINTS for one in statements([stmt]))
            nest = unit.nest(stmt, facts)
            store = None if planned or facts.general else _symmetric_store(nest)
            return (self.halved(nest, store, unit) if store else stmt,)

        return rewrite_outermost(body, unit.facts, visit)

    def halved(self, nest: LoopNest, store: Store, unit: Unit) -> For:
        assert nest.inner
        rows, columns, n, names, at = nest.loop, nest.inner.loop, nest.trips, unit.names, nest.at
        pays = nest.facts.simplify((n >= self.columns) & (work(columns.body) >= float(self.cycles)))
        if pays is FALSE:
            return rows
        unit.remark(at, "a large result is computed below the diagonal, and mirrored")
        quantum = max(self.columns // 4, 1)
        width, block = select(pays, (n // (8 * quantum) + 2) * quantum, op("max", n, 1)), names.var("block")
        start = op("min", block * width, n)
        stop = op("min", start + width, n)
        lower = replace(columns, start=start, stop=stop, kind="independent")
        i, j = names.var("row"), names.var("column")
        copy = Store(store.buffer, (i, j), Load(store.buffer, (j, i)), at=at)
        body = (
            replace(rows, start=start, body=(lower,), kind="independent"),
            For(i, start, stop, (For(j, stop, n, (copy,), "independent", at=at),), "independent", at=at),
        )
        return For(block, ZERO, (n + width - 1) // width, body, hints=Hints("none", short=False), at=at)


def _symmetric_store(nest: LoopNest) -> Store | None:
    """A square product's one store, if it would write the same with the row and the column exchanged."""
    product, rows = nest.product, nest.loop
    if product is None or rows.start is not ZERO or product.loop.start is not ZERO:
        return None
    if nest.facts.simplify(op("eq", rows.stop, product.loop.stop)) is not TRUE or not product.finish:
        return None
    i, j, (*named, store) = rows.var, product.loop.var, product.finish
    if not isinstance(store, Store) or store.indices != (i, j) or store.mask is not None:
        return None
    if nest.memory.any_alias([store.buffer], nest.effects.reads, nest.facts):
        return None
    if nest.memory.may_overlap_itself(store.buffer, nest.facts):
        return None
    values = [*product.cells.values(), store.value]
    for stmt in (*product.steps, *named):
        if not isinstance(stmt, Let | Assign):
            return None
        values.append(stmt.value)
    return store if all(_alike(value, substitute(value, {i: j, j: i})) for value in values) else None


def _alike(a: Expr, b: Expr) -> bool:
    if a is b or not (isinstance(a, Op) and isinstance(b, Op)) or (a.name, a.dtype) != (b.name, b.dtype):
        return a is b
    if a.name == "mul" and a.args == b.args[::-1]:
        return True
    return len(a.args) == len(b.args) and all(map(_alike, a.args, b.args))
