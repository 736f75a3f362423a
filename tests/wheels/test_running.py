"""What a built module meets on its users' machines: odd arrays, signals, threads, forks and long runs."""

import importlib
import pickle
import shutil
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from kernelbuild.testing import missing

pytestmark = pytest.mark.xdist_group("running")

SETTINGS = """
[tool.kernelbuild]
optional-targets = ["llvm"]
isa = ["avx2"]

[[tool.kernelbuild.modules]]
name = "hardy"
source = "hazards.py"

[tool.kernelbuild.modules.kernels]
double = "f64[:]"
halve = "f64[:]"
mark = "uint8[:], int"
spin = "float"
count = "float, int"
orbits = "f64[:], int"
relax = "f64[:], int"
fibonacci = "int"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, python):
    root = tmp_path_factory.mktemp("running")
    shutil.copy(Path(__file__).with_name("hazards.py"), root)
    (root / "pyproject.toml").write_text(SETTINGS)
    python("-m", "kernelbuild", "build", "--into", root / "site", root, KERNELBUILD_VERIFY=0)
    return root / "site"


@pytest.fixture(scope="module")
def hardy(site):
    sys.path.insert(0, str(site))
    yield importlib.import_module("hardy")
    sys.path.remove(str(site))


@pytest.fixture
def script(site, python):
    def run(text, **environment):
        start = "import gc, os, signal, sys, numpy as np, hardy\nsignal.alarm(120)\n"
        threads = {
            "OMP_NUM_THREADS": 2,
            "OMP_WAIT_POLICY": "passive",
            "PYTHONWARNINGS": "ignore",
            "OPENBLAS_NUM_THREADS": 1,
        }
        return python("-c", start + textwrap.dedent(text), PYTHONPATH=site, **threads, **environment)

    return run


class Metres(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("x", "advice"),
    [
        (np.ones(17, "u1")[1:].view("f8"), "must be aligned"),
        (np.zeros(3, "f8,u1")["f0"], "must be aligned"),
        (np.ones(2, np.dtype("f8").newbyteorder()), "native byte order"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "MaskedArray would lose its meaning"),
        (np.ones(2).view(Metres), "Metres would lose its meaning"),
    ],
    ids=["unaligned", "packed-field", "byte-swapped", "masked", "subclass"],
)
def test_an_array_that_would_be_misread_is_refused(hardy, x, advice):
    for kernel in (hardy.double, hardy.halve):
        with pytest.raises(TypeError, match=advice):
            kernel(x)


def test_a_read_only_array_is_read_and_never_written(hardy):
    x = np.frombuffer(np.arange(3.0).tobytes())
    assert hardy.double(x).tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="read-only"):
        hardy.halve(x)
    assert x.tolist() == [0, 1, 2]


def test_a_mapped_file_is_read_and_written(hardy, tmp_path):
    np.arange(3.0).tofile(path := tmp_path / "data")
    assert hardy.double(np.memmap(path, "f8", "r")).tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="read-only"):
        hardy.halve(np.memmap(path, "f8", "r"))
    hardy.halve(np.memmap(path, "f8", "r+"))
    assert np.fromfile(path).tolist() == [0, 0.5, 1]


@pytest.mark.shipping
def test_indices_go_past_32_bits(hardy):
    assert hardy.mark(np.zeros(2**31 + 99, "u1"), 2**31 + 5) == 2**31 + 5


def test_a_kernel_needs_none_of_its_callers_builtins(script):
    text = """
        names = {"hardy": hardy, "bad": -np.ones(1)}
        for space in ({"__builtins__": {}}, {}):
            for call in ("hardy.count(0.5, 0)", "hardy.halve(bad)", "hardy.halve(None)"):
                try:
                    print(eval(call, space | names))
                except Exception as error:
                    print(type(error).__name__)
    """
    assert script(text).split() == ["0.5", "ValueError", "TypeError"] * 2


def test_kernels_pickle_by_name(hardy):
    assert b"hardy.cpu_openmp" in pickle.dumps(hardy.double)
    assert pickle.loads(pickle.dumps(hardy.double)) is hardy.double


def test_many_threads_call_at_once(hardy):
    def work(k):
        x = np.full(50_000, float(k))
        for _ in range(5):
            x = hardy.double(x)
            hardy.halve(x)
        x[k] = -k - 1
        with pytest.raises(ValueError, match=f"^{-k - 1}.0 is negative"):
            hardy.halve(x)
        return x[-1] in (k, k / 2)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


def test_a_lone_while_loop_lets_other_threads_run(script):
    text = """
        import threading, time
        started = threading.Event()
        threading.Thread(target=lambda: (started.set(), hardy.spin(0.3)), daemon=True).start()
        signal.alarm(20), started.wait(), time.sleep(0.05)
        print(threading.active_count(), flush=True)
        os._exit(0)
    """
    assert script(text) == "2\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_works_after_a_parallel_call(script, method):
    text = f"""
        import multiprocessing
        x = hardy.double(np.ones(10**6))
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(hardy.double, [x]).sum())
    """
    assert script(text) == "4000000.0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_threadpoolctl_sets_the_number_of_threads(script):
    text = """
        from threadpoolctl import threadpool_limits
        before = len(os.listdir("/proc/self/task"))
        for limit in (1, 3):
            with threadpool_limits(limit, "openmp"):
                hardy.double(np.ones(10**6))
            print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    assert script(text) == "1\n3\n"


