import ctypes
import gc
import sys
import textwrap
import time
import zipfile
from contextlib import contextmanager, nullcontext
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import cuda_emulation
import grid_kernels
import numpy as np
import pytest
from grid_kernels import CASES, Case, product, ramp, single
from grid_suite import GridSuite, build, check, during_print, views

import kernelbuild
from kernelbuild import sdk
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.codegen.gpu.launches import launch_sizes
from kernelbuild.core.ir import Const
from kernelbuild.core.ir.walk import substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.plugins.cuda.compiler import Nvcc
from kernelbuild.testing import assert_same
from kernelbuild.testing.corpus.workloads import jacobi2d

pytestmark = pytest.mark.xdist_group("cuda")


class TestCudaGrid(GridSuite):
    target = "cuda"


@pytest.fixture
def counting(driver):
    """Gives a dict, which holds what the driver counted once the block has ended."""

    @contextmanager
    def count(*names):
        before, counts = {name: driver.mock_count(name.encode()) for name in names}, {}
        yield counts
        counts.update({name: driver.mock_count(name.encode()) - before[name] for name in names})

    return count


class Memory:
    """An array of the device with nothing but the interface. It is filled by work that is still pending on a stream."""

    def __init__(self, driver, host, device=0):
        self.ordinal = device
        self.driver, self.context, address, stream = driver, c_void_p(), c_uint64(), c_void_p()
        assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(byref(self.context), device)
        self.call("cuMemAlloc_v2", byref(address), c_size_t(host.nbytes))
        self.call("cuStreamCreate", byref(stream), 1)
        self.address, self.stream = address.value, stream
        self.fill(host)
        data = {"data": (address.value, False), "stream": stream.value}
        self.__cuda_array_interface__ = {"version": 3, "shape": host.shape, "typestr": host.dtype.str, **data}

    def fill(self, host, start=0):
        place = c_uint64(self.address + start * host.itemsize)
        self.call("cuMemcpyHtoDAsync_v2", place, c_void_p(host.ctypes.data), c_size_t(host.nbytes), self.stream)

    def finish(self):
        self.call("cuStreamSynchronize", self.stream)

    def call(self, name, *arguments):
        self.driver.cuCtxPushCurrent_v2(self.context)
        assert not getattr(self.driver, name)(*arguments)
        self.driver.cuCtxPopCurrent_v2(None)

    def read(self, array):
        interface = array.__cuda_array_interface__
        host = np.empty(interface["shape"], interface["typestr"])
        self.call("cuMemcpyDtoH_v2", c_void_p(host.ctypes.data), c_uint64(interface["data"][0]), c_size_t(host.nbytes))
        return host


def test_data_stays_on_the_device_across_steps(counting):
    case = CASES["stencil"]
    compiled, _ = build("cuda", case.function, case.signature)
    u, v = ramp(100, 100), ramp(100, 100)
    with counting("uploaded", "downloaded", "launches") as counts:
        compiled(u, v, 30)
    assert counts == {"uploaded": 2 * u.nbytes, "downloaded": 2 * u.nbytes, "launches": 90}
    with counting("allocations") as counts:
        compiled(u, v, 1)
    assert counts == {"allocations": 0}


def test_a_serial_part_moves_no_data_unless_it_is_sent_to_the_host(counting):
    a = ramp(50_000)
    for place, trips in (("device", 1), ("host", 2)):
        compiled, _ = build("cuda", grid_kernels.running, "f64[:]", {"serial": place})
        with counting("uploaded", "downloaded") as counts:
            compiled(a)
        assert counts == {"uploaded": trips * a.nbytes, "downloaded": trips * a.nbytes}


def test_overlapping_arguments_are_uploaded_as_one_span(counting):
    compiled, _ = build("cuda", grid_kernels.stream, "f32[:], f32[:], f32[:]")
    a = single(3000)
    with counting("uploads", "uploaded") as counts:
        compiled(a[:1000], a[500:1500], a[900:1900])
    assert counts == {"uploads": 1, "uploaded": 1900 * 4}


def test_devices_exchange_only_the_edges_of_their_parts(counting):
    compiled, _ = build("cuda", jacobi2d, CASES["stencil"].signature, {"devices": 2})
    u, v = ramp(200, 100), ramp(200, 100)
    with counting("exchanged", "uploaded", "launches on 0", "launches on 1") as counts:
        assert_same(jacobi2d, compiled, u, v, 10)
    assert counts["launches on 0"] == counts["launches on 1"] == 20
    assert counts["exchanged"] > 0
    assert counts["exchanged"] + counts["uploaded"] <= 2 * u.nbytes + 20 * 4 * u[0].nbytes


