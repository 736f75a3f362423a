"""The x86 instructions that C's vector operators cannot ask for.

Most are one line of inline assembly, which, unlike the builtins, is spelt alike in every version of GCC and Clang.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c.native import Native
from kernelbuild.codegen.c.unit import Unit
from kernelbuild.core.ir import F16, F32, F64, I16, I32, I64, U8, U64, DType
from kernelbuild.core.ir.dtypes import integer

_WIDTHS = {"sse2": 128, "avx2": 256, "avx512f": 512}
_ENDING = {128: "", 256: "256"}
"""Of a builtin's name, by the width of its vectors."""
_ROUNDING = {"rint": 8, "floor": 9, "ceil": 10, "trunc": 11}
SIZE = {8: "b", 16: "w", 32: "d", 64: "q"}
_WORD = {8: "char", 16: "short", 32: "int", 64: "long long"}
_UNPACK = {2: "punpcklwd", 4: "punpckldq", 8: "punpcklqdq"}
"""By the bytes that it takes from each operand in turn."""
_MOVES = {
    "f": {"lt": "a", "le": "ae"},
    "i": {"lt": "g", "le": "ge", "eq": "e", "ne": "ne"},
    "u": {"lt": "a", "le": "ae", "eq": "e", "ne": "ne"},
}
"""The condition that holds for `a < b` and the like once `a` is taken from `b`. None of these holds for NaN."""
_CONVERSIONS = {
    ("i32", "f32"): "cvtdq2ps",
    ("i32", "f64"): "cvtdq2pd",
    ("f32", "i32"): "cvttps2dq",
    ("f64", "i32"): "cvttpd2dq",
    ("f32", "f64"): "cvtps2pd",
    ("f64", "f32"): "cvtpd2ps",
}
_CONVERSIONS_512 = {
    ("i64", "f64"): "cvtqq2pd",
    ("u64", "f64"): "cvtuqq2pd",
    ("i64", "f32"): "cvtqq2ps",
    ("f64", "i64"): "cvttpd2qq",
    ("f32", "i64"): "cvttps2qq",
}


