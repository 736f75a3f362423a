"""Lists. One is kept as separate values for as long as its length and its indices are known at build time.

When that ends, translation restarts with the list in memory, as `list_memory.py` lays it out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context, Restart, Unroll
from kernelbuild.core.frontend.flow import calls, loops, variables
from kernelbuild.core.frontend.numbers import casts, scalars
from kernelbuild.core.frontend.numpy import indexing
from kernelbuild.core.frontend.operations import iteration, operators
from kernelbuild.core.frontend.values import (
    Array,
    DynamicList,
    Formatted,
    ListType,
    Misuse,
    Mutable,
    StaticDict,
    StaticList,
    Value,
    forms,
    list_memory,
    sequences,
    text,
)
from kernelbuild.core.frontend.values.forms import Fixed, Form, Leaf, Slot
from kernelbuild.core.frontend.values.protocol import Indexed, Kind, Pusher
from kernelbuild.core.ir import ZERO, Const, Expr
from kernelbuild.core.rewrite import simplify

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
        return Const(len(ctx.contents(value))) if isinstance(value, StaticList) else list_memory.length(ctx, value)

    def indexed(self, ctx: Context, value: List, by_bounds: bool) -> Indexed:
        if isinstance(value, StaticList) and value.frozen is not None:
            return sequences.separate(ctx, value.frozen)
        count = self.length(ctx, value)
        if isinstance(value, StaticList):
            return Indexed(
                count, lambda i: sequences.pick(ctx, ctx.contents(value), i), True, lambda _: self.length(ctx, value)
            )
        if value.type.is_deque:
            return Indexed(count, partial(list_memory.get_item, ctx, value), recount=list_memory.watch(ctx, value))
        recount = (lambda _: list_memory.length(ctx, value)) if value.type.growable else None
        return Indexed(count, partial(list_memory.get_item, ctx, value), recount=recount)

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
        return list_memory.store_form(self.type).slots()

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return list_memory.store_form(self.type).flatten(ctx, values.expect(value, DynamicList).store)

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        ctx[list_memory.InUse].add(self.type)
        return DynamicList(self.type, list_memory.store_form(self.type).rebuild(ctx, leaves))

    def absent(self, ctx: Context) -> list[Leaf]:
        return list_memory.store_form(self.type).absent(ctx)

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
    result = list_memory.allocate(ctx, kind, Const(len(items)))
    for index, item in enumerate(items):
        set_item(ctx, result, Const(index), item)
    return result


def new_deque(ctx: Context, limit: Expr) -> DynamicList:
    kind = _type_at(ctx, (ctx.path, ctx.node))
    kind.growable = kind.is_deque = True
    return list_memory.allocate(ctx, kind, ZERO, limit)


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
    made = list_memory.allocate(ctx, _type_at(ctx, site), items.count)
    loops.count(ctx, items, lambda index: set_item(ctx, made, index, items.get(index)), {})
    return made


def _repeat(ctx: Context, sequence: Value, count: Expr) -> Value:
    items = iteration.indexed(ctx, sequence)
    ctx.check(~ir.op("mul_overflows", items.count, ir.op("max", count, 0)), "MemoryError", Limit(""))
    total = simplify(items.count * ir.op("max", count, 0))
    return _gather(ctx, Indexed(total, lambda index: items.get(simplify(index % items.count))))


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
        if kind in ctx[list_memory.InUse] and (old is None or old.settled() != kind.element.settled()):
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
    list_memory.set_item(ctx, items, index, value)


def _require_growable(kind: ListType) -> None:
    if not kind.growable:
        kind.growable = True
        raise Restart


def truncate(ctx: Context, items: StaticList | DynamicList, count: Expr) -> None:
    if isinstance(items, StaticList):
        if not isinstance(count, Const) and items.frozen is None:
            raise make_dynamic(ctx, items, growable=True)
        size = count.value if isinstance(count, Const) else 0
        replace_contents(ctx, items, ctx.contents(items)[:size])
        return
    _require_growable(items.type)
    list_memory.truncate(ctx, items, count)


def move_start(ctx: Context, items: StaticList | DynamicList, by: int) -> None:
    """Drop the first item (1), or make room before it (-1), in amortised constant time."""
    if isinstance(items, StaticList):
        contents = ctx.contents(items)
        replace_contents(ctx, items, contents[1:] if by > 0 else (None, *contents))
        return
    _require_growable(items.type)
    list_memory.move_start(ctx, items, by)


def append(ctx: Context, items: StaticList | DynamicList, value: Value) -> None:
    if isinstance(items, StaticList):
        replace_contents(ctx, items, (*ctx.contents(items), value))
        return
    _require_growable(items.type)
    set_item(ctx, items, list_memory.grow(ctx, items), value)
