"""These tests run the target `cuda` on the CPU: see cuda_emulation.py."""

import ctypes

import cuda_emulation
import pytest

from kernelbuild.testing.requirements import missing


@pytest.fixture(autouse=True, scope="module")
def driver():
    """The mock, in this process and in those that it starts."""
    if cuda_emulation.NVCC is None or not cuda_emulation.HOST_COMPILER:
        missing("cuda", "nvcc or g++ was not found")
    library = ctypes.CDLL(str(cuda_emulation.mock_driver() / "libcuda.so.1"))
    library.mock_count.restype = ctypes.c_long
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cuda_emulation.environment().items():
            patch.setenv(name, value)
        yield library
