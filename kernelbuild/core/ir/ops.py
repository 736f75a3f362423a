"""Every operation of the IR, with its type. `evaluate.py` gives the values.

All are total: none traps, so any may be computed ahead of the branch that needs it.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class OpType:
    """`operands` has a letter for each, and `result` is one letter.

    T is one type whose kind is among `kinds`; B is bool; I is int; W is i32; M is a buffer; a lower-case t is the
    scalar form of T; D is T with twice the lanes; ? is a type that the node states. B, I and W have as many lanes as T.
    """

    operands: str
    result: str
    kinds: str = "biuf"


def _each(names: str, operands: str, result: str, kinds: str = "biuf") -> dict[str, OpType]:
    return dict.fromkeys(names.split(), OpType(operands, result, kinds))


MATH = {
    **_each("exp exp2 expm1 log log2 log10 log1p cbrt erf erfc tgamma lgamma", "T", "T", "f"),
    **_each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", "T", "T", "f"),
    **_each("pow atan2 hypot fmod remainder nextafter", "TT", "T", "f"),
    **_each("ldexp", "TW", "T", "f"),
}
"""C's functions of these names. Those that the math library lacks reach the renderer, which calls C's, lane by lane."""

ABBREVIATIONS = {
    # wrap(i, n) is `i + n if i < 0 else i`: a Python index or slice bound.
    # stretch(i, n) is `0 if n == 1 else i`: an index into an axis that may turn out to broadcast.
    # broadcast(m, n) is the greater of the extents that are not 1, or 1.
    **_each("wrap stretch broadcast", "II", "I"),
    # Whether two buffers may share memory; or, of one buffer with itself, whether two of its elements may.
    **_each("overlaps", "MM", "B"),
    # tangled(k, a, b, ...) is whether any of the first k buffers may share memory with another of them all.
    **_each("tangled", "IM", "B"),
    # The operand, kept from being contracted into the operation that uses it.
    **_each("rounded", "T", "T", "f"),
    # accumulate(total, x) is a step of a sum that may be reordered, but must be as accurate as pairwise summation.
    **_each("accumulate", "TT", "T", "f"),
    # Python's max and min: the first operand, unless the second compares as greater, or as less.
    **_each("greater lesser", "TT", "T", "f"),
    # The same, but the second if they are equal, which tells where they are zeros.
    **_each("later_greater later_lesser", "TT", "T", "f"),
    # select(c, slow, fast), where `slow` is computed only if some lane needs it.
    **_each("rarely", "BTT", "T"),
}
"""Operations that passes want to see whole. They are spelt out before a renderer runs."""

FIGURES = ("level2_bytes", "last_level_bytes", "cores")

ON_HOST = _each("machine", "II", "I")
"""`machine(k, assumed)` is the k-th of `FIGURES` on the processor that runs the code. No kernel can ask."""

VECTOR = {
    **_each("splat", "t", "?"),
    # ramp(base, step) holds base + k * step in lane k.
    **_each("ramp", "tt", "?", "iu"),
    # lane(v, k), for a constant k.
    "lane": OpType("TI", "t"),
    # shuffle(a, b, k0, k1, ...) picks constant lanes of a followed by b; the result has the lanes of a.
    "shuffle": OpType("TT", "T"),
    # The lanes of one mask followed by those of another, for a target that takes `joined_masks`.
    "join": OpType("TT", "D", "b"),
    # Whether any lane is true, as a scalar.
    "any": OpType("T", "t", "b"),
}

OPS = {
    **_each("add sub mul", "TT", "T", "iuf"),
    **_each("neg abs", "T", "T", "iuf"),
    # min and max give NaN if either operand is NaN; fmin and fmax only if both are.
    **_each("min max", "TT", "T", "iuf"),
    **_each("div copysign fmin fmax", "TT", "T", "f"),
    **_each("sqrt floor ceil trunc rint", "T", "T", "f"),
    **_each("fma", "TTT", "T", "f"),
    # These round towards minus infinity, and give 0 for a divisor of 0.
    **_each("floordiv mod", "TT", "T", "iu"),
    # The count is taken modulo the width. shr keeps the sign of a signed type.
    **_each("shl shr", "TT", "T", "iu"),
    # The upper half of the product of two u16, u32 or scalar u64, for a target that takes `wide_products`.
    **_each("mul_high", "TT", "T", "u"),
    **_each("popcount clz", "T", "T", "iu"),
    **_each("and or xor", "TT", "T", "biu"),
    **_each("not", "T", "T", "biu"),
    **_each("lt le", "TT", "B", "iuf"),
    **_each("eq ne", "TT", "B"),
    **_each("add_overflows sub_overflows mul_overflows", "II", "B"),
    # Both alternatives are computed, so a load in either must be in range.
    **_each("select", "BTT", "T"),
    # Integers wrap. A float that its integer type cannot hold gives an unspecified value, as it does in NumPy.
    **_each("cast bitcast", "T", "?"),
    # Where a buffer starts, in bytes.
    **_each("address", "M", "I"),
    **MATH,
    **ABBREVIATIONS,
    **ON_HOST,
    **VECTOR,
}

COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne", "broadcast", "add_overflows", "mul_overflows"})

EXTREMES = {"greater": "max", "later_greater": "max", "lesser": "min", "later_lesser": "min"}
"""The choices between two floats that Python's comparisons make, each with the operation that it resembles."""

REDUCTIONS = frozenset({"add", "mul", "min", "max", "fmin", "fmax", "and", "or", "xor"})
