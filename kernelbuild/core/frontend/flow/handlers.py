"""`try`: each statement that may raise is a path to the handlers, which brings the variables as they are there."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Nest, Region, Unreachable
from kernelbuild.core.frontend.context import Context, Frame, Live, Restart
from kernelbuild.core.frontend.flow import control, expressions, statements, variables
from kernelbuild.core.frontend.values import ExceptionClass, Value
from kernelbuild.core.ir.exceptions import clause_for, is_exception_class, spelling_of
from kernelbuild.core.rewrite import simplify

T = TypeVar("T")

_ANYTHING = ("BaseException",)
_UNCATCHABLE = (KeyboardInterrupt, MemoryError, RecursionError)
"""Where these arise depends on the machine and on what was optimised away."""


@dataclass
class _Decision:
    catches: bool = False


def prepare(ctx: Context) -> None:
    """A kernel that has a handler keeps all its checks, as even a routine's may be what the handler is there for."""
    if ctx.decisions[_Decision].catches:
        ctx.catches, ctx.options = True, replace(ctx.options, checks=True)


class _Catch:
    """The point that failures go to. They reach it by no jump that the frontend emits: the `Try` takes them there."""

    def __init__(self, ctx: Context, clauses: Sequence[tuple[str, ...]]) -> None:
        self.ctx, self.join = ctx, control.Join(ctx, "raised")
        self.clauses, self.reached = tuple(clauses), set[int]()

    def expect(self, end: Region, *clauses: int) -> None:
        """Note that what follows a region may fail, and be caught by one of some clauses."""
        self.join.paths.append(control.Path(end, dict(self.ctx.state), None))
        self.ctx.arrivals.append(self.join)
        self.reached.update(clauses)

    def land(self, live: Live) -> ir.Var:
        """Go on after a failure. The result tells which clause caught it."""
        ctx, join = self.ctx, self.join
        if not join.paths:
            raise Unreachable
        merge, clause, at = control.Merge(ctx, join.start, join.paths, live), ctx.var("clause"), ctx.at
        body = replace(join.enclose(join.index), make=lambda inner: (ir.Try(clause, self.clauses, inner, at=at),))
        read = merge.declare()
        ctx.emit(body)
        read()
        return clause


@dataclass
class _Active:
    """Innermost last."""

    catches: list[_Catch] = field(default_factory=list)
    handled: list[tuple[ir.Var, Frame, str | None]] = field(default_factory=list)
    """The exceptions that are being handled, each with the name that `as` gave it."""


def is_guarded(ctx: Context) -> bool:
    return bool(ctx[_Active].catches)


@contextmanager
def suspended(ctx: Context) -> Iterator[None]:
    """For the body of a routine, which knows nothing of its callers' handlers."""
    active = ctx[_Active]
    outer, active.catches, active.handled = (active.catches, active.handled), [], []
    try:
        yield
    finally:
        active.catches, active.handled = outer


@contextmanager
def _within(stack: list[T], item: T) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def _intercept(ctx: Context, stmt: ir.Check | ir.Call | ir.Reraise) -> ir.Stmt | Nest:
    catches = ctx[_Active].catches
    if not isinstance(stmt, ir.Check):
        for catch in catches if isinstance(stmt, ir.Reraise) or stmt.may.raises else ():
            catch.expect(ctx.hole(), *range(len(catch.clauses)))
        return stmt
    for catch in reversed(catches):
        if (clause := clause_for(stmt, catch.clauses)) is not None:
            catch.expect(end := Region(), clause)
            return Nest(partial(_failing_after, stmt), (end,))
    return stmt


def _failing_after(check: ir.Check, assignments: ir.Body) -> ir.Body:
    if not assignments or check.condition is ir.FALSE:
        return (*assignments, check)
    return (ir.If(simplify(~check.condition), (*assignments, replace(check, condition=ir.FALSE)), at=check.at),)


def run(ctx: Context, node: ast.Try) -> None:
    if node.handlers and not ctx.catches:
        ctx.decisions[_Decision].catches = True
        raise Restart
    ctx.intercept = partial(_intercept, ctx)
    (_with_finally if node.finalbody else _with_handlers)(ctx, node)


def _live_before(ctx: Context, *bodies: Sequence[ast.stmt]) -> Live:
    return {ctx.frame: frozenset().union(*(ctx.frame.liveness.before[body[0]] for body in bodies))}


