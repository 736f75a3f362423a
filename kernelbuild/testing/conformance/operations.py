"""Kernels that apply every operation of the IR to every dtype, on the values where implementations differ."""

from __future__ import annotations

import linecache
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import Op, walk
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing.conformance.cases import Calls, Case

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex128"),
)

_ANY = "a == b; a != b; np.where(a == b, a, b[::-1]); a[::2].copy(); a.astype(np.bool_)"
_ORDERED = "a < b; a <= b; np.minimum(a, b); np.maximum(a, b)"
_NUMBERS = "a + b; a - b; a * b; -a; np.abs(a)"
_BITS = "a & b; a | b; a ^ b; ~a"
_INTEGERS = "a // b; a % b; a // 7; a % 7; a // 4; a << b; a >> b; np.bitwise_count(a)"
_FLOATS = (
    "a / b; np.sqrt(a); np.floor(a); np.ceil(a); np.trunc(a); np.rint(a); np.copysign(a, b); np.fmin(a, b); "
    "np.fmax(a, b); np.signbit(a); a * 2 + b"
)
_UNARY = (
    "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
)
_BINARY = "power arctan2 hypot fmod nextafter"
_SPECIAL = "erf erfc gamma lgamma"


def expressions(name: str) -> list[str]:
    """What is computed of two arrays, `a` and `b`, of this dtype."""
    dtype = np.dtype(name)
    if dtype.kind == "c":
        return ["a + b", "a == b", "np.conj(a)", "a.real - b.imag"]
    groups = {"b": [_BITS], "f": [_NUMBERS, _FLOATS]}.get(dtype.kind, [_NUMBERS, _BITS, _INTEGERS])
    found = "; ".join([_ANY, _ORDERED, *groups]).split("; ")
    for target in map(np.dtype, DTYPES[1:-1]):
        source = "a"
        if dtype.kind == "f" and target.kind != "f":
            # A float that the integer cannot hold gives anything.
            low, high = max(np.iinfo(target).min, -(2**62)), min(np.iinfo(target).max + 1, 2**64)
            source = f"np.where((a >= {float(low)}) & (a < {float(high)}) & np.isfinite(a), a, 0)"
        if target != dtype:
            found.append(f"{source}.astype(np.{target})")
    return found


def library_expressions(name: str) -> list[str]:
    """C's mathematical functions of two arrays of floats."""
    each = "np.array([{} for i in range(len(a))]).astype(a.dtype)".format
    moderate = "(float(a[i]) if 0 < a[i] < 30 else 0.7)"
    return [
        *(f"np.{function}(a)" for function in _UNARY.split()),
        *(f"np.{function}(a, b)" for function in _BINARY.split()),
        "np.ldexp(a, np.arange(len(a)).astype(np.int32) % 9 - 4)",
        *(each(f"math.{function}({moderate})") for function in _SPECIAL.split() if name == "float64"),
        *([each(f"math.remainder({moderate}, 0.75)")] if name == "float64" else []),
    ]


def python_expressions(name: str) -> list[str]:
    """The operations of Python's own integers, which are checked for overflow."""
    each = "np.array([{} for i in range(len(a))])".format
    x, y = "(int(a[i]) >> 33)", "(int(b[i]) >> 33)"
    return [each(f"{x} * {y} + {x} - {y}"), each(f"{x}.bit_length()"), each("int(a[i]) // 2 + int(b[i]) // 2")]


GROUPS: Mapping[str, tuple[str, Callable[[str], list[str]]]] = {
    **{name: (name, expressions) for name in DTYPES},
    **{f"math_{name}": (name, library_expressions) for name in ("float32", "float64")},
    "python_int": ("int64", python_expressions),
}


def samples(name: str) -> Any:
    dtype = np.dtype(name)
    with np.errstate(all="ignore"):
        if dtype.kind in "fc":
            values = [1e19, 0, -0.0, 0.5, -0.5, 1.5, 2.5, -7.3, 100.1, 3e-6, 65519, 2**23 + 1, -1e18, 1, -1]
            floats = np.array([*values, math.inf, math.nan]).astype(dtype)
            return floats + 1j * floats.real[::-1] if dtype.kind == "c" else floats
    if dtype.kind == "b":
        return np.arange(17) % 3 == 0
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    integers = [31, 0, 1, -1, 2, -2, 3, 7, -7, 100, -100, low, high, low + 1, high - 1, high // 3, 64]
    return np.array([value % 2**64 for value in integers], np.uint64).astype(dtype)


def _pairs(name: str) -> Calls:
    """Every pair of samples: whole vectors and a tail when contiguous, and scalar code when strided."""
    values = samples(name)
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    return [(a, b), (np.repeat(a, 2)[::2], np.repeat(b, 2)[::2])]


def case(name: str, dtype: str, computed: list[str]) -> Case:
    """A kernel that returns the values of these expressions."""
    lines = [f"def {name}(a, b):\n", "    return (\n", *(f"        {text},\n" for text in computed), "    )\n"]
    file, namespace = f"<conformance {name}>", {"np": np, "math": math, "__name__": __name__}
    linecache.cache[file] = (0, None, lines, file)
    exec(compile("".join(lines), file, "exec"), namespace)
    function: Any = namespace[name]
    return Case(function, partial(_pairs, dtype))


def needing(operation: str) -> Case | None:
    """A kernel whose source asks for an operation of the IR. Those that only passes bring in have none."""
    for dtype, of in list(GROUPS.values())[::-1]:
        for text in of(dtype):
            probe = case(f"with_{operation}", dtype, [text])
            [signature] = parse_signatures(probe.signatures()[0], None)
            body = translate(from_callable(probe.function), signature, Options()).body
            if any(isinstance(node, Op) and node.name == operation for node in walk.nodes(*walk.expressions(body))):
                return probe
    return None
