"""The `.flat` and the `.flags` of an array."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numpy import arrays, orders, tables
from kernelbuild.core.frontend.values import Array, Lazy, RunTime, Value
from kernelbuild.core.frontend.values.protocol import Indexed, Kind


@dataclass(eq=False)
class Flat(Lazy):
    array: Array


class Flats(Kind[Flat], of=Flat):
    counts = True

    def describe(self, value: Flat) -> str:
        return "an iterator"

    def python_type(self, value: Flat) -> type:
        return np.flatiter

    def item(self, ctx: Context, value: Flat, key: Value) -> Value:
        return calls.call_named(ctx, "flat.__getitem__", value.array, key)

    def set_item(self, ctx: Context, value: Flat, key: Value, item: Value) -> None:
        control.split(ctx, partial(calls.call_named, ctx, "flat.__setitem__", value.array, key), item, deep=False)

    def length(self, ctx: Context, value: Flat) -> ir.Expr:
        return arrays.product(value.array.shape)

    def indexed(self, ctx: Context, value: Flat, by_bounds: bool) -> Indexed:
        value.consume(ctx.loop_depth)
        axes = [*zip(arrays.c_strides(value.array.shape), value.array.shape, strict=True)]
        return Indexed(self.length(ctx, value), lambda i: arrays.read(ctx, value.array, [i // s % n for s, n in axes]))

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        raise BuildError("a kernel cannot use .flat as an array", help="use .ravel()")


@dataclass(frozen=True, eq=False)
class Flags(RunTime):
    array: Array


class FlagSets(Kind[Flags], of=Flags):
    def describe(self, value: Flags) -> str:
        return "an array's flags"

    def attribute(self, ctx: Context, value: Flags, name: str) -> Value:
        array = value.array
        if name == "writeable" and array.buffer not in ctx[tables.Globals].sources:
            return values.boolean(array.writable)
        if name in ("c_contiguous", "contiguous", "f_contiguous"):
            in_order = arrays.transposed(array, range(array.ndim)[::-1]) if name[0] == "f" else array
            return values.boolean(orders.is_contiguous(ctx, in_order))
        raise BuildError(f"a kernel cannot read flags.{name}")
