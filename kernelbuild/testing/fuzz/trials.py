"""Builds kernels and judges their calls, all in child processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from kernelbuild.core.errors import BuildError
from kernelbuild.testing.fuzz.backends import Backend, Interpreter, Library, Native, build_verdict
from kernelbuild.testing.fuzz.inputs import Input
from kernelbuild.testing.fuzz.isolation import isolated
from kernelbuild.testing.fuzz.kernels import Kernel
from kernelbuild.testing.fuzz.oracle import Verdict, first_difference, judge
from kernelbuild.testing.fuzz.reference import outcome_of

Built = Interpreter | Library | Verdict

_BUILD_SECONDS = 120
_CALL_SECONDS = 60


def build(backend: Backend, kernels: Sequence[Kernel]) -> Sequence[Built]:
    if isinstance(backend, Interpreter):
        return [backend] * len(kernels)
    built, death = isolated(partial(_build, backend, kernels), _BUILD_SECONDS + 10 * len(kernels))
    if death is None:
        return built
    if len(kernels) == 1:
        return [Verdict(f"{death.kind} in the build", death.detail)]
    return [one for kernel in kernels for one in build(backend, [kernel])]


def _build(backend: Native, kernels: Sequence[Kernel]) -> Sequence[Built]:
    try:
        return backend.build(kernels)
    except BuildError as error:
        if len(kernels) > 1:
            raise
        # Refusals come back as verdicts, so this is the target's compiler rejecting what was generated.
        return [build_verdict(error, None)]


def call(built: Built, kernel: Kernel, inputs: Sequence[Input]) -> list[Verdict]:
    """A verdict for each input, as far as the first that is a fault or a refusal."""
    if isinstance(built, Verdict):
        return [built]
    verdicts, death = isolated(partial(_call, built, kernel, inputs), _CALL_SECONDS)
    return [*verdicts, death] if death else verdicts


def _call(built: Interpreter | Library, kernel: Kernel, inputs: Sequence[Input]) -> Iterator[Verdict]:
    try:
        compiled = built.load(kernel)
    except BuildError as error:
        yield build_verdict(error)
        return
    for given in inputs:
        verdict = judge(kernel, compiled, given)
        if isinstance(built, Library) and built.threads and verdict.kind in ("exact", "close", "raised"):
            verdict = _with_each_count(built, kernel, compiled, given) or verdict
        yield verdict
        if verdict.fault:
            return


def _with_each_count(built: Library, kernel: Kernel, compiled: Callable[..., Any], given: Input) -> Verdict | None:
    first = outcome_of(compiled, given.arguments(kernel))
    for count in built.threads:
        built.use_threads(count)
        if place := first_difference(kernel, first, outcome_of(compiled, given.arguments(kernel))):
            return Verdict("depends on threads", f"{place} changes with {count} threads")
    built.use_threads(int(os.environ.get("OMP_NUM_THREADS", 3)))
    return None


def attempt(backend: Backend, kernel: Kernel, given: Input) -> Verdict:
    return call(build(backend, [kernel])[0], kernel, [given])[-1]
