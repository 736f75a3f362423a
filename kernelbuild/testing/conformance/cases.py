"""A kernel with the calls that try it, and the cases that the corpus gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelbuild.core.signature import dtype_name
from kernelbuild.testing.corpus import failure_cases, failures, handlers, trap_cases, traps, workload_cases, workloads

Calls = Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    calls: Callable[[], Calls]

    def signatures(self) -> list[str]:
        return list(dict.fromkeys(", ".join(map(_spell, arguments)) for arguments in self.calls()))


def _spell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)}[{', '.join(':' * value.ndim)}]"
    return dtype_name(value.dtype) if isinstance(value, np.generic) else type(value).__name__


def _cases(kernels: ModuleType, calls: Mapping[str, Callable[[], Any]]) -> dict[str, Case]:
    return {name: Case(getattr(kernels, name), make) for name, make in calls.items()}


def _workload_calls(name: str) -> Calls:
    """The small case as it is, in Fortran's order and with negative strides; and one large enough for threads."""
    make: Any = workload_cases.CASES[name]
    changes: list[Callable[[Any], Any]] = [np.asarray, np.asfortranarray, lambda array: np.flip(np.flip(array).copy())]
    if name not in ("spmv", "gravity", "lattice_boltzmann"):
        changes.append(lambda array: np.tile(array, [_REPEATS.get(name, 8)] * array.ndim))
    return [tuple(change(x) if isinstance(x, np.ndarray) else x for x in make(False)) for change in changes]


_REPEATS = {"axpby": 300, "black_scholes": 50, "heat3d": 4, "limited_diffusion": 4, "mandelbrot": 3, "softmax": 20}

TRAPS = _cases(traps, trap_cases.CASES)
FAILURES = _cases(failures, failure_cases.CASES)
HANDLERS = _cases(handlers, handlers.CASES)
WORKLOADS = _cases(workloads, {name: partial(_workload_calls, name) for name in workload_cases.CASES})
