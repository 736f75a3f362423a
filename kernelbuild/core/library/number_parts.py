"""Tests and parts of numbers, element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import unwrapped
from kernelbuild.core.library.registry import implements


def _operand(x: Any) -> Any:
    return x if np.isscalar(x) else np.asarray(x)


@implements("numpy.real")
def real(val: Any) -> Any:
    return _operand(val).real


@implements("numpy.imag")
def imag(val: Any) -> Any:
    return _operand(val).imag


@implements("numpy.angle")
def angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements("numpy.iscomplexobj")
def iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@implements("numpy.isrealobj")
def isrealobj(x: Any) -> Any:
    return not iscomplexobj(x)


@implements("numpy.iscomplex")
def iscomplex(x: Any) -> Any:
    a = np.asarray(x)
    return a.imag != 0 if a.dtype.kind == "c" else unwrapped(np.zeros(a.shape, bool))


@implements("numpy.isreal")
def isreal(x: Any) -> Any:
    a = np.asarray(x)
    return imag(x) == 0 if a.dtype.kind == "c" or a.ndim == 0 else np.ones_like(a, bool, order="A")


@implements("numpy.isposinf")
def isposinf(x: Any, out: Any = None) -> Any:
    return np.logical_and(np.isinf(x), ~np.signbit(x), out)


@implements("numpy.isneginf")
def isneginf(x: Any, out: Any = None) -> Any:
    return np.logical_and(np.isinf(x), np.signbit(x), out)


@implements("numpy.fix")
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out=out)


@implements("numpy.sinc")
def sinc(x: Any) -> Any:
    turn = np.pi * np.asarray(x)
    return unwrapped(np.where(turn == 0, 1, np.sin(turn) / turn))


@implements("numpy.nan_to_num")
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    a = np.array(x, copy=copy)
    if a.dtype.kind in "fc":
        limits = np.finfo(a.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for part in (a.real, a.imag) if a.dtype.kind == "c" else (a,):
            finite = np.where(part == np.inf, high, np.where(part == -np.inf, low, part))
            part[...] = np.where(np.isnan(part), nan, finite)
    return unwrapped(a)


@implements("numpy.isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = _operand(a), _operand(b)
    # Integers would wrap in the subtraction.
    y = y if np.asarray(y).dtype.kind in "fc" else y * 1.0
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements("numpy.allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@implements("numpy.array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.ndim != b.ndim or a.shape != b.shape:
        return False
    return bool(((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b).all())
