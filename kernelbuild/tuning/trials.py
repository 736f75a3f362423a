"""Checks and times built candidates in a child process, which may crash or hang without harm."""

from __future__ import annotations

import contextlib
import copy
import io
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import numpy as np

from kernelbuild.core.errors import BuildError
from kernelbuild.driver.worker import Stopped, Worker
from kernelbuild.live.modules import load_library
from kernelbuild.registry import installed

_SAMPLE_SECONDS = 0.015


class Rejected(Exception):
    """A candidate gave another answer, crashed or took too long."""


def outcome(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    """All that a call returns and leaves in its arguments, on copies of them."""

    def parts(value: Any) -> Iterator[Any]:
        if isinstance(value, tuple | list | dict):
            yield from (part for item in (value.values() if isinstance(value, dict) else value) for part in parts(item))
        elif not (value is None or isinstance(value, str)):
            yield np.asarray(value)

    given = copy.deepcopy(arguments)
    with np.errstate(all="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return list(parts((function(*given), given)))


def _wrong_share(actual: list[Any], expected: list[Any]) -> float:
    """The greatest share of any array's elements that are further from the plain function's than rounding explains."""
    if [one.shape for one in actual] != [one.shape for one in expected]:
        return 1
    worst = 0.0
    for own, right in zip(actual, expected, strict=True):
        if not np.array_equal(own, right):
            tolerance = np.finfo(right.dtype).eps ** 0.5 if right.dtype.kind in "fc" else 0
            scale = np.abs(right[np.isfinite(right)]).mean() if tolerance and np.isfinite(right).any() else 0
            close = np.isclose(own, right, tolerance, tolerance * scale, equal_nan=True) if tolerance else own == right
            worst = max(worst, 1 - float(np.mean(close)))
    return worst


class Bench:
    """The parent's side."""

    def __init__(self, name: str, target: str, arguments: Sequence[Any], expected: list[Any]) -> None:
        self._worker = Worker(partial(_Child, name, target, arguments, expected))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.close()

    def check(self, library: Path, timeout: float) -> tuple[float, float]:
        """The share of wrong elements, and the seconds that one call took."""
        wrong, seconds = self._ask(methodcaller("check", library), timeout)
        return wrong, seconds

    def ratios(self, library: Path, baseline: Path, rounds: int, timeout: float) -> list[float]:
        """For each of some interleaved rounds, one's time as a share of the other's."""
        found: list[float] = self._ask(methodcaller("ratios", library, baseline, rounds), timeout)
        return found

    def _ask(self, request: Callable[[_Child], Any], timeout: float) -> Any:
        try:
            [answer] = self._worker.run(partial(_answer, request), timeout)
        except Stopped as stop:
            raise Rejected("it took too long" if stop.kind == "hang" else "it crashed") from None
        if isinstance(answer, Rejected):
            raise answer
        return answer


def _answer(request: Callable[[_Child], Any], child: _Child) -> Iterator[Any]:
    try:
        yield request(child)
    except Exception as error:
        yield Rejected(f"it raised {type(error).__name__}: {error}")


class _Host:
    """A workbench for a target that has none. If it has a device, the copies are timed too."""

    def to_device(self, array: Any) -> Any:
        return array.copy("K")

    def seconds(self, call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started


class _Child:
    def __init__(self, name: str, target: str, arguments: Sequence[Any], expected: list[Any]) -> None:
        self.name, self.arguments, self.expected = name, arguments, expected
        try:
            self.bench = getattr(installed().target(target), "workbench", _Host)()
        except (ImportError, BuildError):
            self.bench = _Host()
        self.function = cache(lambda library: getattr(load_library(library), self.name))
        self.working = list(map(self.place, self.arguments))
        self.written: list[int] | None = None

    def place(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.place, value))
        return self.bench.to_device(value) if isinstance(value, np.ndarray) else value

    def check(self, library: Path) -> tuple[float, float]:
        wrong = _wrong_share(outcome(self.function(library), self.arguments), self.expected)
        if self.written is None:
            self.function(library)(*(used := copy.deepcopy(self.arguments)))
            self.written = [at for at, pair in enumerate(zip(used, self.arguments, strict=True)) if _differ(*pair)]
        return wrong, self.once(library)

    def once(self, library: Path) -> float:
        function = self.function(library)
        for at in self.written or ():
            self.working[at] = self.place(self.arguments[at])
        seconds: float = self.bench.seconds(lambda: function(*self.working))
        return max(seconds, 1e-9)

    def best(self, library: Path) -> float:
        times = [self.once(library)]
        while sum(times) < _SAMPLE_SECONDS and len(times) < 5000:
            times.append(self.once(library))
        return statistics.quantiles(times, n=10, method="inclusive")[0] if len(times) > 20 else min(times)

    def ratios(self, library: Path, baseline: Path, rounds: int) -> list[float]:
        self.once(baseline)
        found = []
        for turn in range(rounds):
            times = {one: self.best(one) for one in (library, baseline)[:: -1 if turn % 2 else 1]}
            found.append(times[library] / times[baseline])
        return found


def _differ(a: Any, b: Any) -> bool:
    if isinstance(a, tuple):
        return any(map(_differ, a, b))
    return isinstance(a, np.ndarray) and not np.array_equal(a, b, equal_nan=True)


def expected_of(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    try:
        return outcome(function, arguments)
    except Exception as error:
        message = f"{function.__name__} raises {type(error).__name__} on its example: {error}"
        raise BuildError(message, help="give an `example` that suits it") from None
