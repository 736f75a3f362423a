"""The types of IR values. All are real: the frontend writes a complex number as two."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class DType:
    """A scalar or vector type. There is one object for each, so `is` compares them."""

    name: str
    kind: Literal["b", "i", "u", "f"]
    bits: int
    lanes: int = 1

    def __repr__(self) -> str:
        return self.name if self.lanes == 1 else f"{self.name}x{self.lanes}"

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "f"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @cached_property
    def itemsize(self) -> int:
        return self.bits // 8

    @cached_property
    def scalar(self) -> DType:
        return SCALARS[self.name]

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or boolean type."""
        if self.kind == "i":
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.itemsize}")

    def vector(self, lanes: int) -> DType:
        if lanes == self.lanes:
            return self
        return self.scalar if lanes == 1 else _vector(self.scalar, lanes)


_vectors: dict[tuple[DType, int], DType] = {}


def _vector(scalar: DType, lanes: int) -> DType:
    """Types are compared by identity, and `functools.cache` may give two threads one each."""
    return _vectors.get((scalar, lanes)) or _vectors.setdefault((scalar, lanes), replace(scalar, lanes=lanes))


BOOL = DType("bool", "b", 8)
"""One byte in memory. A load reads any non-zero byte as true."""

INT = DType("int", "i", 64)
"""Indices, extents and Python integers: 64 bits that never wrap.

Whoever writes `int` arithmetic vouches that its result fits wherever it is used, by construction or by an earlier
`Check`. That is what lets analyses reason about it as they would about the integers. The other integer types wrap.
"""

I8, I16, I32, I64 = (DType(f"i{bits}", "i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (DType(f"u{bits}", "u", bits) for bits in (8, 16, 32, 64))
F32, F64 = DType("f32", "f", 32), DType("f64", "f", 64)

F16 = DType("f16", "f", 16)
"""Can be held, loaded, stored, selected and cast. Arithmetic goes through `f32`, as it does in NumPy."""

SCALARS = {dtype.name: dtype for dtype in (BOOL, INT, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64)}


def from_numpy(dtype: np.dtype[Any]) -> DType:
    """The IR type of a NumPy dtype, or of each half of a complex one."""
    if dtype.kind == "b":
        return BOOL
    return SCALARS[f"f{dtype.itemsize * 4}" if dtype.kind == "c" else f"{dtype.kind}{dtype.itemsize * 8}"]


def integer(kind: str, bits: int, lanes: int = 1) -> DType:
    return SCALARS[f"{kind}{bits}"].vector(lanes)


TYPE_CODES = (
    *("", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
"""What may be passed for a Python number: one of those, or a NumPy scalar."""


def type_code(argument: object, kind: str) -> int:
    """Which of those an argument counts as, for a parameter of one of the kinds `bifc`.

    A scalar of a lower kind counts as the smallest of this kind that holds it. A short integer is weak even then.
    """
    if not isinstance(argument, np.generic):
        return 0
    dtype = argument.dtype
    if dtype.kind.replace("u", "i") != kind:
        if dtype.kind in "iu" and dtype.itemsize < 4:
            return 0
        dtype = np.promote_types(dtype, np.complex64 if kind == "c" else np.float32)
    return TYPE_CODES.index(dtype.name)
