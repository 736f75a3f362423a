"""Finds devices, puts arrays on one and times calls there, through pyopencl."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbuild import sdk
from kernelbuild.plugins.opencl.driver import driver

try:
    import pyopencl as cl
    import pyopencl.array
except ImportError:
    raise sdk.BuildError("pyopencl is not installed", help="run `pip install pyopencl`") from None


def all_devices() -> list[Any]:
    """GPUs first, as an extension numbers them."""
    devices = []
    try:
        for platform in cl.get_platforms():
            devices += platform.get_devices()
    except cl.Error:
        pass
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


class OpenCLWorkbench:
    def devices(self) -> list[str]:
        return [f"{device.name.strip()} ({device.platform.name.strip()})" for device in all_devices()]

    @cached_property
    def queue(self) -> Any:
        """On the device that calls with NumPy arrays would use."""
        driver.open()
        device = cl.Device.from_int_ptr(driver.current()[0].device)
        return cl.CommandQueue(cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE)

    def to_device(self, array: NDArray[Any]) -> Any:
        return pyopencl.array.to_device(self.queue, np.array(array, order="A"))

    def to_host(self, array: Any) -> NDArray[Any]:
        result: NDArray[Any] = array.get()
        return result

    def seconds(self, call: Callable[[], object]) -> float:
        start = cl.enqueue_marker(self.queue)
        start.wait()
        call()
        end = cl.enqueue_marker(self.queue)
        end.wait()
        return float(end.profile.end - start.profile.end) * 1e-9
