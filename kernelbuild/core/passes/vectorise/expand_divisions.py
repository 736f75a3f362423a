"""Spells out divisions of narrow integers, for which vectors have no instruction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import F32, F64, U16, U64, Body, Const, Expr, For, Kernel, Op, Stmt, bitcast, cast, op, select
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.walk import expressions, nodes, rewrite_expressions, rewrite_statements, transformer
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic
from kernelbuild.core.schedule.widths import VectorPlan, vector_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class ExpandDivisions(BodyPass):
    """In a loop that is to be vectorised, divide integers of up to 32 bits by a product, or as floats.

    a[i] // n       =>      mul_high(a[i] + 1, 65535 // n), for bytes
    a[i] // b[i]    =>      floor(cast(f32, a[i]) / cast(f32, b[i]))
    """

    owners = (Kernel,)
    cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not any(map(_is_division, nodes(*expressions(body)))):
            return body
        plans, multiplies = unit.analysis(vector_loops), "wide_products" in unit.context.capabilities.takes

        def visit(loop: Stmt) -> Body:
            if not (isinstance(loop, For) and isinstance(plans.get(loop.var), VectorPlan)):
                return (loop,)
            varying = local_symbols([loop])

            def expand(node: Expr) -> Expr:
                if not (isinstance(node, Op) and _is_division(node)) or varying.isdisjoint(node.free):
                    return node
                a, b = node.args
                is_fixed = b.stable and varying.isdisjoint(b.free)
                divisor = select(op("eq", b, 0), 1, b)
                quotient = _by_product(a, divisor) if is_fixed and multiplies else _as_floats(a, divisor)
                return select(op("eq", b, 0), 0, a - quotient * b if node.name == "mod" else quotient)

            return (replace(loop, body=rewrite_expressions(loop.body, transformer(expand))),)

        return rewrite_statements(body, visit)


def _is_division(node: Expr) -> bool:
    """The C compiler deals with constants."""
    divides = isinstance(node, Op) and node.name in ("floordiv", "mod")
    return divides and node.dtype.lanes == 1 and node.dtype.bits < 64 and not isinstance(node.args[1], Const)


def _as_floats(a: Expr, b: Expr) -> Expr:
    """A quotient that is not whole is too far from a whole number to be rounded to one."""
    floats = Arithmetic(F32 if a.dtype.bits <= 16 else F64, fused=False)
    whole = op("floor", cast(a, floats.dtype) / cast(b, floats.dtype))
    return cast(floats.bits(whole + floats.shifter), a.dtype)


def _by_product(a: Expr, b: Expr) -> Expr:
    if a.dtype.kind == "u":
        return _unsigned_quotient(a, b)
    # The signs of both are turned if the divisor is negative. Flooring a negative number is flooring its complement.
    turned, unsigned = op("shr", b, b.dtype.bits - 1), integer("u", a.dtype.bits)
    negative = select((a ^ turned) < turned, Const(-1, a.dtype), 0)
    sizes = bitcast((a + turned) ^ turned ^ negative, unsigned), bitcast(op("abs", b), unsigned)
    return bitcast(_unsigned_quotient(*sizes), a.dtype) ^ negative


def _unsigned_quotient(a: Expr, b: Expr) -> Expr:
    """Beyond bytes, by Granlund and Montgomery's "Division by invariant integers using multiplication", figure 4.1."""
    dtype = a.dtype
    if dtype.bits == 8:
        return cast(op("mul_high", cast(a, U16) + 1, Const(0xFFFF, U16) // cast(b, U16)), dtype)
    wide = cast(b, U64)
    length = 64 - op("clz", wide - 1)
    factor = op("shl", op("shl", Const(1, U64), length) - wide, dtype.bits) // wide + 1
    high, first = op("mul_high", a, cast(factor, dtype)), op("min", length, 1)
    return op("shr", high + op("shr", a - high, cast(first, dtype)), cast(length - first, dtype))
