"""Finds devices, puts arrays on one and times calls there, through pycuda."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbuild import sdk
from kernelbuild.plugins.cuda.driver import driver

try:
    import pycuda.driver as cuda
    from pycuda import gpuarray
except ImportError as error:
    raise sdk.BuildError(f"pycuda cannot be imported: {error}", help='install "kernelbuild[cuda]"') from None


class CudaWorkbench:
    def devices(self) -> list[str]:
        try:
            cuda.init()
        except cuda.Error:
            return []
        return [cuda.Device(index).name() for index in range(cuda.Device.count())]

    @cached_property
    def context(self) -> Any:
        """That of the device which calls with NumPy arrays would use."""
        driver.open()
        cuda.init()
        return cuda.Device(driver.current()[0].device).retain_primary_context()

    @contextmanager
    def active(self) -> Iterator[None]:
        self.context.push()
        try:
            yield
        finally:
            self.context.pop()

    def to_device(self, array: NDArray[Any]) -> Any:
        with self.active():
            return gpuarray.to_gpu(np.array(array, order="A"))

    def to_host(self, array: Any) -> NDArray[Any]:
        with self.active():
            result: NDArray[Any] = array.get()
            return result

    def seconds(self, call: Callable[[], object]) -> float:
        with self.active():
            start, end = cuda.Event(), cuda.Event()
            start.record()
            start.synchronize()
            call()
            end.record()
            end.synchronize()
            return float(end.time_since(start)) * 1e-3
