"""Where a plugin's pass goes in the pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelbuild.core.transform import Pass


@dataclass(frozen=True)
class Placement:
    """A pass, its stage, and the names of the passes of that stage that it must precede or follow."""

    step: Pass
    stage: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