def _with_handlers(ctx: Context, node: ast.Try) -> None:
    clauses = [_classes(ctx, handler) for handler in node.handlers]
    end, catch = control.Join(ctx, "handled"), _Catch(ctx, clauses)
    passed = control.Join(ctx, "passed") if node.orelse else end
    with _within(ctx[_Active].catches, catch), suppress(Unreachable):
        statements.run(ctx, node.body)
        passed.arrive()

    def choose(clause: ir.Var, first: int, *rest: int) -> None:
        def handle() -> None:
            _handle(ctx, node.handlers[first], clause)
            end.arrive()

        control.fork(ctx, ir.op("eq", clause, first) if rest else ir.TRUE, handle, lambda: choose(clause, *rest))

    with suppress(Unreachable):
        ctx.visit(node)
        choose(catch.land(_live_before(ctx, *(one.body for one in node.handlers))), *sorted(catch.reached))
    if node.orelse:
        with suppress(Unreachable):
            passed.close(_live_before(ctx, node.orelse))
            statements.run(ctx, node.orelse)
            end.arrive()
    ctx.visit(node)
    end.close(_live_before(ctx, node.finalbody) if node.finalbody else {ctx.frame: ctx.frame.liveness.after[node]})


def _classes(ctx: Context, handler: ast.ExceptHandler) -> tuple[str, ...]:
    if handler.type is None:
        return _ANYTHING
    names, given = [], expressions.evaluate(ctx, handler.type)
    for kind in given if isinstance(given, tuple) else (given,):
        ctx.visit(handler.type)
        if isinstance(kind, ExceptionClass):
            names.append(kind.lineage[0])
        elif not is_exception_class(kind):
            raise BuildError(f"`except` takes classes that are known at build time, not {values.describe(kind)}")
        elif kind in _UNCATCHABLE:
            raise BuildError(f"a kernel cannot catch {kind.__name__}", help="catch it in the caller")
        elif issubclass(kind, Warning):
            raise BuildError(f"a kernel issues no warnings, so it cannot catch {kind.__name__}", help="test the values")
        else:
            names.append(spelling_of(kind))
    return tuple(names)


def _handle(ctx: Context, handler: ast.ExceptHandler, clause: ir.Var) -> None:
    if handler.name:
        nodes = [node for stmt in handler.body for node in ast.walk(stmt)]
        raised = {node.exc for node in nodes if isinstance(node, ast.Raise) and not node.cause}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id == handler.name and node not in raised:
                complaint = "a kernel can do nothing with a caught exception but raise it again"
                advice = f"tell errors apart by their classes, and write `from None` for `from {handler.name}`"
                raise BuildError(complaint, ctx.frame.function.file.position(node), help=advice)
        variables.write(ctx, handler.name, values.UNBOUND)
    with _within(ctx[_Active].handled, (clause, ctx.frame, handler.name)):
        statements.run(ctx, handler.body)


def _caught(ctx: Context, node: ast.Raise) -> ir.Var | None:
    for clause, frame, name in reversed(ctx[_Active].handled):
        if node.exc is None or (isinstance(node.exc, ast.Name) and (frame, name) == (ctx.frame, node.exc.id)):
            return clause
    return None


def is_reraise(ctx: Context, node: ast.Raise) -> bool:
    return node.exc is None or _caught(ctx, node) is not None


def reraise(ctx: Context, node: ast.Raise) -> None:
    if (clause := _caught(ctx, node)) is None:
        raise BuildError("a kernel can use a bare `raise` only in a handler", help="name the exception")
    ctx.emit(ir.Reraise(clause))
    raise Unreachable


def _with_finally(ctx: Context, node: ast.Try) -> None:
    """Each way out meets at a join of its own, runs a copy of the clause there, and goes on its way."""
    frame, live, returns = ctx.frame, _live_before(ctx, node.finalbody), ctx.frame.returns
    assert returns is not None
    catch = _Catch(ctx, [_ANYTHING])
    ended, returned, broken, continued = (control.Join(ctx, "finally") for _ in range(4))
    frame.returns, jumps = returned.arrive, (broken.arrive, continued.arrive)
    try:
        with _within(ctx[_Active].catches, catch), _within(frame.loops, jumps), suppress(Unreachable):
            if node.handlers:
                _with_handlers(ctx, node)
            else:
                statements.run(ctx, node.body)
            ended.arrive()
    finally:
        frame.returns = returns
    with suppress(Unreachable):
        clause = catch.land(live)
        with _within(ctx[_Active].handled, (clause, frame, None)):
            statements.run(ctx, node.finalbody)
        ctx.visit(node)
        ctx.emit(ir.Reraise(clause))
    onward: list[tuple[control.Join, Callable[[Value], None]]] = [
        (returned, returns),
        (broken, lambda _: frame.loops[-1][0]()),
        (continued, lambda _: frame.loops[-1][1]()),
    ]
    for join, go_on in onward:
        with suppress(Unreachable):
            value = join.close(live)
            statements.run(ctx, node.finalbody)
            go_on(value)
    ended.close(live)
    statements.run(ctx, node.finalbody)
