"""What on_device.c asks of Python. Like drivers.py this text is embedded, and the plugin's part replaces `driver`."""

from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from kernelbuild.codegen.extension.runtime.drivers import Driver, Foreign, Program

driver = Driver()


class StandIn(np.ndarray):
    """Has the layout of an array of the device, so that it matches signatures. Its memory must never be touched."""

    original: Any
    foreign: Foreign
    place: tuple[Any, int, int]

    def __repr__(self) -> str:
        return f"<a device's array of {self.dtype} with shape {self.shape}>"

    __str__ = __repr__


def with_stand_ins(values: tuple[Any, ...]) -> tuple[Any, ...]:
    origins: dict[int, int] = {}

    def replace(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(replace, value))
        if isinstance(value, np.ndarray | np.generic | str) or (found := driver.describe(value, origins)) is None:
            return value
        # An empty array may have no address, and must not seem to lie within another array.
        data = 16 if 0 in found.shape else found.address, not found.writable
        layout = {
            "version": 3,
            "typestr": found.dtype.str,
            "shape": found.shape,
            "strides": found.strides,
            "data": data,
        }
        stand_in = np.asarray(SimpleNamespace(__array_interface__=layout)).view(StandIn)
        stand_in.original, stand_in.foreign, stand_in.place = value, found, (value, found.handle, found.origin)
        return stand_in

    return tuple(map(replace, values))


class Call:
    def __init__(self, program: tuple[int, int, str, int], devices: int, queues: int, arrays: list[StandIn]) -> None:
        self.arrays = [(array.original, array.foreign) for array in arrays]
        self.packed = driver.pack(Program(*program), devices, queues, self.arrays)
        self.held: list[object] = []
        self.results: dict[Foreign, Any] = {}

    def hold(self, keeper: object) -> None:
        self.held.append(keeper)

    def result(
        self, keeper: object, handle: int, offset: int, dtype: Any, layout: tuple[int, ...], writable: int
    ) -> Any:
        shape, strides = layout[: len(layout) // 2], layout[len(layout) // 2 :]
        array = Foreign(handle, 0, 0 if 0 in shape else offset, dtype, shape, strides, bool(writable))
        if array not in self.results:
            self.results[array] = driver.wrap(self.arrays[0][0], keeper, array)
        return self.results[array]


def select_device(choice: Any) -> None:
    driver.select(choice)


def fail(doing: str, code: int, amount: int) -> NoReturn:
    if doing == "fit":
        advice = "set a smaller `block`, or `optimize = false`"
        raise RuntimeError(f"the {driver.name} device cannot run this kernel in groups of {amount} threads: {advice}")
    raise driver.error(code, f"allocate {amount:,} bytes for an array" if doing == "allocate" else doing)
