"""The algebraic rules. Sums and products of `int` need none: `integers.py` keeps those in a canonical form."""

from __future__ import annotations

import math

from kernelbuild.core.ir import INT, Const, Expr
from kernelbuild.core.rewrite.patterns import Rule


def _exact_reciprocal(c: Const, **_: Expr) -> bool:
    fraction, exponent = math.frexp(c.value)
    return abs(fraction) == 0.5 and abs(exponent) < 120


def _wraps(x: Expr, **_: Expr) -> bool:
    return x.dtype is not INT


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
    # An operand that meets itself
    Rule("x - x => 0", INTEGER),
    Rule("x - x => 0", FLOAT, "fast"),
    Rule("x ^ x => 0", BITS),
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
    Rule("(x + c) + d => x + (c + d)", INTEGER, when=_wraps),
    Rule("(x * c) * d => x * (c * d)", INTEGER, when=_wraps),
    Rule("(x & c) & d => x & (c & d)", INTEGER),
    Rule("max(max(x, c), d) => max(x, max(c, d))", INTEGER),
    Rule("min(min(x, c), d) => min(x, min(c, d))", INTEGER),
    Rule("x / c => x * (1 / c)", FLOAT, when=_exact_reciprocal),
    Rule("x / c => x * (1 / c)", FLOAT, "fast"),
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
    Rule("rarely(False, x, y) => y"),
    Rule("rounded(rounded(x)) => rounded(x)", FLOAT),
)
