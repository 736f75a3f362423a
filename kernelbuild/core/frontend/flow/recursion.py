"""What becomes a routine: recursive functions of numbers, and library functions too large to inline at each use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Region, Unreachable
from kernelbuild.core.frontend.context import Abandoned, Closure, Context, Restart
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, Value, forms
from kernelbuild.core.ir import walk


class Results(dict[object, "forms.Form"]):
    """The form of each recursive function's result."""


def accepts(given: Mapping[str, Value]) -> bool:
    """Whether a routine can take these arguments. Tuples are left to inlining, which ends when they run out."""
    return all(
        values.is_number(x) or isinstance(x, values.Mixed | values.Text | str | None | SourceFunction) or callable(x)
        for x in given.values()
    )


def call(ctx: Context, callee: SourceFunction | Closure, given: Mapping[str, Value]) -> Value:
    function = callee.function if isinstance(callee, Closure) else callee
    arguments = tuple(given.values())
    form = forms.form_of(ctx, arguments, 0).general()
    key = (function if callee is function else function.node), form
    if key not in ctx.routines:
        _define(ctx, key, callee, list(given), form)
    routine, result = ctx.routines[key], ctx.decisions[Results].get(key)
    slots = [] if result is None else result.slots()
    outputs = tuple(ctx.var("result", slot.dtype) for slot in slots)
    inputs = [leaf for leaf in form.flatten(ctx, arguments) if isinstance(leaf, ir.Expr)]
    ctx.emit(ir.Call(routine if isinstance(routine, str) else routine.name, (ctx.depth + 1, *inputs), outputs))
    if result is None:
        raise ctx.fail("RecursionError", "maximum recursion depth exceeded")
    return result.rebuild(ctx, iter(outputs))


@contextmanager
def _apart(ctx: Context, depth: ir.Expr) -> Iterator[Region]:
    """A routine's body, in which nothing is known of its callers."""
    outer = ctx.state, ctx.known, ctx.depth, ctx.short_loops, ctx.loop_depth
    ctx.state, ctx.known, ctx.depth, ctx.short_loops, ctx.loop_depth = dict(ctx.state), {}, depth, [], 0
    try:
        with ctx.inside(Region()) as region, suppress(Unreachable):
            yield region
    finally:
        ctx.state, ctx.known, ctx.depth, ctx.short_loops, ctx.loop_depth = outer


def call_on_line(ctx: Context, function: SourceFunction, line: Array, *numbers: Value) -> None:
    """Call a library function that rearranges a line of real numbers, and is translated once for each dtype."""
    key = function.node, line.dtype
    if key not in ctx.routines:
        memory, length = ctx.buffer("memory", line.buffer.dtype), ctx.var("length", role="size")
        parameters = [ctx.var("argument") for _ in numbers]
        with _apart(ctx, ir.ZERO) as region:
            inner = arrays.view(ctx, memory, ir.ZERO, line.dtype, (length,), (ir.ONE,))
            calls.call(ctx, function, inner, *map(values.integer, parameters))
        name = ctx.names.fresh(function.name.lstrip("_"))
        ctx.routines[key] = ir.Routine(name, (memory, length, *parameters), (), region.freeze())
    routine, own = ctx.routines[key], line
    assert isinstance(routine, ir.Routine)
    whole = line.steps == ((ir.ONE,),) and line.origin == (ir.ZERO,) and line.buffer in ctx.allocated
    if ctx.loop_depth or not whole:
        own = arrays.build(ctx, line.dtype, line.shape, lambda index: arrays.load(line, index))
    ctx.emit(ir.Call(routine.name, (own.buffer, *own.shape, *(casts.index(ctx, x) for x in numbers)), ()))
    if own is not line:
        calls.call(ctx, np.copyto, line, own)


def _define(ctx: Context, key: object, callee: SourceFunction | Closure, names: list[str], form: forms.Form) -> None:
    function = callee.function if isinstance(callee, Closure) else callee
    name = ctx.routines[key] = ctx.names.fresh(function.name)
    outer, depth, errors = ctx.state, ctx.var("depth"), len(ctx.errors)
    parameters = [ctx.var("argument", slot.dtype) for slot in form.slots()]
    assumed = ctx.decisions[Results].get(key)
    results = [ctx.var("result", slot.dtype, "cell") for slot in (assumed.slots() if assumed else [])]
    try:
        with _apart(ctx, depth) as region:
            ctx.check(depth < limits.RECURSION, "RecursionError", "maximum recursion depth exceeded")
            value = calls.inline(ctx, callee, dict(zip(names, form.rebuild(ctx, iter(parameters)), strict=True)))
            if len(ctx.errors) > errors:
                raise Abandoned
            if any(ctx.state.get(variable) is not old for variable, old in outer.items()):
                raise BuildError(f"{function.name} is recursive, so it cannot change another function's variables")
            found = forms.join(ctx, *([assumed] if assumed else []), forms.form_of(ctx, value, 0)).settled()
            if any(isinstance(x, values.Mutable) for x in values.leaves(value)) or any(
                s.is_place for s in found.slots()
            ):
                raise BuildError(f"{function.name} is recursive, so it can return only numbers")
            if found != assumed:
                ctx.decisions[Results][key] = found
                raise Restart
            for cell, leaf in zip(results, found.flatten(ctx, value), strict=True):
                if isinstance(leaf, ir.Expr):
                    ctx.emit(ir.Assign(cell, leaf))
    finally:
        del ctx.routines[key]
    body = region.freeze()
    if walk.free_symbols(body) - {depth, *parameters, *results, *ctx.tables}:
        advice = "pass them as arguments"
        raise BuildError(f"{function.name} is recursive, so it cannot read another function's variables", help=advice)
    if any(isinstance(stmt, ir.Print | ir.Keep) for stmt in walk.statements(body)):
        raise BuildError(f"{function.name} is recursive, so it can neither print nor grow lists")
    ctx.routines[key] = ir.Routine(name, (depth, *parameters), tuple(results), body)
