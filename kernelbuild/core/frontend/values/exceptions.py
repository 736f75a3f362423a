"""Exceptions that a kernel makes and raises, with the arguments that Python would give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import quoting, values
from kernelbuild.core.frontend.builder import Unreachable
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.values import ExceptionClass, Formatted, Misuse, RunTime, Text, Value, text
from kernelbuild.core.frontend.values.protocol import Kind
from kernelbuild.core.ir.exceptions import spelling_of
from kernelbuild.core.ir.statements import BY_EXPRESSION


@dataclass(frozen=True, eq=False)
class ExceptionValue(RunTime):
    spelling: str
    args: tuple[Value, ...]
    caught_as: tuple[str, ...] | None
    """As in a `Check`."""


class Exceptions(Kind[ExceptionValue], of=ExceptionValue):
    def describe(self, value: ExceptionValue) -> str:
        return "an exception"

    def attribute(self, ctx: Context, value: ExceptionValue, name: str) -> Value:
        # A class of the project's own may pass other arguments on.
        return value.args if name == "args" and ":" not in value.spelling else NotImplemented

    def identical(self, ctx: Context, a: ExceptionValue, b: ExceptionValue) -> Value:
        return False


def make(
    kind: ExceptionClass | type[BaseException], args: Sequence[Value], keywords: Mapping[str, Value]
) -> ExceptionValue:
    if keywords:
        raise BuildError("a kernel cannot give an exception keyword arguments", help="pass them by position")
    if isinstance(kind, ExceptionClass):
        return ExceptionValue(kind.spelling, tuple(args), kind.lineage)
    return ExceptionValue(spelling_of(kind), tuple(args), None)


def _instance(ctx: Context, value: Value) -> ExceptionValue:
    value = value if isinstance(value, ExceptionValue) else calls.call(ctx, value)
    if not isinstance(value, ExceptionValue):
        raise Misuse("exceptions must derive from BaseException")
    return value


def throw(ctx: Context, exception: Value, cause: Value = values.OMITTED) -> None:
    control.split(ctx, partial(_throw, ctx), exception, cause, deep=False)


def _throw(ctx: Context, exception: Value, cause: Value) -> None:
    made = _instance(ctx, exception)
    cause = cause if cause is None or cause is values.OMITTED else _instance(ctx, cause)

    def fail(spelling: str, message: ir.Message) -> None:
        if not ctx.pure:
            ctx.emit(ir.Check(ir.FALSE, spelling, message, caught_as=made.caught_as))
            raise Unreachable

    def emit(args: tuple[Value, ...]) -> None:
        is_text = len(args) == 1 and isinstance(args[0], str | Formatted | Text) and args[0] != ""
        if cause is values.OMITTED and (is_text or not args):
            fail(made.spelling, text.message(ctx, text.formatted(ctx, args[0]) if args else ""))
        found: list[Value] = []
        given = quoting.source(ctx, args, found)
        template = f"({given}, {'...' if cause is values.OMITTED else quoting.source(ctx, cause, found)})"
        if odd := next((x for x in found if isinstance(x, values.Array)), None):
            advice = "give it numbers, strings, or tuples of those"
            raise BuildError(f"a kernel cannot put {values.describe(odd)} in an exception", help=advice)
        fail(made.spelling + BY_EXPRESSION, text.message(ctx, Formatted(template, tuple(found))))

    control.split(ctx, emit, made.args)
