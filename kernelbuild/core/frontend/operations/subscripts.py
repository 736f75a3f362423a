"""Subscripts of any value: reading, writing and updating."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.values import Value, kind_of
from kernelbuild.core.frontend.values.protocol import Kind


def _split(ctx: Context, action: Callable[[Kind[Any], Value, Value], Value], container: Value, key: Value) -> Value:
    def keyed(container: Value) -> Value:
        kind = kind_of(container)
        return control.split(ctx, partial(action, kind, container), mixing.as_index(ctx, key) if kind.counts else key)

    return control.split(ctx, keyed, container, deep=False)


def get(ctx: Context, container: Value, key: Value) -> Value:
    return _split(ctx, lambda kind, container, key: kind.item(ctx, container, key), container, key)


def put(ctx: Context, container: Value, key: Value, value: Value) -> None:
    _split(ctx, lambda kind, container, key: kind.set_item(ctx, container, key, value), container, key)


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
        arrays.require_distinct(ctx, covered)
        calls.call(ctx, operators.BINARY[name], covered, value, out=covered, where=mask)
        return
    known, ctx.known = ctx.known, {}
    with ctx.inside(before):
        old = get(ctx, container, key)
    ctx.known = known
    put(ctx, container, key, operators.in_place(ctx, name, old, value))
