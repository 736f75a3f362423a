"""Exceptions that a kernel makes and raises, with the arguments that Python would give them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.values import ExceptionClass, Formatted, Misuse, RunTime, Scalar, Text, Value, text
from kernelbuild.core.frontend.values.protocol import Kind
from kernelbuild.core.ir.statements import BY_EXPRESSION


@dataclass(frozen=True, eq=False)
class ExceptionValue(RunTime):
    spelling: str
    args: tuple[Value, ...]


class Exceptions(Kind[ExceptionValue], of=ExceptionValue):
    def describe(self, value: ExceptionValue) -> str:
        return "an exception"

    def attribute(self, ctx: Context, value: ExceptionValue, name: str) -> Value:
        # A class of the project's own may pass other arguments on.
        return value.args if name == "args" and ":" not in value.spelling else NotImplemented

    def identical(self, ctx: Context, a: ExceptionValue, b: ExceptionValue) -> Value:
        return False


def spelling_of(kind: type[BaseException]) -> str:
    """A class as a `Check` names it. A private one goes by its public base."""
    kind = next(base for base in kind.__mro__ if not base.__name__.startswith("_"))
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}:{kind.__name__}"


def make(
    kind: ExceptionClass | type[BaseException], args: Sequence[Value], keywords: Mapping[str, Value]
) -> ExceptionValue:
    if keywords:
        raise BuildError("a kernel cannot give an exception keyword arguments", help="pass them by position")
    return ExceptionValue(kind.spelling if isinstance(kind, ExceptionClass) else spelling_of(kind), tuple(args))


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

    def emit(args: tuple[Value, ...]) -> None:
        is_text = len(args) == 1 and isinstance(args[0], str | Formatted | Text) and args[0] != ""
        if cause is values.OMITTED and (is_text or not args):
            ctx.check(ir.FALSE, made.spelling, text.message(ctx, text.formatted(ctx, args[0]) if args else ""))
        found: list[Value] = []
        source = f"({_source(ctx, args, found)}, {'...' if cause is values.OMITTED else _source(ctx, cause, found)})"
        ctx.check(ir.FALSE, made.spelling + BY_EXPRESSION, text.message(ctx, Formatted(source, tuple(found))))

    control.split(ctx, emit, made.args)


def _source(ctx: Context, value: Value, found: list[Value]) -> str:
    """A Python expression for a value. What is known only at run time is added to `found`, which it calls `v`."""
    match value:
        case None | str() | bool():
            return ascii(value)
        case int() if type(value) is int:
            return hex(value)
        case float() if type(value) is float and math.isfinite(value):
            return repr(value)
        case Formatted():
            found += value.values
            return f"{value.template!a}.format(*v[{len(found) - len(value.values)}:{len(found)}])"
        case Scalar() | Text():
            found.append(casts.settle(ctx, value))
            return f"v[{len(found) - 1}]"
        case float() | complex() | np.number() | np.bool_():
            return _source(ctx, Scalar(values.type_of(value), values.parts_of(value)), found)
        case tuple() if type(value) is tuple:
            return f"({''.join(f'{_source(ctx, item, found)}, ' for item in value)})"
        case values.StaticList():
            return f"[{', '.join(_source(ctx, item, found) for item in ctx.contents(value))}]"
        case ExceptionValue():
            return f"kind({value.spelling!a})(*{_source(ctx, value.args, found)})"
    advice = "give it numbers, strings, or tuples of those"
    raise BuildError(f"a kernel cannot put {values.describe(value)} in an exception", help=advice)
