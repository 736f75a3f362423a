"""Check a GPU target on a real device, and time the workloads beside CuPy and PyTorch, where those are installed.

It runs from this checkout, installs nothing and needs no network. Of kernelbuild's dependencies, it can do without
platformdirs and tomlkit. The exit status is 1 if any result is wrong.
"""

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
import types
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
PYTHON_LOOPS = ("mandelbrot", "spmv", "dtw")
"""An array library would launch a kernel for each element of these."""

TESTS = """\
from grid_suite import GridSuite
from kernelbuild.testing.conformance import Conformance

class TestConformance(Conformance):
    target = {0!r}

class TestSchedules(GridSuite):
    target = {0!r}
"""

CUDA_TESTS = """
from cuda_libraries import Libraries

class TestLibraries(Libraries):
    pass
"""


def use_checkout(work):
    """Make this checkout importable, with its plugins, here and in the processes that this one starts."""
    if not entry_points(group="kernelbuild"):
        points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
        (info := work / "kernelbuild-0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: kernelbuild\nVersion: 0\n")
        sections = (f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points[group].items()) for group in points)
        (info / "entry_points.txt").write_text("".join(sections))
    os.environ.setdefault("KERNELBUILD_CACHE_DIR", str(ROOT / "build" / "test-cache"))
    paths = [str(path) for path in (work, ROOT, ROOT / "tests" / "plugins")]
    sys.path[:0] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    importlib.invalidate_caches()


def run_tests(options, work):
    (work / "test_device.py").write_text(TESTS.format(options.target) + CUDA_TESTS * (options.target == "cuda"))
    command = [sys.executable, "-m", "pytest", "-q", "-rsf", "--tb=short", "test_device.py"]
    if importlib.util.find_spec("xdist"):
        command += ["--numprocesses=auto", "--dist=loadgroup"]
    # JAX would take most of the device's memory in each process.
    return subprocess.call(command, cwd=work, env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}) != 0


def as_torch(torch):
    """The few NumPy functions that the workloads call, for tensors."""
    names = {name: getattr(torch, name) for name in ("abs", "exp", "log", "sqrt", "where", "clip")}
    makers = {
        name: lambda shape, name=name: getattr(torch, name)(shape, dtype=torch.float64, device="cuda")
        for name in ("empty", "zeros")
    }
    return types.SimpleNamespace(**names, **makers, maximum=lambda a, least: torch.clamp(a, min=least))


def rebound(workloads, library):
    """The same source, with another library for `np`."""
    source, space = Path(workloads.__file__).read_text(), {}
    if isinstance(library, types.SimpleNamespace):
        # A tensor's `max` also gives the indices.
        source = source.replace(".max(", ".amax(")
    exec(source, space)
    space["np"] = library
    return space


def libraries(target, workloads):
    """The peers, each as its functions, a way to the device, a way back and a wait; and the ways of our own calls."""
    from kernelbuild.registry import installed

    peers = {}
    if importlib.util.find_spec("cupy"):
        import cupy

        peers["CuPy"] = rebound(workloads, cupy), cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize
    if importlib.util.find_spec("torch") and (torch := importlib.import_module("torch")).cuda.is_available():
        ways = (lambda a: torch.as_tensor(a, device="cuda")), (lambda a: a.cpu().numpy()), torch.cuda.synchronize
        peers["PyTorch"] = rebound(workloads, as_torch(torch)), *ways
    if target == "cuda" and peers:
        return peers, next(iter(peers.values()))[1:]
    if importlib.util.find_spec(f"py{target}"):
        workbench = installed().target(target).workbench()
        return peers, (workbench.to_device, workbench.to_host, lambda: None)
    print("No library of device arrays is installed, so kernelbuild's times include the copies.")
    return peers, (np.array, np.asarray, lambda: None)


def measure(function, arguments, expected, ways, rounds):
    """The median time of a call. The first call's results and arguments must be NumPy's."""
    from kernelbuild.testing import assert_close

    there, back, wait = ways

    def home(value):
        if isinstance(value, tuple):
            return tuple(map(home, value))
        return back(value) if hasattr(value, "shape") and not isinstance(value, np.generic) else value

    given = tuple(there(x) if isinstance(x, np.ndarray) else x for x in arguments)
    assert_close(home((function(*given), given)), expected, rtol=1e-3)
    times = []
    for _ in range(rounds):
        wait()
        start = time.perf_counter()
        function(*given)
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def benchmark(options):
    import kernelbuild
    from kernelbuild.testing import copy_arguments
    from kernelbuild.testing.conformance.cases import WORKLOADS
    from kernelbuild.testing.corpus import workload_cases, workloads

    peers, ways = libraries(options.target, workloads)
    ratios, wrong = {peer: [] for peer in peers}, False
    print(f"{'workload':20}{'ms':>10}" + "".join(f"{peer + ' / ours':>16}" for peer in peers))
    for name in options.workloads or WORKLOADS:
        case, arguments = WORKLOADS[name], workload_cases.CASES[name](not options.small)
        # Python takes minutes over its own loops, and the CPU target is checked against it in the tests.
        oracle = kernelbuild.compile(case.function, case.signatures()) if name in PYTHON_LOOPS else case.function
        changed = copy_arguments(arguments)
        expected = oracle(*changed), changed
        compiled = kernelbuild.compile(case.function, case.signatures(), options.target)
        try:
            ours = measure(compiled, arguments, expected, ways, options.rounds)
        except AssertionError as error:
            print(f"{name:20}WRONG: {error}")
            wrong = True
            continue
        row = f"{name:20}{ours * 1e3:10.3f}"
        for peer, (functions, *own_ways) in peers.items() if name not in PYTHON_LOOPS else ():
            try:
                ratios[peer].append(measure(functions[name], arguments, expected, own_ways, options.rounds) / ours)
                row += f"{ratios[peer][-1]:16.2f}"
            except Exception as error:
                row += f"{type(error).__name__:>16}"
        print(row, flush=True)
    for peer, found in ratios.items():
        if found:
            print(f"{statistics.geometric_mean(found):.2f} times as fast as {peer}, over {len(found)} workloads")
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="those to time; by default all")
    parser.add_argument("--target", choices=("cuda", "opencl"), default="cuda")
    parser.add_argument("--only", choices=("tests", "benchmark"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--small", action="store_true", help="time tiny inputs, to try this script itself")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        use_checkout(work := Path(directory))
        from kernelbuild.codegen.compiler import find_toolchain
        from kernelbuild.registry import installed

        target = installed().target(options.target)
        if obstacle := target.cannot_build(find_toolchain()) or target.cannot_run():
            sys.exit(f"error: {obstacle.reason}\nhelp: {obstacle.remedy}")
        failed = False
        if options.only != "benchmark":
            failed = run_tests(options, work)
        if options.only != "tests":
            failed |= benchmark(options)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
