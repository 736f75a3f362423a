"""The options that steer how one kernel is compiled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

MathMode = Literal["strict", "default", "fast"]


@dataclass(frozen=True)
class Options:
    """Each field is a key of pyproject.toml and a keyword of `kernelbuild.compile`."""

    math: MathMode = "default"
    """How freely floating-point arithmetic may be rearranged."""

    checks: bool = True
    """Whether indices and Python integers are checked for range."""

    parallel: bool = True
    """Whether loops may run on several threads."""

    optimize: bool = True
    """Whether to optimise. When false, every array operation is one plain loop."""

    convert: bool = False
    """Whether lists, and arrays that cast safely, are accepted for array arguments that the kernel does not write."""

    isa: tuple[str, ...] = ()
    """The instruction sets to build beside the baseline. Empty means all that the target has."""
