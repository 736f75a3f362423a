"""What tuples, lists and ranges have in common."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, indexing
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.values import Value, forms, kind_of
from kernelbuild.core.frontend.values.protocol import Indexed
from kernelbuild.core.ir import Const

_LONGEST_CHAIN = 64
_SELECTED_UP_TO = 4
_LONGEST_UNROLLED_CONSTANTS = 64


def separate(ctx: Context, items: Sequence[Value]) -> Indexed:
    """Items that are held as separate values."""
    unroll = len(items) <= _LONGEST_UNROLLED_CONSTANTS or not values.is_static(items)
    return Indexed(Const(len(items)), partial(pick, ctx, items), unroll)


def element(ctx: Context, items: Indexed, key: Value, what: str) -> Value:
    return items.get(indexing.checked(ctx, casts.index(ctx, key), items.count, f"{what} index out of range"))


def repetition(name: str, a: Value, b: Value, classes: tuple[type, ...]) -> tuple[Value, Value] | None:
    """The sequence and the count, if this operation repeats a sequence of one of these classes."""
    pairs = [(a, b), (b, a)] if name == "mul" else []
    return next(((x, count) for x, count in pairs if isinstance(x, classes) and values.is_number(count)), None)


def compare(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """A comparison of two sequences of one kind, or `NotImplemented` for any other operation."""
    if name not in operators.COMPARISONS or kind_of(a) is not kind_of(b):
        return NotImplemented
    return calls.call_named(ctx, "sequence.compare", getattr(operator, name), a, b)


def pick(ctx: Context, items: Sequence[Value], index: ir.Expr) -> Value:
    """One of some values, by an index that is in range."""
    if isinstance(index, ir.Const):
        return items[index.value]
    ctx.prefer_constant(index)
    if not items:
        raise ctx.fail("IndexError", "index out of range")
    if len(items) > _SELECTED_UP_TO and all(values.is_static(item) for item in items):
        form = forms.join(ctx, *(forms.form_of(ctx, item, 0).settled() for item in items))
        rows = [form.flatten(ctx, item) for item in items]
        leaves: list[forms.Leaf] = []
        for slot, column in zip(form.slots(), zip(*rows, strict=True), strict=True):
            data = np.array([leaf.value if isinstance(leaf, ir.Const) else 0 for leaf in column], slot.dtype.numpy)
            element = arrays.read(ctx, arrays.constant_array(ctx, data), [index])
            leaves.append(ir.cast(values.parts_of(element)[0], slot.dtype))
        return form.rebuild(ctx, iter(leaves))
    if len(items) > _LONGEST_CHAIN:
        raise BuildError(f"a run-time index can choose among at most {_LONGEST_CHAIN} values", help="use an array")

    def choose(low: int, high: int) -> Value:
        middle = (low + high) // 2
        if middle == low:
            return items[low]
        return control.fork(ctx, index < middle, lambda: choose(low, middle), lambda: choose(middle, high))

    return choose(0, len(items))
