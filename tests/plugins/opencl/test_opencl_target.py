import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import grid_kernels
import numpy as np
import pytest
from grid_kernels import CASES, ramp, single
from grid_suite import GridSuite, build, check, views

from kernelbuild import sdk
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.live.modules import LiveModule
from kernelbuild.plugins.opencl.driver import build_options
from kernelbuild.registry import installed
from kernelbuild.testing import assert_same, require_target
from kernelbuild.testing.requirements import missing

pytestmark = pytest.mark.xdist_group("opencl")


class TestOpenCLGrid(GridSuite):
    target = "opencl"


@pytest.fixture(scope="module")
def cl():
    require_target("opencl")
    try:
        import pyopencl
        import pyopencl.array
        import pyopencl.tools
    except ImportError:
        missing("opencl", "pyopencl is not installed")
    return pyopencl


@pytest.fixture(scope="module")
def queue(cl):
    return installed().target("opencl").workbench().queue


@pytest.fixture(scope="module")
def standalone(cl):
    """Puts before a script the loading of an extension, with neither kernelbuild nor pyopencl to be had."""
    with LiveModule(installed().target("opencl"), sdk.Options(), installed()) as module:
        module.add(spread, ["f64[:], int", "f32[:], int"])
        path = str(module.link())
    start = f"""
        import ctypes, importlib.machinery, importlib.util, os, sys
        import numpy as np
        sys.modules["kernelbuild"] = sys.modules["pyopencl"] = None
        loader = importlib.machinery.ExtensionFileLoader("compiled", {path!r})
        module = importlib.util.module_from_spec(importlib.util.spec_from_loader("compiled", loader))
        loader.exec_module(module)
        def attempt(dtype, rows=3):
            try:
                print(module.spread(np.ones(2, dtype), rows).sum())
            except (RuntimeError, MemoryError) as error:
                print(type(error).__name__, error)
    """
    return lambda script: textwrap.dedent(start) + textwrap.dedent(script)


def spread(a, rows):
    out = np.empty((rows, len(a)), a.dtype)
    out[:] = a
    return out


def test_arrays_of_the_device_are_used_in_place(cl, queue):
    compiled, _ = build("opencl", views, "f64[:]")
    host = ramp(4001)
    given = cl.array.to_device(queue, host)[1:]
    expected = views(host[1:])
    same, view, new, again, backwards, total = compiled(given)
    assert same is given and new is again
    assert view.base_data == given.base_data and backwards.base_data == new.base_data
    assert total == pytest.approx(expected[-1])
    del again, backwards
    # A result's memory must not be handed to a later call.
    compiled(cl.array.zeros(queue, 4000, np.float64))
    for ours, theirs in zip((same, view, new), expected, strict=False):
        np.testing.assert_array_equal(ours.get(), theirs)
    with pytest.raises(TypeError, match=r"f32\[:\] of shape \(3,\) on the device"):
        compiled(cl.array.zeros(queue, 3, np.float32))


def test_arrays_of_the_device_may_overlap_and_mix_with_the_hosts(cl, queue):
    compiled, _ = build("opencl", grid_kernels.stream, "f32[:], f32[:], f32[:]", convert=True)
    host, y = single(3000), single(1000)
    device = cl.array.to_device(queue, host)
    compiled(device[:1000], y, device[300:1300])
    grid_kernels.stream(host[:1000], y, host[300:1300])
    np.testing.assert_allclose(device.get(), host, rtol=1e-6)
    with pytest.raises(TypeError, match="no signature"):
        compiled(cl.array.zeros(queue, 3, np.int8), y, y)
    elsewhere = cl.array.to_device(cl.CommandQueue(cl.Context([queue.device])), y)
    with pytest.raises(ValueError, match="different OpenCL contexts"):
        compiled(device[:1000], elsewhere, y)


def tail(a):
    return a[3:]


def test_a_view_keeps_its_argument_out_of_the_pool(cl, queue):
    compiled, _ = build("opencl", tail, "f64[:]")
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    view = compiled(cl.array.to_device(queue, ramp(100), pool))[1:]
    cl.array.zeros(queue, 100, np.float64, allocator=pool).finish()
    np.testing.assert_array_equal(view.get(), ramp(100)[4:])


