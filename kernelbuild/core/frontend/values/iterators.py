"""Iterators: `enumerate`, `zip`, `reversed`, `map`, `itertools.product`, NumPy's own and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from types import GeneratorType

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context, Frame, Live
from kernelbuild.core.frontend.flow import calls, control, expressions, loops, statements
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, nested
from kernelbuild.core.frontend.operations import iteration, operators
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.source.liveness import Comprehension, liveness_of, stored
from kernelbuild.core.frontend.values import Array, DynamicList, Lazy, Misuse, Mutable, StaticList, Value, lists, ranges
from kernelbuild.core.frontend.values.protocol import Indexed, Kind
from kernelbuild.core.ir import ZERO, Expr, op
from kernelbuild.core.rewrite import simplify


class Iterator(Lazy):
    """One that is indexable has `indexed`, and any other `for_each`."""

    def is_indexable(self) -> bool:
        return True

    def indexed(self, ctx: Context) -> Indexed:
        raise NotImplementedError

    def for_each(self, ctx: Context, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        raise NotImplementedError


class Iterators(Kind[Iterator], of=Iterator):
    def describe(self, value: Iterator) -> str:
        return "an iterator"

    def python_type(self, value: Iterator) -> type:
        return _CLASSES[type(value)]

    def reads_variables(self, value: Iterator) -> bool:
        return True

    def is_indexable(self, value: Iterator) -> bool:
        return value.is_indexable()

    def indexed(self, ctx: Context, value: Iterator, by_bounds: bool) -> Indexed:
        value.consume(ctx.loop_depth)
        return value.indexed(ctx)

    def for_each(self, ctx: Context, value: Iterator, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        value.consume(ctx.loop_depth)
        value.for_each(ctx, body, live, unroll)

    def identical(self, ctx: Context, a: Iterator, b: Iterator) -> Value:
        return False


@dataclass(eq=False)
class Enumerate(Iterator):
    source: Value
    start: Value

    def is_indexable(self) -> bool:
        return not isinstance(self.source, Product)

    def _number(self, ctx: Context, index: Expr) -> Value:
        return casts.settle(ctx, operators.binary(ctx, "add", self.start, values.integer(index)))

    def indexed(self, ctx: Context) -> Indexed:
        items = iteration.indexed(ctx, self.source)
        return replace(items, get=lambda index: (self._number(ctx, index), items.get(index)))

    def for_each(self, ctx: Context, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        source = values.expect(self.source, Product)
        source.consume(ctx.loop_depth)
        source.for_each_numbered(ctx, lambda index, item: body((self._number(ctx, index), item)), live, unroll)


@dataclass(eq=False)
class Zip(Iterator):
    sources: tuple[Value, ...]
    strict: bool = False

    def indexed(self, ctx: Context) -> Indexed:
        columns = [iteration.indexed(ctx, source) for source in self.sources]

        def recount(index: Expr) -> Expr:
            least = columns[0].recount(index) if columns[0].recount else columns[0].count
            for column in columns[1:]:
                least = simplify(op("min", least, _count_at(ctx, column, least, index, index)))
            return least

        if self.strict:
            equal = arrays.all_of(*(op("eq", column.count, columns[0].count) for column in columns))
            ctx.check(equal, "ValueError", "zip() arguments differ in length")
        return Indexed(
            simplify(ir.fold("min", [column.count for column in columns], ZERO)),
            lambda index: tuple(column.get(index) for column in columns),
            any(column.unroll for column in columns),
            recount if any(column.recount for column in columns) else None,
        )


@dataclass(eq=False)
class Reversed(Iterator):
    source: Value
    count: Value = None
    """A list's length when this was made. It starts there, whatever happens before the first item is taken."""

    def indexed(self, ctx: Context) -> Indexed:
        items = iteration.indexed(ctx, self.source)
        count = items.count if self.count is None else casts.index(ctx, self.count)

        def recount(index: Expr) -> Expr:
            place = simplify(count - 1 - index)
            return simplify(ir.select(place < _count_at(ctx, items, count, index, place), count, 0))

        def get(index: Expr) -> Value:
            return items.get(simplify(count - 1 - index))

        return Indexed(count, get, items.unroll, recount if items.recount else None)


def _count_at(ctx: Context, items: Indexed, limit: Expr, index: Expr, place: Expr) -> Expr:
    """The count when the item at `place` is due. Asking may raise, so that stops once `index` reaches `limit`."""
    if (recount := items.recount) is None:
        return items.count
    found = control.fork(ctx, index < limit, lambda: values.integer(recount(place)), lambda: 0)
    return casts.index(ctx, found)


@dataclass(eq=False)
class Map(Iterator):
    function: Value
    arguments: Zip

    def indexed(self, ctx: Context) -> Indexed:
        items = iteration.indexed(ctx, self.arguments)
        return replace(items, get=lambda i: calls.call(ctx, self.function, *iteration.unpack(ctx, items.get(i))))


