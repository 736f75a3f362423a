"""The operations that a family of processors may have an instruction for, and that C's vector operators lack."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c.unit import Unit
from kernelbuild.core.ir import DType


class Native:
    """Each method gives C for an operation, or None where the instruction set lacks it and a portable way must do."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def extremum(self, name: str, dtype: DType, a: str, b: str) -> str | None:
        """`a < b ? a : b` for min, and `a > b ? a : b` for max."""
        return None

    def numpy_extremum(self, name: str, dtype: DType, a: str, b: str) -> str | None:
        """The operations `min`, `max`, `fmin` and `fmax` on floats, as NumPy does them on this family."""
        return None

    def multiply(self, dtype: DType, a: str, b: str) -> str | None:
        """Integers, of which one is a constant."""
        return None

    def multiply_high(self, dtype: DType, a: str, b: str) -> str | None:
        return None

    def join(self, mask: DType, a: str, b: str) -> str | None:
        """The lanes of two whole registers of masks, at half their width."""
        return None

    def sqrt(self, dtype: DType, a: str) -> str | None:
        return None

    def round(self, name: str, dtype: DType, a: str) -> str | None:
        return None

    def absolute(self, dtype: DType, a: str) -> str | None:
        return None

    def fma(self, dtype: DType, operands: Sequence[str]) -> str | None:
        return None

    def blend(self, dtype: DType, mask: str, then: str, otherwise: str) -> str | None:
        """`mask` has lanes as wide as those of `dtype`."""
        return None

    def any(self, mask: DType, a: str) -> str | None:
        return None

    def convert(self, source: DType, target: DType, a: str) -> str | None:
        """To or from floats."""
        return None

    def widen(self, source: DType, target: DType, a: str) -> str | None:
        return None

    def narrow(self, source: DType, target: DType, a: str, saturate: bool) -> str | None:
        """The low part of each lane. With `saturate`, the lanes are known to fit."""
        return None
