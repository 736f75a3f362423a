"""The AArch64 instructions that C's vector operators cannot ask for, by the intrinsics of arm_neon.h."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c.native import Native
from kernelbuild.codegen.c.unit import scalar_type
from kernelbuild.core.ir import F32, F64, I32, I64, U32, U64, DType
from kernelbuild.core.ir.dtypes import integer

_ROUNDING = {"rint": "vrndnq", "floor": "vrndmq", "ceil": "vrndpq", "trunc": "vrndq"}
_EXTREMA = {"min": "fmin", "max": "fmax", "fmin": "fminnm", "fmax": "fmaxnm"}
"""The instructions that NumPy uses on AArch64. Unlike x86's, they take -0 to be less than 0."""


def _in_place(name: str, dtype: DType, a: str, b: str) -> str:
    size = "s" if dtype.scalar is F32 else "d"
    return f'__asm__("{_EXTREMA[name]} %{size}0, %{size}1, %{size}2" : "=w"({a}) : "w"({a}), "w"({b}));'


def scalar_extremum(name: str, dtype: DType) -> list[str]:
    """Lines that return NumPy's extremum of the floats `a` and `b`, if they are compiled for AArch64."""
    return ["#ifdef __aarch64__", _in_place(name, dtype, "a", "b"), "return a;", "#endif"]


class Neon(Native):
    def fits(self, *dtypes: DType) -> bool:
        return all(dtype.lanes > 1 and self.unit.width(dtype) == 128 for dtype in dtypes)

    def _suffix(self, dtype: DType) -> str:
        held = self.unit.held(dtype)
        return f"{held.kind.replace('i', 's')}{held.bits}"

    def _operand(self, dtype: DType, a: str) -> str:
        """A vector as the type that the intrinsics take."""
        held = self.unit.padded(dtype)
        kind = {"i": "int", "u": "uint", "f": "float"}[held.kind]
        return f"({kind}{held.bits}x{held.lanes}_t){a}"

    def _helper(self, name: str, result: DType, types: Sequence[DType], value: str, operands: Sequence[str]) -> str:
        unit = self.unit
        unit.define("arm_neon.h", "#include <arm_neon.h>")
        function = unit.helper(f"{name}_{types[-1]}_{result}", result, types, f"return ({unit.type(result)}){value};")
        return f"{function}({', '.join(operands)})"

    def _lanewise(self, stem: str, dtype: DType, *operands: str) -> str | None:
        if not self.fits(dtype):
            return None
        arguments = ", ".join(self._operand(dtype, letter) for letter in "abc"[: len(operands)])
        value = f"{stem}_{self._suffix(dtype)}({arguments})"
        return self._helper(stem, dtype, [dtype] * len(operands), value, operands)

    def extremum(self, name: str, dtype: DType, a: str, b: str) -> str | None:
        return self._lanewise(f"v{name}q", dtype, a, b) if dtype.is_integer and dtype.bits < 64 else None

    def numpy_extremum(self, name: str, dtype: DType, a: str, b: str) -> str | None:
        if dtype.lanes > 1 and not self.fits(dtype):
            step = f"{{ {scalar_type(dtype)} x = a[k]; {_in_place(name, dtype, 'x', 'b[k]')} a[k] = x; }}"
            lines = f"for (int k = 0; k < {dtype.lanes}; k++) {step}", "return a;"
            return f"{self.unit.helper(f'{name}_{dtype}', dtype, (dtype, dtype), *lines)}({a}, {b})"
        return self._lanewise(f"v{_EXTREMA[name].removeprefix('f')}q", dtype, a, b)

    def multiply_high(self, dtype: DType, a: str, b: str) -> str | None:
        if not self.fits(dtype):
            return None
        own, x, y = self._suffix(dtype), self._operand(dtype, "a"), self._operand(dtype, "b")
        products = f"vmull_{own}(vget_low_{own}({x}), vget_low_{own}({y}))", f"vmull_high_{own}({x}, {y})"
        value = f"vuzp2q_{own}({', '.join(self._operand(dtype, product) for product in products)})"
        return self._helper("mul_high", dtype, (dtype, dtype), value, (a, b))

    def sqrt(self, dtype: DType, a: str) -> str | None:
        return self._lanewise("vsqrtq", dtype, a)

    def round(self, name: str, dtype: DType, a: str) -> str | None:
        return self._lanewise(_ROUNDING[name], dtype, a)

    def absolute(self, dtype: DType, a: str) -> str | None:
        return self._lanewise("vabsq", dtype, a)

    def fma(self, dtype: DType, operands: Sequence[str]) -> str | None:
        a, b, addend = operands
        return self._lanewise("vfmaq", dtype, addend, a, b)

    def blend(self, dtype: DType, mask: str, then: str, otherwise: str) -> str | None:
        if not self.fits(dtype):
            return None
        bits = self.unit.held(dtype).bits
        operands = self._operand(integer("u", bits, dtype.lanes), "a"), *(self._operand(dtype, x) for x in "bc")
        value = f"vbslq_{self._suffix(dtype)}({', '.join(operands)})"
        parameters = integer("i", bits, dtype.lanes), dtype, dtype
        return self._helper("vbslq", dtype, parameters, value, (mask, then, otherwise))

    def any(self, mask: DType, a: str) -> str | None:
        """One pairwise step is quicker than a reduction across the lanes."""
        if not self.fits(mask):
            return None
        words = self._operand(U32.vector(4), "a")
        value = f"vgetq_lane_u64((uint64x2_t)vpmaxq_u32({words}, {words}), 0)"
        return f"({self._helper('any', U64, (mask,), value, (a,))} != 0)"

    def convert(self, source: DType, target: DType, a: str) -> str | None:
        if not self.fits(source, target):
            return None
        old, new, x = self.unit.held(source).scalar, self.unit.held(target).scalar, self._operand(source, "a")
        if old.bits == new.bits:
            value = f"vcvtq_{self._suffix(target)}_{self._suffix(source)}({x})"
        elif (old, new) == (F32, F64):
            value = f"vcvt_f64_f32(vget_low_f32({x}))"
        elif (old, new) == (F64, F32):
            value = f"vcombine_f32(vcvt_f32_f64({x}), vdup_n_f32(0))"
        elif (old, new) == (I32, F64):
            value = f"vcvtq_f64_s64(vmovl_s32(vget_low_s32({x})))"
        elif (old, new) == (F64, I32):
            value = f"vcombine_s32(vqmovn_s64(vcvtq_s64_f64({x})), vdup_n_s32(0))"
        elif (old, new) == (F32, I64):
            value = f"vcvtq_s64_f64(vcvt_f64_f32(vget_low_f32({x})))"
        else:
            return None
        return self._helper("convert", target, (source,), value, (a,))

    def widen(self, source: DType, target: DType, a: str) -> str | None:
        if not self.fits(target):
            return None
        value, step = self._operand(source, "a"), source
        while step.bits < target.bits:
            value = f"vmovl_{self._suffix(step)}(vget_low_{self._suffix(step)}({value}))"
            step = integer(step.kind, step.bits * 2, step.lanes)
        return self._helper("widen", target, (source,), value, (a,))

    def narrow(self, source: DType, target: DType, a: str, saturate: bool) -> str | None:
        if not self.fits(source):
            return None
        narrow, every = self.unit.view(source, target.scalar), source.bits // target.bits
        whole = f"({self.unit.type(narrow)})a"
        value = self.unit.shuffle(narrow, whole, whole, [k * every % narrow.lanes for k in range(narrow.lanes)], narrow)
        return self._helper("narrow", target, (source,), value, (a,))
