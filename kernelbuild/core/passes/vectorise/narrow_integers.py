"""Computes small integers in narrow types, of which a vector holds more."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import I16, I32, Body, Const, DType, Expr, For, Kernel, Op, Stmt, Symbol, cast, op
from kernelbuild.core.ir.walk import rewrite_expressions, rewrite_statements, transformer
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.transform import BodyPass, Unit

_MODULAR = ("add", "sub", "mul", "neg", "and", "or", "xor", "not")
"""The low bits of the result depend on the low bits of the operands alone."""
_EXACT = ("min", "max", "abs", "floordiv", "mod", "shr")
"""These need the whole of each operand."""


@dataclass(frozen=True)
class NarrowIntegers(BodyPass):
    """Use 16 or 32 bits for arithmetic whose result is truncated anyway, or is known to be small.

    cast(u8, (cast(int, x) + cast(int, y)) // 2)    =>    cast(u8, (cast(i16, x) + cast(i16, y)) // i16(2))
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or effects(*stmt.body).loops:
                return (stmt,)
            narrower = _Narrower({stmt.var, *local_symbols(stmt.body)})
            return (replace(stmt, body=rewrite_expressions(stmt.body, transformer(narrower.consumer))),)

        return rewrite_statements(body, visit) if unit.instruction_set.vector_bits else body


def _fits(value: Expr, dtype: DType) -> bool:
    """With room to spare at both ends, so that neither a negation nor a bound just past the range wraps."""
    low, high = interval(value)
    return dtype.limits[0] < low and high < dtype.limits[1]


class _Narrower:
    def __init__(self, varying: set[Symbol]) -> None:
        self.varying = varying
        self.done: dict[tuple[Expr, DType], Expr | None] = {}

    def uniform(self, value: Expr) -> bool:
        return value.stable and self.varying.isdisjoint(value.free)

    def consumer(self, node: Expr) -> Expr:
        """A cast or a comparison, on narrower operands if it can have them."""
        if not isinstance(node, Op) or not node.args[0].dtype.is_integer or self.uniform(node):
            return node
        for dtype in (dtype for dtype in (I16, I32) if dtype.bits < node.args[0].dtype.bits):
            if node.name == "cast":
                cut = node.dtype.is_integer and node.dtype.bits <= dtype.bits
                if (cut or (node.dtype.is_float and dtype is I32 and _fits(node.args[0], dtype))) and (
                    low := self.low_bits(node.args[0], dtype)
                ) is not None:
                    return cast(low, node.dtype)
            elif node.name in ("lt", "le", "eq", "ne") and any(_fits(arg, dtype) for arg in node.args):
                a, b = (self.compared(arg, dtype) for arg in node.args)
                if a is not None and b is not None:
                    return op(node.name, a, b)
        return node

    def compared(self, value: Expr, dtype: DType) -> Expr | None:
        if _fits(value, dtype):
            return self.low_bits(value, dtype)
        if not self.uniform(value):
            return None
        low, high = dtype.limits
        return cast(op("min", op("max", value, low) if value.dtype.kind == "i" else value, high), dtype)

    def low_bits(self, value: Expr, dtype: DType) -> Expr | None:
        """The value wrapped to a type, computed with nothing wider that varies."""
        if (value, dtype) not in self.done:
            self.done[value, dtype] = self.compute(value, dtype)
        return self.done[value, dtype]

    def compute(self, value: Expr, dtype: DType) -> Expr | None:
        if isinstance(value, Const):
            return Const(value.value, dtype)
        if self.uniform(value) or value.dtype.bits <= dtype.bits:
            return cast(value, dtype)
        if not isinstance(value, Op):
            return None
        if value.name == "cast":
            return None if value.args[0].dtype.is_float else self.low_bits(value.args[0], dtype)
        kept = value.args[:1] if value.name == "select" else ()
        operands = value.args[len(kept) :]
        if value.name in ("shl", "shr") and not 0 <= interval(operands[1])[0] <= interval(operands[1])[1] < dtype.bits:
            return None
        exact = value.name in _EXACT and all(_fits(operand, dtype) for operand in operands)
        if not (exact or value.name in (*_MODULAR, "select", "shl")):
            return None
        narrowed = [low for operand in operands if (low := self.low_bits(operand, dtype)) is not None]
        return op(value.name, *kept, *narrowed) if len(narrowed) == len(operands) else None
