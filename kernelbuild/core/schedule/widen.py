"""Rewrites a loop's body to work on vectors, turning branches and early exits into masks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import is_endless, waits_to_raise
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    BOOL,
    INT,
    TRUE,
    Assign,
    Block,
    Body,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Load,
    Names,
    Op,
    Prefetch,
    Stmt,
    Store,
    Var,
    While,
    fold,
    op,
    ramp,
    select,
    splat,
)
from kernelbuild.core.ir.walk import clone, map_operands, nodes, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.widths import VectorPlan, lane_step

Masks = tuple[tuple[Expr, ...], ...]
"""The conditions for a lane to be active. Each has one vector for each copy."""

_WORTH_SKIPPING = 24


class Widener:
    """Makes the body for `copies` vectors. The loop's variable stands for the first lane of the first."""

    def __init__(self, plan: VectorPlan, copies: int, names: Names, cells: dict[Var, list[Var]]) -> None:
        self.plan, self.lanes, self.names = plan, plan.lanes, names
        self.copies = range(copies)
        self.wide: list[dict[Expr, Expr]] = [{cell: parts[k] for cell, parts in cells.items()} for k in self.copies]
        self.alive: dict[str, list[Var]] = {}
        self.retry: str | None = None
        """The label to leave for the iterations to be run one by one, while that can still be done."""

    def iteration(self, body: Body) -> Body:
        loop, count = self.plan.loop, self.plan.retried
        if not count:
            return self.block(body)
        again, done, lane = self.names.fresh("again"), self.names.fresh("done"), self.names.like(loop.var)
        self.retry = again
        first = self.block(body[:count])
        self.retry = None
        wide = Block(again, (*first, *self.block(body[count:]), Exit(done)))
        stop = loop.var + self.lanes * len(self.copies)
        return (Block(done, (wide, For(lane, loop.var, stop, clone(loop.body, self.names, {loop.var: lane})))),)

    def unless(self, usual: Expr) -> If:
        assert self.retry
        return If(usual, (), (Exit(self.retry),), versioned=True)

    def uniform(self, expr: Expr) -> bool:
        return self.plan.varying.isdisjoint(expr.free)

    def value(self, root: Expr, copy: int, mask: Expr | None = None) -> Expr:
        done, var = self.wide[copy], self.plan.loop.var
        fresh: dict[Expr, Expr] = {}

        def enter(node: Expr) -> bool:
            if node in done or self.uniform(node):
                return False
            if (step := lane_step(node, var, self.plan.varying)) is not None:
                done[node] = ramp(simplify(node + step * (copy * self.lanes)), step, self.lanes)
            return node not in done

        def operand(node: Expr) -> Expr:
            return fresh[node] if node in fresh else done.get(node, node)

        for node in nodes(root, enter=enter):
            if isinstance(node, Load):
                fresh[node] = Load(node.buffer, [operand(index) for index in node.indices], mask)
            else:
                assert isinstance(node, Op)
                wide = Op(
                    node.name, [splat(operand(arg), self.lanes) for arg in node.args], node.dtype.vector(self.lanes)
                )
                (fresh if node.loads else done)[node] = wide
        return splat(operand(root), self.lanes)

    def mask(self, masks: Masks, copy: int) -> Expr | None:
        return fold("and", (condition[copy] for condition in masks), TRUE) if masks else None

    def any_active(self, masks: Masks) -> Expr:
        return op("any", fold("or", (fold("and", (c[k] for c in masks), TRUE) for k in self.copies), TRUE))

    def if_any(self, masks: Masks, body: Body) -> Body:
        return (If(self.any_active(masks), body),) if masks else body

    def block(self, body: Body, masks: Masks = ()) -> Body:
        return tuple(new for stmt in body for new in self.statement(stmt, masks))

    def statement(self, stmt: Stmt, masks: Masks) -> Iterator[Stmt]:
        match stmt:
            case Let(var, value) if var not in self.plan.varying:
                if masks and value.loads:
                    # With no lane active, the element may not exist.
                    cell = self.names.var(var.name, var.dtype, "cell")
                    yield from (Let(cell, Const(0, var.dtype)), *self.if_any(masks, (Assign(cell, value),)))
                    stmt = replace(stmt, value=cell)
                yield stmt
            case Let(var, value):
                for copy in self.copies:
                    wide = self.names.var(
                        var.name, var.dtype.vector(self.lanes), "cell" if var.role == "cell" else "value"
                    )
                    yield Let(wide, self.value(value, copy, self.mask(masks, copy)), at=stmt.at)
                    self.wide[copy][var] = wide
            case Assign(var, value):
                for copy in self.copies:
                    cell_, mask = self.wide[copy][var], self.mask(masks, copy)
                    assert isinstance(cell_, Var)
                    new = self.value(value, copy, mask)
                    yield Assign(cell_, new if mask is None else select(mask, new, cell_), at=stmt.at)
            case Store(_, indices, value):
                for copy in self.copies:
                    mask = self.mask(masks, copy)
                    place = tuple(index if self.uniform(index) else self.value(index, copy, mask) for index in indices)
                    yield replace(stmt, indices=place, value=self.value(value, copy, mask), mask=mask)
            case Prefetch():
                var = self.plan.loop.var
                for copy in self.copies:
                    yield map_operands(stmt, substituter({var: var + copy * self.lanes}))
            case Check():
                yield from self.check(stmt, masks)
            case If():
                yield from self.branch(stmt, masks)
            case Block(label, body):
                self.alive[label] = [self.names.var("alive", BOOL.vector(self.lanes), "cell") for _ in self.copies]
                yield from (Let(cell, splat(TRUE, self.lanes)) for cell in self.alive[label])
                yield from self.block(body, (*masks, tuple(self.alive[label])))
            case Exit(label):
                for copy, cell in enumerate(self.alive[label]):
                    others = [condition[copy] for condition in masks if condition[copy] is not cell]
                    yield Assign(cell, cell & _negate(fold("and", others, splat(TRUE, self.lanes))), at=stmt.at)
            case While() | For() if isinstance(stmt, While) or effects(stmt).exits:
                yield from self.until_all_leave(stmt, masks)
            case For(body=body):
                yield from self.if_any(masks, (replace(stmt, body=self.block(body, masks)),))

    def until_all_leave(self, loop: While | For, masks: Masks) -> Iterator[Stmt]:
        label = self.names.fresh("finished")
        tests: list[Stmt] = [If(~self.any_active(masks), (Exit(label),))] if masks else []
        if self.retry and is_endless(loop) and waits_to_raise(self.plan.loop.body):
            patience = self.names.var("patience", INT, "cell")
            yield Let(patience, Const(CAPS.patient_trips))
            tests += [Assign(patience, patience - 1), self.unless(patience >= 0)]
        yield Block(label, (replace(loop, body=(*tests, *self.block(loop.body, masks))),))

    def branch(self, stmt: If, masks: Masks) -> Iterator[Stmt]:
        if self.uniform(stmt.condition):
            yield replace(stmt, then=self.block(stmt.then, masks), otherwise=self.block(stmt.otherwise, masks))
            return
        taken = tuple(self.value(stmt.condition, copy, self.mask(masks, copy)) for copy in self.copies)
        if not stmt.condition.stable:
            named = tuple(self.names.var("taken", condition.dtype) for condition in taken)
            yield from (Let(var, condition) for var, condition in zip(named, taken, strict=True))
            taken = named
        for side, condition in ((stmt.then, taken), (stmt.otherwise, tuple(map(_negate, taken)))):
            body = self.block(side, (*masks, condition))
            costly = size(side) > _WORTH_SKIPPING or effects(*side).writes
            yield from self.if_any((*masks, condition), body) if costly else body

    def check(self, stmt: Check, masks: Masks) -> Iterator[Stmt]:
        for copy in self.copies:
            mask = self.mask(masks, copy)
            failed = _negate(self.value(stmt.condition, copy, mask))
            failed = failed if mask is None else failed & mask
            if self.retry:
                yield self.unless(~op("any", failed))
                continue
            values = [value if self.uniform(value) else self.value(value, copy, mask) for value in stmt.message.values]
            if all(value.dtype.lanes == 1 for value in values):
                yield replace(stmt, condition=~op("any", failed))
                continue
            reports = []
            for lane in range(self.lanes):
                own = tuple(op("lane", value, lane) if value.dtype.lanes > 1 else value for value in values)
                reports.append(
                    replace(stmt, condition=~op("lane", failed, lane), message=replace(stmt.message, values=own))
                )
            yield If(op("any", failed), tuple(reports), at=stmt.at)


def _negate(condition: Expr) -> Expr:
    return condition.args[0] if isinstance(condition, Op) and condition.name == "not" else ~condition
