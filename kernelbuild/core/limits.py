"""Refuses the kernels that hold what their target has declared unsupported, or has not declared that it takes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.ir.walk import bodies, nodes, operands
from kernelbuild.core.target import Addition, Feature, Unsupported

_FEATURES: dict[type, tuple[Feature, str]] = {
    ir.Call: ("recursion", "recursion inside a loop"),
    ir.Allocate: ("allocation", "new arrays inside a loop"),
    ir.Check: ("errors", "raising an exception inside a loop"),
    ir.While: ("while", "`while` inside a loop"),
}


class UnsupportedError(BuildError):
    """The function is sound, and this target cannot run it."""


def refuse_unsupported(
    kernels: Iterable[ir.Kernel],
    routines: Iterable[ir.Routine],
    limits: Unsupported,
    target: str,
    takes: Collection[Addition] = (),
) -> None:
    """The host program is the same C for every target, so only kernels and the routines that they call count."""
    by_name = {routine.name: routine for routine in routines}
    pending, uncalled = [kernel.body for kernel in kernels], dict(by_name)
    for body in pending:
        for stmt, at in _located(body, None):
            added = (words for name, words in _additions(stmt, by_name) if name not in takes)
            for what in (*added, *(_offences(stmt, limits, by_name) if limits else ())):
                advice = "do without it, or build this kernel for another target"
                raise UnsupportedError(f"the target `{target}` does not support {what}", at, help=advice)
            if isinstance(stmt, ir.Call) and stmt.routine in uncalled:
                pending.append(uncalled.pop(stmt.routine).body)


def _additions(stmt: ir.Stmt, routines: Mapping[str, ir.Routine]) -> Iterator[tuple[Addition, str]]:
    """What a target must take for a kernel to hold a statement, with a user's words for it."""
    match stmt:
        case ir.ExternCall(name):
            yield "externs", f"a call of {name} inside a loop"
        case ir.Call(name) if stmt.buffers and routines[name].may_recurse:
            yield "routines", "recursion on arrays inside a loop"
        case ir.Pointer():
            yield "rebinding", "rebinding an array inside a loop"


def _located(body: ir.Body, outer: Position | None) -> Iterator[tuple[ir.Stmt, Position | None]]:
    """A statement that a pass made may have no position. It borrows that of a neighbour."""
    at = next((stmt.at for stmt in body if stmt.at), outer)
    for stmt in body:
        at = stmt.at or at
        yield stmt, at
        for inner in bodies(stmt):
            yield from _located(inner, at)


def _offences(stmt: ir.Stmt, limits: Unsupported, routines: Mapping[str, ir.Routine]) -> Iterator[str]:
    feature, words = _FEATURES.get(type(stmt), (None, ""))
    if feature in limits.features and (not isinstance(stmt, ir.Call) or routines[stmt.routine].may_recurse):
        yield words
    for node in nodes(*operands(stmt)):
        if node.dtype.name in limits.dtypes:
            yield f"the type {node.dtype.numpy.name}"
        if isinstance(node, ir.Op) and node.name in limits.operations:
            yield f"the operation `{node.name}`"
