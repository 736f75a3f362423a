"""A run of many kernels, in batches, and its tally."""

from __future__ import annotations

import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace

from kernelbuild.testing.fuzz.backends import Backend, Interpreter
from kernelbuild.testing.fuzz.inputs import Budget, inputs
from kernelbuild.testing.fuzz.kernels import Kernel
from kernelbuild.testing.fuzz.nests import generate_nest
from kernelbuild.testing.fuzz.oracle import PASSES, Verdict
from kernelbuild.testing.fuzz.schedules import low_caps, scheduled
from kernelbuild.testing.fuzz.shrinking import Failure, reduce
from kernelbuild.testing.fuzz.statements import generate
from kernelbuild.testing.fuzz.trials import build, call

_BATCH = 20
_NATIVE = (24, Budget(statements=30_000, elements=3_000_000))
_INTERPRETED = (10, Budget(statements=3000, elements=3000))
_REPORTS_OF_A_KIND = 3


def make_kernel(seed: int, nests: bool = False, schedules: bool = False, caps: bool = False) -> Kernel:
    kernel = generate_nest(seed) if nests else generate(seed)
    kernel = scheduled(kernel) if schedules else kernel
    return replace(kernel, caps=tuple(low_caps(seed).items())) if caps else kernel


@dataclass
class Tally:
    kernels: int = 0
    calls: Counter[Verdict] = field(default_factory=Counter)
    refusals: dict[str, list[int]] = field(default_factory=dict)
    """Seeds, by the first line of the message."""
    unsupported: dict[str, list[int]] = field(default_factory=dict)
    """The same, for kernels that are in the language but that the target declines."""
    faults: dict[str, list[int]] = field(default_factory=dict)
    """Seeds, by the kind of fault."""

    def summary(self) -> str:
        refused, faults = (sum(map(len, group.values())) for group in (self.refusals, self.faults))
        lines = [
            f"{label} {len(seeds)} times: {what} (seeds {', '.join(map(str, seeds[:8]))})"
            for label, group in (("refused", self.refusals), ("skipped", self.unsupported), ("fault", self.faults))
            for what, seeds in sorted(group.items(), key=lambda item: -len(item[1]))
        ]
        lines += [
            f"{one.kind} {count} times: {one.detail}"
            for one, count in self.calls.most_common()
            if one.kind in PASSES and one.detail
        ]
        kinds = Counter(one.kind for one in self.calls.elements())
        calls = ", ".join(f"{kinds[kind]} {kind}" for kind in PASSES)
        calls += f" ({kinds['undecided'] / max(kinds.total(), 1):.1%})"
        return "\n".join([*lines, f"{self.kernels} kernels, {refused} refused, {faults} faults; calls: {calls}"])


@dataclass(frozen=True)
class Campaign:
    backends: Sequence[Backend]
    """The seeds take turns among these."""
    seeds: range
    deadline: float
    """By `time.monotonic`. No batch starts after it."""
    shrink_seconds: float
    make: Callable[[int], Kernel] = make_kernel

    def run(self, jobs: int, say: Callable[[str], None]) -> Tally:
        tally = Tally()
        for calls, failure in self._results(jobs):
            tally.kernels += 1
            tally.calls += calls
            if failure is None:
                continue
            verdict = failure.verdict
            if not verdict.fault:
                group = tally.refusals if verdict.kind == "refused" else tally.unsupported
                group.setdefault(verdict.detail.splitlines()[0], []).append(failure.kernel.seed)
                continue
            seeds = tally.faults.setdefault(verdict.kind, [])
            seeds.append(failure.kernel.seed)
            if len(seeds) <= (1 if verdict.kind.startswith("internal") else _REPORTS_OF_A_KIND):
                say((reduce(failure, self.shrink_seconds) if self.shrink_seconds else failure).report() + "\n")
        return tally

    def _results(self, jobs: int) -> Iterator[tuple[Counter[Verdict], Failure | None]]:
        turns = len(self.backends)
        rounds = [self.seeds[at : at + _BATCH * turns] for at in range(0, len(self.seeds), _BATCH * turns)]
        batches = [seeds[at::turns] for seeds in rounds for at in range(min(turns, len(seeds)))]
        if jobs == 1:
            for batch in batches:
                yield from self._batch(batch)
            return
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
            for results in pool.map(self._batch, batches):
                yield from results

    def _batch(self, seeds: range) -> list[tuple[Counter[Verdict], Failure | None]]:
        if time.monotonic() > self.deadline:
            return []
        backend, kernels = self.backends[seeds[0] % len(self.backends)], [self.make(seed) for seed in seeds]
        results = []
        for kernel, built in zip(kernels, build(backend, kernels), strict=True):
            given = inputs(kernel, *(_INTERPRETED if isinstance(backend, Interpreter) else _NATIVE))
            verdicts = call(built, kernel, given)
            last = Failure(backend, kernel, given[len(verdicts) - 1], verdicts[-1])
            results.append((Counter(verdicts), None if last.verdict.kind in PASSES else last))
        return results
