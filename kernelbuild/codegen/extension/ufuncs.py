"""Kernels with a layout, as NumPy's ufuncs. `runtime/ufuncs.c` makes them from the table that is written here."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbuild.codegen.c.unit import FLAGS, string_literal
from kernelbuild.codegen.devices import runtime_text
from kernelbuild.codegen.extension.entries import Entry, Fixed
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import ArrayInput, Function
from kernelbuild.core.layout import Layout
from kernelbuild.core.signature import ArrayType, Axis
from kernelbuild.hooks import Source

_HEADER = """\
#define Py_LIMITED_API 0x030B0000
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>
"""
_NARROWEST_FIRST = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905


def operand_dtypes(function: Function, layout: Layout) -> list[np.dtype[Any]]:
    """The dtype of each input and output of a translated inner loop."""
    arrays = [item for item in function.inputs if isinstance(item, ArrayInput)]
    return [
        np.result_type(item.buffer.dtype.numpy, np.complex64)
        if len(item.shape) == len(core) + 2
        else item.buffer.dtype.numpy
        for item, core in zip(arrays, layout.operands, strict=True)
    ]


def as_ufunc(entry: Entry, layout: Layout | None) -> Entry:
    """The entry of a kernel's inner loop, if it has a layout."""
    if layout is None:
        return entry
    overloads: dict[object, Any] = {}
    for overload in entry.overloads:
        pairs = zip(operand_dtypes(overload.program.host, layout), layout.operands, strict=True)
        signature = tuple(ArrayType(dtype, (Axis(),) * (len(core) + 1)) for dtype, core in pairs)
        if signature in overloads:
            raise BuildError(
                f"two signatures of {entry.name} have the same dtypes", help="a ufunc tells them apart by nothing else"
            )
        overloads[signature] = replace(overload, signature=signature)
    names = [f"x{at}" for at in range(len(layout.operands))]
    parameters = inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names])
    return replace(
        entry, parameters=parameters, overloads=tuple(overloads.values()), layout=layout, fixed=_fixed(entry, layout)
    )


def _fixed(entry: Entry, layout: Layout) -> Fixed:
    """A parameter called `out`, or `axis` where there is a core axis, is taken to mean what NumPy's does."""
    typed = min(len(overload.signature) for overload in entry.overloads)
    alike = ("out", "axis") if any(layout.operands) else ("out",)
    further = [*entry.parameters.parameters.values()][typed:]
    first = next((one.name for one in further if one.kind is not one.KEYWORD_ONLY), None)
    shadowed = first if typed == len(layout.inputs) and first != "out" else None
    return Fixed(shadowed, tuple(one.name for one in further if one.name not in alike))


def ufunc_name(name: str) -> str:
    """pandas, CuPy and others run a function of their own in place of any ufunc that has its name."""
    return f"kernel:{name}"


def preference(dtypes: Sequence[np.dtype[Any]], layout: Layout) -> tuple[object, ...]:
    """The order of a ufunc's loops. NumPy takes the first to which it can cast, so narrower inputs come first.

    Among loops with the same inputs, the first has outputs of their common dtype, or else the widest.
    """
    count = len(layout.inputs)
    ranks, common = [_NARROWEST_FIRST.index(dtype) for dtype in dtypes], np.result_type(*dtypes[:count])
    return ranks[:count], [dtype != common for dtype in dtypes[count:]], [-rank for rank in ranks[count:]]


def ufunc_sources(entries: Sequence[Entry]) -> list[Source]:
    rows = [_row(entry, entry.layout) for entry in entries if entry.layout]
    if not rows:
        return []
    text = (
        _HEADER
        + runtime_text("ufuncs.c")
        + f"\nstatic const kb_ufunc ufuncs[] = {{\n{''.join(rows)}}};\n\n"
        + f"int kb_add_ufuncs(void *module) {{ return add_ufuncs(module, ufuncs, {len(rows)}); }}\n"
    )
    return [Source("ufuncs", text, flags=("-O1", *FLAGS))]


def _row(entry: Entry, layout: Layout) -> str:
    distinct = [*dict.fromkeys(name for core in layout.operands for name in core)]
    axes = [number for core in layout.operands for number in (len(core), *map(distinct.index, core))]
    loops = [operand_dtypes(overload.program.host, layout) for overload in entry.overloads]
    dtypes = [dtype for loop in sorted(loops, key=lambda loop: preference(loop, layout)) for dtype in loop]
    fields = (
        *map(string_literal, (entry.name, ufunc_name(entry.name), entry.docstring or "")),
        string_literal(str(layout)) if distinct else 0,
        *map(len, (layout.inputs, layout.outputs, entry.overloads)),
        f"(const char[]){{{', '.join(f'NPY_{dtype.name.upper()}' for dtype in dtypes)}}}",
        f"(const int[]){{{', '.join(map(str, axes))}}}",
        string_literal(entry.fixed.shadowed) if entry.fixed.shadowed else 0,
        f"(const char *const[]){{{''.join(f'{string_literal(name)}, ' for name in entry.fixed.keywords)}0}}",
    )
    return f"    {{{', '.join(map(str, fields))}}},\n"
