"""Iterables, seen as a count and a function from an index to an item."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.context import Context, Frame
from kernelbuild.core.frontend.flow import calls, control, expressions, loops, statements
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, indexing
from kernelbuild.core.frontend.source.liveness import Comprehension, liveness_of
from kernelbuild.core.frontend.values import (
    Array,
    DynamicList,
    Lazy,
    Misuse,
    Mutable,
    Range,
    StaticDict,
    Value,
    lists,
    operators,
    subscripts,
)
from kernelbuild.core.ir import ZERO, Const, Expr, op
from kernelbuild.core.rewrite import simplify

_LONGEST_UNROLLED_CONSTANTS = 64


@dataclass(frozen=True)
class Indexed:
    count: Expr
    get: Callable[[Expr], Value]
    unroll: bool = False
    """Whether the items are separate values, so that a loop over them is best unrolled."""
    recount: Callable[[Expr], Expr] | None = None
    """The count as it is when the item at an index is due, if it can change while a loop runs."""
    bounds: tuple[Expr, Expr] | None = None
    """The range that a loop's variable should run over, if not from 0."""


def length(ctx: Context, value: Value) -> Expr:
    match value:
        case Array() if value.ndim:
            return value.shape[0]
        case tuple() | str():
            return Const(len(value))
        case Mutable():
            return Const(len(ctx.contents(value)))
        case DynamicList():
            return lists.length(ctx, value)
        case Range():
            ends = [casts.index(ctx, end) for end in (value.start, value.stop)]
            ctx.check_range(~op("sub_overflows", ends[1], ends[0]), "OverflowError", casts.OVERFLOW)
            return indexed(ctx, value).count
        case Lazy("flat", (array,)):
            return arrays.product(array.shape)
        case values.Text() | values.Formatted():
            raise BuildError("a kernel cannot take the length of a run-time string")
    raise Misuse(f"{values.describe(value)} has no len()")


def consume(ctx: Context, iterator: Lazy) -> None:
    if iterator.used or iterator.loops != ctx.loop_depth:
        raise BuildError("a kernel can run through an iterator only once, where it is made", help="make a list of it")
    iterator.used = True


def is_indexable(value: Value) -> bool:
    match value:
        case Lazy("generator", (node, _, source)):
            return len(node.generators) == 1 and not node.generators[0].ifs and is_indexable(source)
        case Lazy("product"):
            return False
    return not isinstance(value, values.Union)


def indexed(ctx: Context, value: Value, by_bounds: bool = False) -> Indexed:
    """With `by_bounds`, the caller reads the count only if there are no bounds."""
    match value:
        case Indexed():
            return value
        case Range():
            start, stop, step = (casts.index(ctx, item) for item in (value.start, value.stop, value.step))
            if step is not ir.ONE or not by_bounds:
                _check_span(ctx, start, stop, step)
            return _range(start, stop, step)
        case Array() if value.ndim == 1:
            return Indexed(value.shape[0], lambda index: arrays.read(ctx, value, [index]))
        case Array() if value.ndim:
            return Indexed(value.shape[0], lambda index: indexing.row(value, index))
        case tuple() | str():
            unroll = len(value) <= _LONGEST_UNROLLED_CONSTANTS or not values.is_static(value)
            return Indexed(Const(len(value)), lambda index: subscripts.pick(ctx, value, index), unroll)
        case StaticDict():
            return indexed(ctx, tuple(key.value for key, _ in ctx.contents(value)))
        case Mutable(frozen=tuple() as items):
            return indexed(ctx, items)
        case Mutable():
            count = length(ctx, value)
            return Indexed(
                count, lambda i: subscripts.pick(ctx, ctx.contents(value), i), True, lambda _: length(ctx, value)
            )
        case DynamicList() if values.is_deque(value):
            return Indexed(length(ctx, value), partial(lists.get_item, ctx, value), recount=lists.watch(ctx, value))
        case DynamicList():
            recount = (lambda _: length(ctx, value)) if value.type.growable else None
            return Indexed(length(ctx, value), lambda index: lists.get_item(ctx, value, index), recount=recount)
        case Lazy() if is_indexable(value):
            consume(ctx, value)
            return _lazy(ctx, value)
        case Lazy() | values.Union():
            raise BuildError(f"a kernel cannot use {values.describe(value)} here", help="make a list of it first")
    raise Misuse(f"{values.describe(value)} is not iterable")


def _check_span(ctx: Context, start: Expr, stop: Expr, step: Expr) -> None:
    low, high = ir.select(step > 0, start, stop), ir.select(step > 0, stop, start)
    fits = ~op("sub_overflows", high, low) & op("ne", step, ir.INT.limits[0])
    ctx.check_range(simplify(fits), "OverflowError", "the span or the step of a range does not fit in 64 bits")


