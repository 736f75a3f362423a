"""Rounding to decimal places, as NumPy does it and as Python does."""

from __future__ import annotations

import itertools
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, strong
from kernelbuild.core.library.intrinsics import give_up, is_constant, ordered_like, raw, refuse
from kernelbuild.core.library.registry import implements

_EXACT = 22
"""The greatest power of ten that a float holds exactly."""
_MOST, _FEWEST = 323, -308
"""With more places than these no float changes, and with fewer all round to 0."""


def _in_three(value: Fraction) -> tuple[float, float, float]:
    high = float(value)
    middle = float(value - Fraction(high))
    return high, middle, float(value - Fraction(high) - Fraction(middle))


_TENS = np.array(list(itertools.accumulate([10.0] * (1 - _FEWEST), operator.mul, initial=1.0)))
"""Made by repeated products, as NumPy's are. The last is infinite."""
_FIVES = np.array([_in_three(Fraction(5) ** n) for n in range(-_MOST, _MOST + 1)])
"""Each power of five as a sum of three floats. Unlike those of ten, none is near the ends of the range."""


def _ten_to(count: Any) -> Any:
    if is_constant(count) and count <= _EXACT:
        return 10.0**count
    return float(element_at(_TENS, min(count, len(_TENS) - 1)))


@implements("numpy.round", "numpy.around", "ndarray.round")
def round_(a: Any, decimals: Any = 0) -> Any:
    a, places = strong(a), operator.index(decimals)
    if a.dtype.kind == "c":
        result = np.empty_like(a)
        result.real, result.imag = np.round(a.real, places), np.round(a.imag, places)
        return result[()]
    if places == 0 or (a.dtype.kind in "iu" and places > 0):
        return +a if a.dtype.kind in "iu" else np.rint(a)
    if a.dtype.kind == "b":
        raise TypeError("booleans can be rounded only to 0 decimals")
    scale = _ten_to(abs(places))
    result = np.rint(a * scale) / scale if places > 0 else (np.rint(a / scale) * scale).astype(a.dtype, copy=False)
    return ordered_like(result, a, "A")


def _round_int(number: Any, places: Any) -> Any:
    if places >= 0:
        return number
    if places < -18:
        if places == -19 and not -5 * 10**18 <= number <= 5 * 10**18:
            give_up(OverflowError, "Python int does not fit in 64 bits")
        return 0
    unit = 10**-places
    quotient, rest = divmod(number, unit)
    return (quotient + (2 * rest > unit or (2 * rest == unit and quotient % 2 == 1))) * unit


def _round_near(number: Any, places: Any) -> Any:
    """Python rounds the exact value, so what the scaling lost must break a tie."""
    scale = _ten_to(abs(places))
    scaled = raw("rounded", number * scale if places >= 0 else number / scale)
    lost = raw("fma", number, scale, -scaled) if places >= 0 else raw("fma", -scaled, scale, number)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and lost != 0:
        whole = np.copysign(scaled + np.copysign(0.5, lost), number)
    return float(whole / scale if places >= 0 else whole * scale) if abs(scaled) < 2.0**53 else number


def _times_five_to(x: Any, count: Any) -> Any:
    """Four falling terms whose sum is right to 150 bits."""
    high, middle, low = _FIVES[count + _MOST]
    first, second = raw("rounded", x * high), raw("rounded", x * middle)
    return first, raw("fma", x, high, -first), second, raw("fma", x, middle, -second) + x * low


def _nearest_whole(terms: Any, shift: Any) -> Any:
    """Of their sum, times `2**shift`. Close to a tie the terms cancel exactly, so the sign of what is left is right."""
    first, a, b, c = [np.ldexp(term, shift) for term in terms]
    whole = np.rint(first)
    above, below = first - whole - 0.5 + a + b + c, first - whole + 0.5 + a + b + c
    odd = np.rint(whole / 2) * 2 != whole
    return whole + ((above > 0) | ((above == 0) & odd)) - ((below < 0) | ((below == 0) & odd))


def _round_far(number: Any, places: Any) -> Any:
    """For a power of ten that no float holds."""
    if places > _MOST or not np.isfinite(number):
        return number
    if places < _FEWEST:
        return 0.0 * number
    fraction, exponent = np.frexp(abs(number))
    scaled = _times_five_to(fraction, places)
    if np.ldexp(scaled[0], exponent + places) >= 2.0**53:
        return number
    back = _times_five_to(_nearest_whole(scaled, exponent + places), -places)
    # The place of the result's last bit, which is fixed among the subnormals.
    last = max(int(np.frexp(back[0] + (back[1] + back[2]))[1]) - places - 53, -1074)
    result = np.ldexp(_nearest_whole(back, -places - last), last)
    if result == np.inf:
        raise OverflowError("rounded value too large to represent")
    return float(np.copysign(result, number))


@implements("builtins.round")
def python_round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, (np.ndarray, complex, np.complexfloating, np.bool_)):
        refuse("round() takes a real number", "use np.round")
    if ndigits is None:
        return int(number) if isinstance(number, (int, np.integer)) else int(np.rint(number))
    if isinstance(number, np.generic):
        return np.round(number, ndigits)
    places = operator.index(ndigits)
    if isinstance(number, int):
        return _round_int(int(number), places)
    return _round_near(number, places) if -_EXACT <= places <= _EXACT else _round_far(number, places)
