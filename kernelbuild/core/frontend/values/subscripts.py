"""Subscripts of any value: reading, writing and updating."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing
from kernelbuild.core.frontend.values import (
    Array,
    DictKey,
    DynamicList,
    Lazy,
    Misuse,
    Mixed,
    StaticDict,
    StaticList,
    Value,
    forms,
    iteration,
    lists,
    operators,
    raising,
)

_LONGEST_CHAIN = 64
_SELECTED_UP_TO = 4


def _split(ctx: Context, action: Callable[..., Value], container: Value, key: Value, *stored: Value) -> Value:
    def keyed(container: Value, *stored: Value) -> Value:
        if values.is_deque(container) and isinstance(key, slice):
            raise Misuse("a deque cannot be sliced", help="make a list of it")
        # A dict, or an object such as `np.r_`, does more with its key than count.
        counts = isinstance(container, Array | tuple | StaticList | DynamicList | values.Range | Lazy)
        index = mixing.as_index(ctx, key) if counts else key
        if stored and isinstance(container, Array):
            stored = (_for_storing(ctx, container, index, *stored),)
        return control.split(
            ctx,
            lambda *stored: control.split(ctx, lambda one: action(ctx, container, one, *stored), index),
            *stored,
            deep=False,
        )

    return control.split(ctx, keyed, container, *stored, deep=False, mixed=False)


def _for_storing(ctx: Context, array: Array, key: Value, value: Value) -> Value:
    """Index arrays and masks store NumPy's integers with no check of their range, so those are kept apart."""
    plain = all(values.is_number(item) or item in (None, ...) for item in values.leaves(key))
    if not isinstance(value, Mixed) or not (plain or array.dtype.kind != "i"):
        return value
    return mixing.unmixed(ctx, value, values.type_of(array), lambda one: casts.for_storing(ctx, one, array.dtype))


def get(ctx: Context, container: Value, key: Value) -> Value:
    return _split(ctx, _get, container, key)


def _get(ctx: Context, container: Value, key: Value) -> Value:
    if isinstance(container, Array):
        return indexing.get(ctx, container, key)
    if values.is_number(container) and not values.type_of(container).weak and key in ((), ..., None):
        return container if key == () else indexing.get(ctx, calls.call(ctx, np.asarray, container), key)
    if isinstance(container, StaticDict):
        return lookup(ctx, container, key, partial(_missing, ctx, key))
    if name := calls.subscript_function(container, "__getitem__"):
        return calls.call_named(ctx, name, *(container.operands if isinstance(container, Lazy) else ()), key)
    if isinstance(container, tuple | str) and values.is_static(key):
        return operators.fold(ctx, container.__getitem__, key)
    if isinstance(container, StaticList) and isinstance(key, slice) and values.is_static(key):
        return lists.new_list(ctx, operators.fold(ctx, ctx.contents(container).__getitem__, key))
    if not isinstance(container, tuple | StaticList | DynamicList | values.Range):
        if container is None or values.is_number(container):
            exception = "TypeError" if container is None or values.type_of(container).weak else "IndexError"
            raise Misuse(f"{values.describe(container)} is not subscriptable", exception)
        raise BuildError(f"a kernel cannot subscript {values.describe(container)}")
    items = iteration.indexed(ctx, container)
    if not isinstance(key, slice):
        what = "tuple" if isinstance(container, tuple) else "list"
        return items.get(indexing.checked(ctx, casts.index(ctx, key), items.count, f"{what} index out of range"))
    start, step, length = indexing.slice_range(ctx, key, items.count)
    if isinstance(container, values.Range):
        first, by = casts.index(ctx, container.start), casts.index(ctx, container.step)
        return values.Range(*map(values.integer, (first + start * by, first + (start + length * step) * by, step * by)))
    if isinstance(container, tuple):
        ctx.prefer_constant(start, step, length)
        raise BuildError("a slice of a tuple must be known at build time", help="use an array or a list")
    return lists.collect(ctx, iteration.Indexed(length, lambda i: items.get(start + i * step)))


def _missing(ctx: Context, key: Value) -> Value:
    raising.throw(ctx, raising.make(KeyError, [key], {}))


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


def lookup(ctx: Context, table: StaticDict, key: Value, missing: Callable[[], Value]) -> Value:
    pairs = ctx.contents(table)
    if isinstance(key, slice):
        raise Misuse("unhashable type: 'slice'")
    if values.is_static(key):
        found = dict(pairs)
        return found[DictKey(key)] if DictKey(key) in found else missing()
    position: ir.Expr = ir.Const(-1)
    for index, (known, _) in enumerate(pairs):
        position = ir.select(operators.truth(ctx, operators.binary(ctx, "eq", known.value, key)), index, position)
    return control.fork(ctx, position >= 0, lambda: pick(ctx, [value for _, value in pairs], position), missing)


def dict_key(key: Value) -> DictKey:
    if not values.is_static(key):
        raise BuildError("the keys of a dict must be known at build time", help="use an array indexed by the key")
    return DictKey(key)


def put(ctx: Context, container: Value, key: Value, value: Value) -> None:
    if isinstance(container, Array | Lazy | values.Union):
        _split(ctx, _put, container, key, value)
    else:
        _split(ctx, lambda ctx, container, key: _put(ctx, container, key, value), container, key)


def _put(ctx: Context, container: Value, key: Value, value: Value) -> None:
    if isinstance(container, Array):
        indexing.put(ctx, container, key, value)
    elif isinstance(container, StaticDict):
        lists.replace_contents(ctx, container, (dict(ctx.contents(container)) | {dict_key(key): value}).items())
    elif isinstance(container, StaticList | DynamicList) and isinstance(key, slice):
        calls.call_named(ctx, "list.assign_slice", container, key, value)
    elif isinstance(container, StaticList | DynamicList):
        count = iteration.length(ctx, container)
        index = indexing.checked(ctx, casts.index(ctx, key), count, "list assignment index out of range")
        lists.set_item(ctx, container, index, value)
    elif name := calls.subscript_function(container, "__setitem__"):
        calls.call_named(ctx, name, *container.operands, key, value)
    else:
        raise Misuse(f"{values.describe(container)} does not support item assignment")


def update(ctx: Context, container: Value, key: Value, name: str, operand: Callable[[], Value]) -> None:
    """`container[key] op= operand()`."""
    if (masked := indexing.whole_mask(ctx, container, key)) is None:
        old = get(ctx, container, key)
        put(ctx, container, key, casts.settle(ctx, operators.in_place(ctx, name, old, operand())))
        return
    # Python gathers before it evaluates the operand. One number that took no statements needs no gathering.
    before, count = ctx.hole(), len(ctx.region.items)
    value = operand()
    if values.is_number(value) and count == len(ctx.region.items):
        covered, mask = masked
        calls.call(ctx, operators.BINARY[name], covered, value, out=covered, where=mask)
        return
    known, ctx.known = ctx.known, {}
    with ctx.inside(before):
        old = get(ctx, container, key)
    ctx.known = known
    put(ctx, container, key, operators.in_place(ctx, name, old, value))
