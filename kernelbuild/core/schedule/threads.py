"""What the passes that give work to threads share: whether they may, and how a range is split."""

from __future__ import annotations

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.ir import (
    Expr,
    op,
    select,
)
from kernelbuild.core.machine import Machine
from kernelbuild.core.transform import Unit

_CROWD = 64


def may_use_threads(unit: Unit) -> bool:
    options = unit.context.options
    return options.parallel and options.cpu.openmp.enable and unit.context.capabilities.threads


def thread_sharing(nest: LoopNest, unit: Unit) -> Sharing | str:
    """How threads would share a loop on this target, or why they cannot."""
    rebinds = "rebinding" in unit.context.capabilities.takes
    return sharing(nest.loop, nest.facts, nest.memory, restarts=True, rebinds=rebinds)


def share(length: Expr, count: Expr, index: Expr) -> Expr:
    """Where one of `count` nearly equal parts of a range starts."""
    return length // count * index + op("min", index, length % count)


def evenly(count: Expr) -> Expr:
    """A number of parts, rounded down to one that leaves no thread of a large machine a whole part more than others."""
    return select(count < _CROWD, count, count // _CROWD * _CROWD)


def costly_parts(affordable: Expr, most: int = Machine.most_parts) -> Expr:
    """How many parts to make where each has a cost. Few machines gain by very many, so those must be twice as large."""
    return op("max", op("min", op("max", op("min", affordable, _CROWD), affordable // (2 * _CROWD) * _CROWD), most), 1)


def band_count(rows: Expr, height: Expr | int, most: int = Machine.most_parts) -> Expr:
    """How many bands of at least some height to split rows in: one, or an even number, which threads share better."""
    return costly_parts(rows // (height * 2) * 2, most)
