"""The arguments that a kernel is timed on: the author's own, or made from shapes, or made from its signature alone."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.tuning.trials import expected_of

_ELEMENTS = 2_000_000
_PLAIN_SECONDS = 0.2


def fitted(example: Sequence[Any], signature: types.Signature) -> tuple[Any, ...] | None:
    """An example in a signature's dtypes, with random numbers for each shape; or None if it does not fit."""
    random = np.random.default_rng(0)

    def fit(value: Any, kind: types.ArgumentType) -> Any:
        match kind:
            case types.TupleType(items):
                return tuple(fit(*pair) for pair in zip(value, items, strict=True))
            case types.FunctionType():
                return kind.imported()
            case types.ConstantType(constant):
                return constant
            case types.ArrayType(dtype, axes):
                if not isinstance(value, np.ndarray):
                    value = _numbers(random, dtype, tuple(value))
                extents = zip(axes, value.shape, strict=True)
                if any(axis.extent not in (None, extent) for axis, extent in extents):
                    raise ValueError
                return value if value.dtype == dtype else value.astype(dtype, casting="same_kind")
            case types.NumpyScalar(dtype):
                return dtype.type(value)
            case types.PythonScalar(name):
                return {"bool": bool, "int": int, "float": float, "complex": complex}[name](value)
        return str(value)

    try:
        arguments: tuple[Any, ...] = fit(example, types.TupleType(signature))
    except (TypeError, ValueError, OverflowError):
        return None
    except MemoryError:
        raise BuildError("the example does not fit in memory") from None
    return arguments


def _numbers(random: np.random.Generator, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    if dtype.kind in "biu":
        return random.integers(0, 2 if dtype.kind == "b" else min([100, *filter(None, shape)]), shape).astype(dtype)
    values = random.uniform(0.1, 1, shape)
    return (values + 1j * random.uniform(0.1, 1, shape) if dtype.kind == "c" else values).astype(dtype)


def guessed(function: Callable[..., Any], signature: types.Signature) -> tuple[Any, ...]:
    """Arrays whose free extents are all the same, as large as the plain function can bear."""

    def sketch(kind: types.ArgumentType, extent: int) -> Any:
        if isinstance(kind, types.TupleType):
            return [sketch(item, extent) for item in kind.items]
        if isinstance(kind, types.ArrayType):
            return [extent if axis.extent is None else axis.extent for axis in kind.axes]
        return 0.5 if str(kind)[0] in "fc" else 4

    rank = max((len(kind.axes) for kind in signature if isinstance(kind, types.ArrayType)), default=0)
    extent = 12
    while True:
        arguments = fitted([sketch(kind, extent) for kind in signature], signature)
        assert arguments is not None
        started = time.perf_counter()
        expected_of(function, arguments)
        extent = extent * 3 // 2
        if not rank or extent**rank > _ELEMENTS or time.perf_counter() - started > _PLAIN_SECONDS:
            return arguments
