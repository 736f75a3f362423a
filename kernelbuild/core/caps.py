"""Every cap on what the analyses and passes take on.

Reaching a cap may cost speed and nothing else, so a program must give the same results however low they are set.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

from kernelbuild.core.ir.expressions import forget_analyses


def _cap(usual: int, least: int = 0) -> Any:
    return field(default=usual, metadata={"least": least})


@dataclass
class Caps:
    """Those that are no one pass's option."""

    rewrites: int = _cap(32, least=2)
    """How many rewrites may follow from one another. Rules that went round in a circle would stop here."""
    polynomial_terms: int = _cap(32, least=2)
    polynomial_degree: int = _cap(4, least=1)
    prover_steps: int = _cap(80)
    prover_depth: int = _cap(8)
    facts_per_atom: int = _cap(8)
    """How many of the newest facts about an atom the prover tries."""
    open_choices: int = _cap(32, least=1)
    """How many of the newest facts of the form `a or b` wait for one side to be ruled out."""
    formula_height: int = _cap(128)
    """The tallest stable number that facts are applied within. Each new fact would walk a long formula again."""

    copied_loops: int = _cap(23)
    """The loops and whole-array operations of a helper that is inlined at each of several calls."""

    fortran_passes: int = _cap(16)
    """The whole-array operations of a function that gets a second version, for arrays in Fortran's order."""

    short_form_size: int = _cap(600)
    """The most code in a sequential loop that is copied, to run as one kernel where its inner loops are short."""

    guard_conditions: int = _cap(200)
    """The conditions on indices, extents and views in one guard. Those on strides and on arguments are never cut."""
    guard_conditions_per_array: int = _cap(8)
    """How many more each array of the region allows."""
    guard_pairs: int = _cap(32)
    """The pairs of arguments whose tests for overlap are spelt out. For more, one loop makes them all."""
    guard_depth: int = _cap(8)
    """How many varying parts of an index are replaced by their extremes."""

    access_pairs: int = _cap(256)
    """How many pairs from two families of accesses are tested, where the families as wholes may meet."""
    remembered_elements: int = _cap(64, least=1)
    """How many elements of a buffer are kept in mind across a store to it. Each costs a dependence test."""
    remembered_values: int = _cap(256, least=1)
    """The same for all buffers and cells together, and for the stores that nothing has read yet."""

    patient_trips: int = _cap(1 << 26, least=1)
    """How long a loop that may never end is waited for, where an exception may be due instead."""

    stack_array_bytes: int = _cap(16 << 10)
    stack_bytes: int = _cap(64 << 10)
    """How much of a thread's stack one array of a kernel may take, and all of them together."""
    private_bytes: int = _cap(512)
    """The largest array that each thread of a GPU keeps for itself."""
    scratch_bytes: int = _cap(256 << 20)
    """The scratch memory that one kernel of a GPU aims to stay within."""


PASS_CAPS = {
    "alternate-buffers": {"megabytes": 0},
    "buffer-lines": {"reach": 1},
    "carry-stores": {"most": 0},
    "defer-results": {"budget": 0},
    "fuse-scans": {"lookback": 0, "budget": 0},
    "fuse-slices": {"lookback": 0, "budget": 0},
    "fuse-column-sums": {"lookback": 0, "budget": 0},
    "fuse-loops": {"lookback": 0, "budget": 0},
    "halve-symmetric-products": {"columns": 1, "cycles": 0},
    "interleave-searches": {"budget": 0},
    "jam-rows": {"budget": 0},
    "pack-arguments": {"megabytes": 0, "repeated_megabytes": 0},
    "peel-boundaries": {"budget": 0},
    "peel-last-values": {"budget": 0},
    "predict-indices": {"budget": 0},
    "prefetch-rows": {"most": 1},
    "prefetch-scatters": {"most": 1},
    "rangeify": dict.fromkeys(
        ("stencil_budget", "window_budget", "shared_budget", "peeled_budget", "slow_budget", "operations"), 0
    ),
    "roll-overlaps": {"reach": 0, "bands": 1},
    "simplify": {"select_cost": 0, "depth": 0},
    "skew-recurrences": {"budget": 0},
    "slide-tables": {"reach": 0},
    "speculate-loads": {"most": 0},
    "split-buffers": {"parts": 0},
    "split-ranges": {"budget": 0},
    "stage-operands": {"budget": 0},
    "stage-factors": {"length": 1},
    "strip-batches": {"least": 1, "budget": 0},
    "thread-loops": {"grain": 1, "parts": 1, "copies": 1},
    "tile-transposes": {"budget": 0},
    "tile-contractions": {"rows": 1, "panels": 1},
    "tile-time": {"reach": 0, "sweeps": 1},
    "unroll-rotations": {"period": 1, "budget": 0},
    "unroll-short-axes": {"axis": 0, "loop": 0, "budget": 0},
    "version-regions": {"depth": 0},
    # Those of GPU targets
    "group-reductions": {"groups": 1},
    "group-rows": {"groups": 1},
    "hoist-scratch": {"threads": 1},
    "load-vectors": {"budget": 0},
    "read-images": {"most": 0},
    "scatter-sums": {"copies": 1},
    "schedule-matrix-vector": {"budget": 0},
    "size-launches": {"groups": 1},
    "split-devices": {"parts": 1},
    "stage-transposes": {"arrays": 0},
    "unroll-loops": {"budget": 0},
    "upcast-rows": {"budget": 0, "registers": 0},
}
"""The options of passes that are caps, each with the least that it can be. The pass says what it limits."""

LEAST: dict[str, int] = {
    **{one.name: one.metadata["least"] for one in fields(Caps)},
    **{f"{step}.{option}": least for step, options in PASS_CAPS.items() for option, least in options.items()},
}
"""Every cap by name, as low as it can be."""

CAPS = Caps()
_lowered: dict[str, int] = {}


def capped(owner: Any, prefix: str = "") -> Any:
    """A dataclass, with those of its fields lowered that are named after the prefix."""
    own = {name: _lowered[prefix + name] for name in vars(owner) if prefix + name in _lowered}
    return replace(owner, **{name: min(own[name], getattr(owner, name)) for name in own}) if own else owner


@contextmanager
def lowered(values: Mapping[str, int] = LEAST) -> Iterator[None]:
    """Lower some caps, or all as far as they go. This is for tests: it holds for every thread of the process."""
    if wrong := [name for name, value in values.items() if name not in LEAST or value < LEAST[name]]:
        raise ValueError(f"there is no cap `{wrong[0]}` that can be {values[wrong[0]]}")

    def enforce(chosen: Mapping[str, int]) -> None:
        if chosen != _lowered:
            _lowered.clear()
            _lowered.update(chosen)
            vars(CAPS).update(vars(capped(Caps())))
            forget_analyses()

    outer = dict(_lowered)
    enforce({**outer, **values})
    try:
        yield
    finally:
        enforce(outer)
