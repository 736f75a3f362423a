"""Calls of the library's large functions, each of which is translated once in a process for each type of argument."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context, Notes, Restart
from kernelbuild.core.frontend.flow import calls, routines
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, DType, Value, forms
from kernelbuild.core.options import Options

_Type = tuple[DType, int] | None
"""The dtype and rank of an array, or None for an int."""


class _Names(dict[tuple[object, tuple[_Type, ...]], str]):
    """What each routine is called in this function."""


def call(ctx: Context, function: SourceFunction, *args: Value) -> Value:
    """An array that is not known to be C-ordered goes as a copy, which comes back if the routine writes it."""
    types = tuple((arg.dtype, arg.ndim) if isinstance(arg, Array) else None for arg in args)
    routine, written = _translated(function.origin, types, Options(math=ctx.options.math, checks=False))
    if (key := (function.origin, types)) not in ctx[_Names]:
        ctx[_Names][key] = name = ctx.names.fresh(routine.name)
        ctx[routines.Routines].made.append(replace(routine, name=name))
    arguments, windows, copies = list[ir.Expr](), [], []
    for at, arg in enumerate(args):
        if not isinstance(arg, Array):
            arguments.append(casts.index(ctx, arg))
            continue
        dense = arg if arrays.is_contiguous(ctx, arg) is ir.TRUE else arrays.copy(ctx, arg)
        place = forms.Place(dense.buffer, arrays.offset_of(ctx, dense))
        arguments += (place.buffer, place.offset, *dense.shape)
        windows.append(routines.window(ctx, place, [dense]))
        if dense is not arg and at in written:
            copies.append((arg, dense))
    results = tuple(ctx.var("result") for _ in routine.results)
    ctx.emit(ir.Call(ctx[_Names][key], tuple(arguments), results, tuple(windows)))
    for original, copy in copies:
        calls.call(ctx, np.copyto, original, copy)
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
