"""`range` objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Limit
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import OMITTED, Formatted, RunTime, Value, forms, sequences, text
from kernelbuild.core.frontend.values.forms import Form
from kernelbuild.core.frontend.values.protocol import Indexed, Kind, Pusher
from kernelbuild.core.ir import ONE, Const, Expr, op
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True, eq=False)
class Range(RunTime):
    """Its bounds are Python ints, and its step is not 0."""

    start: Value
    stop: Value
    step: Value
    parallel: bool = False
    """Whether its author promises that a loop over it may run in any order."""

    def bounds(self, ctx: Context) -> tuple[Expr, Expr, Expr]:
        return casts.index(ctx, self.start), casts.index(ctx, self.stop), casts.index(ctx, self.step)


class Ranges(Kind[Range], of=Range):
    is_sequence = counts = True
    adopts = (range,)

    def describe(self, value: Range) -> str:
        return "a range"

    def python_type(self, value: Range) -> type:
        return range

    def family(self, value: Range) -> str:
        return "range"

    def parts(self, ctx: Context, value: Range) -> Sequence[Value]:
        return value.start, value.stop, value.step

    def attribute(self, ctx: Context, value: Range, name: str) -> Value:
        return getattr(value, name) if name in ("start", "stop", "step") else NotImplemented

    def item(self, ctx: Context, value: Range, key: Value) -> Value:
        items = self.indexed(ctx, value, False)
        if not isinstance(key, slice):
            return sequences.element(ctx, items, key, "range object")
        by = 1 if key.step is None else values.integer(casts.index(ctx, key.step, "a slice's step"))
        ctx.check(op("ne", casts.index(ctx, by), 0), "ValueError", "slice step cannot be zero")
        # As `slice.indices` clamps them: the bounds of the result can be read.
        down = casts.index(ctx, by) < 0
        low, high = ir.select(down, -1, 0), items.count - ir.select(down, 1, 0)
        ends = [
            ir.select(down, *defaults)
            if end is None
            else op("min", op("max", op("wrap", casts.index(ctx, end, "a slice's bound"), items.count), low), high)
            for end, defaults in ((key.start, (high, low)), (key.stop, (low, high)))
        ]
        start, stop = (_exact(ctx, "add", value.start, _exact(ctx, "mul", values.integer(x), value.step)) for x in ends)
        return Range(start, stop, _exact(ctx, "mul", by, value.step))

    def length(self, ctx: Context, value: Range) -> Expr:
        start, stop, _ = value.bounds(ctx)
        ctx.check_range(~op("sub_overflows", stop, start), "OverflowError", casts.OVERFLOW)
        return self.indexed(ctx, value, False).count

    def indexed(self, ctx: Context, value: Range, by_bounds: bool) -> Indexed:
        start, stop, step = value.bounds(ctx)
        if step is not ONE or not by_bounds:
            low, high = ir.select(step > 0, start, stop), ir.select(step > 0, stop, start)
            fits = simplify(~op("sub_overflows", high, low) & op("ne", step, ir.INT.limits[0]))
            ctx.check_range(fits, "OverflowError", Limit("the span or the step of a range does not fit in 64 bits"))
        size, span = op("abs", step), ir.select(step > 0, stop - start, start - stop)
        count = simplify(op("max", span, 0) if step in (ONE, Const(-1)) else op("max", (span - 1) // size + 1, 0))
        return Indexed(count, lambda i: values.integer(start + i * step), bounds=(start, stop) if step is ONE else None)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        """Ranges are equal if their items are."""
        if name not in ("eq", "ne") or not (isinstance(a, Range) and isinstance(b, Range)):
            return NotImplemented
        count, other = self.length(ctx, a), self.length(ctx, b)
        starts, _, steps = (op("eq", x, y) for x, y in zip(a.bounds(ctx), b.bounds(ctx), strict=True))
        equal = op("eq", count, other) & ((count < 1) | (starts & ((count < 2) | steps)))
        return values.boolean(equal if name == "eq" else ~equal)

    def truth(self, ctx: Context, value: Range) -> Expr:
        start, stop, step = value.bounds(ctx)
        return ir.select(step > 0, start < stop, start > stop)

    def contains(self, ctx: Context, value: Range, item: Value) -> Value:
        if not (values.is_number(item) and values.type_of(item).kind in "iu"):
            return NotImplemented
        start, stop, step = value.bounds(ctx)
        place = casts.index(ctx, item)
        # `place` is clamped to 64 bits, and so may not be the item.
        inside = operators.truth(ctx, operators.binary(ctx, "eq", values.integer(place), item))
        inside &= ir.select(step > 0, (start <= place) & (place < stop), (stop < place) & (place <= start))
        return values.boolean(inside & op("eq", place % step, start % step))

    def format(self, ctx: Context, value: Range, spec: str, conversion: str) -> str | Formatted:
        if spec or not isinstance(value.step, int):
            raise BuildError("a kernel can format a range only if its step is a constant, and with no format spec")
        shown = 2 if value.step == 1 else 3
        return text.listed(ctx, "range(", self.parts(ctx, value)[:shown], ")")

    def form(self, ctx: Context, value: Range, birth: int) -> Form:
        return forms.compound(ctx, value, birth)

    def adopt(self, ctx: Context, constant: range) -> Range:
        return Range(constant.start, constant.stop, constant.step)

    def push(self, ctx: Context, value: Range, inner: Pusher) -> str:
        for bound in self.parts(ctx, value):
            inner(bound)
        ctx.emit(ir.Push("call", "range", (Const(3),)))
        return "range"


def _exact(ctx: Context, name: str, a: Value, b: Value) -> Value:
    return casts.settle(ctx, operators.binary(ctx, name, a, b))


@primitive("builtins.range", mixed=True)
def make(ctx: Context, first: Value, stop: Value = OMITTED, step: Value = 1, /) -> Range:
    given = (0, first, 1) if stop is OMITTED else (first, stop, step)
    start, end, by = (mixing.index(ctx, item, "an argument of range") for item in given)
    ctx.check(op("ne", by, 0), "ValueError", "range() arg 3 must not be zero")
    return Range(values.integer(start), values.integer(end), values.integer(by))


@primitive("range.count")
def _count(ctx: Context, span: Range, value: Value, /) -> Value:
    return calls.call(ctx, int, operators.contains(ctx, span, value))


@primitive("range.index")
def _index(ctx: Context, span: Range, value: Value, /) -> Value:
    if not (values.is_number(value) and values.type_of(value).kind in "iu"):
        return calls.call_named(ctx, "list.index", span, value)
    ctx.check(operators.truth(ctx, operators.contains(ctx, span, value)), "ValueError", "the value is not in the range")
    return _exact(ctx, "floordiv", _exact(ctx, "sub", values.integer(casts.index(ctx, value)), span.start), span.step)
