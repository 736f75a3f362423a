"""Where a function would mean one thing under Numba, and means another as plain Python.

A declared type that would convert a value is an error. Numba's wider arithmetic is a warning.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError, BuildWarning, DecoratorWarning
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numba.decorators import NumbaType, Prototype, unhonoured
from kernelbuild.core.frontend.numbers import casts, scalars
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, Value
from kernelbuild.core.options import Options

_ROUNDING = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_WRAPPING = ("add", "sub", "mul", "pow", "lshift", "neg")


def _holds(kind: types.ArgumentType, value: Value) -> bool:
    match kind:
        case types.NumpyScalar(dtype) if values.is_number(value):
            is_literal = type(value) in (bool, int, float, complex)
            return values.type_of(value).dtype == dtype or (is_literal and casts.fits(value, dtype))
        case types.ArrayType(dtype, axes):
            return isinstance(value, Array) and (value.dtype, value.ndim) == (dtype, len(axes))
        case types.TupleType(items):
            return isinstance(value, tuple) and len(value) == len(items) and all(map(_holds, items, value))
        case types.StringType():
            return isinstance(value, str | values.Text)
    return kind == types.ConstantType(None) and value is None


def _unchanged(declared: NumbaType, value: Value) -> bool:
    if isinstance(value, values.Union):
        return all(_unchanged(declared, one) for one in value.alternatives)
    return isinstance(value, values.Marker) or any(_holds(kind, value) for kind in declared.kinds)


def _conversion(declared: NumbaType) -> str:
    return f"convert it in the source, with np.{declared.dtype.name}(...), or " if hasattr(declared, "dtype") else ""


def prototypes_for(function: SourceFunction, given: Mapping[str, Value]) -> list[Prototype]:
    """The declared signatures that take these arguments as they are."""
    declared = function.declared
    if declared is None:
        return []
    for name, value in given.items():
        check_local(function, name, value)
    if declared.layout is not None or not declared.prototypes:
        return []
    arguments = list(given.values())
    found = [
        one
        for one in declared.prototypes
        if len(one.arguments) == len(arguments) and all(map(_unchanged, one.arguments, arguments))
    ]
    if not found:
        raise BuildError(
            f"the declared signature of {function.name} would change its arguments, which are "
            + ", ".join(map(values.describe, arguments)),
            notes=[(f"it is declared as {' and '.join(map(str, declared.prototypes))}", function.position)],
            help="pass the declared types, or take the signature out of the decorator",
        )
    return found


def decorator_warnings(function: SourceFunction, options: Options) -> Iterator[DecoratorWarning]:
    for key, advice in unhonoured(function.declared, options) if function.declared else ():
        complaint = f"the decorator of {function.name} has `{key}=`, which is not honoured"
        yield DecoratorWarning(complaint, function.position, help=advice)


def check_result(function: SourceFunction, prototypes: Sequence[Prototype], value: Value) -> None:
    results = [one.result for one in prototypes if one.result is not None]
    if results and not any(_unchanged(result, value) for result in results):
        raise BuildError(
            f"the declared signature of {function.name} would change its result, {values.describe(value)}, "
            f"to {results[0]}",
            notes=[("it is declared here", function.position)],
            help=f"{_conversion(results[0])}take the signature out of the decorator",
        )


def check_local(function: SourceFunction, name: str, value: Value) -> None:
    declared = function.declared.locals.get(name) if function.declared else None
    if declared is not None and not _unchanged(declared, value):
        raise BuildError(
            f"`locals=` would change {name}, {values.describe(value)}, to {declared}",
            notes=[("it is declared here", function.position)],
            help=f"{_conversion(declared)}take it out of `locals`",
        )


def note_arithmetic(ctx: Context, name: str, *operands: Value) -> None:
    """Warn if Numba gives an operator's result another type than NumPy does, and so perhaps another value."""
    if ctx[scalars.Passed].supposing or ctx[scalars.Passed].in_other_versions:
        return
    if not ctx.frames or ctx.frame.function.is_library or name not in (*_ROUNDING, *_WRAPPING):
        return
    declarations = [frame.function.declared for frame in ctx.frames if frame.function.declared]
    if not any(declared.package == "numba" for declared in declarations):
        return
    if not all(isinstance(x, Array) or values.is_number(x) for x in operands):
        return
    kinds = [values.type_of(x) for x in operands]
    if all(kind.weak for kind in kinds):
        return
    ours = np.result_type(*(kind.python(0) if kind.weak else kind.dtype for kind in kinds))
    on_arrays = any(isinstance(x, Array) for x in operands)
    theirs = _numba_result(name, [kind.dtype for kind in kinds], on_arrays, ours)
    target = _target(ctx)
    if theirs == ours or ctx.at is None or target in declarations[-1].locals:
        return
    if target and kinds[0].weak:
        message = f"{target} starts as a Python number, so Numba accumulates it in {theirs}, but NumPy in {ours}"
        advice = f"start it as np.{theirs}(...) for Numba's result, or as np.{ours}(...) if that is meant"
    else:
        if theirs.kind in "iu" and ours.kind == "f":
            harm = "is inexact"
        elif ours.kind in "fc":
            harm = "rounds sooner"
        else:
            harm = "may wrap around" if ours.kind in "iu" else "is logical"
        message = f"Numba computes this in {theirs}, but NumPy in {ours}, which {harm}"
        how = f".astype(np.{theirs})" if on_arrays else f"np.{theirs}(...)"
        advice = f"convert the operands with {how} for Numba's result"
    ctx.warnings.setdefault((ctx.at.file, ctx.at.line), BuildWarning(message, ctx.at, help=advice))


def _numba_result(name: str, dtypes: Sequence[np.dtype[Any]], on_arrays: bool, ours: np.dtype[Any]) -> np.dtype[Any]:
    inexact = [dtype for dtype in dtypes if dtype.kind in "fc"]
    if inexact and name in _ROUNDING:
        return np.result_type(*(inexact if on_arrays or (name == "pow" and dtypes[0] in inexact) else dtypes))
    if inexact or name == "truediv" or (name not in _WRAPPING and ours.kind != "f"):
        return ours
    if on_arrays:
        return np.result_type(*dtypes)
    deciding = dtypes[:1] if name == "lshift" else dtypes
    return np.dtype(np.uint64 if all(dtype.kind == "u" for dtype in deciding) else np.int64)


def _target(ctx: Context) -> str | None:
    """The variable that `x += y` assigns, if that is what is being translated."""
    match ctx.node:
        case ast.AugAssign(ast.Name(name)):
            return name
    return None
