"""The rules that hold for any values. Sums and products of `int` need none: `integers.py` keeps those canonical."""

from __future__ import annotations

import math

from kernelbuild.core.ir import Const, Expr
from kernelbuild.core.rewrite.patterns import Rule


def _exact_reciprocal(c: Const, **_: Expr) -> bool:
    fraction, exponent = math.frexp(c.value)
    return abs(fraction) == 0.5 and abs(exponent) < 120


def _moderate(c: Const, d: Const, **_: Expr) -> bool:
    """Whether combining two constants is sure to neither overflow nor underflow."""
    return all(1e-15 < abs(one.value) < 1e15 for one in (c, d))


INTEGER, FLOAT, NUMBER, BITS = "iu", "f", "iuf", "biu"

RULES = (
    # Identities
    Rule("x + 0 => x", INTEGER),
    Rule("x + -0.0 => x", FLOAT),
    Rule("x + 0 => x", FLOAT, "fast"),
    Rule("x - 0 => x", NUMBER),
    Rule("x * 1 => x", NUMBER),
    Rule("x * -1 => -x", "if"),
    Rule("x / 1 => x", FLOAT),
    Rule("x // 1 => x", INTEGER),
    Rule("x << 0 => x", INTEGER),
    Rule("x >> 0 => x", INTEGER),
    Rule("x | 0 => x", BITS),
    Rule("x ^ 0 => x", BITS),
    Rule("x & -1 => x", "i"),
    Rule("p & True => p"),
    Rule("p ^ True => ~p"),
    Rule("p == True => p"),
    Rule("p != False => p"),
    Rule("p == False => ~p"),
    # Zeros
    Rule("x * 0 => 0", INTEGER),
    Rule("x * 0 => 0", FLOAT, "fast"),
    Rule("x % 1 => 0", INTEGER),
    Rule("x & 0 => 0", BITS),
    Rule("p | True => True"),
    Rule("0 // x => 0", INTEGER),
    Rule("0 % x => 0", INTEGER),
    Rule("0 << x => 0", INTEGER),
    Rule("0 >> x => 0", INTEGER),
    Rule("stretch(0, x) => 0", INTEGER),
    Rule("stretch(x, 1) => 0", INTEGER),
    # An operand that meets itself
    Rule("x - x => 0", INTEGER),
    Rule("x - x => 0", FLOAT, "fast"),
    Rule("x % x => 0", INTEGER),
    Rule("x ^ x => 0", BITS),
    Rule("(x ^ y) ^ y => x", BITS),
    Rule("x & x => x", BITS),
    Rule("x | x => x", BITS),
    Rule("p & ~p => False"),
    Rule("p | ~p => True"),
    Rule("p & (p | q) => p"),
    Rule("p | (p & q) => p"),
    Rule("min(x, x) => x", NUMBER),
    Rule("max(x, x) => x", NUMBER),
    Rule("x == x => True", BITS),
    Rule("x != x => False", BITS),
    Rule("x <= x => True", INTEGER),
    Rule("x < x => False", NUMBER),
    Rule("x != x => False", FLOAT, "fast"),
    # Signs and negation
    Rule("-(-x) => x", NUMBER),
    Rule("x + -y => x - y", NUMBER),
    Rule("x - -y => x + y", NUMBER),
    Rule("abs(-x) => abs(x)", FLOAT),
    Rule("abs(abs(x)) => abs(x)", NUMBER),
    Rule("abs(x) * abs(x) => x * x", FLOAT),
    Rule("~(~x) => x", BITS),
    Rule("~(x < y) => y <= x", INTEGER),
    Rule("~(x <= y) => y < x", INTEGER),
    Rule("~(x == y) => x != y"),
    Rule("~(x != y) => x == y"),
    # Constants that meet
    Rule("(x + c) + d => x + (c + d)", INTEGER),
    Rule("(x + c) - d => x + (c - d)", INTEGER),
    Rule("(x - c) + d => x + (d - c)", INTEGER),
    Rule("(x - c) - d => x - (c + d)", INTEGER),
    Rule("(x + c) + d => x + (c + d)", FLOAT, "fast", when=_moderate),
    Rule("(x * c) * d => x * (c * d)", FLOAT, "fast", when=_moderate),
    Rule("(x | c) | d => x | (c | d)", INTEGER),
    Rule("(x ^ c) ^ d => x ^ (c ^ d)", INTEGER),
    Rule("x % c % c => x % c", INTEGER),
    Rule("max(c, x) => max(x, c)", INTEGER),
    Rule("min(c, x) => min(x, c)", INTEGER),
    Rule("(x * c) * d => x * (c * d)", INTEGER),
    Rule("(x & c) & d => x & (c & d)", INTEGER),
    Rule("max(max(x, c), d) => max(x, max(c, d))", INTEGER),
    Rule("min(min(x, c), d) => min(x, min(c, d))", INTEGER),
    Rule("x / c => x * (1 / c)", FLOAT, when=_exact_reciprocal),
    Rule("x / c => x * (1 / c)", FLOAT, "fast"),
    # Like terms
    Rule("(x + y) - y => x", INTEGER),
    Rule("(x - y) + y => x", INTEGER),
    Rule("x * c + x => x * (c + 1)", INTEGER),
    Rule("x * c - x => x * (c - 1)", INTEGER),
    Rule("x * c + x * d => x * (c + d)", INTEGER),
    Rule("x * c - x * d => x * (c - d)", INTEGER),
    Rule("x * c + x * d => x * (c + d)", FLOAT, "fast", when=_moderate),
    # Selection
    Rule("select(True, x, y) => x"),
    Rule("select(False, x, y) => y"),
    Rule("select(p, x, x) => x"),
    Rule("select(~p, x, y) => select(p, y, x)"),
    Rule("select(p, q, False) => p & q"),
    Rule("select(p, True, q) => p | q"),
    Rule("select(p, q, p) => p & q"),
    Rule("select(p, p, q) => p | q"),
    Rule("select(p, False, q) => ~p & q"),
    Rule("select(p, q, True) => ~p | q"),
    Rule("select(p, select(p, x, y), z) => select(p, x, z)"),
    Rule("select(p, x, select(p, y, z)) => select(p, x, z)"),
    Rule("select(x < y, x, y) => min(x, y)", INTEGER),
    Rule("select(x < y, y, x) => max(x, y)", INTEGER),
    Rule("select(x <= y, x, y) => min(x, y)", INTEGER),
    Rule("select(x <= y, y, x) => max(x, y)", INTEGER),
    Rule("select(x < y, y, x) => greater(x, y)", FLOAT),
    Rule("select(y < x, y, x) => lesser(x, y)", FLOAT),
    Rule("select(x <= y, y, x) => later_greater(x, y)", FLOAT),
    Rule("select(y <= x, y, x) => later_lesser(x, y)", FLOAT),
    Rule("rarely(False, x, y) => y"),
    Rule("rounded(rounded(x)) => rounded(x)", FLOAT),
)
