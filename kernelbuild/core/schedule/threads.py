"""What the passes that give work to threads share: whether they may, and how a range is split."""

from __future__ import annotations

from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.sharing import Sharing, sharing
from kernelbuild.core.ir import (
    Expr,
    op,
)
from kernelbuild.core.transform import Unit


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


def band_count(rows: Expr, height: Expr | int, most: int = 64) -> Expr:
    """How many bands of at least some height to split rows in: one, or an even number, which threads share better."""
    return op("max", op("min", rows // (height * 2) * 2, most), 1)
