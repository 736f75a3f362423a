"""Moving data between the lanes of vectors, and between vectors of different widths."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelbuild.codegen.c.native import Native
from kernelbuild.codegen.c.neon import Neon
from kernelbuild.codegen.c.unit import Unit, scalar_type
from kernelbuild.codegen.c.x86 import X86
from kernelbuild.core.ir import BOOL, DType
from kernelbuild.core.ir.dtypes import integer


class Vectors:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.x86 = X86(unit)
        self.native: Native = Neon(unit) if unit.has_neon else self.x86

    def retype(self, dtype: DType, a: str) -> str:
        return f"(({self.unit.type(dtype)}){a})"

    def selector(self, dtype: DType) -> DType:
        """The integers that a comparison of two such vectors gives."""
        return integer("i", self.unit.held(dtype).bits, dtype.lanes)

    def lane(self, dtype: DType, a: str, k: int | str) -> str:
        return f"(({a})[{k}] != 0)" if dtype.kind == "b" else f"({a})[{k}]"

    def splat(self, dtype: DType, a: str) -> str:
        lanes = ["-a" if dtype.kind == "b" else "a"] * self.unit.padded(dtype).lanes
        body = f"return {self.unit.vector(dtype, lanes)};"
        return f"{self.unit.helper(f'splat_{dtype}', dtype, (dtype.scalar,), body)}({a})"

    def ramp(self, dtype: DType, base: str, step: str) -> str:
        counts = self.unit.vector(dtype, map(str, range(dtype.lanes)))
        return f"({self.splat(dtype, base)} + {self.splat(dtype, step)} * {counts})"

    def shuffle(self, dtype: DType, a: str, b: str, picks: Sequence[int]) -> str:
        padding = self.unit.padded(dtype).lanes - dtype.lanes
        return self.unit.shuffle(dtype, a, b, [k + padding if k >= dtype.lanes else k for k in picks], dtype)

    def by_lane(
        self,
        name: str,
        result: DType,
        types: Sequence[DType],
        operands: Sequence[str],
        scalar: Callable[[list[str]], str],
    ) -> str:
        """The way of last resort: one scalar operation for each lane."""
        value = scalar([self.lane(dtype, letter, "k") for dtype, letter in zip(types, "abc", strict=False)])
        if result.kind == "b":
            value = f"-{value}"
        unrolled = [f'_Pragma("GCC unroll {result.lanes}")'] if result.lanes <= 8 else []
        function = self.unit.helper(
            f"{name}_{types[0]}_{result}",
            result,
            types,
            f"{self.unit.type(result)} r = {{0}};",
            *unrolled,
            f"for (int k = 0; k < {result.lanes}; k++) r[k] = {value};",
            "return r;",
        )
        return f"{function}({', '.join(operands)})"

    def blend(self, dtype: DType, mask: str, then: str, otherwise: str) -> str:
        """`mask` has the type `selector(dtype)`."""
        if text := self.native.blend(dtype, mask, then, otherwise):
            return text
        bits = self.selector(dtype)
        mixed = self.retype(dtype, f"((a & {self.retype(bits, 'b')}) | (~a & {self.retype(bits, 'c')}))")
        function = self.unit.helper(f"blend_{dtype}", dtype, (bits, dtype, dtype), f"return {mixed};")
        return f"{function}({mask}, {then}, {otherwise})"

    def any(self, dtype: DType, a: str) -> str:
        unit, mask = self.unit, self.unit.held(dtype)
        if text := self.native.any(mask, a):
            return text
        if unit.width(mask) > 128:
            half = mask.vector(mask.lanes // 2)
            low, high = (unit.shuffle(mask, "a", "a", range(k, k + half.lanes), half) for k in (0, half.lanes))
            text = self.any(half, f"({low} | {high})")
        else:
            words = self.retype(integer("u", 64, 2), "a")
            text = f"({words}[0] | {words}[1]) != 0"
        return f"{unit.helper(f'any_{mask}', BOOL, (mask,), f'return {text};')}({a})"

    def join(self, dtype: DType, a: str, b: str) -> str:
        """The lanes of masks that fill their registers become half as wide."""
        unit, both = self.unit, dtype.vector(2 * dtype.lanes)
        if unit.width(both) > unit.width(dtype):
            return unit.vector(both, (f"({part})[{k}]" for part in (a, b) for k in range(dtype.lanes)))
        if text := self.native.join(dtype, a, b):
            return self.retype(both, text)
        return self.shuffle(both, self.retype(both, a), self.retype(both, b), range(0, 2 * both.lanes, 2))

    def resize(self, source: DType, target: DType, a: str, is_mask: bool = False) -> str:
        """Integers or masks, extended by the sign of `source` or cut to their low bits."""
        unit = self.unit
        is_mask |= source.kind == "b"
        source, target = unit.held(source), unit.held(target)
        if source.bits == target.bits:
            return a if source is target else self.retype(target, a)
        if source.bits < target.bits:
            text = self.native.widen(source, target, a)
        else:
            text = self.native.narrow(source, target, a, is_mask)
        if text:
            return text
        if source.bits < target.bits and unit.width(target) == 128:
            return self.resize(*self._doubled(source, target, a))
        return self.convert(source, target, a)

    def _doubled(self, source: DType, target: DType, a: str) -> tuple[DType, DType, str]:
        """Interleaving lanes with their signs doubles their width, on a little-endian processor."""
        count = self.unit.padded(source).lanes
        signs = self.retype(source, "(a < 0)") if source.kind == "i" else self.unit.vector(source, "0")
        mixed = self.unit.shuffle(source, "a", signs, [k // 2 + k % 2 * count for k in range(count)], source)
        wide = integer(source.kind, source.bits * 2, source.lanes)
        function = self.unit.helper(f"double_{source}", wide, (source,), f"return {self.retype(wide, mixed)};")
        return wide, target, f"{function}({a})"

    def convert(self, source: DType, target: DType, a: str) -> str:
        """C's own conversion of each lane."""
        unit = self.unit
        if unit.padded(source).lanes == unit.padded(target).lanes:
            return f"__builtin_convertvector({a}, {unit.type(target)})"
        return self.by_lane("convert", target, (source,), (a,), lambda lanes: f"({scalar_type(target)}){lanes[0]}")