def test_the_chosen_queue_is_used(cl, queue):
    """Work that is held up on it holds up the call."""
    compiled, _ = build("opencl", views, "f64[:]")
    own = cl.CommandQueue(queue.context)
    compiled.__self__.select_device(own)
    try:
        assert_same(views, compiled, ramp(3000))
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(own, wait_for=[gate])
        call = threading.Thread(target=compiled, args=(ramp(3000),))
        call.start()
        call.join(0.2)
        held = call.is_alive()
        gate.set_status(cl.command_execution_status.COMPLETE)
        call.join()
        assert held
    finally:
        compiled.__self__.select_device(None)


def test_the_workbench_finds_devices_and_times_calls(cl):
    workbench = installed().target("opencl").workbench()
    if len(workbench.devices()) < 2:
        missing("opencl", "there is only one device")
    compiled, _ = build("opencl", views, "f64[:]")
    given = workbench.to_device(np.zeros(3000))
    assert workbench.seconds(lambda: compiled(given)) > 0
    assert workbench.to_host(given).sum() == 1500


@pytest.mark.parametrize("name", ["vectors", "transpose"])
def test_images(cl, name):
    case = CASES[name]
    check("opencl", grid_kernels.Case(case.function, case.signature, case.calls, ("as images",)), images=True)


def test_an_array_that_no_image_fits_is_read_directly(cl, queue):
    compiled, _ = build("opencl", grid_kernels.stream, "f32[:], f32[:], f32[:]", {"images": True})
    x, out = single(1027), single(1027)
    compiled(cl.array.to_device(queue, x), x, out)
    np.testing.assert_allclose(out, 3 * x, rtol=1e-6)


def test_the_build_refuses_what_the_driver_would(cl):
    compiler = installed().compiler(installed().target("opencl"), find_toolchain())
    with pytest.raises(sdk.BuildError, match="rejects broken") as caught:
        compiler.compile(sdk.Source("broken", "__kernel void broken() { undeclared = 1; }", "cl"))
    assert "undeclared" in str(caught.value)


def test_programs_are_cached_for_each_device(standalone, python, tmp_path):
    script = standalone("""
        from_source, library = [], ctypes.CDLL
        class Watched(library):
            def __getattr__(self, name):
                from_source.extend([name] * (name == "clCreateProgramWithSource"))
                return super().__getattr__(name)
        ctypes.CDLL = Watched
        attempt(np.float32)
        print(len(from_source))
    """)
    settings = {"POCL_KERNEL_CACHE": 0, "KERNELBUILD_CACHE_DIR": tmp_path}
    assert python("-c", script, **settings).split() == ["6.0", "1"]
    assert python("-c", script, **settings).split() == ["6.0", "0"]
    (stored,) = (tmp_path / "opencl").iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert python("-c", script, **settings).split() == ["6.0", "1"]


def test_no_driver_and_then_no_doubles(standalone, python):
    script = standalone("""
        library = ctypes.CDLL
        ctypes.CDLL = lambda name: library(name and "no-such-library")
        attempt(np.float32)
        class Single(library):
            def clGetDeviceInfo(self, device, key, *rest):
                return -30 if key == 0x1032 else self["clGetDeviceInfo"](device, key, *rest)
        ctypes.CDLL = Single
        attempt(np.float64)
        attempt(np.float32)
    """)
    absent, doubles, works = python("-c", script).splitlines()
    assert "no OpenCL driver was found" in absent
    assert "computes in float64, which the OpenCL device" in doubles
    assert works == "6.0"


def quotients(a, b):
    return a / b, np.sqrt(a)


