"""Runs work in a child process, so that a crash or a hang is a finding and not the end of the run."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from kernelbuild.driver.worker import Stopped, Worker
from kernelbuild.testing.fuzz.oracle import Verdict

T = TypeVar("T")

_WORK_PER_CHILD = 200
"""A child keeps every library that it has loaded, and so is replaced now and then."""


def _prepare() -> None:
    # The C compiler would inherit AddressSanitizer, and run much slower.
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]


def _perform(work: Callable[[], Iterable[T]], prepared: None) -> Iterable[T]:
    return work()


_worker, _count = Worker(_prepare), itertools.count(1)


def isolated(work: Callable[[], Iterable[T]], seconds: int) -> tuple[list[T], Verdict | None]:
    """The items that the work made, each within `seconds`, and how the child died if it did not finish."""
    if next(_count) % _WORK_PER_CHILD == 0:
        _worker.close()
    items: list[T] = []
    try:
        for item in _worker.run(partial(_perform, work), seconds):
            items.append(item)
    except Stopped as stop:
        return items, Verdict(stop.kind, stop.detail)
    return items, None
