"""What a built module meets on its users' machines: odd arrays, odd callers and long runs."""

import importlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytestmark = pytest.mark.xdist_group("running")


@pytest.fixture(scope="module")
def hardy(hardy_site):
    sys.path.insert(0, str(hardy_site))
    yield importlib.import_module("hardy")
    sys.path.remove(str(hardy_site))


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


def test_importing_loads_nothing_but_the_module(hardy_site, python):
    text = "import sys, numpy; known = set(sys.modules); import hardy; print(*sorted(set(sys.modules) - known))"
    assert python("-c", text, PYTHONPATH=hardy_site) == "hardy hardy.cpu_openmp\n"
