"""Keeps what is known of each call up to date."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.analysis.routines import summarised
from kernelbuild.core.ir import (
    Function,
)
from kernelbuild.core.transform import Context, Pass


@dataclass(frozen=True)
class SummariseCalls(Pass):
    """Note on each call what its routine reads and writes, and whether it may raise, as passes have left it."""

    optional = False

    def run(self, function: Function, context: Context) -> Function:
        return summarised(function)
