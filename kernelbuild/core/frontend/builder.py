"""Collects IR statements in regions that stay open until the whole function is known.

What a path must assign at its end is known only once all paths to the join have been seen, so each path leaves an
empty region there, to be filled later.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.frontend.values import Shape
from kernelbuild.core.ir import walk
from kernelbuild.core.options import Options
from kernelbuild.core.rewrite import simplify

_DEEPEST_NESTING = 24


class Unreachable(Exception):
    """Control does not get past this point: the path has raised or jumped."""


class Limit(str):
    """The message of an error that Python would not have raised. No handler catches it, lest it hide a wrong result."""


class Region:
    def __init__(self) -> None:
        self.items: list[ir.Stmt | Region | Nest] = []

    def is_empty(self) -> bool:
        return all(isinstance(item, Region) and item.is_empty() for item in self.items)

    def only_checks(self) -> bool:
        return all(
            item.only_checks() if isinstance(item, Region) else isinstance(item, ir.Check) for item in self.items
        )

    def freeze(self) -> ir.Body:
        body: list[ir.Stmt] = []
        for item in self.items:
            if isinstance(item, Nest):
                body += item.make(*[region.freeze() for region in item.regions])
            else:
                body += item.freeze() if isinstance(item, Region) else [item]
        return tuple(body)


@dataclass(frozen=True)
class Nest:
    """A compound statement whose bodies are still open."""

    make: Callable[..., Sequence[ir.Stmt]]
    regions: tuple[Region, ...]


class Builder:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.names = ir.Names()
        self.region = Region()
        self.births: dict[ir.Symbol, int] = {}
        """The order in which symbols were made. Those made within a construct are out of scope after it."""
        self.layouts: dict[ir.Buffer, tuple[Shape, Shape]] = {}
        self.allocated: set[ir.Buffer] = set()
        self.inputs: set[ir.Buffer] = set()
        self.tables: dict[ir.Buffer, np.ndarray[Any, Any]] = {}
        self.strings: dict[str, int] = {}
        self.known: dict[ir.Expr, bool] = {}
        """Conditions that hold here, oldest first, and whether each is what chose this path."""
        self.pure = False
        """Whether one expression is being built: then nothing is bound, checked or emitted."""
        self.catches = False
        """Whether the kernel has a handler anywhere, so that it matters which errors are Python's own."""
        self.intercept: Callable[[ir.Check | ir.Call | ir.Reraise], ir.Stmt | Nest] | None = None
        """Within a `try`, what to emit for a statement that may raise."""
        self._half_done = False
        self._table_of: dict[object, ir.Buffer] = {}

    @property
    def at(self) -> Position | None:
        return None

    def var(self, hint: str, dtype: ir.DType = ir.INT, role: ir.expressions.Role = "value") -> ir.Var:
        made = self.names.var(hint, dtype, role)
        self.births[made] = len(self.births)
        return made

    def buffer(self, hint: str, dtype: ir.DType, role: ir.expressions.Role = "value") -> ir.Buffer:
        made = self.names.buffer(hint, dtype, role)
        self.births[made] = len(self.births)
        return made

    def counter(self, hint: str) -> ir.Var:
        """The variable of a loop, a whole-array statement or a reduction."""
        return self.var(hint)

    def axes(self, count: int, hint: str = "i") -> tuple[ir.Var, ...]:
        return tuple(self.counter(hint) for _ in range(count))

    def predates(self, birth: int, *exprs: ir.Expr) -> bool:
        return all(self.births.get(symbol, -1) < birth for expr in exprs for symbol in expr.free)

    def table(self, data: np.ndarray[Any, Any]) -> ir.Buffer:
        """A constant buffer with the contents of a real array."""
        key = data.dtype, data.shape, data.tobytes()
        if key not in self._table_of:
            made = self._table_of[key] = self.names.buffer("table", ir.from_numpy(data.dtype))
            self.tables[made] = np.array(data)
        return self._table_of[key]

    def string(self, text: str) -> ir.Expr:
        return ir.Const(self.strings.setdefault(text, len(self.strings)))

    def emit(self, item: ir.Stmt | Nest) -> None:
        if self.pure:
            raise BuildError("this needs statements, but only a single expression is allowed here")
        item = replace(item, at=self.at) if isinstance(item, ir.Stmt) else item
        if self._half_done and isinstance(item, ir.Check):
            item = replace(item, caught_as=())
        if self.intercept and isinstance(item, ir.Check | ir.Call | ir.Reraise):
            item = self.intercept(item)
        self.region.items.append(item)

    def let(self, hint: str, value: ir.Expr, role: ir.expressions.Role = "value") -> ir.Expr:
        """A stable expression for the value that this one has now."""
        if self.pure or isinstance(value, ir.Const) or (value.stable and role == "value"):
            return value
        return self.bind(hint, value, role)

    def bind(self, hint: str, value: ir.Expr, role: ir.expressions.Role = "value") -> ir.Var:
        var = self.var(hint, value.dtype, role)
        self.emit(ir.Let(var, value))
        return var

    def cell(self, hint: str, value: ir.Expr) -> ir.Var:
        return self.bind(hint, value, "cell")

    def check(self, condition: ir.Expr, exception: str, text: str | ir.Message, *numbers: ir.Expr) -> None:
        """Raise at run time unless the condition holds. `text` is a template that the ints in `numbers` fill."""
        if self.pure:
            return
        condition = simplify(condition)
        if condition is ir.TRUE or condition in self.known:
            return
        message = ir.Message(text, ("int",) * len(numbers), numbers) if isinstance(text, str) else text
        self.emit(ir.Check(condition, exception, message, caught_as=_caught_as(text)))
        if condition is ir.FALSE:
            raise Unreachable
        self.assume(condition)

    def assume(self, condition: ir.Expr, chosen: bool = False) -> None:
        """Note that a condition holds for the rest of this region."""
        pending = [condition] if condition.stable else []
        while pending:
            self.known.setdefault(item := pending.pop(), chosen)
            pending += item.args if isinstance(item, ir.Op) and item.name == "and" else ()

    def check_range(self, condition: ir.Expr, exception: str, text: str, *numbers: ir.Expr) -> None:
        """A check that `checks = false` drops."""
        if self.options.checks:
            self.check(condition, exception, text, *numbers)

    def fail(self, exception: str, text: str) -> Unreachable:
        self.emit(ir.Check(ir.FALSE, exception, ir.Message(escape(text)), caught_as=_caught_as(text)))
        return Unreachable()

    def forget(self, count: int) -> None:
        while len(self.known) > count:
            self.known.popitem()

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, known = self.region, len(self.known)
        self.region = region
        try:
            yield region
        finally:
            self.region = outer
            self.forget(known)

    @contextmanager
    def expression_only(self) -> Iterator[None]:
        outer, self.pure = self.pure, True
        try:
            yield
        finally:
            self.pure = outer

    @contextmanager
    def half_done(self, whether: bool) -> Iterator[None]:
        """Checks that NumPy makes after it has written part of its output. No handler may see that we had not."""
        outer, self._half_done = self._half_done, self._half_done or whether
        try:
            yield
        finally:
            self._half_done = outer

    def hole(self) -> Region:
        """An empty region at this point."""
        region = Region()
        self.region.items.append(region)
        return region

    def emit_if(self, condition: ir.Expr, then: Region, otherwise: Region | None = None) -> None:
        at = self.at
        self.emit(Nest(lambda a, b: _branch(condition, a, b, at), (then, otherwise or Region())))

    @contextmanager
    def when(self, condition: ir.Expr) -> Iterator[None]:
        """Statements that run if the condition holds, and that change no variable."""
        with self.inside(Region()) as then:
            yield
        self.emit_if(condition, then)

    @contextmanager
    def each(self, shape: Sequence[ir.Expr]) -> Iterator[tuple[ir.Var, ...]]:
        """Statements that run for every index in C order, and that change no variable."""
        axes, at = self.axes(len(shape)), self.at

        def make(body: ir.Body) -> ir.Body:
            for axis, extent in reversed(list(zip(axes, shape, strict=True))):
                body = (ir.For(axis, ir.ZERO, extent, body, at=at),)
            return body

        region = Region()
        self.emit(Nest(make, (region,)))
        with self.inside(region):
            yield axes