def _range(start: Expr, stop: Expr, step: Expr) -> Indexed:
    size, span = op("abs", step), ir.select(step > 0, stop - start, start - stop)
    count = simplify(op("max", span, 0) if step in (ir.ONE, Const(-1)) else op("max", (span - 1) // size + 1, 0))
    return Indexed(
        count, lambda index: values.integer(start + index * step), bounds=(start, stop) if step is ir.ONE else None
    )


def _lazy(ctx: Context, iterator: Lazy) -> Indexed:
    match iterator.kind, iterator.operands:
        case "flat", (array,):
            strides = arrays.c_strides(array.shape)
            return Indexed(
                arrays.product(array.shape),
                lambda i: arrays.read(ctx, array, [i // s % n for s, n in zip(strides, array.shape, strict=True)]),
            )
        case "enumerate", (source, start):
            items = indexed(ctx, source)

            def numbered(index: Expr) -> Value:
                return casts.settle(ctx, operators.binary(ctx, "add", start, values.integer(index))), items.get(index)

            return replace(items, get=numbered)
        case "reversed", (source, *made_with):
            items = indexed(ctx, source)
            return _reversed(ctx, items, casts.index(ctx, *made_with) if made_with else items.count)
        case "map", (function, source):
            items = indexed(ctx, source)
            return replace(items, get=lambda index: calls.call(ctx, function, *items.get(index)))
        case "generator", (node, parent, source):
            items = indexed(ctx, source)

            def element(index: Expr) -> Value:
                item = items.get(index)
                with ctx.entered(frame := comprehension_frame(ctx, node, parent)):
                    statements.bind(ctx, node.generators[0].target, item)
                    made = comprehension_element(ctx, node)
                calls.release(ctx, frame, made)
                return made

            return replace(items, get=element)
    strict, *sources = iterator.operands
    return _zip(ctx, [indexed(ctx, source) for source in sources], strict)


def _count_at(ctx: Context, items: Indexed, limit: Expr, index: Expr, place: Expr) -> Expr:
    """The count when the item at `place` is due. Asking may raise, so that stops once `index` reaches `limit`."""
    if (recount := items.recount) is None:
        return items.count
    found = control.fork(ctx, index < limit, lambda: values.integer(recount(place)), lambda: 0)
    return casts.index(ctx, found)


def _reversed(ctx: Context, items: Indexed, count: Expr) -> Indexed:
    def recount(index: Expr) -> Expr:
        place = simplify(count - 1 - index)
        return simplify(ir.select(place < _count_at(ctx, items, count, index, place), count, 0))

    def get(index: Expr) -> Value:
        return items.get(simplify(count - 1 - index))

    return Indexed(count, get, items.unroll, recount if items.recount else None)


def _zip(ctx: Context, columns: list[Indexed], strict: bool) -> Indexed:
    def recount(index: Expr) -> Expr:
        least = columns[0].recount(index) if columns[0].recount else columns[0].count
        for column in columns[1:]:
            least = simplify(op("min", least, _count_at(ctx, column, least, index, index)))
        return least

    if strict:
        equal = arrays.all_of(*(op("eq", column.count, columns[0].count) for column in columns))
        ctx.check(equal, "ValueError", "zip() arguments differ in length")
    return Indexed(
        simplify(ir.fold("min", [column.count for column in columns], ZERO)),
        lambda index: tuple(column.get(index) for column in columns),
        any(column.unroll for column in columns),
        recount if any(column.recount for column in columns) else None,
    )


def comprehension_frame(ctx: Context, node: Comprehension, parent: Frame) -> Frame:
    return ctx.new_frame(parent.function, liveness_of(node), parent)


def comprehension_element(ctx: Context, node: Comprehension) -> Value:
    if isinstance(node, ast.DictComp):
        return expressions.evaluate(ctx, node.key), expressions.evaluate(ctx, node.value)
    return expressions.evaluate(ctx, node.elt)


def unpack(ctx: Context, value: Value, count: int | None = None) -> list[Value]:
    """All the items. Their number must be known at build time, or be given and checked at run time."""
    if isinstance(value, tuple) and count in (None, len(value)):
        return list(value)
    if isinstance(value, Lazy) and not is_indexable(value):
        found: list[Value] = []
        region = ctx.region

        def take(item: Value) -> None:
            if ctx.region is not region:
                raise BuildError("the number of items must be known at build time", help="make a list of them")
            found.append(item)

        loops.for_each(ctx, value, take, {}, unroll=True)
        value = tuple(found)
    items = indexed(ctx, value)
    if count is not None:
        ctx.check(
            items.count >= count, "ValueError", f"not enough values to unpack (expected {count}, got {{}})", items.count
        )
        ctx.check(items.count <= count, "ValueError", f"too many values to unpack (expected {count})")
    elif not isinstance(items.count, Const) or (items.count.value > limits.UNROLL and not items.unroll):
        ctx.prefer_constant(items.count)
        advice = "use a tuple, or fix the extent in the signature, as in f64[3]"
        raise BuildError("the number of items must be small, and known at build time", help=advice)
    else:
        count = items.count.value
    return [items.get(Const(index)) for index in range(count)]
