"""What a kernel reads from outside itself. Its code is right only while that stays as it was."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelbuild.core.errors import BuildWarning
from kernelbuild.core.frontend import limits

NDArray = np.ndarray[Any, Any]


@dataclass(frozen=True, eq=False)
class GlobalTable:
    """An array that the kernel reaches through a global, as it was when it was first met."""

    name: str
    data: NDArray
    """A C-ordered copy, with the axes in the order that they have in memory."""
    order: tuple[int, ...]

    @classmethod
    def of(cls, name: str, array: NDArray) -> GlobalTable:
        axes = range(array.ndim)
        order = tuple(axes if array.flags.c_contiguous else sorted(axes, key=lambda axis: -abs(array.strides[axis])))
        return cls(name, np.array(array.transpose(order), order="C"), order)

    def contents(self) -> NDArray:
        """A C-ordered copy, with the array's own axes."""
        return self.data.transpose(np.argsort(self.order)).copy()

    @property
    def is_small(self) -> bool:
        """Whether comparing it at each call costs less than constants gain."""
        short = self.data.shape[:1] <= (limits.SHORT_LOOP,)
        return self.data.nbytes <= (limits.FOLDED_SHORT_TABLE if short else limits.FOLDED_TABLE)


@dataclass(frozen=True)
class TableUse:
    table: GlobalTable
    buffer: str | None
    """The name of the IR's table that a call points at the array, if its elements are read at run time."""
    folded: bool
    """Whether any of its elements became constants."""


class Reads(ABC):
    """What the namespaces of one kernel have been asked for."""

    def __init__(self) -> None:
        self.tables: dict[int, GlobalTable] = {}
        """By the identity of the array, which the reader keeps alive."""

    @abstractmethod
    def knows(self, value: object) -> bool:
        """Whether it is an object that a global led to, whose attributes may change."""

    @abstractmethod
    def apply(self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Call a pure function, of which some argument is such an object."""


@dataclass
class Findings:
    """What a translation learns beside the IR."""

    warnings: list[BuildWarning] = field(default_factory=list)
    reads: list[Reads] = field(default_factory=list)
    tables: list[TableUse] = field(default_factory=list)
    records: dict[str, type] = field(default_factory=dict)
    """The classes of the named tuples that it returns, by their tags in the IR."""