@dataclass(eq=False)
class Product(Iterator):
    pools: tuple[Value, ...]

    def is_indexable(self) -> bool:
        return False

    def item(self, ctx: Context, chosen: tuple[Value, ...]) -> Value:
        return chosen

    def for_each(self, ctx: Context, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        self.for_each_numbered(ctx, lambda _, item: body(item), live, unroll)

    def for_each_numbered(self, ctx: Context, body: Callable[[Expr, Value], None], live: Live, unroll: bool) -> None:
        """An item's number follows from its indices, so no loop has to carry it."""

        def nest(number: Expr, chosen: tuple[Value, ...]) -> None:
            if len(chosen) == len(self.pools):
                return body(simplify(number), self.item(ctx, chosen))
            items = iteration.indexed(ctx, self.pools[len(chosen)], by_bounds=True)

            def trip(index: Expr) -> None:
                nest(number * items.count + index, (*chosen, items.get(index)))

            loops.count(ctx, items, trip, live, unroll=unroll)

        nest(ZERO, ())


@dataclass(eq=False)
class Elements(Product):
    """`np.ndenumerate`. Its pools are the ranges of the axes."""

    array: Array

    def item(self, ctx: Context, chosen: tuple[Value, ...]) -> Value:
        return chosen, arrays.read(ctx, self.array, [casts.index(ctx, index) for index in chosen])


@dataclass(eq=False)
class Generator(Iterator):
    """A comprehension of any sort. That of a dict gives pairs."""

    node: Comprehension
    parent: Frame
    source: Value
    """The iterable of its first clause, which Python evaluates at once."""

    def is_indexable(self) -> bool:
        first, *others = self.node.generators
        return not others and not first.ifs and iteration.is_indexable(self.source)

    def _frame(self, ctx: Context) -> Frame:
        return ctx.new_frame(self.parent.function, liveness_of(self.node), self.parent)

    def _element(self, ctx: Context) -> Value:
        if isinstance(self.node, ast.DictComp):
            return expressions.evaluate(ctx, self.node.key), expressions.evaluate(ctx, self.node.value)
        return expressions.evaluate(ctx, self.node.elt)

    def indexed(self, ctx: Context) -> Indexed:
        items = iteration.indexed(ctx, self.source)

        def element(index: Expr) -> Value:
            item = items.get(index)
            with ctx.entered(frame := self._frame(ctx)):
                statements.bind(ctx, self.node.generators[0].target, item)
                made = self._element(ctx)
            calls.release(ctx, frame, made)
            return made

        return replace(items, get=element)

    def for_each(self, ctx: Context, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        clauses, frame = self.node.generators, self._frame(ctx)

        def clause(depth: int) -> None:
            if depth == len(clauses):
                with ctx.entered(frame):
                    made = self._element(ctx)
                return body(made)
            loop, source = clauses[depth], self.source
            inner = {**live, frame: stored(*(outer.target for outer in clauses[:depth]))}

            def filtered(tests: Sequence[ast.expr]) -> None:
                if not tests:
                    return clause(depth + 1)
                with ctx.entered(frame):
                    holds = expressions.condition(ctx, tests[0])
                control.fork(ctx, holds, lambda: filtered(tests[1:]), lambda: None, inner)

            def trip(item: Value) -> None:
                with ctx.entered(frame):
                    statements.bind(ctx, loop.target, item)
                filtered(loop.ifs)

            if depth:
                with ctx.entered(frame):
                    source = expressions.evaluate(ctx, loop.iter)
            loops.for_each(ctx, source, trip, inner, unroll=unroll)

        clause(0)
        ctx.state = {key: value for key, value in ctx.state.items() if isinstance(key, Mutable) or key[0] is not frame}


_CLASSES: dict[type, type] = {Enumerate: enumerate, Zip: zip, Reversed: reversed, Map: map}
_CLASSES |= {Product: product, Elements: np.ndenumerate, Generator: GeneratorType}


@primitive("builtins.enumerate", mixed=True)
def _enumerate(ctx: Context, iterable: Value, start: Value = 0) -> Iterator:
    return Enumerate(iterable, values.integer(mixing.index(ctx, start, "this argument")), loops=ctx.loop_depth)


@primitive("builtins.zip")
def _zip(ctx: Context, *iterables: Value, strict: bool = False) -> Zip:
    return Zip(iterables, strict, loops=ctx.loop_depth)


@primitive("builtins.reversed")
def _reversed(ctx: Context, sequence: Value, /) -> Iterator:
    if isinstance(sequence, Lazy):
        raise Misuse("an iterator is not reversible")
    count = values.integer(iteration.length(ctx, sequence)) if isinstance(sequence, StaticList | DynamicList) else None
    return Reversed(sequence, count, loops=ctx.loop_depth)


@primitive("builtins.map")
def _map(ctx: Context, function: Value, first: Value, /, *rest: Value) -> Iterator:
    return Map(function, _zip(ctx, first, *rest), loops=ctx.loop_depth)


@primitive("itertools.product")
def _product(ctx: Context, *iterables: Value, repeat: int = 1) -> Iterator:
    # It takes all the items before it gives any.
    pools = [item if isinstance(item, tuple | ranges.Range) else lists.collect(ctx, item) for item in iterables]
    return Product(tuple(pools) * repeat, loops=ctx.loop_depth)


@primitive("numpy.ndindex", mixed=True)
def _ndindex(ctx: Context, *shape: Value) -> Iterator:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(ctx, *(ranges.make(ctx, extent) for extent in extents))


@primitive("numpy.ndenumerate")
def _ndenumerate(ctx: Context, arr: Value) -> Iterator:
    array = nested.as_array(ctx, arr)
    pools = tuple(ranges.make(ctx, values.integer(extent)) for extent in array.shape)
    return Elements(pools, array, loops=ctx.loop_depth)