def test_streams_are_used_only_on_request(counting):
    for streams in (1, 2):
        compiled, _ = build("cuda", grid_kernels.two_chains, "f64[:], f64[:]", {"streams": streams})
        with counting("ordered") as counts:
            assert_same(grid_kernels.two_chains, compiled, ramp(900), ramp(900) * 2)
        assert (counts["ordered"] > 0) == (streams > 1)


def test_launch_sizes_are_expressions_of_the_shapes(driver):
    """Each thread takes a double2."""
    table = {"indexing": "linear3d", "block": (32, 4, 2)}
    compiled, generated = build("cuda", grid_kernels.fill, "f64[:, :, :, ::1]", table, checks=False)
    (launch,) = (one for one in launch_sizes(generated.program) if not one.general)
    shape = dict(zip(generated.program.host.inputs[0].shape, map(Const, (3, 5, 9, 140)), strict=True))
    assert [simplify(substitute(size, shape)).value for size in (*launch.grid, *launch.block)] == [3, 3, 8, 32, 4, 2]
    compiled(np.zeros((3, 5, 9, 140)))
    assert (driver.mock_count(b"last grid"), driver.mock_count(b"last block")) == (72, 256)


def test_arrays_of_the_device_are_used_in_place_after_their_stream(driver, counting):
    compiled, _ = build("cuda", views, "f64[:]")
    host = ramp(40_000)
    given = Memory(driver, host)
    expected = views(host)
    with counting("uploaded", "downloaded") as counts:
        same, view, new, again, backwards, total = compiled(given)
    assert max(counts.values()) < host.nbytes / 20
    assert same is given and new is again
    assert backwards.strides == (-16,) and total == pytest.approx(expected[-1])
    del again, backwards
    compiled(Memory(driver, np.zeros(40_000)))
    for ours, theirs in zip((same, view, new), expected, strict=False):
        np.testing.assert_array_equal(given.read(ours), theirs)
    del new, ours
    gc.collect()
    compiled(other := Memory(driver, host))
    with counting("allocations") as counts:
        compiled(other), compiled(other)
    assert counts == {"allocations": 0}


def test_arrays_on_several_streams_or_devices(driver, counting):
    compiled, _ = build("cuda", grid_kernels.stream, "f32[:], f32[:], f32[:]", {"streams": 2})
    x, y = single(500), single(501)[1:]
    with counting("launches on 1") as counts:
        compiled(Memory(driver, x, 1), Memory(driver, y, 1), out := Memory(driver, x, 1))
    assert counts == {"launches on 1": 1}
    np.testing.assert_allclose(out.read(out), 2 * x + y, rtol=1e-6)
    with pytest.raises(ValueError, match="different CUDA devices"):
        compiled(Memory(driver, x, 0), y, out)
    out.__cuda_array_interface__["data"] = (out.__cuda_array_interface__["data"][0], True)
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, y, out)
    out.__cuda_array_interface__["data"] = (x.ctypes.data, False)
    with pytest.raises(ValueError, match="memory that CUDA does not know"):
        compiled(x, y, out)


class Streamless(Memory):
    """Version 2 of the interface names no stream."""

    def __init__(self, *given):
        super().__init__(*given)
        self.__cuda_array_interface__["version"] = 2
        del self.__cuda_array_interface__["stream"]


class JaxArray(Streamless):
    """Its work reaches a stream only when something waits for it."""

    def fill(self, host):
        self.pending = host

    def block_until_ready(self):
        super().fill(self.pending)
        self.finish()


class Tensor(Streamless):
    conjugated = negated = False
    device = property(lambda self: self)

    def is_conj(self):
        return self.conjugated

    def is_neg(self):
        return self.negated


@pytest.fixture
def torch(monkeypatch):
    cuda = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=device.stream.value))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))


@pytest.mark.parametrize("kind", [Streamless, JaxArray, Tensor])
def test_an_array_that_names_no_stream_is_waited_for(driver, torch, kind):
    compiled, _ = build("cuda", grid_kernels.stream, "f32[:], f32[:], f32[:]")
    x, out = single(500), single(500)
    compiled(kind(driver, x), kind(driver, x * 3), out)
    np.testing.assert_allclose(out, 5 * x, rtol=1e-6)


@pytest.mark.parametrize("bit", ["conjugated", "negated"])
def test_a_tensor_whose_memory_is_not_its_values_is_refused(driver, torch, bit):
    compiled, _ = build("cuda", grid_kernels.stream, "f32[:], f32[:], f32[:]")
    setattr(lazy := Tensor(driver, x := single(5)), bit, True)
    with pytest.raises(TypeError, match="resolve_conj"):
        compiled(lazy, x, x)


def two_results(a):
    return a * 2, np.sort(a)