INTERRUPT = """
    import subprocess
    def interrupted(kernel, *arguments):
        sender = subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])
        try:
            kernel(*arguments)
        except KeyboardInterrupt as error:
            return error.__context__ is None
        finally:
            sender.wait()
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize("target", ["cpu_openmp", "llvm"])
def test_ctrl_c_stops_calls_that_would_never_end(script, target):
    if target == "llvm" and not find_spec("llvmlite"):
        missing("llvm", "llvmlite is not installed")
    text = f"""
    fast, x = hardy.{target}, np.full(10**5, 0.3)
    print(interrupted(fast.spin, 0.3), interrupted(fast.count, 0.3, 10**18), interrupted(fast.fibonacci, 99))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(interrupted(fast.orbits, x, 10**18), interrupted(fast.relax, x, 10**18), fast.fibonacci(10))
    """
    assert script(INTERRUPT + text) == "True True True\nTrue True 89.0\n"


def test_ctrl_c_spares_other_threads_and_a_handler_of_the_users(script):
    text = """
    import threading, time
    x, results, stop = np.ones(10**4), set(), []
    def work():
        while not stop:
            results.add(hardy.relax(x, 5000)[0])
    (thread := threading.Thread(target=work)).start()
    print(interrupted(hardy.relax, x, 10**18))
    stop.append(1), thread.join()

    def until_handled():
        while len(stop) == 1:
            results.add(hardy.relax(x, 5000)[0])
    signal.signal(signal.SIGINT, lambda *_: stop.append(1))
    print(interrupted(until_handled), *results)
    """
    assert script(INTERRUPT + text) == "True\nNone 2.0\n"


def test_ctrl_c_reaches_python_when_modules_take_turns(script):
    if not find_spec("llvmlite"):
        missing("llvm", "llvmlite is not installed")
    text = """
    import time
    for fast in (hardy.cpu_openmp, hardy.llvm) * 2:
        fast.count(0.3, 1), time.sleep(0.02)
    print(interrupted(time.sleep, 100), interrupted(hardy.spin, 0.3))
    """
    assert script(INTERRUPT + text) == "True True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size of the process in /proc")
@pytest.mark.parametrize("rounds", [10_000, pytest.param(250_000, marks=pytest.mark.shipping)])
def test_calls_leak_nothing(script, rounds):
    text = f"""
        x, bad = np.ones(40), -np.ones(1)
        def run(rounds):
            for _ in range(rounds):
                hardy.double(x), hardy.relax(x, 2)
                for wrong in (bad, None):
                    try:
                        hardy.halve(wrong)
                    except (TypeError, ValueError):
                        pass
            gc.collect()
            counts = [sys.getrefcount(one) for one in (x, bad, x.dtype, ValueError)]
            return counts, sys.getallocatedblocks(), int(open("/proc/self/statm").read().split()[1])
        before, after = run(2000), run({rounds})
        assert before[0] == after[0] and after[1] - before[1] < 1000 and after[2] - before[2] < 100, (before, after)
    """
    assert script(text) == ""


def test_importing_loads_nothing_but_the_module(site, python):
    text = "import sys, numpy; known = set(sys.modules); import hardy; print(*sorted(set(sys.modules) - known))"
    assert python("-c", text, PYTHONPATH=site) == "hardy hardy.cpu_openmp\n"
