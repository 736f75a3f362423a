"""Where a kernel meets Python: its inputs from a signature, and its result as objects."""

from __future__ import annotations

from collections import Counter

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import sharing
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, Union, Value, kind_of
from kernelbuild.core.frontend.values.protocol import Inputs


class Named(list[SourceFunction]):
    """The functions that the signature names."""


class Records(dict[str, type]):
    """The classes of the named tuples that are returned, by their tags in the IR."""


def receive(ctx: Context, name: str, declared: types.ArgumentType, inputs: Inputs) -> Value:
    """The value of an argument. Its inputs are added to the list."""
    kind = next(kind for kind in values.kinds().values() if type(declared) in kind.receives)
    return kind.receive(ctx, name, declared, inputs)


def push_result(ctx: Context, value: Value) -> str:
    """Make the Python object for a value, and tell its type as a stub spells it.

    An array, list or dict that it holds twice is one object, which is made first and stays on the stack.
    """
    counts, objects = Counter[int](), list[Value]()
    made: dict[int, tuple[int, str]] = {}

    def visit(part: Value) -> None:
        kind = kind_of(part)
        if kind.has_identity:
            counts[id(part)] += 1
        if counts[id(part)] <= 1:
            for inner in () if isinstance(part, Union) else kind.parts(ctx, part):
                visit(inner)
            if kind.has_identity:
                objects.append(part)

    def push(part: Value) -> str:
        if id(part) not in made:
            return kind_of(part).push(ctx, part, push)
        position, spelling = made[id(part)]
        ctx.emit(ir.Push("again", "", (ir.Const(position),)))
        return spelling

    visit(value)
    each = (one for part in objects for one in (part.alternatives if isinstance(part, Union) else (part,)))
    sharing.returned_together(ctx, [leaf for one in each for leaf in values.leaves(one) if isinstance(leaf, Array)])
    for part in objects:
        if counts[id(part)] > 1:
            made[id(part)] = len(made), push(part)
    return push(value)


def either(spellings: list[str]) -> str:
    return " | ".join(dict.fromkeys(spellings)) or "typing.Any"
