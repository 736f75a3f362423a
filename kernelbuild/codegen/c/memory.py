"""Vector loads and stores: dense, reversed, strided or scattered, with or without a mask."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.codegen.c.unit import element_type
from kernelbuild.codegen.c.vectors import Vectors
from kernelbuild.core.ir import BOOL, INT, U8, DType
from kernelbuild.core.ir.dtypes import integer


@dataclass(frozen=True)
class Access:
    """Where the lanes lie: `step` elements apart from `pointer`, or at a vector of `offsets` from it."""

    pointer: str
    step: int | str = 1
    offsets: str | None = None
    mask: str | None = None
    bits: str | None = None
    """The mask with one bit for each lane, where the instruction set has that form."""


class Memory:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.unit = vectors.unit

    def load(self, dtype: DType, access: Access) -> str:
        vectors, count = self.vectors, dtype.lanes
        if dtype.kind == "b":
            flags = vectors.retype(integer("i", 8, count), f"({self.load(U8.vector(count), access)} != 0)")
            return vectors.resize(integer("i", 8, count), dtype, flags, is_mask=True)
        step = None if access.offsets else access.step
        if step == -1:
            return self._reversed(dtype, self.load(dtype, self._forwards(dtype, access)))
        if access.mask:
            whole = self._masked(dtype, access, None) if step == 1 else self._gathered(dtype, access)
            return whole or self._by_lane(dtype, access, None)
        if step == 0:
            return vectors.splat(dtype, f"*{access.pointer}")
        if step == 1:
            return self._dense(dtype, access.pointer, None)
        if step == 2:
            # The second load ends at the last element, for nothing beyond it need be readable.
            halves = (self._dense(dtype, f"({access.pointer} + {start})", None) for start in (0, count - 1))
            return vectors.shuffle(
                dtype, next(halves), next(halves), [k + 1 if k >= count else k for k in range(0, 2 * count, 2)]
            )
        return self._by_lane(dtype, access, None)

    def store(self, dtype: DType, access: Access, value: str, streaming: str | None = None) -> str:
        vectors, count = self.vectors, dtype.lanes
        if dtype.kind == "b":
            return self.store(U8.vector(count), access, f"(-{vectors.resize(dtype, U8.vector(count), value)})")
        step = None if access.offsets else access.step
        if step == -1:
            return self.store(dtype, self._forwards(dtype, access), self._reversed(dtype, value))
        if access.mask:
            return (step == 1 and self._masked(dtype, access, value)) or self._by_lane(dtype, access, value)
        if step == 1 and streaming and (lines := vectors.x86.stream(dtype)):
            parameters = (f"{element_type(dtype)} *", dtype, BOOL)
            function = self.unit.helper(f"stream_{dtype}", None, parameters, *lines, self._dense(dtype, "a", "b") + ";")
            return f"{function}({access.pointer}, {value}, {streaming})"
        if step == 1:
            return self._dense(dtype, access.pointer, value)
        return self._by_lane(dtype, access, value)

    def _reversed(self, dtype: DType, vector: str) -> str:
        return self.vectors.shuffle(dtype, vector, self.unit.vector(dtype, "0"), range(dtype.lanes)[::-1])

    def _forwards(self, dtype: DType, access: Access) -> Access:
        """The same elements as an access that runs backwards, from the last lane to the first."""
        mask = access.mask and self._reversed(_mask_type(dtype), access.mask)
        return Access(f"({access.pointer} - {dtype.lanes - 1})", mask=mask)

    def _dense(self, dtype: DType, pointer: str, value: str | None) -> str:
        unit, bits = self.unit, dtype.bits * dtype.lanes
        whole = bits >= 128
        # A partial vector moves as one integer.
        piece = dtype if whole else integer("u", bits)
        name = f"kb_unaligned_{unit.held(piece)}"
        unit.define(name, f"typedef {unit.type(piece)} {name} __attribute__((aligned(1), may_alias));")
        place = f"*({name} *){pointer}"
        if whole:
            return f"({place})" if value is None else f"{place} = {value}"
        if value is None:
            word = integer("u", max(bits, 32))
            return self.vectors.retype(dtype, unit.vector(unit.view(dtype, word), [place]))
        return f"{place} = {self.vectors.retype(unit.view(dtype, piece), value)}[0]"

    def _masked(self, dtype: DType, access: Access, value: str | None) -> str | None:
        unit, vectors = self.unit, self.vectors
        if not (text := (vectors.x86.masked_by_bits if access.bits else vectors.x86.masked)(dtype, value is not None)):
            return None
        assert access.mask
        selector = integer("u", dtype.lanes) if access.bits else vectors.selector(dtype)
        mask = access.bits or vectors.resize(_mask_type(dtype), selector, access.mask)
        if not access.bits and unit.padded(dtype).lanes > dtype.lanes:
            mask = f"({mask} & {unit.vector(selector, ['-1'] * dtype.lanes)})"
        parameters = (f"{element_type(dtype)} *", selector)
        if value is None:
            function = unit.helper(f"load_if_{selector}_{dtype}", dtype, parameters, f"return {text};")
            return f"{function}({access.pointer}, {mask})"
        function = unit.helper(f"store_if_{selector}_{dtype}", None, (*parameters, dtype), f"{text};")
        return f"{function}({access.pointer}, {mask}, {value})"

    def _gathered(self, dtype: DType, access: Access) -> str | None:
        """Without a mask, a load for each lane is as quick. With one, each would have to choose its address."""
        vectors, offsets = self.vectors, INT.vector(dtype.lanes)
        assert access.mask
        if access.bits and (text := vectors.x86.gather(dtype)):
            kind, mask, lines = U8, access.bits, [f"return {text};"]
        elif lines := vectors.x86.gather_by_lanes(dtype):
            kind = vectors.selector(dtype)
            mask = vectors.resize(_mask_type(dtype), kind, access.mask)
        else:
            return None
        places = access.offsets or vectors.ramp(offsets, "0", str(access.step))
        function = self.unit.helper(f"gather_{dtype}", dtype, (f"{element_type(dtype)} *", offsets, kind), *lines)
        return f"{function}({access.pointer}, {places}, {mask})"

    def _by_lane(self, dtype: DType, access: Access, value: str | None) -> str:
        unit, count, element = self.unit, dtype.lanes, element_type(dtype)
        parameters: list[DType | str] = [f"{element} *", INT.vector(count) if access.offsets else INT]
        operands = [access.pointer, access.offsets or str(access.step)]
        places = [f"a[b[{k}]]" if access.offsets else f"a[b * {k}]" for k in range(count)]
        name, lines = f"{'scattered' if access.offsets else 'strided'}_{dtype}", []
        if access.mask:
            # A branch for each lane would often be mispredicted, so an idle lane is given an element of its own.
            name, lines = f"{name}_if", [f"{element} idle = 0;"]
            places = [f"*({element} *){self._either()}(c[{k}], &{place}, &idle)" for k, place in enumerate(places)]
            parameters.append(_mask_type(dtype))
            operands.append(access.mask)
        if value is None:
            function = unit.helper(f"load_{name}", dtype, parameters, *lines, f"return {unit.vector(dtype, places)};")
            return f"{function}({', '.join(operands)})"
        lines += (f"{place} = {'d' if access.mask else 'c'}[{k}];" for k, place in enumerate(places))
        return f"{unit.helper(f'store_{name}', None, [*parameters, dtype], *lines)}({', '.join(operands)}, {value})"

    def _either(self) -> str:
        """A function that chooses between two addresses by a lane of a mask, with no branch."""
        chosen = "(void *)((uintptr_t)c + (((uintptr_t)b - (uintptr_t)c) & (uintptr_t)a))"
        head = "KB_INLINE void *kb_either(int64_t a, void *b, void *c)"
        return self.unit.define("kb_either", f"{head} {{ return {chosen}; }}")


def _mask_type(dtype: DType) -> DType:
    return BOOL.vector(dtype.lanes)
