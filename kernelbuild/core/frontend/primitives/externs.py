"""Calls of code that is not compiled with the kernel: C functions, and Python's through the foreign call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import quoting, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import control, routines
from kernelbuild.core.frontend.numbers import casts
from kernelbuild.core.frontend.numpy import arrays, sharing
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import Array, Misuse, Scalar, ScalarType, Text, Value, forms
from kernelbuild.core.ir.externs import c_types

_CYCLES = 50.0
_CYCLES_ON_ARRAYS = 2e4
"""Nothing is known of such a function's work. This much lets go of the GIL."""


@dataclass
class _Operands:
    """The arguments of an `ExternCall`, with what it may do to the arrays among them."""

    words: list[ir.Expr] = field(default_factory=list)
    windows: list[tuple[ir.Expr, ...]] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)

    def lend(self, ctx: Context, array: Array, writes: bool) -> None:
        sharing.needs_exact(ctx, array)
        if writes:
            arrays.require_writable(ctx, array)
            self.writes.append(len(self.words))
        self.reads.append(len(self.words))
        place = forms.Place(array.buffer, arrays.offset_of(ctx, array))
        self.words += place.buffer, place.offset
        self.windows.append(routines.window(ctx, place, [array]))

    def emit(self, ctx: Context, location: str, signature: str, results: Sequence[ir.Symbol], is_foreign: bool) -> None:
        summary = ir.Summary(
            tuple(self.reads),
            tuple(self.writes),
            raises=is_foreign,
            allocates=is_foreign,
            host=is_foreign,
            cycles=_CYCLES_ON_ARRAYS if self.reads else _CYCLES,
        )
        operands = tuple(self.words), tuple(results), tuple(self.windows)
        ctx.emit(ir.ExternCall(location, *operands, summary, signature, is_foreign))


def _location(value: Value) -> str:
    module, _, name = value.partition(":") if isinstance(value, str) else ("", "", "")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise BuildError("an external function is named by a constant string, as in 'package.module:name'")
    return str(value)


@primitive("intrinsic.extern")
def _extern(ctx: Context, location: Value, signature: Value, /, *args: Value) -> Value:
    result, *parameters = c_types(signature := values.expect(signature, str))
    if result.dtype is None or result.is_pointer or not all(one.dtype for one in parameters) or "(" not in signature:
        advice = "use char, int, long long, int32_t and the like, size_t, float and double, and pointers as parameters"
        raise BuildError(f"a kernel cannot call a C function as `{signature}`", help=advice)
    if len(args) != len(parameters):
        raise Misuse(f"`{signature}` takes {len(parameters)} arguments, but was given {len(args)}")
    operands = _Operands()
    for arg, parameter in zip(args, parameters, strict=True):
        dtype = np.dtype(parameter.dtype)
        if not parameter.is_pointer:
            if values.type_of(arg).kind not in ("biuf" if dtype.kind == "f" else "biu") or isinstance(arg, Array):
                raise Misuse(f"`{signature}` cannot take {values.describe(arg)} as {dtype}")
            operands.words += casts.for_storing(ctx, arg, dtype)
        elif isinstance(arg, Array) and arg.buffer.dtype.numpy == dtype:
            complaint = f"an array for {_location(location)} must be C-contiguous"
            ctx.check(arrays.is_contiguous(ctx, arg), "ValueError", complaint)
            operands.lend(ctx, arg, not parameter.is_const)
        else:
            raise Misuse(f"`{signature}` needs an array of {dtype}, not {values.describe(arg)}")
    results = [ctx.var("result", ir.from_numpy(np.dtype(result.dtype)))] if result.dtype else []
    operands.emit(ctx, _location(location), signature, results, is_foreign=False)
    return values.scalar(ScalarType(np.dtype(result.dtype)), *results) if results else None


@primitive("intrinsic.foreign")
def _foreign(ctx: Context, location: Value, like: Value, /, *args: Value, **keywords: Value) -> Value:
    action = partial(_call_foreign, ctx, _location(location), list(keywords))
    return control.split(ctx, action, like, args, tuple(keywords.values()))


def _call_foreign(
    ctx: Context, location: str, names: list[str], like: Value, args: Value, named: Sequence[Value]
) -> Value:
    found: list[Value] = []
    positional, pieces, written = quoting.source(ctx, args, found), [], range(0)
    for name, value in zip(names, named, strict=True):
        before = len(found)
        pieces.append(f"{name!a}: {quoting.source(ctx, value, found)}")
        written = range(before, len(found)) if name == "out" else written
    operands, inputs = _Operands(), list[object]()
    for at, value in enumerate(found):
        if isinstance(value, Array):
            inputs.append((value.dtype.name, value.ndim, at in written))
            operands.lend(ctx, value, at in written)
            operands.words += *value.shape, *arrays.strides_of(ctx, value)
        elif isinstance(value, Scalar):
            inputs.append(str(value.type))
            operands.words += value.parts
        else:
            inputs.append("str")
            operands.words.append(values.expect(value, Text).code)
    results: list[ir.Symbol] = []
    signature = ascii((inputs, f"({positional}, {{{', '.join(pieces)}}})", _declare(ctx, like, results)))
    operands.emit(ctx, location, signature, results, is_foreign=True)
    return _received(ctx, like, iter(results))


def _declare(ctx: Context, like: Value, results: list[ir.Symbol]) -> object:
    """The type of a result, as `ForeignFunction` spells it. Its symbols are added to the list."""
    if isinstance(like, tuple):
        return [_declare(ctx, item, results) for item in like]
    if isinstance(like, Array):
        results.append(ctx.buffer("result", like.buffer.dtype, "cell"))
        results += [ctx.var("layout") for _ in range(2 * like.ndim)]
        return like.dtype.name, like.ndim, True
    if like is None:
        return None
    kind = values.type_of(like)
    results += [ctx.var("result", kind.ir) for _ in range(kind.width)]
    return str(kind)


def _received(ctx: Context, like: Value, results: Iterator[ir.Symbol]) -> Value:
    if isinstance(like, tuple):
        return values.retuple(like, [_received(ctx, item, results) for item in like])
    if isinstance(like, Array):
        memory = next(results)
        assert isinstance(memory, ir.Buffer)
        shape = tuple(ctx.let("length", next(results), "size") for _ in like.shape)
        return arrays.view(ctx, memory, ir.ZERO, like.dtype, shape, tuple(next(results) for _ in like.shape))
    if like is None:
        return None
    kind = values.type_of(like)
    return values.scalar(kind, *(next(results) for _ in range(kind.width)))