def test_devices_whose_float32_is_not_ieees(cl, monkeypatch):
    """The device's answers are edited. It is told that its division is rough, though PoCL's is not."""
    a, b = single(300) ** 2, single(300) + 9
    build("opencl", tail, "f32[:]")[0](a)
    drivers = (vars(module).get("driver") for name, module in sys.modules.items() if name.startswith("_kernelbuild"))
    (driver,) = (one for one in drivers if getattr(one, "name", "") == "OpenCL")
    answers, number = {}, driver.number
    monkeypatch.setattr(driver, "number", lambda kind, key, *rest: answers.get(key, number(kind, key, *rest)))

    def attempt(math, single_config, double_config):
        answers.update({0x101B: single_config, 0x1032: double_config})
        assert_same(quotients, build("opencl", quotients, "f32[:], f32[:]", math=math)[0], a, b, rtol=0)

    with pytest.raises(RuntimeError, match=r'lacks subnormals: .*math = "fast"'):
        attempt("default", 128 | 6, 63)
    with pytest.raises(RuntimeError, match="cannot round float32 quotients"):
        attempt("strict", 7, 0)
    attempt("fast", 6, 0)
    attempt("default", 7, 0)
    attempt("strict", 7, 63)


def test_strict_division_goes_through_doubles_where_it_must(cl):
    source = build("opencl", quotients, "f32[:], f32[:]", math="strict")[1].sources["device"].text
    for config, widens in ((7, True), (128 | 7, False)):
        flags = [flag for flag in build_options(config) if flag.startswith("-D")]
        text = subprocess.run(
            ["cc", "-E", *flags, "-"], input=source, text=True, capture_output=True, check=True
        ).stdout
        assert ("sqrt(kb_widened(" in text) == ("(float)(kb_widened(" in text) == widens


def test_no_device(standalone, python, tmp_path):
    said = python("-c", standalone("attempt(np.float32); attempt(np.float32)"), OCL_ICD_VENDORS=tmp_path)
    assert said.count("no OpenCL device was found: install") == 2
    assert "no, no OpenCL device was found" in python("-m", "kernelbuild", "list-targets", OCL_ICD_VENDORS=tmp_path)


def test_running_out_of_memory_and_forking(standalone, python):
    script = standalone("""
        attempt(np.float32, 200_000_000)
        attempt(np.float32)
        sys.stdout.flush()
        os.waitpid(child, 0) if (child := os.fork()) else attempt(np.float32)
    """)
    full, works, forked = python("-W", "ignore", "-c", script, POCL_MEMORY_LIMIT=1).splitlines()
    assert full.startswith("MemoryError the OpenCL device has too little memory to allocate 1,600,000,0")
    assert works == "6.0"
    assert "does not work after a fork" in forked


def test_groups_shrink_to_what_the_device_allows(cl, python):
    script = """
        import pytest
        from grid_suite import CASES, check
        for name in ("totals", "checked rows", "manual"):
            check("opencl", CASES[name])
        with pytest.raises(RuntimeError, match="in groups of 256 threads"):
            check("opencl", CASES["product"])
    """
    python("-c", textwrap.dedent(script), POCL_MAX_WORK_GROUP_SIZE=24, PYTHONPATH=Path(grid_kernels.__file__).parent)


def test_local_memory_under_oclgrind(cl, python):
    """It must find no race and no access out of bounds, and must find the race once the barriers are taken out."""
    if not shutil.which("oclgrind"):
        missing("oclgrind", "oclgrind is not installed")
    script = """
        import contextlib, sys
        from grid_kernels import LOCAL
        from grid_suite import check
        from kernelbuild.codegen.gpu.passes.kernels import InsertBarriers
        for case in LOCAL.values():
            check("opencl", case, validate=False)
        print("without barriers:", file=sys.stderr, flush=True)
        InsertBarriers.rewrite = lambda self, body, unit: body
        with contextlib.suppress(AssertionError):
            check("opencl", LOCAL["transpose"], validate=False)
    """
    command = ("--data-races", "--uniform-writes", "--max-errors", 1, sys.executable, "-c", textwrap.dedent(script))
    said = python(*command, executable="oclgrind", PYTHONPATH=Path(grid_kernels.__file__).parent)
    sound, _, broken = said.partition("without barriers:")
    assert not [line for line in sound.splitlines() if not line.endswith(" generated.")]
    assert "data race" in broken
