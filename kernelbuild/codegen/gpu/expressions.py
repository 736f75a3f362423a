"""Expressions in what OpenCL C and CUDA have in common. Neither lets a signed integer wrap, so ours wrap unsigned."""

from __future__ import annotations

import math

from kernelbuild.codegen import expansions
from kernelbuild.codegen.c.expressions import Expressions
from kernelbuild.codegen.c.scalars import OPERATORS
from kernelbuild.codegen.c.unit import Unit, element_type, name_of, scalar_type
from kernelbuild.core.ir import F16, F32, U64, Buffer, Const, DType, Expr, Load, Op, bitcast, op, select
from kernelbuild.core.ir.dtypes import integer

_RING = ("add", "sub", "mul", "neg")


class DeviceUnit(Unit):
    """Notes which optional parts of a prelude the unit needs."""

    def __init__(self) -> None:
        super().__init__()
        self.uses: set[str] = set()


def _floor_quotient(a: Expr, b: Expr) -> Expr:
    """From the quotient of the magnitudes. That of the least integer by -1 wraps, as in NumPy."""
    unsigned = integer("u", a.dtype.bits)
    top, bottom = (bitcast(op("abs", x), unsigned) for x in (a, b))
    negative = (a ^ b) < 0
    quotient = bitcast(select(negative, top + bottom - 1, top) // bottom, a.dtype)
    return select(negative, -quotient, quotient)


def _product_overflows(a: Expr, b: Expr) -> Expr:
    """Small factors are the rule, so the division that tests large ones is skipped for them."""
    top, bottom = (bitcast(op("abs", x), U64) for x in (a, b))
    most = select((a ^ b) < 0, Const(1 << 63, U64), (1 << 63) - 1)
    return op("ne", bottom, 0) & (most // bottom < top)


class DeviceExpressions(Expressions):
    unit: DeviceUnit

    def __init__(self, unit: DeviceUnit) -> None:
        super().__init__(unit)
        self.registers: set[Buffer] = set()
        self.images: set[Expr] = set()
        self.thread: Expr | None = None

    def __call__(self, node: Expr) -> str:
        match node:
            case Const(value) if node.dtype.is_float and node.dtype is not F16 and not math.isfinite(value):
                text = f"({scalar_type(node.dtype)}){'NAN' if math.isnan(value) else 'INFINITY'}"
                return f"(-{text})" if math.copysign(1, value) < 0 else f"({text})"
            case Load(buffer, (index,)) if buffer in self.registers:
                shuffled = f"({element_type(buffer.dtype)})kb_shuffle({name_of(buffer)}, {self(index)})"
                return name_of(buffer) if index is self.thread else shuffled
            case Load(buffer, (index,)) if buffer in self.images:
                return f"kb_texel(KB_IMAGE({name_of(buffer)}), {self(index)})"
        return super().__call__(node)

    @property
    def may_run_on_arm(self) -> bool:
        return False

    def for_helper(self) -> Expressions:
        return DeviceExpressions(self.unit)

    def store(self, buffer: Buffer, index: Expr, value: Expr, mask: Expr | None, streaming: Expr | None = None) -> str:
        if buffer in self.registers:
            assert index is self.thread
            return f"{name_of(buffer)} = {self(value)};"
        return super().store(buffer, index, value, mask)

    def _divide(self, name: str, a: Expr, divisor: int) -> str:
        if name == "mod" and divisor & (divisor - 1):
            return self._expanded(f"mod_by_{divisor}", (a,), lambda a: a - a // divisor * divisor)
        return super()._divide(name, a, divisor)

    def _on_scalars(self, node: Op, operands: list[str]) -> str:
        name, source, result = node.name, node.args[0].dtype, node.dtype
        if F32 in (source, result) and name not in ("select", "bitcast"):
            self.unit.uses.add("SINGLE")
        if source is F32 and name in ("div", "sqrt"):
            self.unit.uses.add("SINGLE_DIVISION")
            return f"kb_{name}32({', '.join(operands)})"
        if name == "cast" and source.is_float and result.is_integer:
            return self._truncated(source, result, operands[0])
        if name == "bitcast" and any(dtype.is_float and dtype.bits >= 32 for dtype in (source, result)):
            way = "kb_float_of" if result.is_float else "kb_bits_of"
            return f"({scalar_type(result)}){way}{source.bits}({operands[0]})"
        if name in ("cast", "bitcast") or source.kind == "b" or (result.kind == "b" and "overflows" not in name):
            return super()._on_scalars(node, operands)
        if source.is_float:
            if name in OPERATORS or name == "neg":
                return super()._on_scalars(node, operands)
            return f"{'fabs' if name == 'abs' else name}({', '.join(operands)})"
        return self._on_integers(node, operands) or super()._on_scalars(node, operands)

    def _on_integers(self, node: Op, operands: list[str]) -> str | None:
        name, dtype = node.name, node.args[0].dtype
        own, wide = scalar_type(dtype), "uint64_t" if dtype.bits == 64 else "uint32_t"
        if name in _RING:
            a, b = ["0", *operands][-2:]
            name = "sub" if name == "neg" else name
            return f"kb_{name}({a}, {b})" if own == "int64_t" else f"({own})(({wide}){a} {OPERATORS[name]} ({wide}){b})"
        bits = f"({scalar_type(integer('u', dtype.bits))}){operands[0]}"
        match name:
            case "shl":
                return f"({own})(({wide}){operands[0]} << ({operands[1]} & {dtype.bits - 1}))"
            case "popcount":
                return f"({own})kb_popcount((uint64_t){bits})"
            case "clz":
                return f"({own})(kb_leading_zeros((uint64_t){bits}) - {64 - dtype.bits})"
            case "add_overflows" | "sub_overflows":
                return self._expanded(name, node.args, lambda a, b: expansions.overflows(name, a, b))
            case "mul_overflows":
                slow = self._expanded("large_overflows", node.args, _product_overflows)
                small = " | ".join(f"((uint64_t){x} + 0x80000000u)" for x in operands)
                return f"(({small}) >> 32 != 0 && {slow})"
            case "abs" if dtype.kind == "i":
                return f"({own})kb_magnitude((int64_t){operands[0]})"
            case "floordiv" if dtype.kind == "i":
                return self._expanded(name, node.args, _floor_quotient)
            case "mod" if dtype.kind == "i":
                return self._expanded(name, node.args, lambda a, b: select(op("eq", b, 0), b, a - a // b * b))
        return None

    def _truncated(self, source: DType, target: DType, a: str) -> str:
        """Out of range a cast is undefined. This gives the least integer there, as NumPy does on x86."""
        limit, own = self(Const(2.0 ** (target.bits - 1), source)), scalar_type(target)
        body = f"return fabs(a) < {limit} ? ({own})a : {self(Const(target.limits[0], target))};"
        return f"{self.unit.helper(f'cast_{source}_{target}', target, (source,), body)}({a})"