def _caught_as(text: str | ir.Message) -> tuple[str, ...] | None:
    return () if isinstance(text, Limit) else None


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _branch(condition: ir.Expr, then: ir.Body, otherwise: ir.Body, at: Position | None) -> ir.Body:
    for holds, body, rest in ((~condition, then, otherwise), (condition, otherwise, then)):
        if len(body) == 1 and isinstance(body[0], ir.Check) and body[0].condition is ir.FALSE:
            return (replace(body[0], condition=simplify(holds)), *rest)
    if not then:
        return (ir.If(simplify(~condition), otherwise, at=at),) if otherwise else ()
    return (ir.If(condition, then, otherwise, at=at),)


def block(label: str, body: ir.Body, at: Position | None) -> ir.Body:
    """A body that `Exit(label)` leaves, with as many of those jumps as possible turned into if and else."""
    body = _drop_exits(label, body, _DEEPEST_NESTING)
    return (ir.Block(label, body, at=at),) if _exits(label, body) else body


def _exits(label: str, body: ir.Body) -> bool:
    return any(isinstance(stmt, ir.Exit) and stmt.label == label for stmt in walk.statements(body))


def _leaves(body: ir.Body) -> bool:
    match body[-1:]:
        case (ir.If(_, then, otherwise),):
            return _leaves(then) and _leaves(otherwise)
        case (ir.Check(condition),):
            return condition is ir.FALSE
    return bool(body) and isinstance(body[-1], ir.Exit)


def _drop_exits(label: str, body: ir.Body, depth: int) -> ir.Body:
    if body[-1:] == (ir.Exit(label),):
        body = body[:-1]
    for index, stmt in enumerate(body):
        if depth and isinstance(stmt, ir.If) and _exits(label, (stmt,)):
            then, otherwise, rest = stmt.then, stmt.otherwise, body[index + 1 :]
            if _leaves(then):
                otherwise += rest
            elif _leaves(otherwise):
                then += rest
            elif rest:
                continue
            then, otherwise = _drop_exits(label, then, depth - 1), _drop_exits(label, otherwise, depth - 1)
            return (*body[:index], *_branch(stmt.condition, then, otherwise, stmt.at))
    return body
