"""Describes the array variables that a loop rebinds once in each iteration."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import only_accessed
from kernelbuild.core.ir import ZERO, Allocate, Assign, Body, Buffer, For, Point, Pointer, View
from kernelbuild.core.ir.walk import free_symbols


@dataclass(frozen=True)
class Rebinding:
    """A pointer that is aimed before a loop, viewed at the start of each iteration, and aimed again at its end."""

    first: Point
    view: View
    again: Point
    home: Allocate | None
    """What it points to at first, if nothing else can reach that from the loop on."""


def rebindings(before: Body, loop: For, after: Body) -> list[Rebinding] | None:
    """All the pointers that a loop carries, if each has this form and the loop does nothing else with them."""
    pointers = {cell for cell in effects(loop).assigns & free_symbols([loop]) if isinstance(cell, Buffer)}
    if not pointers or effects(loop).exits:
        return None
    found = []
    for pointer in sorted(pointers, key=lambda pointer: pointer.name):
        earlier = [stmt for stmt in before if pointer in free_symbols([stmt])]
        match earlier, [stmt for stmt in loop.body if pointer in free_symbols([stmt])]:
            case [Point() as first], [View() as view, Point() as again] if first.buffer is pointer is again.buffer:
                later = [stmt for stmt in loop.body[loop.body.index(again) :] if not isinstance(stmt, Point | Assign)]
                plain = view.offset is ZERO is again.offset and view.buffer.dtype is again.source.dtype
                if later or not plain or first.source.dtype is not again.source.dtype or Pointer(pointer) not in before:
                    return None
                found.append(Rebinding(first, view, again, _home(first, before, (loop, *after))))
            case _:
                return None
    return found


def _home(first: Point, before: Body, later: Body) -> Allocate | None:
    others = tuple(stmt for stmt in before if stmt is not first)
    if first.offset is not ZERO or first.source in free_symbols(later) or not only_accessed(others, [first.source]):
        return None
    return next((stmt for stmt in before if isinstance(stmt, Allocate) and stmt.buffer is first.source), None)
