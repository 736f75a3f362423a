"""A list in memory: a row for each item, which holds the leaves of its form.

The arrays among those leaves are owned by the rows' slots, as the rows of a list that grows are by its header's.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.values import (
    Array,
    DType,
    DynamicList,
    ListType,
    Value,
    array,
    forms,
)
from kernelbuild.core.ir import ONE, ZERO, Const, Expr
from kernelbuild.core.rewrite import simplify

_HEADER = _LENGTH, _CAPACITY, _START, _LIMIT, _CHANGES = tuple(map(Const, range(5)))
"""Of a list that grows. `_START` rows lie unused before its first, and `_LIMIT` is a deque's `maxlen`, or -1.

`_CHANGES` counts how often a deque's ends have been touched.
"""
_WORD = np.dtype(np.int64)
_SPARE = 8
"""How many more rows a list that grows is given than it needs."""


class InUse(set[ListType]):
    """The types that code has been made for since translation last started."""


def _layout(kind: ListType) -> tuple[DType, Expr]:
    """The dtype and the width of a row. Leaves of mixed types are kept as bits."""
    words = [slot.dtype.numpy for slot in _slots(kind) if not slot.is_place]
    return words[0] if len(set(words)) == 1 else _WORD, Const(max(len(words), 1))


def _slots(kind: ListType) -> list[forms.Slot]:
    return [] if kind.element is None else kind.element.slots()


def _places(kind: ListType) -> list[ir.DType]:
    """The dtype of each array that an item holds."""
    return [slot.dtype for slot in _slots(kind) if slot.is_place]


def store_form(kind: ListType) -> array.ArrayForm:
    return array.ArrayForm(_WORD, 1, None) if kind.growable else array.ArrayForm(_layout(kind)[0], 2, None)


def allocate(ctx: Context, kind: ListType, count: Expr, limit: Expr | None = None) -> DynamicList:
    ctx[InUse].add(kind)
    dtype, width = _layout(kind)
    capacity = simplify(count + _SPARE) if kind.growable else count
    rows = arrays.allocate(ctx, dtype, (capacity, width), "items")
    if not kind.growable:
        return DynamicList(kind, rows)
    header = arrays.allocate(ctx, _WORD, (Const(len(_HEADER)),), "list")
    ctx.emit(ir.Keep(header.buffer, ZERO, rows.buffer, ZERO))
    fields = count, capacity, ZERO, Const(-1) if limit is None else limit, ZERO
    for field, value in zip(_HEADER, fields, strict=True):
        _set_field(ctx, header, field, value)
    return DynamicList(kind, header)


def _fetch(ctx: Context, holder: Array, slot: Expr, dtype: ir.DType) -> ir.Buffer:
    pointer = ctx.buffer("kept", dtype, "cell")
    ctx.emit(ir.Pointer(pointer))
    ctx.emit(ir.Fetch(pointer, holder.buffer, simplify(slot)))
    return pointer


def _first_slot(ctx: Context, items: DynamicList, index: Expr) -> Expr:
    """Where the slots of an item begin, among those of the rows."""
    places = len(_places(items.type))
    return simplify((index + _field(ctx, items.store, _START) if places and items.type.growable else index) * places)


def _drop(ctx: Context, items: DynamicList, first: Expr, end: Expr) -> None:
    """Let go of the arrays of some items that are leaving."""
    if _places(items.type):
        with ctx.when(simplify(first < end)):
            ctx.emit(ir.Drop(_rows(ctx, items).buffer, _first_slot(ctx, items, first), _first_slot(ctx, items, end)))


def _field(ctx: Context, header: Array, field: Expr) -> Expr:
    return ctx.let("list", ir.cast(arrays.load(header, [field])[0], ir.INT), "value" if field is _LIMIT else "size")


def _set_field(ctx: Context, header: Array, field: Expr, value: Expr) -> None:
    arrays.write(ctx, header, [field], (ir.cast(value, ir.I64),))


def length(ctx: Context, items: DynamicList) -> Expr:
    return _field(ctx, items.store, _LENGTH) if items.type.growable else items.store.shape[0]


def _rows(ctx: Context, items: DynamicList) -> Array:
    if not items.type.growable:
        return items.store
    dtype, width = _layout(items.type)
    pointer = _fetch(ctx, items.store, ZERO, ir.from_numpy(dtype))
    offset = simplify(_field(ctx, items.store, _START) * width)
    return arrays.view(ctx, pointer, offset, dtype, (_field(ctx, items.store, _CAPACITY), width), (width, ONE))


def get_item(ctx: Context, items: DynamicList, index: Expr) -> Value:
    form: forms.Form | None = items.type.element
    if form is None:
        raise ctx.fail("IndexError", "list index out of range")
    rows = _rows(ctx, items)
    first, columns, places = _first_slot(ctx, items, index), itertools.count(), itertools.count()
    leaves: list[forms.Leaf] = []
    for slot in form.slots():
        if slot.is_place:
            leaves.append(forms.Place(_fetch(ctx, rows, first + next(places), slot.dtype), ZERO))
        else:
            (word,) = arrays.load(rows, [index, Const(next(columns))])
            word = ir.bitcast(word, ir.F64) if slot.dtype.is_float and not word.dtype.is_float else word
            leaves.append(ctx.let("item", ir.cast(word, slot.dtype), "size" if slot.is_size else "value"))
    return form.rebuild(ctx, iter(leaves))


def set_item(ctx: Context, items: DynamicList, index: Expr, value: Value) -> None:
    form, rows = items.type.element, _rows(ctx, items)
    leaves, first = form.flatten(ctx, value), _first_slot(ctx, items, index)
    for at, place in enumerate(leaf for leaf in leaves if isinstance(leaf, forms.Place)):
        ctx.emit(ir.Keep(rows.buffer, simplify(first + at), place.buffer, place.offset))
    words = [ZERO if leaf is None else leaf for leaf in leaves if not isinstance(leaf, forms.Place)]
    for column, word in enumerate(words):
        if word.dtype.is_float and rows.dtype.kind != "f":
            word = ir.bitcast(ir.cast(word, ir.F64), ir.I64)
        arrays.write(ctx, rows, [index, Const(column)], (ir.cast(word, rows.buffer.dtype),))


def grow(ctx: Context, items: DynamicList) -> Expr:
    """Make room for an item at the end, and give its index."""
    count = length(ctx, items)
    with ctx.when(count >= _field(ctx, items.store, _CAPACITY)):
        _relocate(ctx, items, ZERO, simplify(count * 2 + _SPARE))
    _set_field(ctx, items.store, _LENGTH, count + 1)
    _count_change(ctx, items)
    return count


def truncate(ctx: Context, items: DynamicList, count: Expr) -> None:
    _drop(ctx, items, count, length(ctx, items))
    _set_field(ctx, items.store, _LENGTH, count)
    _count_change(ctx, items)


def move_start(ctx: Context, items: DynamicList, by: int) -> None:
    if by < 0:
        with ctx.when(ir.op("eq", _field(ctx, items.store, _START), 0)):
            count = length(ctx, items)
            _relocate(ctx, items, simplify(count + 2), simplify(count * 2))
    else:
        _drop(ctx, items, ZERO, ONE)
    for field, step in ((_START, by), (_LENGTH, -by), (_CAPACITY, -by)):
        _set_field(ctx, items.store, field, _field(ctx, items.store, field) + step)
    _count_change(ctx, items)


def _count_change(ctx: Context, items: DynamicList) -> None:
    if items.type.is_deque:
        _set_field(ctx, items.store, _CHANGES, _field(ctx, items.store, _CHANGES) + 1)


def _relocate(ctx: Context, items: DynamicList, start: Expr, capacity: Expr) -> None:
    old = _rows(ctx, items)
    width = old.shape[1]
    new = arrays.allocate(ctx, old.dtype, (simplify(start + capacity), width), "items")
    kept = replace(new, shape=(length(ctx, items), width), origin=(start, ZERO))
    arrays.fill(ctx, [kept], lambda index: [arrays.load(old, index)])
    if places := _places(items.type):
        first = _first_slot(ctx, items, ZERO)
        with ctx.each(kept.shape[:1]) as (index,):
            for at, dtype in enumerate(places):
                moved = _fetch(ctx, old, first + index * len(places) + at, dtype)
                ctx.emit(ir.Keep(new.buffer, simplify((start + index) * len(places) + at), moved, ZERO))
    ctx.emit(ir.Keep(items.store.buffer, ZERO, new.buffer, ZERO))
    for field, value in ((_START, start), (_CAPACITY, capacity)):
        _set_field(ctx, items.store, field, value)


def limit_of(ctx: Context, items: DynamicList) -> Expr:
    return _field(ctx, items.store, _LIMIT)


def watch(ctx: Context, items: DynamicList) -> Callable[[Expr], Expr]:
    """A deque's length for each trip of a loop, which raises if the deque has changed since now."""
    count, before = length(ctx, items), _field(ctx, items.store, _CHANGES)

    def recount(_: Expr) -> Expr:
        unchanged = ir.op("eq", _field(ctx, items.store, _CHANGES), before)
        ctx.check(unchanged, "RuntimeError", "deque mutated during iteration")
        return count

    return recount