class X86(Native):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.present = "sse2" in unit.features
        self.avx2 = "avx2" in unit.features
        self.avx512 = "avx512f" in unit.features
        self.bits = max((bits for feature, bits in _WIDTHS.items() if feature in unit.features), default=0)
        self.prefix = "v" if self.avx2 else ""
        """What AVX puts before the name of an instruction."""

    def fits(self, *dtypes: DType) -> bool:
        return self.present and all(dtype.lanes == 1 or self.unit.width(dtype) <= self.bits for dtype in dtypes)

    def in_register(self, dtype: DType, name: str) -> str | None:
        """A statement that keeps GCC from reading a loaded vector from memory again for each of its uses."""
        return f'__asm__("" : "+v"({name}));' if self.avx2 and self.unit.width(dtype) == self.bits else None

    def _unary(self, mnemonic: str, result: DType, source: DType, a: str, immediate: str = "") -> str:
        instruction = self.prefix + mnemonic + (f" ${immediate}," if immediate else "")
        line = f'__asm__("{instruction} %1, %0" : "=v"(r) : "v"(a));'
        name = f"{mnemonic}{immediate}_{source}_{result}"
        return f"{self.unit.helper(name, result, (source,), f'{self.unit.type(result)} r;', line, 'return r;')}({a})"

    def _binary(self, mnemonic: str, result: DType, source: DType, a: str, b: str) -> str:
        # A comparison into a vector register has no encoding for the upper sixteen registers.
        kind = "v" if mnemonic.startswith(("min", "max", "pmul")) else "x"
        if self.avx2:
            line = f'__asm__("v{mnemonic} %2, %1, %0" : "={kind}"(r) : "{kind}"(a), "{kind}"(b));'
        else:
            line = f'__asm__("{mnemonic} %2, %0" : "=x"(r) : "0"(a), "x"(b));'
        body = (f"{self.unit.type(result)} r;", line, "return r;")
        return f"{self.unit.helper(f'{mnemonic}_{source}', result, (source, source), *body)}({a}, {b})"

    def extremum(self, name: str, dtype: DType, a: str, b: str) -> str | None:
        if not self.fits(dtype):
            return None
        if dtype.is_float:
            return self._binary(name + suffix(dtype), dtype, dtype, a, b)
        sign = "s" if dtype.kind == "i" else "u"
        exists = self.avx512 or (self.avx2 and dtype.bits < 64) or (sign, dtype.bits) in (("u", 8), ("s", 16))
        return (
            self._binary(f"p{name}{sign}{SIZE[dtype.bits]}", dtype, dtype, a, b) if exists and dtype.lanes > 1 else None
        )

    def multiply(self, dtype: DType, a: str, b: str) -> str | None:
        """GCC would multiply 16-bit lanes by a constant in a chain of shifts and additions, which is slower."""
        return self._binary("pmullw", dtype, dtype, a, b) if dtype.bits == 16 and self.fits(dtype) else None

    def multiply_high(self, dtype: DType, a: str, b: str) -> str | None:
        if not self.fits(dtype):
            return None
        if dtype.bits == 16:
            return self._binary("pmulhuw", dtype, dtype, a, b)
        unit, pairs = self.unit, self.unit.view(dtype, U64)
        x, y = (f"({unit.type(pairs)}){letter}" for letter in "ab")
        even, odd = (self._binary("pmuludq", pairs, pairs, x + shift, y + shift) for shift in ("", " >> 32"))
        line = f"return ({unit.type(dtype)})({even} >> 32 | ({odd} & 0xFFFFFFFF00000000));"
        return f"{unit.helper(f'mul_high_{dtype}', dtype, (dtype, dtype), line)}({a}, {b})"

    def join(self, mask: DType, a: str, b: str) -> str | None:
        """The instruction works on each half of a register by itself."""
        if not self.fits(mask) or self.avx512:
            return None
        quads = self.unit.view(mask, I64)
        packed = self._binary("packsswb", quads, quads, *(f"({self.unit.type(quads)}){x}" for x in (a, b)))
        return self._unary("permq", quads, quads, packed, "216") if quads.lanes == 4 else packed

    def lacks_shifts(self, dtype: DType) -> bool:
        """Whether it cannot shift these lanes each by its own count."""
        return self.present and dtype.bits < (16 if self.avx512 else 32)

    def sqrt(self, dtype: DType, a: str) -> str | None:
        return self._unary("sqrt" + suffix(dtype), dtype, dtype, a) if self.fits(dtype) else None

    def round(self, name: str, dtype: DType, a: str) -> str | None:
        if not (self.avx2 and self.fits(dtype)):
            return None
        mnemonic = ("rndscale" if self.avx512 else "round") + suffix(dtype)
        return self._unary(mnemonic, dtype, dtype, a, str(_ROUNDING[name]))

    def absolute(self, dtype: DType, a: str) -> str | None:
        exists = dtype.is_integer and self.fits(dtype) and (self.avx512 or (self.avx2 and dtype.bits < 64))
        return self._unary(f"pabs{SIZE[dtype.bits]}", dtype, dtype, a) if exists else None

    def fma(self, dtype: DType, operands: Sequence[str], negated: bool = False) -> str | None:
        """A builtin, so that the compiler may choose which operand to overwrite and fold negations in.

        GCC folds only those that have one use, so a `negated` product has a builtin of its own.
        """
        if "fma" not in self.unit.features or not self.fits(dtype):
            return None
        ending = {128: "(a, b, c)", 256: "256(a, b, c)", 512: "512_mask(a, b, c, -1, 4)"}[self.unit.width(dtype)]
        own = "#if !defined(__clang__) && __GNUC__ >= 9", f"return __builtin_ia32_vfnmadd{suffix(dtype)}{ending};"
        function = self.unit.helper(
            f"fnma_{dtype}" if negated else f"fma_{dtype}",
            dtype,
            (dtype,) * 3,
            *((*own, "#endif", "b = -b;") if negated else ()),
            "#if defined(__clang__) && __clang_major__ >= 18",
            "return __builtin_elementwise_fma(a, b, c);",
            "#else",
            f"return __builtin_ia32_vfmadd{suffix(dtype)}{ending};",
            "#endif",
        )
        return f"{function}({', '.join(operands)})"

    def blend(self, dtype: DType, mask: str, then: str, otherwise: str) -> str | None:
        bits, width = self.unit.held(dtype).bits, self.unit.width(dtype)
        # AVX-512 does the three bitwise operations in one instruction.
        if not self.avx2 or self.avx512 or bits < 32 or width > 256:
            return None
        floats = self.unit.view(dtype, F32 if bits == 32 else F64)
        operands = ", ".join(f"({self.unit.type(floats)}){text}" for text in (otherwise, then, mask))
        return f"(({self.unit.type(dtype)})__builtin_ia32_blendv{suffix(floats)}{_ENDING[width]}({operands}))"

    def compare_scalars(self, name: str, dtype: DType, a: str, b: str) -> str:
        """A float whose bits are all set if the comparison holds."""
        return self._binary(f"cmp{'neq' if name == 'ne' else name}{suffix(dtype)}", dtype, dtype, a, b)

    def blend_scalars(self, dtype: DType, mask: str, then: str, otherwise: str) -> str:
        if self.avx2:
            line = f'__asm__("vblendvp{suffix(dtype)[1]} %1, %2, %3, %0" : "=x"(a) : "x"(a), "x"(b), "x"(c));'
            function = self.unit.helper(f"blend_{dtype}", dtype, (dtype,) * 3, line, "return a;")
            return f"{function}({mask}, {then}, {otherwise})"
        kept = self._binary("andps", dtype, dtype, "a", "b"), self._binary("andnps", dtype, dtype, "a", "c")
        line = f"return {self._binary('orps', dtype, dtype, *kept)};"
        return f"{self.unit.helper(f'blend_{dtype}', dtype, (dtype,) * 3, line)}({mask}, {then}, {otherwise})"

    def move_if(
        self, name: str, compared: DType, a: str, b: str, dtype: DType, then: str, otherwise: str
    ) -> str | None:
        """One of two scalar integers, by a comparison of scalars, with no branch."""
        codes = _MOVES.get(compared.kind, {})
        if not self.present or name not in codes or dtype.lanes > 1 or compared is F16:
            return None
        wide = compared if compared.is_float else integer(compared.kind, 64)
        test = f"{self.prefix}ucomi{suffix(wide)}" if wide.is_float else "cmpq"
        operands = '"x"(a), "x"(b)' if wide.is_float else '"re"(a), "r"(b)'
        line = f'__asm__("{test} %2, %3; cmov{codes[name]} %1, %0" : "+r"(d) : "r"(c), {operands} : "cc");'
        function = self.unit.helper(f"move_if_{name}_{wide}", I64, (wide, wide, I64, I64), line, "return d;")
        return f"({self.unit.type(dtype)}){function}({a}, {b}, {then}, {otherwise})"

    def any(self, mask: DType, a: str) -> str | None:
        width = self.unit.width(mask)
        if not self.fits(mask):
            return None
        if width == 512:
            return f"({self.opmask(mask.bits, width, a)} != 0)"
        ending = _ENDING[width]
        if mask.bits >= 32:
            floats = self.unit.view(mask, F32 if mask.bits == 32 else F64)
            return f"(__builtin_ia32_movmsk{suffix(floats)}{ending}(({self.unit.type(floats)}){a}) != 0)"
        return f"(__builtin_ia32_pmovmskb{width}(({self.words(8, width)}){a}) != 0)"

    def words(self, bits: int, width: int) -> str:
        """The type that the builtins take for a vector of integers."""
        name = f"kb_words{bits}_{width}"
        return self.unit.define(name, f"typedef {_WORD[bits]} {name} __attribute__((vector_size({width // 8})));")

    def opmask(self, bits: int, width: int, a: str) -> str:
        """AVX-512's own form of a mask: one bit for each lane."""
        return f"__builtin_ia32_cvt{SIZE[bits]}2mask{width}(({self.words(bits, width)}){a})"

    def convert(self, source: DType, target: DType, a: str) -> str | None:
        key = self.unit.held(source).name, self.unit.held(target).name
        mnemonic = _CONVERSIONS.get(key) or (_CONVERSIONS_512.get(key) if self.avx512 else None)
        return self._unary(mnemonic, target, source, a) if mnemonic and self.fits(source, target) else None

    def widen(self, source: DType, target: DType, a: str) -> str | None:
        if not (self.avx2 and self.fits(target)):
            return None
        mnemonic = f"pmov{'s' if source.kind == 'i' else 'z'}x{SIZE[source.bits]}{SIZE[target.bits]}"
        return self._unary(mnemonic, target, source, a)

    def narrow(self, source: DType, target: DType, a: str, saturate: bool) -> str | None:
        unit = self.unit
        if not self.fits(source):
            return None
        if self.avx512:
            return self._unary(f"pmov{SIZE[source.bits]}{SIZE[target.bits]}", target, source, a)
        if self.avx2 and not saturate and (source.bits, target.bits) != (64, 32):
            return self._low_bytes(source, target, a)
        half = integer("i", source.bits // 2, source.lanes)
        whole, register = unit.view(source, integer("i", source.bits)), integer("i", source.bits, 128 // source.bits)
        lines = [f"{unit.type(whole)} x = ({unit.type(whole)})a;"]
        if not saturate and source.bits < 64:
            lines.append(f"x = x << {half.bits} >> {half.bits};")
        low = high = "x"
        if whole is not register:
            low, high = self._halves(whole, "x")
        if source.bits == 64:
            low, high = (f"({unit.type(F32.vector(4))}){part}" for part in (low, high))
            packed = unit.shuffle(F32.vector(4), low, high, (0, 2, 4, 6), F32.vector(4))
        else:
            packed = self._binary({I32: "packssdw", I16: "packsswb"}[register.scalar], register, register, low, high)
        lines.append(f"return ({unit.type(half)}){packed};")
        name = f"{'pack' if saturate else 'halve'}_{source}"
        text = f"{unit.helper(name, half, (source,), *lines)}({a})"
        return (
            f"(({unit.type(target)}){text})" if half.bits == target.bits else self.narrow(half, target, text, saturate)
        )

    def _halves(self, whole: DType, a: str) -> tuple[str, str]:
        """Of 256 bits. For the upper one GCC would permute the whole register, which is slower."""
        half = whole.vector(whole.lanes // 2)
        line = '__asm__("vextracti128 $1, %1, %0" : "=x"(r) : "x"(a));'
        upper = self.unit.helper(f"upper_{whole}", half, (whole,), f"{self.unit.type(half)} r;", line, "return r;")
        return self.unit.shuffle(whole, a, a, range(half.lanes), half), f"{upper}({a})"

    def _low_bytes(self, source: DType, target: DType, a: str) -> str:
        """One shuffle gathers them in each half of a register, and another puts the halves together."""
        unit, whole, half = self.unit, self.unit.view(source, U8), U8.vector(16)
        kept = [k for k in range(16) if k % source.itemsize < target.itemsize]
        picks = [first + kept[k % len(kept)] for first in range(0, whole.lanes, 16) for k in range(16)]
        lines = [
            f"{unit.type(whole)} x = ({unit.type(whole)})a;",
            f"x = {unit.shuffle(whole, 'x', 'x', picks, whole)};",
        ]
        result = "x"
        if whole is not half:
            result = self._binary(_UNPACK[len(kept)], half, half, *self._halves(whole, "x"))
        lines.append(f"return ({unit.type(target)}){result};")
        return f"{unit.helper(f'low_{source}_{target}', target, (source,), *lines)}({a})"

    def stream(self, dtype: DType) -> list[str]:
        """Lines that store `b` at `a` past the caches and return, if `c` holds and the address allows."""
        unit, bits = self.unit, dtype.bits * dtype.lanes
        if not self.fits(dtype) or bits < 128:
            return []

        def put(piece: DType, at: int, value: str) -> str:
            place = f"(({unit.type(piece)} *)a)[{at}]"
            return f'__asm__("{self.prefix}movntps %1, %0" : "=m"({place}) : "v"({value}));'

        # The processor joins the quarters of a line again. Only one of a loop's outputs can be wholly aligned.
        part = dtype.vector(128 // dtype.bits)
        picks = [range(first, first + part.lanes) for first in range(0, dtype.lanes, part.lanes)]
        parts = " ".join(put(part, at, unit.shuffle(dtype, "b", "b", lanes, part)) for at, lanes in enumerate(picks))
        whole = f"if (!((uintptr_t)a & {bits // 8 - 1})) {{ {put(dtype, 0, 'b')} return; }}"
        in_parts = [f"if (!((uintptr_t)a & 15)) {{ {parts} return; }}"] if bits > 128 else []
        return ["if (c) {", whole, *in_parts, "}"]

    def fence(self) -> str | None:
        """A statement that makes streamed stores visible to other threads."""
        return '__asm__ volatile("sfence" ::: "memory");' if self.present else None

    def masked_by_bits(self, dtype: DType, store: bool, bits: str = "b") -> str | None:
        """A load from `a`, or a store of `c`, of the lanes whose `bits` are set."""
        unit, width = self.unit, self.unit.width(dtype)
        if not self.fits(dtype):
            return None
        if dtype.bits < 32:
            held, ending = self.words(dtype.bits, width), f"dqu{'q' if dtype.bits == 8 else 'h'}i{width}_mask"
        else:
            floats = unit.view(dtype, F32 if dtype.bits == 32 else F64)
            held, ending = unit.type(floats), f"u{suffix(floats)}{width}_mask"
        if store:
            return f"__builtin_ia32_store{ending}((void *)a, ({held})c, {bits})"
        return f"({unit.type(dtype)})__builtin_ia32_load{ending}((const void *)a, ({held}){{0}}, {bits})"

    def masked(self, dtype: DType, store: bool) -> str | None:
        """A load from `a` under the mask `b`, or a store of `c`. The mask's lanes are as wide as those of `dtype`."""
        unit, width = self.unit, self.unit.width(dtype)
        if not (self.avx2 and self.fits(dtype)) or (dtype.bits < 32 and not self.avx512):
            return None
        if dtype.bits < 32 or width == 512:
            return self.masked_by_bits(dtype, store, self.opmask(dtype.bits, width, "b"))
        floats = unit.view(dtype, F32 if dtype.bits == 32 else F64)
        mask, ending = f"({self.words(dtype.bits, width)})b", suffix(floats) + _ENDING[width]
        if store:
            return f"__builtin_ia32_maskstore{ending}((void *)a, {mask}, ({unit.type(floats)})c)"
        return f"({unit.type(dtype)})__builtin_ia32_maskload{ending}((const void *)a, {mask})"

    def gather_by_lanes(self, dtype: DType) -> list[str]:
        """Lines that return the elements `b` of `a` under the mask `c`, whose lanes are as wide as those of `dtype`."""
        if not (self.avx2 and dtype.lanes == 4 and dtype.bits >= 32):
            return []
        instruction = f"vgatherq{suffix(dtype)} %1, (%2, %3, {dtype.itemsize}), %0"
        operands = '"+&x"(r), "+&x"(c) : "r"(a), "x"(b) : "memory"'
        return [f"{self.unit.type(dtype)} r = {{0}};", f'__asm__ volatile("{instruction}" : {operands});', "return r;"]

    def gather(self, dtype: DType) -> str | None:
        """A load of the elements `b` of `a` whose bits are set in `c`."""
        if not (self.avx512 and dtype.lanes == 8 and dtype.bits >= 32):
            return None
        unit = self.unit
        floats, offsets = unit.view(dtype, F32 if dtype.bits == 32 else F64), f"({self.words(64, 512)})b"
        name = "8df" if dtype.bits == 64 else "16sf"
        loaded = f"__builtin_ia32_gatherdiv{name}({unit.vector(floats, '0')}, a, {offsets}, c, {dtype.itemsize})"
        return f"({unit.type(dtype)}){loaded}"


def suffix(dtype: DType) -> str:
    return ("s" if dtype.lanes == 1 else "p") + ("s" if dtype.bits == 32 else "d")