def test_a_result_is_complete_when_cupy_gets_it_on_its_own_device(driver, monkeypatch):
    """One result is left by a kernel, and the other by the host."""
    current = []

    @contextmanager
    def entered(array):
        current.append(array.ordinal)
        yield
        current.pop()

    kind = type("ndarray", (Memory,), {"__module__": "cupy", "device": property(entered)})
    given = kind(driver, host := ramp(3000), 1)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=lambda result: (given.read(result), *current)))
    compiled, _ = build("cuda", two_results, "f64[:]")
    for (values, device), expected in zip(compiled(given), two_results(host), strict=True):
        np.testing.assert_array_equal(values, expected)
        assert device == 1


def running_column(out):
    for i in range(1, len(out)):
        out[i, 0] += out[i - 1, 0] / 2
    print("done")


def raised_columns(out):
    out[:, :-1] += 1
    print("done")


@pytest.mark.parametrize(
    ("function", "table"), [(running_column, {"serial": "host"}), (raised_columns, {"devices": 2})]
)
def test_what_another_stream_writes_to_an_argument_is_kept(driver, function, table):
    """The host writes the elements around it, or else a second device does."""
    compiled, _ = build("cuda", function, "f64[:, :]", table)
    given = Memory(driver, host := ramp(200, 100))
    with during_print(lambda: (given.fill(np.full(1, 7.0), 190 * 100 + 99), given.finish())):
        compiled(given)
    function(host)
    host[190, 99] = 7
    np.testing.assert_allclose(given.read(given), host, rtol=1e-14)


def test_choosing_a_device(counting, monkeypatch):
    compiled, _ = build("cuda", grid_kernels.stream, "f32[:], f32[:], f32[:]")
    monkeypatch.setenv("KERNELBUILD_CUDA_DEVICE", "gpu b")
    for choice, there in ((None, 1), (0, 0), (1, 1), (None, 1)):
        compiled.__self__.select_device(choice)
        with counting("launches on 1") as counts:
            compiled(single(5), single(5), single(5))
        assert counts == {"launches on 1": there}


def _matrices(dtype):
    shapes = [(70, 50, 90), (12, 1, 13), (3, 4, 5)]
    return lambda: [(ramp(m, k, dtype=dtype), ramp(k, n, dtype=dtype)) for m, k, n in shapes]


HALVES = Case(product, "f16[:, :], f16[:, :]", _matrices(np.float16), ("tensor cores, as f16",))
# TF32 keeps 10 bits of each factor.
FAST = Case(product, "f32[:, :], f32[:, :]", _matrices(np.float32), ("as TF32",), {"math": "fast"}, rtol=2**-10)


def test_tensor_cores():
    check("cuda", HALVES)
    a, b = FAST.calls()[0]
    assert not np.allclose(check("cuda", FAST)(a, b), a @ b, rtol=1e-5)
    exact = Case(product, FAST.signature, FAST.calls, options=FAST.options)
    check("cuda", exact, architectures=["sm_75"])


def test_nvcc_makes_tensor_instructions_of_the_product():
    def text(case, **options):
        return build("cuda", case.function, case.signature, **options)[1].sources["device"].text

    assert "KB_USES_TILES" not in text(FAST).partition("#include")[0]
    texts = [text(HALVES), text(FAST, math="fast")]
    _, ptx = cuda_emulation.real_nvcc(texts, "--ptx", "--gpu-architecture=compute_80")
    assert b"wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32" in ptx
    assert b"wmma.mma.sync.aligned.row.row.m16n16k8.f32.tf32.tf32.f32" in ptx
    for architecture in ("sm_75", "sm_90"):
        said, _ = cuda_emulation.real_nvcc(texts, "--cubin", f"--gpu-architecture={architecture}", "--resource-usage")
        assert said.count(" 0 bytes spill stores") == said.count("spill stores") > 0


@pytest.mark.parametrize(
    ("flags", "architecture", "complaint"),
    [
        ("--use_fast_math", "sm_80", "NVCC_APPEND_FLAGS='--use_fast_math', nvcc changes the results"),
        ("--fmad=true", "sm_80", "nvcc changes the results"),
        ("", "sm_71", "choose `architectures` from .*sm_80"),
        ("-lineinfo", "sm_80", None),
    ],
)
def test_settings_that_do_not_suit_nvcc_are_named(monkeypatch, flags, architecture, complaint):
    monkeypatch.setenv("CUDACXX", cuda_emulation.NVCC)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", flags)
    with pytest.raises(sdk.BuildError, match=complaint) if complaint else nullcontext():
        assert Nvcc(find_toolchain(), [architecture]).compile(sdk.Source("empty", ""))


