"""Saved IR, as the commands that take it read it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.ir import Function
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.verify import InvalidIR, Level, verify
from kernelbuild.core.recursion import deep_recursion

LEVELS: tuple[Level, ...] = get_args(Level)


def read_ir(path: Path, levels: Sequence[Level] = LEVELS) -> tuple[Function, list[Level]]:
    """The function in a file, or on standard input for `-`, and those of the levels at which it is legal."""
    name, data = ("<stdin>", sys.stdin.buffer.read()) if str(path) == "-" else (str(path), path.read_bytes())
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BuildError(f"{name} is not UTF-8 text", help="`kernelbuild show --stage` prints IR") from None
    with deep_recursion():
        function = parse_ir(text, name)
        faults = {level: _fault(function, level) for level in levels}
    if legal := [level for level, fault in faults.items() if fault is None]:
        return function, legal
    # The level that it gets furthest at is most likely the one that was meant.
    furthest = max(filter(None, faults.values()), key=lambda fault: fault.at.line if fault.at else 0)
    raise BuildError(str(furthest).partition(":\n")[0], furthest.at or Position(name, 1))


def _fault(function: Function, level: Level) -> InvalidIR | None:
    try:
        verify(function, level)
    except InvalidIR as fault:
        return fault
    return None


def legal_levels(function: Function) -> list[Level]:
    return [level for level in LEVELS if _fault(function, level) is None]
