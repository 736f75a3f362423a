"""Scalar operations as C, with none of C's undefined cases."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbuild.codegen.c.unit import Unit, scalar_type
from kernelbuild.core.ir import F32, DType
from kernelbuild.core.ir.dtypes import integer

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def scalar_operation(unit: Unit, name: str, dtype: DType, result: DType, operands: Sequence[str]) -> str:
    """`dtype` is the type of the first operand. Like all printed expressions, the text binds as tightly as a cast."""
    a, b = operands[0], operands[-1]
    own = scalar_type(dtype)
    # C widens small integers to int before it computes.
    narrow = f"({own})" if dtype.bits < 32 else ""

    def helper(*body: str) -> str:
        return f"{unit.helper(f'{name}_{dtype}', result, [dtype] * len(operands), *body)}({', '.join(operands)})"

    if name in OPERATORS:
        return f"{narrow}({a} {OPERATORS[name]} {b})"
    if name in COMPARISONS:
        return f"({a} {COMPARISONS[name]} {b})"
    if name == "neg":
        return f"{narrow}(-{a})"
    if name == "not":
        return f"(!{a})" if dtype.kind == "b" else f"{narrow}(~{a})"
    if dtype.is_float:
        return _library(unit, name, dtype, operands)
    unsigned = scalar_type(integer("u", dtype.bits))
    match name:
        case "abs":
            return a if dtype.kind == "u" else helper("return a < 0 ? -a : a;")
        case "shl":
            return f"({own})(({unsigned}){a} << ({b} & {dtype.bits - 1}))"
        case "shr":
            return f"{narrow}({a} >> ({b} & {dtype.bits - 1}))"
        case "mul_high":
            wide = "unsigned __int128" if dtype.bits == 64 else "uint64_t"
            return f"({own})(({wide}){a} * {b} >> {dtype.bits})"
        case "popcount":
            return f"({own})__builtin_popcountll(({unsigned}){a})"
        case "clz":
            return helper(f"return a ? __builtin_clzll(({unsigned})a) - {64 - dtype.bits} : {dtype.bits};")
        case "floordiv" | "mod" if dtype.kind == "u":
            return helper(f"return b ? a {'%' if name == 'mod' else '/'} b : 0;")
        case "floordiv":
            return helper(
                "if (KB_UNLIKELY(b == 0 || b == -1)) return a * b;", "return a / b - ((a % b != 0) & ((a ^ b) < 0));"
            )
        case "mod":
            return helper(
                "if (KB_UNLIKELY(b == 0 || b == -1)) return 0;",
                f"{own} r = a % b;",
                "return r + (b & -((r != 0) & ((r ^ b) < 0)));",
            )
    assert name.endswith("_overflows"), name
    return helper(f"return __builtin_{name[:-1]}(a, b, &a);")


def _library(unit: Unit, name: str, dtype: DType, operands: Sequence[str]) -> str:
    suffix = "f" if dtype is F32 else ""
    if name == "lgamma":
        # Plain lgamma writes a global, which threads would fight over.
        own, function = scalar_type(dtype), f"lgamma{suffix}_r"
        unit.define(function, f"{own} {function}({own}, int *);")
        return f"{function}({operands[0]}, &(int){{0}})"
    return f"__builtin_{'fabs' if name == 'abs' else name}{suffix}({', '.join(operands)})"


def scalar_cast(unit: Unit, source: DType, target: DType, a: str) -> str:
    if not (source.is_float and target.is_integer):
        return f"({scalar_type(target)}){a}"
    # Out of range, C's cast is undefined. These give what the processor's instruction gives, as NumPy does.
    low, high = f"INT{target.bits}_MIN", f"INT{target.bits}_MAX"
    limit = f"0x1p{target.bits - 1}f"
    function = unit.helper(
        f"cast_{source}_{target}",
        target,
        (source,),
        "#ifdef __x86_64__",
        f"{scalar_type(target)} r;",
        "#ifdef __AVX__",
        *(
            line
            for prefix, ending in (("v", "#else"), ("", "#endif"))
            for line in (
                f'__asm__("{prefix}cvtts{"s" if source is F32 else "d"}2si %1, %0" : "=r"(r) : "x"(a));',
                ending,
            )
        ),
        "return r;",
        "#else",
        f"return a != a ? 0 : a >= {limit} ? {high} : a <= -{limit} ? {low} : ({scalar_type(target)})a;",
        "#endif",
    )
    return f"{function}({a})"


def scalar_bitcast(unit: Unit, source: DType, target: DType, a: str) -> str:
    if max(source.bits * source.is_float, target.bits * target.is_float) < 32:
        return f"({scalar_type(target)}){a}"
    body = f"{scalar_type(target)} r;", "__builtin_memcpy(&r, &a, sizeof r);", "return r;"
    return f"{unit.helper(f'bitcast_{source}_{target}', target, (source,), *body)}({a})"