def test_nvcc_accepts_atomics_and_makes_vector_loads():
    names = ("vectors", "counts", "fast f32 weights", "fast f64 weights", "checked rows")
    built = (build("cuda", CASES[name].function, CASES[name].signature, **CASES[name].options) for name in names)
    _, ptx = cuda_emulation.real_nvcc([generated.sources["device"].text for _, generated in built], "--ptx")
    for instruction in (b"ld.global.nc.v4", b"st.global.v4", b"global.add.f32", b"global.add.u64", b"shfl.sync"):
        assert instruction in ptx


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"block": (64, 32)}, "at most 1024 threads"),
        ({"grid": (0,)}, "positive sizes"),
        ({"indexing": "linear2d"}, "linear3d|linear1d"),
        ({"devices": 9}, "from 1 to 8"),
        ({"architectures": ["hopper"]}, "sm_80"),
    ],
)
def test_bad_options(table, words):
    with pytest.raises(sdk.BuildError, match=words):
        kernelbuild.compile(product, "f32[:], f32[:]", "cuda", cuda=table)


def spread(a, rows):
    out = np.empty((rows, len(a)))
    out[:] = a
    return out


def test_errors_leave_the_process_usable(driver, monkeypatch):
    compiled, _ = build("cuda", spread, "f64[:], int")
    for architecture, advice in (("61", "capability 7.0 or later"), ("70", 'build with CUDA 12 and "sm_70"')):
        monkeypatch.setenv("MOCK_CUDA_ARCHITECTURE", architecture)
        with pytest.raises(RuntimeError, match=f"do not suit the Emulated GPU A: .*{advice}"):
            compiled(np.ones(2), 3)
    monkeypatch.delenv("MOCK_CUDA_ARCHITECTURE")
    compiled(np.ones(2), 3)
    monkeypatch.setenv("MOCK_CUDA_MEMORY", str(driver.mock_count(b"allocated") + 2**20))
    with pytest.raises(MemoryError, match="CUDA device has too little memory to allocate 1,600,000,0"):
        compiled(np.ones(2), 10**8)
    # What the pool holds is given up to make room.
    monkeypatch.setenv("MOCK_CUDA_MEMORY", str(driver.mock_count(b"allocated") + 2**20))
    for rows in (30_000, 45_000, 60_000):
        assert_same(spread, compiled, np.ones(2), rows)
    context = c_void_p(1)
    assert not driver.cuCtxGetCurrent(ctypes.byref(context)) and context.value is None


def test_an_idle_pool_is_given_back_unless_its_context_has_been_reset(driver):
    def is_allocated(address):
        return not driver.cuPointerGetAttribute(byref(c_void_p()), 1, c_uint64(address))

    compiled, _ = build("cuda", spread, "f64[:], int")
    arrays = [Memory(driver, np.ones(2), device) for device in (1, 0)]
    results = [compiled(array, 1234) for array in arrays]
    lost, idle = (result.__cuda_array_interface__["data"][0] for result in results)
    driver.mock_renumber(arrays[0].context)
    del results[0]
    # The pools are swept every 25 ms, so this one's turn comes later.
    time.sleep(0.1)
    del results
    deadline = time.monotonic() + 120
    while is_allocated(idle):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert is_allocated(lost)


def test_a_real_wheel_builds_and_imports_with_no_driver(project, python, tmp_path):
    """The real nvcc makes a fat binary with code for each architecture, and PTX."""
    root = project(top='targets = ["cuda"]\ncuda = { architectures = ["sm_75", "sm_90"] }')
    python("-m", "kernelbuild", "build", root, "--wheel-dir", tmp_path, CUDACXX=cuda_emulation.NVCC)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (library,) = (tmp_path / "site" / "pkg" / "_fast").glob("cuda*.so")
    assert fat_binary_entries(library.read_bytes()) == {("cubin", 75), ("cubin", 90), ("ptx", 90)}
    script = """
        import ctypes, os, sys
        import numpy as np
        library, ctypes.CDLL = ctypes.CDLL, lambda name: library("no-such-library")
        sys.modules["kernelbuild"] = None
        from pkg._fast import scale
        def attempt():
            try:
                scale(np.ones(3), 2.0)
            except RuntimeError as error:
                print(error)
        attempt()
        ctypes.CDLL, os.environ["MOCK_CUDA_DEVICES"] = library, "0"
        attempt()
        os.environ["MOCK_CUDA_DEVICES"] = "1"
        attempt()
    """
    absent, none, unsuited = python("-c", textwrap.dedent(script), cwd=tmp_path / "site").splitlines()
    assert absent.startswith("no CUDA driver was found, as libcuda.so.1 cannot be loaded: ")
    assert none.startswith("no CUDA device was found: ")
    assert unsuited.startswith("the kernels do not suit")


def fat_binary_entries(data):
    def number(at, size):
        return int.from_bytes(data[at : at + size], "little")

    start = data.index(bytes.fromhex("50ed55ba0100"))
    at, end, entries = start + 16, start + 16 + number(start + 8, 8), set()
    while at < end:
        entries.add(({1: "ptx", 2: "cubin"}[number(at, 2)], number(at + 28, 4)))
        at += number(at + 4, 4) + number(at + 8, 8)
    return entries
