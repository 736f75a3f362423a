"""Beam search over schedule actions, for one signature on one target."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelbuild.core.errors import BuildError
from kernelbuild.core.options import Options
from kernelbuild.core.program import Program
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.signature import Signature, spell
from kernelbuild.hooks import Target
from kernelbuild.live.modules import LiveModule
from kernelbuild.registry import installed
from kernelbuild.tuning.proposals import compatible, proposals
from kernelbuild.tuning.trials import Bench, Rejected, expected_of

Schedule = tuple[str, ...]

_GAIN = 0.97
"""A time must be below this share of another to count as better."""
_STRAYS = 1e-3
"""The share of elements that rounding may move a long way, by turning a comparison."""
_CONFIRMING_ROUNDS = 9
_HOPELESS = 3.0
"""A candidate whose first call takes this many times as long is not timed again."""


@dataclass
class Result:
    schedule: Schedule = ()
    """What to add to the kernel's own. It is empty unless it won twice."""
    speedup: float = 1.0
    tried: int = 0
    rejected: dict[Schedule, str] = field(default_factory=dict)
    interrupted: bool = False


Progress = Callable[[float, int, float], None]
"""It is told the share of the time that is spent, how many candidates were timed, and the best speed-up so far."""


@dataclass
class Search:
    function: Callable[..., Any]
    signature: Signature
    target: Target
    options: Options
    beam: int
    seconds: float
    progress: Progress = lambda spent, tried, best: None

    def __post_init__(self) -> None:
        self.result = Result()
        self.scores: dict[Schedule, float] = {(): 1.0}
        self.libraries: dict[Schedule, Path] = {}

    def build(self, schedule: Schedule) -> tuple[Path, Program]:
        options = replace(self.options, schedule=(*self.options.schedule, *schedule))
        with LiveModule(self.target, options, installed()) as module:
            module.add(self.function, [spell(self.signature)], either_order=False)
            return module.link(), module.entries[0].overloads[0].program

    def run(self, arguments: Sequence[Any], earlier: Schedule = ()) -> Result:
        """`earlier` is a schedule that won before. It must win again."""
        self.libraries[()], program = self.build(())
        stages = Pipeline(self.target.capabilities, (), installed().placements(self.target, self.options)).stages
        actions = proposals(program, (step for stage in stages for step in stage.passes))
        expected = expected_of(self.function, arguments)
        with Bench(self.function.__name__, self.target.name, arguments, expected) as self.bench:
            try:
                self.allowed, self.once = self.bench.check(self.libraries[()], 600)
                if self.allowed > _STRAYS:
                    raise Rejected(f"{self.allowed:.1%} of its results differ from the plain function's")
            except Rejected as reason:
                advice = 'give an `example` that suits it, or set `math = "strict"` if it magnifies rounding'
                raise BuildError(f"cannot tune {self.function.__name__}: {reason}", help=advice) from None
            self.started = time.monotonic()
            try:
                self.explore(actions, earlier)
            except KeyboardInterrupt:
                self.result.interrupted = True
            self.confirm()
        return self.result

    def spent(self) -> float:
        return (time.monotonic() - self.started) / self.seconds

    def explore(self, actions: list[str], earlier: Schedule) -> None:
        self.measure(self.usable(earlier))
        # Each action alone tells which to combine. Time is kept back for that only if any has helped.
        for action in actions:
            if self.spent() > (0.6 if min(self.scores.values()) < _GAIN else 1):
                break
            self.measure((action,))
        ranked = sorted(
            (action for action in actions if self.scores.get((action,), 1) < 1.05),
            key=lambda action: self.scores.get((action,), 1),
        )
        extended: set[Schedule] = {()}
        while beam := [one for one in self.leaders()[: self.beam] if one not in extended]:
            extended.update(beam)
            best = min(self.scores.values())
            for rank, action in enumerate(ranked):
                if rank >= 2 * self.beam + 2 and min(self.scores.values()) < best * _GAIN:
                    break
                for schedule in beam:
                    if self.spent() > 1:
                        return
                    if compatible(schedule, action):
                        self.measure((*schedule, action))

    def usable(self, schedule: Schedule) -> Schedule:
        """Without the actions that no longer apply, each of which would sink the rest."""
        kept: Schedule = ()
        for action in schedule:
            with suppress(BuildError):
                self.build((*kept, action))
                kept = (*kept, action)
        return kept

    def leaders(self) -> list[Schedule]:
        """Each further action must earn its place."""
        winners = [one for one, score in self.scores.items() if score < _GAIN]
        return sorted(winners, key=lambda one: self.scores[one] * 1.01 ** len(one))

    def measure(self, schedule: Schedule) -> None:
        if schedule in self.scores:
            return
        try:
            library = self.build(schedule)[0]
            # The cache names a library by its contents, so this is one whose action changed nothing.
            if library in self.libraries.values():
                raise BuildError("nothing new")
            self.libraries[schedule] = library
            self.result.tried += 1
            wrong, seconds = self.bench.check(library, self.timeout(2))
            if wrong > 2 * self.allowed:
                raise Rejected(f"{wrong:.2%} of its results differ from the plain function's")
            slow = seconds > _HOPELESS * self.once + 1e-3
            self.scores[schedule] = _HOPELESS if slow else statistics.median(self.ratios(schedule, 3))
        except Rejected as reason:
            self.result.rejected[schedule] = str(reason)
            self.scores[schedule] = float("inf")
        except BuildError:
            self.scores[schedule] = float("inf")
        self.progress(min(self.spent(), 1), self.result.tried, 1 / min(self.scores.values()))

    def timeout(self, calls: int) -> float:
        return 5 + 20 * calls * self.once

    def ratios(self, schedule: Schedule, rounds: int) -> list[float]:
        return self.bench.ratios(self.libraries[schedule], self.libraries[()], rounds, self.timeout(2 * rounds))

    def confirm(self) -> None:
        """The best of many noisy times is too good, so only a fresh measurement counts."""
        for schedule in self.leaders()[:2]:
            try:
                ratios = sorted(self.ratios(schedule, _CONFIRMING_ROUNDS))
            except Rejected:
                continue
            except KeyboardInterrupt:
                self.result.interrupted = True
                return
            middle = statistics.median(ratios)
            if middle < _GAIN / self.result.speedup and ratios[-2] < 1:
                self.result.schedule, self.result.speedup = schedule, 1 / middle
