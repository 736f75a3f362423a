"""Attributes and methods of any value."""

from __future__ import annotations

from functools import partial

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import registry, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import control, variables
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.source.sources import suggestion
from kernelbuild.core.frontend.values import Misuse, Value, functions, kind_of


def get(ctx: Context, owner: Value, name: str) -> Value:
    return control.split(ctx, partial(_get, ctx, name), owner, deep=False)


def _get(ctx: Context, name: str, owner: Value) -> Value:
    kind = kind_of(owner)
    if (found := kind.attribute(ctx, owner, name)) is not NotImplemented:
        return found
    prefix, real = kind.family(owner), kind.python_type(owner)
    # Arrays and NumPy's scalars share a prefix, and each has methods that the other lacks.
    if registry.find(f"{prefix}.{name}") and (hasattr(real, name) or ctx.frame.function.is_library):
        return functions.Method(f"{prefix}.{name}", owner)
    if values.is_static(owner) and not values.is_number(owner) and not name.startswith("_") and hasattr(owner, name):
        return variables.adopt(ctx, operators.fold(ctx, getattr, owner, name))
    if real is None or hasattr(real, name):
        known = [item.partition(".")[2] for item in registry.names() if item.startswith(f"{prefix}.")]
        offered = ", ".join(item for item in known if hasattr(real, item) and not item.startswith("_"))
        advice = f"the methods that it can call are {offered}" if offered else None
        raise BuildError(f"a kernel cannot use .{name} of {values.describe(owner)}", help=advice)
    raise Misuse(
        f"{values.describe(owner)} has no attribute {name}", "AttributeError", help=suggestion(name, dir(real))
    )


def put(ctx: Context, owner: Value, name: str, value: Value) -> None:
    kind_of(owner).set_attribute(ctx, owner, name, value)
