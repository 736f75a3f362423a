"""Lists. One is kept as separate values for as long as its length and its indices are known at build time.

When that ends, translation restarts with the list in memory: a row for each item, holding the leaves of its form.
The arrays among those leaves are owned by the rows' slots, as the rows of a list that grows are by its header's.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context, Restart, Unroll
from kernelbuild.core.frontend.flow import calls, loops, variables
from kernelbuild.core.frontend.numbers import casts, scalars
from kernelbuild.core.frontend.numpy import arrays, indexing
from kernelbuild.core.frontend.operations import iteration, operators
from kernelbuild.core.frontend.values import (
    Array,
    DType,
    DynamicList,
    Formatted,
    ListType,
    Misuse,
    Mutable,
    StaticDict,
    StaticList,
    Value,
    array,
    forms,
    sequences,
    text,
)
from kernelbuild.core.frontend.values.forms import Fixed, Form, Leaf, Slot
from kernelbuild.core.frontend.values.protocol import Indexed, Kind, Pusher
from kernelbuild.core.ir import ONE, ZERO, Const, Expr
from kernelbuild.core.rewrite import simplify

_HEADER = _LENGTH, _CAPACITY, _START, _LIMIT, _CHANGES = tuple(map(Const, range(5)))
"""Of a list that grows. `_START` rows lie unused before its first, and `_LIMIT` is a deque's `maxlen`, or -1.

