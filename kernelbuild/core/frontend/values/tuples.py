"""Tuples, named tuples and slices. They are Python's own objects, and may hold any values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, limits, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import variables
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import indexing
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.values import Formatted, Value, forms, kind_of, sequences, text
from kernelbuild.core.frontend.values.forms import Form
from kernelbuild.core.frontend.values.protocol import Indexed, Inputs, Kind, Pusher
from kernelbuild.core.ir import Const
from kernelbuild.core.watches import tag_of

Tuple = tuple[Value, ...]


class Tuples(Kind[Tuple], of=tuple):
    is_sequence = counts = True
    priority = 3
    adopts = (tuple, bytes)
    receives = (types.TupleType,)

    def describe(self, value: Tuple) -> str:
        return f"a tuple of {len(value)}"

    def python_type(self, value: Tuple) -> type:
        return type(value)

    def family(self, value: Tuple) -> str:
        return "tuple"

    def parts(self, ctx: Context, value: Tuple) -> Iterable[Value]:
        return value

    def attribute(self, ctx: Context, value: Tuple, name: str) -> Value:
        return getattr(value, name) if name in getattr(value, "_fields", ()) else NotImplemented

    def item(self, ctx: Context, value: Tuple, key: Value) -> Value:
        if values.is_static(key):
            return operators.fold(ctx, value.__getitem__, key)
        if not isinstance(key, slice):
            return sequences.element(ctx, sequences.separate(ctx, value), key, "tuple")
        ctx.prefer_constant(*indexing.slice_range(ctx, key, Const(len(value))))
        raise BuildError("a slice of a tuple must be known at build time", help="use an array or a list")

    def length(self, ctx: Context, value: Tuple) -> ir.Expr:
        return Const(len(value))

    def indexed(self, ctx: Context, value: Tuple, by_bounds: bool) -> Indexed:
        return sequences.separate(ctx, value)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if name == "add" and isinstance(a, tuple) and isinstance(b, tuple):
            return a + b
        if not (pair := sequences.repetition(name, a, b, (tuple,))):
            return sequences.compare(ctx, name, a, b)
        items, count = pair[0], casts.index(ctx, pair[1], "a count")
        assert isinstance(items, tuple)
        if not isinstance(count, Const) or count.value * len(items) > limits.UNROLL:
            raise BuildError("a tuple's length must be small, and known at build time", help="use a list or an array")
        return items * count.value

    def identical(self, ctx: Context, a: Tuple, b: Tuple) -> Value:
        return NotImplemented if type(a) is type(b) else False

    def format(self, ctx: Context, value: Tuple, spec: str, conversion: str) -> str | Formatted:
        if spec or type(value) is not tuple:
            return super().format(ctx, value, spec, conversion)
        return text.listed(ctx, "(", value, ",)" if len(value) == 1 else ")")

    def same(self, a: Tuple, b: Tuple) -> bool:
        return len(a) == len(b) and all(map(values.same, a, b))

    def form(self, ctx: Context, value: Tuple, birth: int) -> Form:
        return forms.compound(ctx, value, birth)

    def summary(self, value: Tuple) -> Hashable:
        return tuple(kind_of(item).summary(item) for item in value)

    def adopt(self, ctx: Context, constant: Tuple | bytes) -> Value:
        if isinstance(constant, bytes):
            return tuple(constant)
        return values.retuple(constant, [variables.adopt(ctx, item) for item in constant])

    def receive(self, ctx: Context, name: str, declared: types.TupleType, inputs: Inputs) -> Value:
        return tuple(boundary.receive(ctx, name, item, inputs) for item in declared.items)

    def push(self, ctx: Context, value: Tuple, inner: Pusher) -> str:
        items = [inner(item) for item in value]
        tag = _record_tag(ctx, type(value)) if hasattr(value, "_fields") else ""
        ctx.emit(ir.Push("tuple", tag, (Const(len(value)),)))
        return f"tuple[{', '.join(items) or '()'}]"


def _record_tag(ctx: Context, kind: type) -> str:
    tag = tag_of(kind)
    while ctx[boundary.Records].setdefault(tag, kind) is not kind:
        tag = f"_{tag}"
    return tag


class Slices(Kind[slice], of=slice):
    def describe(self, value: slice) -> str:
        return "a slice"

    def python_type(self, value: slice) -> type:
        return slice

    def parts(self, ctx: Context, value: slice) -> Iterable[Value]:
        return value.start, value.stop, value.step

    def attribute(self, ctx: Context, value: slice, name: str) -> Value:
        return getattr(value, name) if name in ("start", "stop", "step") else NotImplemented

    def family(self, value: slice) -> str:
        return "slice"

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if name not in operators.COMPARISONS or not (isinstance(a, slice) and isinstance(b, slice)):
            return NotImplemented
        return operators.binary(ctx, name, self.parts(ctx, a), self.parts(ctx, b))

    def form(self, ctx: Context, value: slice, birth: int) -> Form:
        return forms.compound(ctx, value, birth)
