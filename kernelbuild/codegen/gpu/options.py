"""The options that every GPU target has in its table."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

__all__ = ["GridOptions", "Grouping", "Indexing"]

Indexing = Literal["auto", "linear1d", "linear3d", "grid_strided_linear1d", "grid_strided_linear3d", "blockwise4d"]
Grouping = Literal["auto", "interleaved", "contiguous"]

THREADS = 256
"""The size of a group, unless the option `block` says otherwise."""

MOST_DEVICES = MOST_QUEUES = 8


@dataclass(frozen=True)
class GridOptions:
    indexing: Indexing = "auto"
    """How a nest of independent loops is laid over groups and threads."""

    block: tuple[int, ...] = ()
    """The threads of a group along x, y and z, for such a nest. Empty means that they follow the shapes."""

    grid: tuple[int, ...] = ()
    """The groups along x, y and z, for such a nest, which then strides over its iterations."""

    upcast: int = 4
    """How many rows, or rows and columns of a product, a thread keeps in registers where they share loads."""

    grouping: Grouping = "auto"
    """Whether the threads of a group take every n-th term of a reduction, or runs of neighbours."""

    serial: Literal["device", "host"] = "device"
    """Where a part with no parallelism runs: on one thread of the device, or on the host after a copy."""

    streams: int = 1
    """How many streams or queues independent kernels and copies are spread over."""

    devices: int = 1
    """How many devices outer loops are split between."""

    def __post_init__(self) -> None:
        for name, sizes in (("block", self.block), ("grid", self.grid)):
            if len(sizes) > 3 or not all(1 <= size < 2**31 for size in sizes):
                raise ValueError(f"`{name}` must be up to three positive sizes, for x, y and z")
        if math.prod(self.block) > 1024 or math.prod(self.block[2:]) > 64:
            raise ValueError("`block` can have at most 1024 threads, and at most 64 along z")
        for name, most in (("upcast", 8), ("streams", MOST_QUEUES), ("devices", MOST_DEVICES)):
            if not 1 <= getattr(self, name) <= most:
                raise ValueError(f"`{name}` must be from 1 to {most}")
