"""The reference interpreter's buffers: typed, checked views of the bytes of NumPy arrays."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from kernelbuild.core.ir.dtypes import SCALARS, DType

JUNK = 0x7B
"""The byte that fills new buffers: a huge number in every type, so reading it before a write shows."""

_CODES = {"i": "bhiq", "u": "BHIQ", "f": " efd", "b": "?"}
_FORMATS = {
    dtype: struct.Struct("=" + _CODES[dtype.kind][dtype.itemsize.bit_length() - 1]) for dtype in SCALARS.values()
}


class IllegalAccess(AssertionError):
    """The IR broke a promise at run time: a fault in whatever made it."""


@dataclass(frozen=True)
class Place:
    """A buffer's value. `start` counts bytes of `memory`, and strides count elements."""

    memory: NDArray[np.uint8]
    dtype: DType
    start: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    slots: dict[int, Place] = field(default_factory=dict)
    """What its allocation keeps."""

    @classmethod
    def new(cls, dtype: DType, shape: Sequence[int]) -> Place:
        if min(shape, default=0) < 0:
            raise IllegalAccess(f"a buffer of shape {tuple(shape)} is allocated")
        memory = np.empty(shape, dtype.numpy).reshape(-1).view(np.uint8)
        memory.fill(JUNK)
        return cls(memory, dtype, 0, tuple(shape), c_strides(shape))

    @classmethod
    def of(cls, array: NDArray[Any], dtype: DType) -> Place:
        """An argument, laid out as `ArrayInput` says."""
        if any(stride % dtype.itemsize for stride in array.strides):
            raise TypeError("the array's strides are not whole elements")
        shape, strides = array.shape, tuple(stride // dtype.itemsize for stride in array.strides)
        if array.dtype.kind == "c":
            shape, strides = (*shape, 2), (*strides, 1)
        strides = tuple(s if n > 1 else c for n, s, c in zip(shape, strides, c_strides(shape), strict=True))
        data = array.ctypes.data
        low, high = byte_bounds(array) if array.size else (data, data)
        interface = {"version": 3, "typestr": "|u1", "shape": (high - low,), "data": (low, not array.flags.writeable)}
        memory = np.asarray(SimpleNamespace(owner=array, __array_interface__=interface))
        return cls(memory, dtype, data - low, shape, strides)

    def view(self, dtype: DType, offset: int, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> Place:
        start = self.start + offset * self.dtype.itemsize
        return Place(self.memory, dtype, start, tuple(shape), tuple(strides), self.slots)

    def kept(self, slot: int) -> Place:
        if slot not in self.slots:
            raise IllegalAccess(f"slot {slot} is empty")
        return self.slots[slot]

    @property
    def address(self) -> int:
        return self.memory.ctypes.data + self.start

    def locate(self, indices: Sequence[int], flat: bool) -> int:
        """Where an element starts in `memory`. A `flat` index is an offset in elements."""
        if flat:
            [offset] = indices
        else:
            offset = 0
            for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
                if not 0 <= index < extent:
                    raise IllegalAccess(f"index {tuple(indices)} is outside a buffer of shape {self.shape}")
                offset += index * stride
        size = self.dtype.bits >> 3
        position = self.start + offset * size
        if not 0 <= position <= len(self.memory) - size:
            raise IllegalAccess(f"index {tuple(indices)} is at byte {position} of {len(self.memory)}")
        return position

    def read(self, position: int) -> Any:
        return _FORMATS[self.dtype].unpack_from(self.memory.data, position)[0]

    def write(self, position: int, value: Any) -> None:
        if not self.memory.flags.writeable:
            raise IllegalAccess("a read-only buffer is written")
        _FORMATS[self.dtype].pack_into(self.memory.data, position, value)

    def overlaps(self, other: Place) -> bool:
        if 0 in self.shape or 0 in other.shape:
            return False
        (low, high), (other_low, other_high) = self._bounds(), other._bounds()
        return low < other_high and other_low < high

    def overlaps_itself(self) -> bool:
        reach = 0
        for stride, extent in sorted((abs(s), n) for s, n in zip(self.strides, self.shape, strict=True) if n > 1):
            if stride <= reach:
                return 0 not in self.shape
            reach += stride * (extent - 1)
        return False

    def _bounds(self) -> tuple[int, int]:
        spans = [(n - 1) * s * self.dtype.itemsize for n, s in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return self.address + low, self.address + high + self.dtype.itemsize

    def array(self, dtype: np.dtype[Any], writable: bool) -> NDArray[Any]:
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        if 0 in self.shape:
            result = np.empty(self.shape, dtype)
        else:
            result = np.ndarray(self.shape, dtype, self.memory, self.start, strides)
        result.flags.writeable = writable
        return result


def c_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def junk(dtype: DType) -> Any:
    return _FORMATS[dtype.scalar].unpack(bytes([JUNK]) * dtype.itemsize)[0]
