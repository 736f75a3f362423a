"""Python's functions of numbers that are more than one operation."""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.intrinsics import raw, refuse
from kernelbuild.core.library.registry import implements


@implements("math.ulp")
def ulp(x: Any, /) -> Any:
    size = math.fabs(x)
    if not math.isfinite(size):
        return size
    above = math.nextafter(size, math.inf)
    return above - size if above < math.inf else size - math.nextafter(size, 0.0)


@implements("builtins.pow")
def python_pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        refuse("pow() with a modulus takes Python ints", "convert them with int()")
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(mod)
    factor, result = _inverse(base % size, size) if exp < 0 else base % size, 1
    exp = abs(exp)
    while exp:
        if exp & 1:
            result = _product_modulo(result, factor, size)
        factor = _product_modulo(factor, factor, size)
        exp >>= 1
    return result % mod


def _inverse(value: Any, modulus: Any) -> Any:
    a, b, x, y = value, modulus, 1, 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % modulus


def _product_modulo(a: Any, b: Any, modulus: Any) -> Any:
    if modulus <= 1 << 31:
        return a * b % modulus
    total = 0
    while b:
        if b & 1:
            total = total - (modulus - a) if total >= modulus - a else total + a
        a = a - (modulus - a) if a >= modulus - a else a + a
        b >>= 1
    return total


@implements("math.gcd")
def gcd(*integers: Any) -> Any:
    a = 0
    for item in integers:
        b = operator.index(item)
        while b:
            a, b = b, a % b
    return abs(a)


@implements("math.lcm")
def lcm(*integers: Any) -> Any:
    a = 1
    for item in integers:
        b = operator.index(item)
        a = abs(a // math.gcd(a, b) * b) if a and b else 0
    return a


@implements("math.isqrt")
def isqrt(n: Any, /) -> Any:
    n = operator.index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root


@implements("math.perm")
def perm(n: Any, k: Any = None, /) -> Any:
    n = operator.index(n)
    k = n if k is None else operator.index(k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must be non-negative integers")
    return math.prod(range(n - k + 1, n + 1)) if k <= n else 0


@implements("math.factorial")
def factorial(n: Any, /) -> Any:
    return perm(n)


@implements("math.comb")
def comb(n: Any, k: Any, /) -> Any:
    n, k = operator.index(n), operator.index(k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must be non-negative integers")
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        common = math.gcd(result, i)
        result = result // common * ((n - i + 1) // (i // common))
    return result


@implements("math.isclose", "cmath.isclose")
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = complex(a), complex(b)
    if x == y or cmath.isinf(x) or cmath.isinf(y):
        return x == y
    return bool(abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


@implements("math.dist")
def dist(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for k in range(len(p)):
        total = math.hypot(total, float(p[k]) - float(q[k]))
    return total


def _split_sum(x: Any, y: Any) -> Any:
    """The rounded sum of two floats, and what the rounding lost. No `math` mode may rearrange this."""
    large, small = (y, x) if abs(x) < abs(y) else (x, y)
    total = raw("rounded", large + small)
    return total, raw("rounded", small - raw("rounded", total - large))


@implements("math.fsum")
def fsum(seq: Any, /) -> Any:
    # The exact sum so far is that of `parts`, whose bits do not overlap, from the least to the greatest.
    parts, count, special, infinite = [np.float64(0)], 0, 0.0, 0.0
    for item in seq:
        x = raw("rounded", np.float64(math.ldexp(item, 0)))
        if not math.isfinite(x):
            special, infinite, count = special + float(x), infinite + (float(x) if x == x else 0.0), 0
            continue
        kept = 0
        for k in range(count):
            x, lost = _split_sum(x, parts[k])
            if lost != 0:
                parts[kept] = lost
                kept += 1
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        if kept == len(parts):
            parts.append(x)
        parts[kept] = x
        count = kept + int(x != 0)
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    return special if special != 0 else float(_rounded_sum(parts, count))


def _rounded_sum(parts: Any, count: Any) -> Any:
    total = lost = np.float64(0)
    while count and lost == 0:
        count -= 1
        total, lost = _split_sum(total, parts[count])
    # What seemed a tie is none if the next part pulls the same way.
    if count and (lost < 0) == (parts[count - 1] < 0):
        beyond = raw("rounded", total + 2 * lost)
        if raw("rounded", beyond - total) == 2 * lost:
            total = beyond
    return total


@implements("cmath.phase")
def phase(z: Any, /) -> Any:
    return math.atan2(complex(z).imag, complex(z).real)


@implements("cmath.polar")
def polar(z: Any, /) -> Any:
    return abs(complex(z)), cmath.phase(z)


@implements("cmath.rect")
def rect(r: Any, phi: Any, /) -> Any:
    size, angle = float(r), float(phi)
    if math.isinf(angle) and abs(size) > 0:
        raise ValueError("math domain error")
    if not math.isfinite(angle) and (size == 0 or math.isinf(size)):
        return complex(abs(size), 0.0 if size == 0 else math.nan)
    across = size * np.sin(angle) if angle != 0 else math.copysign(1.0, size) * angle
    return complex(size * np.cos(angle), across)


@implements("number.conjugate")
def conjugate(z: Any, /) -> Any:
    return complex(z.real, -z.imag) if isinstance(z, complex) else +z


@implements("number.is_integer", "ndarray.is_integer")
def is_integer(x: Any, /) -> Any:
    return bool(np.isfinite(x) and np.floor(x) == x)


@implements("number.bit_length")
def bit_length(n: Any, /) -> Any:
    return 64 - int(raw("clz", np.abs(np.int64(operator.index(n)))))


@implements("number.bit_count", "ndarray.bit_count")
def bit_count(n: Any, /) -> Any:
    return int(np.bitwise_count(n))
