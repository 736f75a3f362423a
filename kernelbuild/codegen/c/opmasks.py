"""AVX-512's own form of a mask: an integer with one bit for each lane.

GCC does not find it by itself. It spells each choice as three bitwise operations, and copies masks between registers.
"""

from __future__ import annotations

from kernelbuild.codegen.c.unit import Unit
from kernelbuild.codegen.c.x86 import SIZE, X86, suffix
from kernelbuild.core.ir import F16, DType
from kernelbuild.core.ir.dtypes import integer

_FOR_INTEGERS = {"eq": 0, "lt": 1, "le": 2, "ne": 4}
_FOR_FLOATS = {"eq": 0, "lt": 17, "le": 18, "ne": 4}
_NEGATED = 4
"""The bit of a predicate that gives the opposite answer, for NaN too."""


class Opmasks:
    def __init__(self, unit: Unit, x86: X86) -> None:
        self.unit, self.x86 = unit, x86

    def serve(self, dtype: DType) -> bool:
        """Whether the masks for vectors of this many lanes have this form."""
        return self.x86.avx512 and 8 <= dtype.lanes <= 64

    def carrier(self, dtype: DType) -> DType:
        return integer("u", dtype.lanes)

    def cut(self, dtype: DType, text: str) -> str:
        """C widens what it computes with."""
        return f"(({self.unit.type(self.carrier(dtype))})({text}))"

    def from_vector(self, dtype: DType, a: str) -> str:
        return self.cut(dtype, self.x86.opmask(self.unit.held(dtype).bits, self.unit.width(dtype), a))

    def to_vector(self, dtype: DType, mask: str) -> str:
        """Integers or a mask of the usual form, whose lanes are all ones or all zeros."""
        size = SIZE[self.unit.held(dtype).bits]
        return f"(({self.unit.type(dtype)})__builtin_ia32_cvtmask2{size}{self.unit.width(dtype)}({mask}))"

    def _is_plain(self, dtype: DType) -> bool:
        return dtype.kind != "b" and dtype.scalar is not F16 and self.x86.fits(dtype)

    def compare(self, name: str, dtype: DType, a: str, b: str, opposite: bool = False) -> str | None:
        if not self._is_plain(dtype):
            return None
        width = self.unit.width(dtype)
        test = (_FOR_FLOATS if dtype.is_float else _FOR_INTEGERS)[name] ^ (_NEGATED if opposite else 0)
        if dtype.is_float:
            rounding = ", 4" if width == 512 else ""
            call = f"cmp{suffix(dtype)}{width}_mask(a, b, {test}, -1{rounding})"
        else:
            words, sign = self.x86.words(dtype.bits, width), "u" if dtype.kind == "u" else ""
            call = f"{sign}cmp{SIZE[dtype.bits]}{width}_mask(({words})a, ({words})b, {test}, -1)"
        line = f"return __builtin_ia32_{call};"
        return f"{self.unit.helper(f'where_{test}_{dtype}', self.carrier(dtype), (dtype, dtype), line)}({a}, {b})"

    def blend(self, dtype: DType, mask: str, then: str, otherwise: str) -> str | None:
        if not self._is_plain(dtype):
            return None
        own, width = self.unit.type(dtype), self.unit.width(dtype)
        kind = f"{suffix(dtype) if dtype.is_float else SIZE[dtype.bits]}_{width}"
        words = own if dtype.is_float else self.x86.words(dtype.bits, width)
        function = self.unit.helper(
            f"pick_{dtype}",
            dtype,
            (self.carrier(dtype), dtype, dtype),
            "#if defined(__clang__)",
            f"return ({own})__builtin_ia32_select{kind}(a, ({words})b, ({words})c);",
            "#else",
            f"return ({own})__builtin_ia32_blendm{kind}_mask(({words})c, ({words})b, a);",
            "#endif",
        )
        return f"{function}({mask}, {then}, {otherwise})"