`_CHANGES` counts how often a deque's ends have been touched.
"""
_WORD = np.dtype(np.int64)
List = StaticList | DynamicList


class Lists(Kind[List], of=(StaticList, DynamicList)):
    """Deques too, which are always in memory."""

    is_sequence = counts = has_identity = True
    priority = 3
    adopts = (list,)

    def describe(self, value: List) -> str:
        return f"a {self.family(value)}"

    def python_type(self, value: List) -> type:
        return deque if values.is_deque(value) else list

    def family(self, value: List) -> str:
        return "deque" if values.is_deque(value) else "list"

    def parts(self, ctx: Context, value: List) -> Iterable[Value]:
        return ctx.contents(value) if isinstance(value, StaticList) and (value in ctx.state or value.frozen) else ()

    def item(self, ctx: Context, value: List, key: Value) -> Value:
        if not isinstance(key, slice):
            return sequences.element(ctx, self.indexed(ctx, value, False), key, "list")
        _refuse_slicing(value)
        if isinstance(value, StaticList) and values.is_static(key):
            return new_list(ctx, operators.fold(ctx, ctx.contents(value).__getitem__, key))
        items = self.indexed(ctx, value, False)
        start, step, count = indexing.slice_range(ctx, key, items.count)
        return _gather(ctx, Indexed(count, lambda i: items.get(start + i * step)))

    def set_item(self, ctx: Context, value: List, key: Value, item: Value) -> None:
        if isinstance(key, slice):
            _refuse_slicing(value)
            calls.call_named(ctx, "list.assign_slice", value, key, item)
        else:
            count, complaint = self.length(ctx, value), "list assignment index out of range"
            set_item(ctx, value, indexing.checked(ctx, casts.index(ctx, key), count, complaint), item)

    def length(self, ctx: Context, value: List) -> Expr:
        return Const(len(ctx.contents(value))) if isinstance(value, StaticList) else length(ctx, value)

    def indexed(self, ctx: Context, value: List, by_bounds: bool) -> Indexed:
        if isinstance(value, StaticList) and value.frozen is not None:
            return sequences.separate(ctx, value.frozen)
        count = self.length(ctx, value)
        if isinstance(value, StaticList):
            return Indexed(
                count, lambda i: sequences.pick(ctx, ctx.contents(value), i), True, lambda _: self.length(ctx, value)
            )
        if value.type.is_deque:
            return Indexed(count, partial(get_item, ctx, value), recount=watch(ctx, value))
        recount = (lambda _: length(ctx, value)) if value.type.growable else None
        return Indexed(count, partial(get_item, ctx, value), recount=recount)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if any(map(values.is_deque, (a, b))) and not any(isinstance(x, Array) for x in (a, b)):
            advice = "use its methods, or make a list of it"
            raise BuildError("a kernel cannot apply this operator to a deque", help=advice)
        if pair := sequences.repetition(name, a, b, (StaticList, DynamicList)):
            return _repeat(ctx, pair[0], casts.index(ctx, pair[1], "a count"))
        if name == "add" and isinstance(a, List) and isinstance(b, List):
            return calls.call_named(ctx, "list.__add__", a, b)
        return sequences.compare(ctx, name, a, b)

    def in_place(self, ctx: Context, name: str, value: List, other: Value) -> Value:
        if name not in ("add", "mul") or values.is_deque(value):
            return NotImplemented
        calls.call_named(ctx, "list.extend" if name == "add" else "list.__imul__", value, casts.settle(ctx, other))
        return value

    def identical(self, ctx: Context, a: List, b: List) -> Value:
        is_global = [isinstance(x, StaticList) and x.frozen is not None for x in (a, b)]
        return NotImplemented if all(is_global) or all(isinstance(x, DynamicList) for x in (a, b)) else False

    def format(self, ctx: Context, value: List, spec: str, conversion: str) -> str | Formatted:
        if spec or isinstance(value, DynamicList):
            return super().format(ctx, value, spec, conversion)
        return text.listed(ctx, "[", ctx.contents(value), "]")

    def form(self, ctx: Context, value: List, birth: int) -> Form:
        if isinstance(value, DynamicList):
            return ListForm(value.type)
        return _Separate(value) if value.frozen is None else Fixed(value)

    def summary(self, value: List) -> Hashable:
        return value.type if isinstance(value, DynamicList) else "list"

    def adopt(self, ctx: Context, constant: list[Any]) -> Value:
        return StaticList(frozen=tuple(variables.adopt(ctx, item) for item in constant))

    def push(self, ctx: Context, value: List, inner: Pusher) -> str:
        if values.is_deque(value):
            raise BuildError("a kernel cannot return a deque", help="make a list or an array of it")
        seen: list[str] = []
        items = replace(self.indexed(ctx, value, False), recount=None)
        loops.count(ctx, items, lambda index: seen.append(inner(items.get(index))), {})
        ctx.emit(ir.Push("list", "", (items.count,)))
        return f"list[{boundary.either(seen)}]"


def _refuse_slicing(items: List) -> None:
    if values.is_deque(items):
        raise Misuse("a deque cannot be sliced", help="make a list of it")


class _Separate(Fixed):
    """A list that is kept as separate values, until it meets another."""

    def unify(self, ctx: Context, other: Form) -> Form | None:
        return _unify(ctx, self, other)


@dataclass(frozen=True)
class ListForm(Form):
    type: ListType

    def slots(self) -> list[Slot]:
        return _store_form(self.type).slots()

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return _store_form(self.type).flatten(ctx, values.expect(value, DynamicList).store)

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        ctx[_InUse].add(self.type)
        return DynamicList(self.type, _store_form(self.type).rebuild(ctx, leaves))

    def absent(self, ctx: Context) -> list[Leaf]:
        return _store_form(self.type).absent(ctx)

    def unify(self, ctx: Context, other: Form) -> Form | None:
        return _unify(ctx, self, other)


def _unify(ctx: Context, form: _Separate | ListForm, other: Form) -> Form | None:
    if not isinstance(other, _Separate | ListForm):
        return None
    first, second = (
        one.type if isinstance(one, ListForm) else values.expect(one.value, StaticList) for one in (form, other)
    )
    if first is not second:
        raise share_type(ctx, first, second)
    return form


class Types(dict[object, ListType]):
    """By the site that makes them, the lists that are in memory."""


class _InUse(set[ListType]):
    """The types that code has been made for since translation last started."""


def _type_at(ctx: Context, site: object) -> ListType:
    return ctx.decisions[Types].setdefault(site, ListType(sites=[site]))


def make_dynamic(ctx: Context, container: Mutable, growable: bool = False) -> Exception:
    if ctx.short_loops:
        return Unroll(ctx.short_loops[-1])
    if isinstance(container, StaticDict):
        return BuildError("a dict must have the same keys on every path", help="use an array indexed by the key")
    _type_at(ctx, container.site).growable |= growable
    return Restart()


def share_type(ctx: Context, *lists: StaticList | ListType) -> Exception:
    """Two lists meet in one variable, so they must be laid out alike."""
    first, second = (_type_at(ctx, item.site) if isinstance(item, StaticList) else item for item in lists)
    if first.is_deque != second.is_deque:
        return BuildError("a value cannot be a list on one path and a deque on another", help="make both deques")
    if first is not second:
        first.growable |= second.growable
        first.sites += second.sites
        ctx.decisions[Types].update(dict.fromkeys(second.sites, first))
        # Other lists' elements may name the type that is given up; all are found again.
        for other in ctx.decisions[Types].values():
            other.element = None
    return Restart()


def require_same_layout(ctx: Context, container: Mutable, form: forms.Form) -> None:
    alike = isinstance(form, forms.Compound)
    if isinstance(form, forms.Compound) and isinstance(container, StaticDict):
        alike = all(isinstance(pair, forms.Compound) and isinstance(pair.items[0], forms.Fixed) for pair in form.items)
    if not alike and form != forms.Fixed(values.POISON):
        raise make_dynamic(ctx, container, growable=True)


def replace_contents(ctx: Context, container: Mutable, items: Iterable[Value]) -> None:
    if container.frozen is not None:
        raise BuildError("a kernel cannot change a module-level list or dict", help="copy it first")
    ctx.state[container] = tuple(items)


def new_list(ctx: Context, items: Sequence[Value], site: object = None) -> List:
    site = site or (ctx.path, ctx.node)
    if site not in ctx.decisions[Types]:
        made = StaticList(site)
        ctx.state[made] = tuple(items)
        return made
    kind = ctx.decisions[Types][site]
    _admit(ctx, kind, items)
    result = _allocate(ctx, kind, Const(len(items)))
    for index, item in enumerate(items):
        set_item(ctx, result, Const(index), item)
    return result


def new_deque(ctx: Context, limit: Expr) -> DynamicList:
    kind = _type_at(ctx, (ctx.path, ctx.node))
    kind.growable = kind.is_deque = True
    return _allocate(ctx, kind, ZERO, limit)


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


def collect(ctx: Context, source: Value) -> Value:
    """A new list of all that an iterable gives."""
    if iteration.is_indexable(source):
        return _gather(ctx, iteration.indexed(ctx, source))
    grown = new_list(ctx, ())
    loops.for_each(ctx, source, partial(append, ctx, grown), {})
    return grown


def _gather(ctx: Context, items: Indexed) -> Value:
    site = ctx.path, ctx.node
    if items.recount:
        grown = new_list(ctx, (), site)
        loops.count(ctx, items, lambda index: append(ctx, grown, items.get(index)), {})
        return grown
    if isinstance(items.count, Const) and (items.unroll or loops.is_short(ctx, items.count)):
        return new_list(ctx, [items.get(Const(index)) for index in range(items.count.value)], site)
    made = _allocate(ctx, _type_at(ctx, site), items.count)
    loops.count(ctx, items, lambda index: set_item(ctx, made, index, items.get(index)), {})
    return made


def _repeat(ctx: Context, sequence: Value, count: Expr) -> Value:
    items = iteration.indexed(ctx, sequence)
    ctx.check(~ir.op("mul_overflows", items.count, ir.op("max", count, 0)), "MemoryError", Limit(""))
    total = simplify(items.count * ir.op("max", count, 0))
    return _gather(ctx, Indexed(total, lambda index: items.get(simplify(index % items.count))))


def _layout(kind: ListType) -> tuple[DType, Expr]:
    """The dtype and the width of a row. Leaves of mixed types are kept as bits."""
    words = [slot.dtype.numpy for slot in _slots(kind) if not slot.is_place]
    return words[0] if len(set(words)) == 1 else _WORD, Const(max(len(words), 1))


def _slots(kind: ListType) -> list[forms.Slot]:
    return [] if kind.element is None else kind.element.slots()


def _places(kind: ListType) -> list[ir.DType]:
    """The dtype of each array that an item holds."""
    return [slot.dtype for slot in _slots(kind) if slot.is_place]


def _store_form(kind: ListType) -> array.ArrayForm:
    return array.ArrayForm(_WORD, 1, None) if kind.growable else array.ArrayForm(_layout(kind)[0], 2, None)


def _allocate(ctx: Context, kind: ListType, count: Expr, limit: Expr | None = None) -> DynamicList:
    ctx[_InUse].add(kind)
    dtype, width = _layout(kind)
    rows = arrays.allocate(ctx, dtype, (count, width), "items")
    if not kind.growable:
        return DynamicList(kind, rows)
    header = arrays.allocate(ctx, _WORD, (Const(len(_HEADER)),), "list")
    ctx.emit(ir.Keep(header.buffer, ZERO, rows.buffer, ZERO))
    fields = count, count, ZERO, Const(-1) if limit is None else limit, ZERO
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


def _admit(ctx: Context, kind: ListType, items: Sequence[Value]) -> None:
    """See that a list's element type holds these values."""
    for leaf in values.leaves(tuple(items)):
        if isinstance(leaf, Mutable) and leaf.frozen is None:
            raise make_dynamic(ctx, leaf)
        if isinstance(leaf, values.Mixed):
            # Each type would take a word of every row.
            scalars.narrow(ctx, scalars.origins(ctx, *leaf.flags), 0)
    old = kind.element
    if found := [*([old] if old else []), *(forms.form_of(ctx, item, 0) for item in items)]:
        kind.element = forms.join(ctx, *found)
        if kind in ctx[_InUse] and (old is None or old.settled() != kind.element.settled()):
            ctx.restart_soon()


