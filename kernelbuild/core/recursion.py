"""Room on Python's stack for code that recurses over deep expressions."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LIMIT = 20_000
_lock = threading.Lock()
_saved: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raise the recursion limit. Threads share it, so the last to leave puts it back."""
    with _lock:
        _saved.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_saved[0], _LIMIT))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_saved.pop())
