"""Changes that the compiler makes for a while to Python's process-wide state, made safe for other threads."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def fork_safe_lock() -> threading.RLock:
    """A lock for short sections, which no other thread can be holding in a forked child."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class Locks:
    """A lock for each key, for long sections. A forked child has new ones, since their holders do not exist there."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, object], threading.RLock] = {}

    def __getitem__(self, key: object) -> threading.RLock:
        return self._made.setdefault((os.getpid(), key), threading.RLock())


class SharedSetting:
    """A setting that is changed while any thread is in `changed()`. A value that the program sets meanwhile stays."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], None], change: Callable[[int], int]) -> None:
        self._read, self._write, self._change = read, write, change
        self._lock, self._users, self._usual = fork_safe_lock(), 0, 0

    @contextmanager
    def changed(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._usual = self._read()
                self._write(self._change(self._usual))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._read() == self._change(self._usual):
                    self._write(self._usual)


class _ThreadPattern(threading.local):
    """Stands for a filter's regular expression. Its `match` is built in, so no thread switch falls within a search."""

    match: Callable[[str], object] = frozenset[str]().__contains__


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore this thread's warnings. `warnings.catch_warnings` would replace the filters of every thread."""
    pattern = _ThreadPattern()
    pattern.match = id
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", pattern, category, None, 0))
    try:
        yield
    finally:
        # Another thread's `catch_warnings` may have copied the entry.
        del pattern.match
        with suppress(ValueError):
            filters.remove(entry)
