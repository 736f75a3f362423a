"""Calls of the library's large functions, each of which is translated once in a process for each type of argument."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context, Notes, Restart
from kernelbuild.core.frontend.flow import calls, control, routines
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, DType, Value, forms
from kernelbuild.core.options import Options

_Type = tuple[DType, int] | None
"""The dtype and rank of an array, or None for an int."""


@dataclass(frozen=True)
class Reach:
    """What the library may ask of the target."""

    calls_out: bool = False


class _Names(dict[tuple[object, tuple[_Type, ...]], str]):
    """What each routine is called in this function."""


def call(ctx: Context, function: SourceFunction, *args: Value, threads: bool = True) -> Value:
    """An array that is not C-ordered goes as a copy, which comes back if the routine writes it."""
    types = tuple((arg.dtype, arg.ndim) if isinstance(arg, Array) else None for arg in args)
    routine, written = _translated(function.origin, types, Options(math=ctx.options.math, checks=False))
    if (key := (function.origin, types)) not in ctx[_Names]:
        ctx[_Names][key] = ctx.names.fresh(routine.name)
        ctx[routines.Routines].made.append(
            replace(routine, name=ctx[_Names][key], place="any" if threads else "kernel")
        )
    name = ctx[_Names][key]
    lent = {at: arg for at, arg in enumerate(args) if isinstance(arg, Array)}
    dense = {at: arrays.is_contiguous(ctx, array) for at, array in lent.items()}

    def on_copies() -> Value:
        copies = {at: arrays.copy(ctx, array) for at, array in lent.items() if dense[at] is not ir.TRUE}
        result = _emit(ctx, name, routine, [copies.get(at, arg) for at, arg in enumerate(args)])
        for at in sorted(written & copies.keys()):
            calls.call(ctx, np.copyto, lent[at], copies[at])
        return result

    if not ctx.decisions[Reach].calls_out:
        return on_copies()
    all_dense = ir.fold("and", dense.values(), ir.TRUE)
    return control.fork(ctx, all_dense, lambda: _emit(ctx, name, routine, args), on_copies)


def _emit(ctx: Context, name: str, routine: ir.Routine, args: Sequence[Value]) -> Value:
    arguments, windows = list[ir.Expr](), []
    for arg in args:
        if isinstance(arg, Array):
            place = forms.Place(arg.buffer, arrays.offset_of(ctx, arg))
            arguments += (place.buffer, place.offset, *arg.shape)
            windows.append(routines.window(ctx, place, [arg]))
        else:
            arguments.append(casts.index(ctx, arg))
    results = tuple(ctx.var("result") for _ in routine.results)
    ctx.emit(ir.Call(name, tuple(arguments), results, tuple(windows)))
    return values.integer(*results) if results else None


@lru_cache(maxsize=256)
def _translated(function: Any, types: tuple[_Type, ...], options: Options) -> tuple[ir.Routine, set[int]]:
    """The routine, and the positions of the arrays that it writes."""
    decisions = Notes()
    while True:
        with suppress(Restart):
            return _translate(Context(options, {}, decisions), from_callable(function), types)


def _translate(ctx: Context, function: SourceFunction, types: tuple[_Type, ...]) -> tuple[ir.Routine, set[int]]:
    name, parameters, args = ctx.names.fresh(function.name), list[ir.Symbol](), list[Value]()
    for kind in types:
        if kind is None:
            parameters.append(ctx.var("argument"))
            args.append(values.integer(parameters[-1]))
            continue
        dtype, rank = kind
        memory, offset = ctx.buffer("memory", ir.from_numpy(dtype)), ctx.var("offset")
        shape = tuple(ctx.var("length", role="size") for _ in range(rank))
        strides = arrays.c_strides((*shape, ir.Const(arrays.width_of(dtype))))[:-1]
        parameters += (memory, offset, *shape)
        args.append(arrays.view(ctx, memory, offset, dtype, shape, strides))
    value = calls.call(ctx, function, *args)
    results = () if value is None else (ctx.var("result", role="cell"),)
    for cell in results:
        ctx.emit(ir.Assign(cell, casts.index(ctx, value)))
    body = ctx.region.freeze()
    written = {at for at, arg in enumerate(args) if isinstance(arg, Array) and arg.buffer in effects(*body).writes}
    return ir.Routine(name, tuple(parameters), results, body, may_recurse=False, shared=True), written
