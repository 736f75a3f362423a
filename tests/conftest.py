"""Settings for all tests: the IR is verified after every pass, and the user's own cache is left alone."""

import ctypes
import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("KERNELBUILD_VERIFY", "1")
os.environ.setdefault("KERNELBUILD_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
# Threads that spin while they wait would take the cores from the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Many tests run passes directly, in a process that holds all that the earlier ones made.
gc.set_threshold(100_000)

SLOW = (
    # Each target tries some dtypes, and between them they try all.
    r"TestCpuOpenMP::test_operations\[(int16|uint8|uint32|uint64|float16)\]",
    r"TestLlvm::test_operations\[(?!(bool|int16|uint64|float32|python_int)\])",
    r"TestOpenCL::test_operations\[(?!(uint8|int64|float32)\])",
    r"TestCuda::test_operations\[(?!(int8|uint32|float16|float64)\])",
    r"TestZig::test_(operations\[(?!float32\])|workload|trap|fuzzed)",
    # tests/wheels has the workloads of this target, and tests/testing fuzzes it.
    r"TestCpuOpenMP::test_(workload|fuzzed)",
    r"Test(OpenCL|Cuda|Llvm)::test_fuzzed",
    # The traps are set for the passes, which this target shares with cpu_openmp.
    r"TestLlvm::test_trap",
    r"test_results_are_numpys\[(baseline-2|avx2-1|avx512-1)\]",
    r"test_from_(pythran_on_meson|numba_on_setuptools)",
)
"""More cases of what the other tests try, which would make them take twice as long."""

PYPROJECT = """\
[build-system]
requires = ["kernelbuild @ {checkout}"]
build-backend = "kernelbuild.build"

[project]
name = "some-distribution"
version = "1.0"

[tool.kernelbuild]
{top}

[[tool.kernelbuild.modules]]
name = "pkg._fast"
source = "src/pkg/kernels.py"

[tool.kernelbuild.modules.kernels]
{kernels}
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(re.search(pattern, item.nodeid) for pattern in SLOW):
            item.add_marker("slow")


@pytest.fixture
def project(tmp_path):
    """Writes a project whose module `pkg._fast` is built from `src/pkg/kernels.py`, and gives its directory."""

    def write(kernels='scale = "f64[:], float"', source="def scale(x, by):\n    return x * by\n", top="", **files):
        root = tmp_path / "my pröject"
        package = root / "src" / "pkg"
        package.mkdir(parents=True, exist_ok=True)
        for name, text in {"__init__": "", "kernels": source, **files}.items():
            (package / f"{name}.py").write_text(text, encoding="utf-8")
        settings = PYPROJECT.format(checkout=Path(__file__).parents[1].as_uri(), top=top, kernels=kernels)
        (root / "pyproject.toml").write_text(settings, encoding="utf-8")
        return root

    return write


@pytest.fixture(scope="session")
def same_on_any_threads():
    """Calls a compiled function with 1, 2, 7 and 64 threads, which must give the same bits or the same exception."""
    from kernelbuild.testing import assert_same

    def check(native, *arguments):
        openmp = ctypes.CDLL(native.__self__.__spec__.origin)
        usual = openmp.omp_get_max_threads()

        def on(count):
            def call(*given):
                openmp.omp_set_num_threads(count)
                try:
                    return native(*given)
                finally:
                    openmp.omp_set_num_threads(usual)

            return call

        for count in (2, 7, 64):
            assert_same(on(1), on(count), *arguments, rtol=0)

    return check


@pytest.fixture(scope="session")
def python():
    """Runs Python in a new process, and gives all that it printed. It must end with `status`."""

    def run(*arguments, cwd=None, status=0, executable=sys.executable, **environment):
        done = subprocess.run(
            [executable, *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, "PYTHONUTF8": "1", **{name: str(value) for name, value in environment.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=900,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
