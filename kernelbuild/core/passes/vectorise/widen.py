"""Rewrites a loop's body to work on vectors, turning branches and early exits into masks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.dependence import Access, accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import is_endless, waits_to_raise
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import (
    BOOL,
    INT,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Load,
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
from kernelbuild.core.ir.walk import map_operands, nodes, substituter
from kernelbuild.core.machine import Machine
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.schedule.lanes import all_needed, lane_step, unread_once_left
from kernelbuild.core.schedule.widths import VectorPlan
from kernelbuild.core.transform import Unit

Masks = tuple[tuple[Expr, ...], ...]
"""The conditions for a lane to be active. Each has one vector for each copy."""

Place = tuple[Expr, ...]

_WORTH_SKIPPING = 24


class Widener:
    """Makes the body for `copies` vectors. The loop's variable stands for the first lane of the first."""

    def __init__(
        self, plan: VectorPlan, copies: int, unit: Unit, cells: dict[Var, list[Var]], tail: Var | None = None
    ) -> None:
        """`tail` has the lanes that lie before the loop's end. The first always does."""
        self.plan, self.form, self.lanes, self.names, self.tail = plan, plan.form, plan.lanes, unit.names, tail
        self.masked_bits = unit.instruction_set.masked_bits
        self.copies = range(copies)
        self.wide: list[dict[Expr, Expr]] = [{cell: parts[k] for cell, parts in cells.items()} for k in self.copies]
        self.alive: dict[str, list[Var]] = {}
        self.unread = unread_once_left(plan.form.body)
        self.loops: list[tuple[Masks, str]] = []
        """The loops around that lanes may leave, each with the masks of its body and the label that ends it."""
        self.retry: str | None = None
        """The label to leave for the iterations to be run one by one, while that can still be done."""

    def iteration(self, body: Body, retry: str) -> Body:
        self.retry = retry
        first = self.block(body[: self.form.retried])
        self.retry = None
        return *first, *self.block(body[self.form.retried :])

    def unless(self, usual: Expr) -> If:
        assert self.retry
        return If(usual, (), (Exit(self.retry),), versioned=True)

    def uniform(self, expr: Expr) -> bool:
        return self.form.varying.isdisjoint(expr.free)

    def value(self, root: Expr, copy: int, mask: Expr | None = None) -> Expr:
        done, var = self.wide[copy], self.plan.loop.var
        fresh: dict[Expr, Expr] = {}

        def enter(node: Expr) -> bool:
            if node in done or self.uniform(node) or isinstance(node, Buffer):
                return False
            if (step := lane_step(node, var, self.form.varying)) is not None:
                done[node] = ramp(simplify(node + step * (copy * self.lanes)), step, self.lanes)
            return node not in done

        def operand(node: Expr) -> Expr:
            return fresh[node] if node in fresh else done.get(node, node)

        for node in nodes(root, enter=enter):
            if isinstance(node, Load):
                fresh[node] = Load(node.buffer, *self.place(node.buffer, map(operand, node.indices), copy, mask))
            else:
                assert isinstance(node, Op)
                args = [operand(arg) for arg in node.args]
                if node.name == "fma":
                    args[:2] = _factors(*args[:2])
                wide = Op(node.name, [splat(arg, self.lanes) for arg in args], node.dtype.vector(self.lanes))
                (fresh if node.loads else done)[node] = wide
        return splat(operand(root), self.lanes)

    def place(self, buffer: Buffer, indices: Iterable[Expr], copy: int, mask: Expr | None) -> tuple[Place, Expr | None]:
        """The indices and the mask of an access. Even an idle lane has scratch memory, if its index is in range."""
        indices = tuple(indices)
        if not self.form.owns(buffer):
            return indices, self.in_range(mask)
        own = all(index.dtype.lanes == 1 for index in indices)
        return (*indices, ramp(Const(copy * self.lanes), ONE, self.lanes)), mask if own else self.in_range(mask)

    def in_range(self, mask: Expr | None) -> Expr | None:
        if self.tail is None:
            return mask
        return self.tail if mask is None else mask & self.tail

    def mask(self, masks: Masks, copy: int) -> Expr | None:
        return fold("and", (condition[copy] for condition in masks), TRUE) if masks else None

    def any_active(self, masks: Masks) -> Expr:
        each = (self.in_range(self.mask(masks, copy)) for copy in self.copies)
        return op("any", fold("or", (mask for mask in each if mask is not None), TRUE))

    def if_any(self, masks: Masks, body: Body) -> Body:
        return (If(self.any_active(masks), body),) if masks else body

    def block(self, body: Body, masks: Masks = ()) -> Body:
        result = list[Stmt]()
        for is_check, run in groupby(body, key=lambda stmt: isinstance(stmt, Check) and stmt.condition.stable):
            if is_check and self.retry:
                checks = all_needed([stmt for stmt in run if isinstance(stmt, Check)])
                result += self.together([new for check in checks for new in self.check(check, masks)])
            else:
                result += (new for stmt in run for new in self.statement(stmt, masks))
        return tuple(result)

    def together(self, tests: list[Stmt]) -> Body:
        """Checks that all give up the vector, with one test for those that look at its lanes."""
        failures, others = list[Expr](), list[Stmt]()
        for test in tests:
            match test:
                case If(Op("not", (Op("any", (failed,)),))):
                    failures.append(failed)
                case _:
                    others.append(test)
        return (*others, self.unless(~op("any", fold("or", failures, TRUE)))) if failures else tuple(others)

    def statement(self, stmt: Stmt, masks: Masks) -> Iterator[Stmt]:
        match stmt:
            case Let(var, value) if var not in self.form.varying:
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
                    if self.tail is not None and isinstance(value, Load) and var.dtype.is_float and var.stable:
                        # The zeros of idle lanes would take the slow paths of functions such as `log`.
                        first = splat(op("lane", wide, 0), self.lanes)
                        self.wide[copy][var] = wide if self.form.owns(value.buffer) else select(self.tail, wide, first)
                        continue
                    self.wide[copy][var] = wide
            case Assign(var, value) if var not in self.form.varying:
                yield from self.if_any(masks, (stmt,)) if value.loads else (stmt,)
            case Allocate(_, shape):
                yield replace(stmt, shape=(*shape, Const(self.lanes * len(self.copies))))
            case Assign(var, value):
                for copy in self.copies:
                    cell_, mask = self.wide[copy][var], self.mask(masks, copy)
                    assert isinstance(cell_, Var)
                    new = self.value(value, copy, mask)
                    if left := self.alive.get(self.unread.get(var, "")):
                        # Its next value then need not wait for the test of this one.
                        mask = self.mask(tuple(x for x in masks if x[0] is not left[0]), copy)
                    mask = self.in_range(mask) if var in self.plan.form.totals else mask
                    yield Assign(cell_, new if mask is None else select(mask, new, cell_), at=stmt.at)
            case Store(_, indices, value):
                for copy in self.copies:
                    mask = self.mask(masks, copy)
                    wide_indices = (
                        index if self.uniform(index) else self.value(index, copy, mask) for index in indices
                    )
                    place, active = self.place(stmt.buffer, wide_indices, copy, mask)
                    streaming = stmt.streaming if self.tail is None else None
                    yield replace(
                        stmt, indices=place, value=self.value(value, copy, mask), mask=active, streaming=streaming
                    )
            case Prefetch(buffer, indices):
                var = self.plan.loop.var
                moving = Load(buffer, indices).free & self.form.varying
                follows = moving <= {var} and not any(index.loads for index in indices)
                dense = bool(indices) and lane_step(indices[-1], var, self.form.varying) is ONE
                to_a_line = max(Machine.line_bytes // (self.lanes * buffer.dtype.itemsize), 1) if dense else 1
                for copy in self.copies[::to_a_line] if follows and self.tail is None else ():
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
                if self.loops and self.loops[-1][0] is masks and masks[-1][0] is self.alive[label][0]:
                    # No lane is left, and the loop's chain need not wait to be told.
                    yield Exit(self.loops[-1][1])
            case While() | For() if isinstance(stmt, While) or effects(stmt).exits:
                yield from self.until_all_leave(stmt, masks)
            case For(body=body):
                yield from self.if_any(masks, (replace(stmt, body=self.block(body, masks)),))

    def until_all_leave(self, loop: While | For, masks: Masks) -> Iterator[Stmt]:
        label = self.names.fresh("finished")
        tests: list[Stmt] = [If(~self.any_active(masks), (Exit(label),))] if masks else []
        if self.retry and is_endless(loop) and waits_to_raise(self.form.body):
            patience = self.names.var("patience", INT, "cell")
            yield Let(patience, Const(CAPS.patient_trips))
            tests += [Assign(patience, patience - 1), self.unless(patience >= 0)]
        self.loops.append((masks, label))
        yield Block(label, (replace(loop, body=(*tests, *self.block(loop.body, masks))),))
        self.loops.pop()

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
            costly = size(side) > _WORTH_SKIPPING or (effects(*side).writes and not self.stores_densely(side))
            yield from self.if_any((*masks, condition), body) if costly else body

    def stores_densely(self, body: Body) -> bool:
        """Whether a mask costs the statements' accesses less than a branch that is wrongly predicted would."""

        def is_dense(use: Access) -> bool:
            *others, last = use.indices or (ZERO,)
            step = lane_step(last, self.plan.loop.var, self.form.varying)
            along = isinstance(step, Const) and abs(step.value) <= 1
            return use.buffer.dtype.bits >= self.masked_bits and all(map(self.uniform, others)) and along

        return self.masked_bits > 0 and all(map(is_dense, accesses(body)))

    def check(self, stmt: Check, masks: Masks) -> Iterator[Stmt]:
        if not masks and all(map(self.uniform, (stmt.condition, *stmt.message.values))):
            yield self.unless(stmt.condition) if self.retry else stmt
            return
        for copy in self.copies:
            mask = self.mask(masks, copy)
            failed = _negate(self.value(stmt.condition, copy, mask))
            failed = failed if (active := self.in_range(mask)) is None else failed & active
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


def _factors(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """A fused product negates a vector for nothing, but not a scalar on its way into one."""
    if isinstance(a, Op) and a.name == "neg" and a.dtype.lanes < b.dtype.lanes:
        return a.args[0], -b
    return a, b
