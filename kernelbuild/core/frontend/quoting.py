"""Values as Python expressions, for the runtime to evaluate: the arguments of exceptions and of foreign calls."""

from __future__ import annotations

import math

import numpy as np

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.values import Array, Formatted, Scalar, Text, Value, exceptions


def source(ctx: Context, value: Value, found: list[Value]) -> str:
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
        case Scalar() | Text() | Array():
            found.append(casts.settle(ctx, value))
            return f"v[{len(found) - 1}]"
        case float() | complex() | np.number() | np.bool_():
            return source(ctx, Scalar(values.type_of(value), values.parts_of(value)), found)
        case np.dtype():
            return f"np.dtype({value.str!a})"
        case type() if issubclass(value, np.generic):
            return f"np.dtype({np.dtype(value).str!a}).type"
        case tuple() if type(value) is tuple:
            return f"({''.join(f'{source(ctx, item, found)}, ' for item in value)})"
        case values.StaticList():
            return f"[{', '.join(source(ctx, item, found) for item in ctx.contents(value))}]"
        case exceptions.ExceptionValue():
            return f"kind({value.spelling!a})(*{source(ctx, value.args, found)})"
    advice = "give it numbers, strings, or tuples of those"
    raise BuildError(f"a kernel cannot hand {values.describe(value)} to Python here", help=advice)
