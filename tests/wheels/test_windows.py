"""kernelbuild itself runs on Windows Python under Wine, with clang-cl. wine/studio.py says what stands in for what."""

import platform
import shutil
import textwrap
from pathlib import Path

import pytest
from downloads import ROOT, conda, tool

from kernelbuild.codegen.compiler import Cache, CCompiler, find_toolchain, supported_sets
from kernelbuild.sdk import cpu_instruction_sets
from kernelbuild.testing import missing

pytestmark = [
    pytest.mark.shipping,
    pytest.mark.xdist_group("windows"),
    pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="runs Wine"),
]

HERE = Path(__file__).parent
HEADERS = Path("/usr/include/wine/wine")
VC = r"C:\Program Files\Microsoft Visual Studio\2022\Community\VC"
PACKAGES = "build cmake colorama llvmlite mslex ninja pefile threadpoolctl ziglang==0.14.1"


def dos(*paths):
    return ";".join("Z:" + str(path).replace("/", "\\") for path in paths)


@pytest.fixture(scope="module")
def windows(python):
    """Runs Windows Python. clang-cl is not on its PATH."""
    wine = tool("wine", "wine")
    if not HEADERS.is_dir():
        missing("wine", "Wine's headers (libwine-dev) are not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDA_OVERRIDE_WIN", "10")
        prefix = conda("windows", "--platform", "win-64", "python=3.12", "llvm-openmp")
    site, own, msvc = prefix / "site", prefix / "kernelbuild", rf"{VC}\Tools\MSVC"
    install = ["-m", "pip", "install", "--no-compile", "--platform=win_amd64", "--python-version=3.12"]
    if not site.is_dir():
        python(*install, "--only-binary=:all:", "--target", site, ROOT, *PACKAGES.split())
        python("-m", "pip", "install", "--no-compile", "--no-deps", "--target", site, "setuptools")
        for path in site.glob("kernelbuild*"):
            shutil.rmtree(path)
    shutil.rmtree(own, ignore_errors=True)
    python(*install, "--no-deps", "--target", own, ROOT)
    settings = {
        "WINEPREFIX": prefix / "wine",
        "WINEDEBUG": "-all",
        # Microsoft's own C library. Wine's WMI ends the process that asks it.
        "WINEDLLOVERRIDES": "mscoree,mshtml,wbemprox=;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b",
        "WINEPATH": rf"{msvc}\bin;" + dos(prefix / "Library/bin", site / "bin", site / "cmake/data/bin"),
        "INCLUDE": rf"{msvc}\include;" + dos(site / "ziglang/lib/include", HEADERS / "msvcrt", HEADERS / "windows"),
        "LIB": rf"{msvc}\lib",
        "LDFLAGS": "/MANIFEST:NO",
        "CMAKE_GENERATOR": "Ninja",
        # The stand-in has no start-up code for programs.
        "CMAKE_ARGS": "-DCMAKE_C_COMPILER_WORKS=ON -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        "KERNELBUILD_CACHE_DIR": "",
        "KERNELBUILD_VERIFY": "0",
    }

    def run(*arguments, path=(own,), **more):
        environment = settings | {"PYTHONPATH": dos(site, *path), "PYTHONUTF8": "0", "PYTHONIOENCODING": "utf-8"}
        words = [dos(one) if isinstance(one, Path) else one for one in arguments]
        return python(prefix / "python.exe", *words, executable=wine, cwd=prefix, **environment | more)

    python("winecfg", "-v", "win10", executable=wine, **settings)
    run(HERE / "wine" / "studio.py", VC, HEADERS)
    run.own = own
    return run


def test_a_wheel_builds_where_cmake_finds_msvc(windows, tmp_path):
    root = shutil.copytree(ROOT / "example_project", tmp_path / "my pröject")
    said = windows("-m", "build", "--wheel", "--no-isolation", root, CC="cl")
    assert "skipping the optional target cuda, because it is for Linux only" in said
    [wheel] = root.glob("dist/*-cp311-abi3-win_amd64.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    text = """
        import numpy as np, terrain, terrain.kernels as plain, threadpoolctl
        z = np.random.default_rng(0).random((300, 301))
        eroded = terrain.erode(z, 0.2, 3)
        plain.erode(z, 0.2, 3)
        np.testing.assert_allclose(eroded, z, rtol=1e-13)
        [pool] = [one for one in threadpoolctl.threadpool_info() if one["user_api"] == "openmp"]
        print(pool["filepath"].split("\\\\")[-3:], pool["num_threads"])
    """
    said = windows("-c", textwrap.dedent(text), path=[tmp_path / "site"], OMP_NUM_THREADS="3")
    assert said == "['terrain', '_fast', 'libomp.dll'] 3\n"


def test_the_workloads_give_numpys_results(windows, tmp_path):
    windows("-m", "kernelbuild", "build", "--into", tmp_path, ROOT / "benchmarks" / "workloads")
    for isa in supported_sets(cpu_instruction_sets("x86_64"), CCompiler(find_toolchain()), Cache()):
        said = windows(HERE / "compare_workloads.py", path=[tmp_path], KERNELBUILD_ISA=isa.name)
        assert said.startswith("0 of ") and said.endswith(f" calls differ on {isa.name}\n")


def test_a_module_is_rebuilt_while_a_process_has_it_loaded(windows, project, tmp_path):
    root = project('scale = "f64[:]"', "def scale(x):\n    return x * 2\n", 'isa = "baseline"')
    output = root / "src" / "pkg" / "_fast"
    windows("-m", "kernelbuild", "generate", root, "--editable", "--link=pkg._fast", "--output", output)
    text = """
        import subprocess, sys, pathlib, pkg.kernels
        exec(use := "import numpy as np; from pkg._fast import scale; print(scale(np.ones(10**6))[-1], flush=True)")
        pathlib.Path(pkg.kernels.__file__).write_text("def scale(x):\\n    return x * 3\\n")
        both = [subprocess.Popen([sys.executable, "-c", use], stdout=-1, stderr=-2, text=True) for _ in range(2)]
        print(*(one.communicate()[0] for one in both), sep="", end="")
        exec(use)
    """
    lines = windows("-c", textwrap.dedent(text), path=[windows.own, root / "src"]).splitlines()
    assert [line for line in lines if "rebuilding" not in line] == ["2.0", "3.0", "3.0", "2.0"] and len(lines) == 5


def test_live_kernels_call_the_c_library_and_stop_for_ctrl_c(windows):
    assert windows(HERE / "wine" / "live.py", path=[windows.own, HERE]) == "cpu_openmp\nllvm\n"
