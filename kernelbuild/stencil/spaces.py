"""Which cells a kernel visits: all but the ghost layers, a slice, or those in a list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from kernelbuild.core.errors import BuildError
from kernelbuild.stencil.config import CreateKernelConfig, setting
from kernelbuild.stencil.fields import Access, Field


@dataclass(frozen=True)
class Space:
    slices: tuple[slice, ...] = ()
    """For a dense kernel: for each spatial axis, with Python's meaning. Bounds may be expressions."""
    cells: Field | None = None
    """For a sparse kernel: a list whose first components are coordinates."""
    safe: bool = False
    """Whether every constant offset is sure to stay inside the fields."""
    least: tuple[int, ...] = ()
    """For each axis, the extent that it needs if `iteration_slice` picks one position on it, or else 0."""


def iteration_space(config: CreateKernelConfig, accesses: Sequence[Access]) -> Space:
    cells: Field | None = setting(config, "index_field")
    spatial = [access for access in accesses if access.field != cells]
    if not spatial:
        raise BuildError("the assignments use no field, so there are no cells to visit")
    first, dimensions = spatial[0].field, spatial[0].field.dimensions
    for field in (access.field for access in spatial if access.field.dimensions != dimensions):
        raise BuildError(f"the fields {first.name} and {field.name} have different numbers of spatial axes")
    if cells:
        if cells.dimensions != 1 or len(cells.index_shape) != 1 or cells.index_shape[0] < dimensions:
            advice = f'write Field("{cells.name}", 1, ({dimensions},)), with more components for any data of your own'
            raise BuildError(f"the index field must list {dimensions} coordinates for each cell", help=advice)
        for access in (access for access in accesses if access.field == cells and access.offsets != (0,)):
            raise BuildError(f"{access} has an offset, but a cell sees only its own entry of the index field")
        return Space(cells=cells)
    if (chosen := setting(config, "iteration_slice")) is not None:
        items = chosen if isinstance(chosen, tuple) else (chosen,)
        if len(items) != dimensions:
            raise BuildError(f"`iteration_slice` has {len(items)} axes, and the fields have {dimensions}")
        least = tuple(max(item + 1, -item) if type(item) is int else 0 for item in items)
        return Space(tuple(map(_slice, items)), least=least)
    layers = _ghost_layers(setting(config, "ghost_layers"), spatial)
    return Space(tuple(slice(below, -above or None, 1) for below, above in layers), safe=True)


def _slice(item: Any) -> slice:
    if type(item) is int:
        return slice(item, item + 1 or None, 1)
    parts = (item.start, item.stop) if isinstance(item, slice) else ("",)
    if not all(part is None or type(part) is int or isinstance(part, sympy.Expr) for part in parts):
        raise BuildError(
            f"`iteration_slice` holds {item!r}", help="use whole numbers, and slices of them or of symbols"
        )
    if item.step is not None and (type(item.step) is not int or item.step < 1):
        raise BuildError("a step in `iteration_slice` must be a positive whole number")
    return slice(item.start, item.stop, item.step or 1)


def _ghost_layers(given: Any, accesses: Sequence[Access]) -> list[tuple[int, int]]:
    dimensions = accesses[0].field.dimensions
    fixed = [(access, axis, int(k)) for access in accesses for axis, k in enumerate(access.offsets) if k.is_Integer]
    if given is None:
        for access in (access for access in accesses if not all(k.is_Integer for k in access.offsets)):
            raise BuildError(f"the offset of {access} is not a constant", help="set `ghost_layers`")
        given = max(abs(offset) for _, _, offset in fixed)
    per_axis = [given] * dimensions if isinstance(given, int) else given
    pairs = [tuple(item) if isinstance(item, tuple | list) else (item, item) for item in per_axis]
    if len(pairs) != dimensions or not all(len(p) == 2 and all(type(n) is int and n >= 0 for n in p) for p in pairs):
        advice = f"give a count, or a count or a pair of counts for each of the {dimensions} axes"
        raise BuildError(f"`ghost_layers` cannot be {given!r}", help=advice)
    for access, axis, offset in fixed:
        below, above = pairs[axis]
        layers, end = (above, "upper") if offset > 0 else (below, "lower")
        if abs(offset) > layers:
            side = f"{end} end of axis {axis}"
            raise BuildError(f"too few ghost layers: {access} needs {abs(offset)} at the {side}, which has {layers}")
    return [(below, above) for below, above in pairs]
