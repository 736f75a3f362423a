"""Arrays that a kernel finds in globals, and which of their elements become constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.analysis.routines import bodies_of
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.source.reads import GlobalTable, TableUse
from kernelbuild.core.frontend.values import Array
from kernelbuild.core.ir import walk


@dataclass
class Globals:
    sources: dict[ir.Buffer, GlobalTable] = field(default_factory=dict)
    arrays: dict[GlobalTable, Array] = field(default_factory=dict)
    folded: set[ir.Buffer] = field(default_factory=set)
    """Those of which an element has become a constant."""


@dataclass(frozen=True)
class Folding:
    allowed: bool = True
    """Whether elements of small global tables may become constants."""


def adopt(ctx: Context, array: np.ndarray[Any, Any]) -> Array:
    """A global's array has a buffer to itself, whatever it holds now, and that is laid out as the array is."""
    if type(array) not in (np.ndarray, np.memmap):
        raise BuildError(f"a kernel cannot read a {type(array).__name__}", help="use a plain array")
    table = next((reads.tables[id(array)] for reads in ctx.reads if id(array) in reads.tables), None)
    if table is None:
        return arrays.constant_array(ctx, array)
    found = ctx[Globals]
    if table not in found.arrays:
        dtype, data = values.native(table.data.dtype), table.data
        real = data[..., None].view(data.real.dtype) if dtype.kind == "c" else data
        buffer, shape = ctx.names.buffer("table", ir.from_numpy(dtype)), tuple(map(ir.Const, real.shape))
        ctx.tables[buffer], found.sources[buffer] = real, table
        stored = replace(arrays.whole(ctx, buffer, dtype, shape, arrays.c_strides(shape)), writable=ir.FALSE)
        found.arrays[table] = arrays.transposed(stored, np.argsort(table.order).tolist())
    return found.arrays[table]


def element(ctx: Context, buffer: ir.Buffer, place: Sequence[ir.Expr]) -> ir.Const | None:
    """An element of a table, if it is to be a constant."""
    table, index = ctx.tables.get(buffer), tuple(item.value for item in place if isinstance(item, ir.Const))
    if table is None or len(index) < len(place) or not all(map(lambda i, n: 0 <= i < n, index, table.shape)):
        return None
    if source := ctx[Globals].sources.get(buffer):
        if not (ctx.decisions[Folding].allowed and source.is_small):
            return None
        ctx[Globals].folded.add(buffer)
    return ir.Const(table[index].item(), buffer.dtype)


def attach(ctx: Context, function: ir.Function, uses: list[TableUse]) -> ir.Function:
    """Give a function the tables that it reads."""
    found, used = ctx[Globals], walk.free_symbols(stmt for body in bodies_of(function) for stmt in body)
    for buffer, table in found.sources.items():
        uses.append(TableUse(table, buffer.name if buffer in used else None, buffer in found.folded))
    tables = (ir.Table(buffer, data.shape, data.tobytes()) for buffer, data in ctx.tables.items() if buffer in used)
    return replace(function, tables=tuple(tables))
