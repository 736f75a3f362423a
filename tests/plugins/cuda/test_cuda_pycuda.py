"""The paths that need pycuda. scripts/pycuda_mock.py builds it, and runs these."""

import numpy as np
import pytest
from grid_kernels import ramp
from grid_suite import build, views

from kernelbuild.registry import installed
from kernelbuild.testing.requirements import missing


@pytest.fixture(scope="module")
def cuda(driver):
    try:
        import pycuda.driver
    except ImportError:
        missing("pycuda", "pycuda is not installed: run scripts/pycuda_mock.py")
    pycuda.driver.init()
    return pycuda.driver


@pytest.fixture(scope="module")
def compiled(cuda):
    return build("cuda", views, "f64[:]")[0]


def test_the_workbench_finds_devices_and_times_calls(compiled):
    workbench = installed().target("cuda").workbench()
    assert workbench.devices() == ["Emulated GPU A", "Emulated GPU B"]
    given = workbench.to_device(np.zeros(3000))
    assert workbench.seconds(lambda: compiled(given)) > 0
    assert workbench.to_host(given).sum() == 1500


def test_results_are_gpuarrays_in_the_context_of_the_arguments(cuda, compiled, driver):
    """pycuda makes contexts of its own, and a later one may have the address of an earlier."""
    from pycuda import gpuarray

    for _ in range(2):
        context, host = cuda.Device(1).make_context(), ramp(3000)
        try:
            given, before = gpuarray.to_gpu(host), driver.mock_count(b"launches on 0")
            ours, theirs = compiled(given), views(host)
            assert ours[0] is given and driver.mock_count(b"launches on 0") == before
            for array, expected in zip(ours[:3], theirs, strict=False):
                assert isinstance(array, gpuarray.GPUArray)
                np.testing.assert_array_equal(array.get(), expected)
            del given, ours, array
        finally:
            context.detach()
