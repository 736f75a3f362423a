"""What the library's functions are built from, for one float type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kernelbuild.core.ir import U32, U64, Const, DType, Expr, bitcast, op


class Arithmetic:
    def __init__(self, dtype: DType, fused: bool) -> None:
        info = np.finfo(dtype.numpy)
        self.dtype, self.fused, self.width = dtype, fused, dtype.bits
        self.fraction_bits, self.bias = int(info.nmant), int(info.maxexp) - 1
        self.least, self.greatest = float(info.smallest_normal), float(info.max)
        self.shifter = 1.5 * 2.0**self.fraction_bits
        """Adding it rounds a small number to an integer, and leaves that in the sum's low bits."""

    def number(self, value: Expr | float) -> Expr:
        return value if isinstance(value, Expr) else Const(value, self.dtype)

    def bits(self, x: Expr) -> Expr:
        return bitcast(x, U32 if self.width == 32 else U64)

    def bits_of(self, value: float) -> int:
        return int(self.dtype.numpy.type(value).view(f"u{self.dtype.itemsize}"))

    def power(self, biased: Expr) -> Expr:
        """The power of two whose exponent field is in the low bits of an integer."""
        return bitcast(op("shl", biased, self.fraction_bits), self.dtype)

    def mad(self, a: Expr, b: Expr | float, c: Expr | float) -> Expr:
        return op("fma", a, b, c) if self.fused else a * b + c

    def product(self, a: Expr, b: Expr | float) -> tuple[Expr, Expr]:
        """A rounded product and its exact error. It needs `fused`."""
        high = op("rounded", a * b)
        return high, op("fma", a, b, -high)

    def polynomial(self, x: Expr, coefficients: Sequence[float]) -> Expr:
        """Horner's rule; for a long one, on pairs of terms, which halves the chain of dependent operations."""
        terms = [self.number(c) for c in coefficients]
        if len(terms) > 5:
            odd = len(terms) % 2
            terms[odd:] = [self.mad(x, high, low) for high, low in zip(terms[odd::2], terms[odd + 1 :: 2], strict=True)]
            x = x * x
        result = terms[0]
        for term in terms[1:]:
            result = self.mad(result, x, term)
        return result


def two_sum(great: Expr, small: Expr) -> tuple[Expr, Expr]:
    """A rounded sum and its error, which is exact if the first term is the greater in size, or zero."""
    high = great + small
    return high, (great - high) + small


def clamp(x: Expr, low: float, high: float) -> Expr:
    return op("min", high, op("max", low, x))


def unless(odd: Expr, name: str, fast: Expr, *args: Expr) -> Expr:
    """`fast`, but C's function where the arguments are odd."""
    return op("rarely", odd, op(name, *args), fast)
