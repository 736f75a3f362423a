"""The argument types of one signature. `str()` of each is its spelling in pyproject.toml."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from kernelbuild.core.wording import tuple_text


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The short spelling of a dtype, or the long one where `i8` or `u8` would be ambiguous."""
    return dtype.name if dtype.itemsize == 1 else f"{dtype.kind}{dtype.itemsize * 8}"


@dataclass(frozen=True)
class PythonScalar:
    """A Python number: weak in promotion."""

    kind: Literal["bool", "int", "float", "complex"]

    def __str__(self) -> str:
        return self.kind


@dataclass(frozen=True)
class NumpyScalar:
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return "bool_" if self.dtype.kind == "b" else dtype_name(self.dtype)


@dataclass(frozen=True)
class Axis:
    """What a signature demands of one axis: nothing, an extent, or a stride of one element."""

    extent: int | None = None
    contiguous: bool = False

    def __str__(self) -> str:
        if self.extent is not None:
            return str(self.extent)
        return "::1" if self.contiguous else ":"


@dataclass(frozen=True)
class ArrayType:
    dtype: np.dtype[Any]
    axes: tuple[Axis, ...]

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}[{', '.join(map(str, self.axes)) or '()'}]"


@dataclass(frozen=True)
class ConstantType:
    """One value to specialise on. Nothing is passed at run time."""

    value: str | None

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class FunctionType(ConstantType):
    """One of the project's functions, to specialise on. `value` is its name as the signature spells it."""

    value: str
    name: str
    module: str
    load: Callable[[], Any] = field(compare=False, repr=False)
    """Gives its source."""

    def imported(self) -> Any:
        """The real function, for tools that run the project's code."""
        return getattr(importlib.import_module(self.module), self.name)

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class StringType:
    """A string that is known only at run time."""

    def __str__(self) -> str:
        return "str"


@dataclass(frozen=True)
class TupleType:
    items: tuple[ArgumentType, ...]

    def __str__(self) -> str:
        return tuple_text(self.items)


ArgumentType = PythonScalar | NumpyScalar | ArrayType | ConstantType | StringType | TupleType

Signature = tuple[ArgumentType, ...]
"""Types for the function's parameters, in order. Trailing parameters that are left out take their defaults."""


def spell(signature: Signature) -> str:
    return ", ".join(map(str, signature))
