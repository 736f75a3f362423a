"""Room on Python's stack for code that recurses over deep expressions."""

from __future__ import annotations

import sys

from kernelbuild.core.process import SharedSetting

_LIMIT = 20_000

deep_recursion = SharedSetting(sys.getrecursionlimit, sys.setrecursionlimit, lambda usual: max(usual, _LIMIT)).changed
