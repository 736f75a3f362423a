"""Finds devices, puts arrays on one and times calls there, through pycuda."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbuild import sdk
from kernelbuild.plugins.cuda.driver import driver

try:
    import pycuda.driver as cuda
    from pycuda import gpuarray
except ImportError as error:
    raise sdk.BuildError(f"pycuda cannot be imported: {error}", help="run `pip install pycuda`") from None


class CudaWorkbench:
    def devices(self) -> list[str]:
        try:
            cuda.init()
        except cuda.Error:
            return []
        return [cuda.Device(index).name() for index in range(cuda.Device.count())]

    def to_device(self, array: NDArray[Any]) -> Any:
        _activate()
        return gpuarray.to_gpu(np.array(array, order="A"))

    def to_host(self, array: Any) -> NDArray[Any]:
        result: NDArray[Any] = array.get()
        return result

    def seconds(self, call: Callable[[], object]) -> float:
        _activate()
        start, end = cuda.Event(), cuda.Event()
        start.record()
        start.synchronize()
        call()
        end.record()
        end.synchronize()
        return float(end.time_since(start)) * 1e-3


def _activate() -> None:
    """pycuda needs a current context. If it has none, it gets that of the device which calls would use."""
    cuda.init()
    if cuda.Context.get_current() is None:
        driver.open()
        context = cuda.Device(driver.current()[0].device).retain_primary_context()
        context.push()
        atexit.register(context.pop)