def set_item(ctx: Context, items: StaticList | DynamicList, index: Expr, value: Value) -> None:
    if isinstance(items, StaticList):
        contents = ctx.contents(items)
        if not isinstance(index, Const) and items.frozen is None:
            ctx.prefer_constant(index)
            raise make_dynamic(ctx, items)
        replace_contents(ctx, items, (value if Const(k) is index else old for k, old in enumerate(contents)))
        return
    _admit(ctx, items.type, [value])
    form, rows = items.type.element, _rows(ctx, items)
    leaves, first = form.flatten(ctx, value), _first_slot(ctx, items, index)
    for at, place in enumerate(leaf for leaf in leaves if isinstance(leaf, forms.Place)):
        ctx.emit(ir.Keep(rows.buffer, simplify(first + at), place.buffer, place.offset))
    words = [ZERO if leaf is None else leaf for leaf in leaves if not isinstance(leaf, forms.Place)]
    for column, word in enumerate(words):
        if word.dtype.is_float and rows.dtype.kind != "f":
            word = ir.bitcast(ir.cast(word, ir.F64), ir.I64)
        arrays.write(ctx, rows, [index, Const(column)], (ir.cast(word, rows.buffer.dtype),))


def resize(ctx: Context, items: StaticList | DynamicList, count: Expr) -> None:
    """Give a list a new length. New items must be set before they are read."""
    if isinstance(items, StaticList):
        if not isinstance(count, Const) and items.frozen is None:
            raise make_dynamic(ctx, items, growable=True)
        size = count.value if isinstance(count, Const) else 0
        replace_contents(ctx, items, (*ctx.contents(items), *[None] * size)[:size])
        return
    if not items.type.growable:
        items.type.growable = True
        raise Restart
    with ctx.when(count > _field(ctx, items.store, _CAPACITY)):
        _relocate(ctx, items, ZERO, simplify(count * 2 + 2))
    _drop(ctx, items, count, length(ctx, items))
    _set_field(ctx, items.store, _LENGTH, count)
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


def move_start(ctx: Context, items: StaticList | DynamicList, by: int) -> None:
    """Drop the first item (1), or make room before it (-1), in amortised constant time."""
    if isinstance(items, StaticList):
        contents = ctx.contents(items)
        replace_contents(ctx, items, contents[1:] if by > 0 else (None, *contents))
        return
    if not items.type.growable:
        items.type.growable = True
        raise Restart
    if by < 0:
        with ctx.when(ir.op("eq", _field(ctx, items.store, _START), 0)):
            count = length(ctx, items)
            _relocate(ctx, items, simplify(count + 2), simplify(count * 2))
    else:
        _drop(ctx, items, ZERO, ONE)
    for field, step in ((_START, by), (_LENGTH, -by), (_CAPACITY, -by)):
        _set_field(ctx, items.store, field, _field(ctx, items.store, field) + step)
    _count_change(ctx, items)


def append(ctx: Context, items: StaticList | DynamicList, value: Value) -> None:
    if isinstance(items, StaticList):
        replace_contents(ctx, items, (*ctx.contents(items), value))
        return
    count = length(ctx, items)
    resize(ctx, items, count + 1)
    set_item(ctx, items, count, value)
