"""Kernels with a layout, as NumPy's ufuncs. `runtime/ufuncs.c` makes them from the table that is written here."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbuild.codegen.c.unit import FLAGS, string_literal
from kernelbuild.codegen.devices import runtime_text
from kernelbuild.codegen.extension.entries import Entry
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
    return replace(entry, parameters=parameters, overloads=tuple(overloads.values()), layout=layout)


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
    dtypes = [dtype for overload in entry.overloads for dtype in operand_dtypes(overload.program.host, layout)]
    fields = (
        *map(string_literal, (entry.name, entry.docstring or "")),
        string_literal(str(layout)) if distinct else 0,
        *map(len, (layout.inputs, layout.outputs, entry.overloads)),
        f"(const char[]){{{', '.join(f'NPY_{dtype.name.upper()}' for dtype in dtypes)}}}",
        f"(const int[]){{{', '.join(map(str, axes))}}}",
    )
    return f"    {{{', '.join(map(str, fields))}}},\n"
