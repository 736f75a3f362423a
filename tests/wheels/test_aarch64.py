"""Wheels that are cross-built for AArch64, beside that processor's own NumPy, under emulation. These are slow."""

import inspect
import platform
import shutil
import sys

import numpy as np
import pytest
from downloads import ROOT, conda, tool
from test_publishing import ERODE, copy_of_example

from kernelbuild.testing.corpus import workload_cases, workloads

pytestmark = [
    pytest.mark.shipping,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="crosses from x86-64 Linux"),
]


def functions(x):
    return np.exp(x), np.log(np.abs(x)), np.sin(x), np.cos(x), np.tanh(x), np.sqrt(np.abs(x)), np.floor(x), np.rint(x)


def totals(x):
    return x.sum(), (x * x).sum(), x.max(), x.min(), x.argmax(), np.count_nonzero(x > 0)


def extremes(x, y):
    return np.maximum(x, y), np.minimum(x, y), np.fmax(x, y), np.maximum(0, x), np.clip(x, 0, 1)


COMPARE = """
import numpy as np
from pkg import _fast, cases, kernels

def compare(name, make, rtol, signs=False):
    ours, theirs = make(), make()
    results = getattr(_fast, name)(*ours), getattr(kernels, name)(*theirs)
    found, wanted = (one if isinstance(one, tuple) else (one,) for one in results)
    for a, b in zip((*found, *ours), (*wanted, *theirs), strict=True):
        if b is not None:
            scale = np.median(np.abs(b)) if rtol else 0
            np.testing.assert_allclose(a, b, rtol, rtol * scale, err_msg=name, strict=True)
            assert not signs or (np.signbit(a) == np.signbit(b))[b == 0].all(), name

for name, case in cases.CASES.items():
    single = any(getattr(value, "dtype", None) == np.float32 for value in case(False))
    compare(name, lambda: case(False), 1e-5 if single else 1e-12)
for dtype in (np.float32, np.float64):
    x, eps = np.random.default_rng(0).uniform(-9, 11, 100_003).astype(dtype), np.finfo(dtype).eps
    compare("functions", lambda: (x,), 4 * eps)
    compare("totals", lambda: (x,), 8 * eps)
    special = np.array([0.0, -0.0, np.nan, np.inf, -1, 2, 0.5], dtype)
    for step in (1, 2):
        pairs = (np.repeat(one, step)[::step] for one in (np.repeat(special, 7), np.tile(special, 7)))
        compare("extremes", lambda pairs=tuple(pairs): pairs, 0, signs=True)
print(_fast.cpu_openmp.__isa__)
"""


@pytest.fixture
def run_on_arm(python, tmp_path):
    """Builds a project's wheel, and gives what a script prints that has it installed."""
    compiler, qemu = tool("aarch64", "aarch64-linux-gnu-gcc"), tool("aarch64", "qemu-aarch64")
    version = f"3.{sys.version_info.minor}"
    prefix = conda(f"aarch64-{version}", "--platform", "linux-aarch64", f"python={version}")
    arm = ["--python-platform", "aarch64-manylinux_2_28", "--python", sys.executable]
    python("-m", "uv", "pip", "install", *arm, "--target", site := tmp_path / "site", "numpy", UV_SYSTEM_CERTS=1)
    (toolchain := tmp_path / "aarch64.cmake").write_text(
        f"set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\nset(CMAKE_C_COMPILER {compiler})\n"
    )
    settings = (
        f"-Ccmake.toolchain-file={toolchain}",
        f"-Ccmake.define.Python_INCLUDE_DIR={prefix}/include/python{version}",
    )

    def run(root, script):
        python("-m", "build", "--wheel", "--no-isolation", *settings, root, _PYTHON_HOST_PLATFORM="linux-aarch64")
        [wheel] = root.glob("dist/*-abi3-linux_aarch64.whl")
        shutil.unpack_archive(wheel, site, "zip")
        emulated = ["-L", "/usr/aarch64-linux-gnu", prefix / "bin" / "python", "-c", script]
        return python(*emulated, executable=qemu, PYTHONPATH=site)

    return run


def test_the_example(run_on_arm, tmp_path):
    assert run_on_arm(copy_of_example(tmp_path), ERODE).endswith(" neon\n")


def test_products_stencils_sums_and_vector_math(run_on_arm, project):
    table = (ROOT / "benchmarks/workloads/pyproject.toml").read_text().partition(".kernels]\n")[2]
    table += 'functions = ["f32[:]", "f64[:]"]\ntotals = ["f32[:]", "f64[:]"]\n'
    table += 'extremes = ["f32[:], f32[:]", "f64[:], f64[:]"]\n'
    source = "\n\n".join(map(inspect.getsource, (workloads, functions, totals, extremes)))
    root = project(table, source, cases=inspect.getsource(workload_cases))
    assert run_on_arm(root, COMPARE).endswith("neon\n")
