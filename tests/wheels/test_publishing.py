"""From a checkout to other machines: frontends, layouts, compilers, audits and Pythons. These are slow."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from downloads import ROOT, conda, tool

pytestmark = [pytest.mark.shipping, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's tools")]

TOOLS = Path(sys.executable).parent
PATH = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
BASELINE = 'isa = "baseline"'
USE = "import numpy as np; from pkg._fast import scale; print(scale(np.ones(10**6), 2).sum())"
ERODE = """
import numpy as np, terrain, terrain.kernels as plain
z = np.random.default_rng(0).random((300, 301))
eroded = terrain.erode(z, 0.2, 3)
plain.erode(z, 0.2, 3)
np.testing.assert_allclose(eroded, z, rtol=1e-13)
np.testing.assert_allclose(terrain._fast.hillshade(z, 1.0, 0.5, 0.5), plain.hillshade(z, 1.0, 0.5, 0.5), atol=1e-13)
try:
    terrain._fast.erode(np.ma.array(z), 0.2, 1)
except TypeError:
    print(np.__version__, terrain._fast.cpu_openmp.__isa__)
"""


def unpacked(wheel, site):
    shutil.unpack_archive(wheel, site, "zip")
    return site


@pytest.fixture(scope="module")
def build(python):
    def run(root, *arguments, **environment):
        said = python("-m", "build", "--wheel", "--no-isolation", *arguments, root, **environment)
        [wheel] = root.glob("dist/*.whl")
        return wheel, said

    return run


def copy_of_example(directory):
    root = shutil.copytree(ROOT / "example_project", directory / "example")
    settings = (root / "pyproject.toml").read_text()
    (root / "pyproject.toml").write_text(re.sub("optional-targets.*", "", settings).replace('"f32", ', ""))
    return root


@pytest.fixture(scope="module")
def repaired(tmp_path_factory, python, build):
    """The example's wheel, as it would be published."""
    root = copy_of_example(tmp_path_factory.mktemp("published"))
    python("-m", "auditwheel", "repair", "-w", root / "repaired", build(root)[0], PATH=PATH)
    [wheel] = root.glob("repaired/*manylinux*.whl")
    return wheel


@pytest.fixture(scope="module")
def site(repaired):
    return unpacked(repaired, repaired.with_name("site"))


@pytest.mark.parametrize("frontend", ["build", "uv", "pip-from-git"])
def test_an_isolated_build(python, project, install, frontend):
    """The first two make the wheel from the sdist."""
    root = project(top=BASELINE)
    if frontend == "build":
        python("-m", "build", root)
    elif frontend == "uv":
        python("-m", "uv", "build", "--python", sys.executable, root, UV_SYSTEM_CERTS=1)
    else:
        settings = root / "pyproject.toml"
        settings.write_text(settings.read_text().replace("@ file://", "@ git+file://localhost"))
        python("-m", "pip", "wheel", "--no-deps", "-w", root / "dist", root)
    assert python("-c", USE, executable=install(*root.glob("dist/*.whl"))) == "2000000.0\n"


def test_a_flat_layout_with_a_namespace_package_and_two_modules(python, project, build, install):
    root = project(top=BASELINE)
    shutil.move(root / "src/pkg", root / "pkg")
    (root / "src").rmdir()
    (root / "space/inner").mkdir(parents=True)
    (root / "space/inner/__init__.py").write_text("def scale(x):\n    return 3 * x\n")
    second = '[[tool.kernelbuild.modules]]\nname = "space.inner._fast"\nsource = "space/inner/__init__.py"\n'
    settings = root / "pyproject.toml"
    settings.write_text(settings.read_text().replace("src/", "") + second + 'kernels.scale = "int"\n')
    more = "; import space.inner._fast as f, space; print(f.scale(2), space.inner.scale(2), space.__file__)"
    assert python("-c", USE + more, executable=install(build(root)[0])) == "2000000.0\n6 6 None\n"


def test_a_killed_build_spoils_nothing_and_two_builds_agree(project, build, tmp_path):
    root, cache = project(), tmp_path / "cache"
    other = shutil.copytree(root, tmp_path / "somewhere" / "else")
    kept = f"-Cbuild-dir={tmp_path / 'kept'}"
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", kept, root]
    environment = {**os.environ, "KERNELBUILD_CACHE_DIR": str(cache)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as first:
        while not any(cache.glob("*/*.o")):
            assert first.poll() is None
            time.sleep(0.02)
        os.killpg(first.pid, signal.SIGKILL)
    resumed, _ = build(root, kept, KERNELBUILD_CACHE_DIR=cache, SOURCE_DATE_EPOCH=10**9)
    fresh, _ = build(other, KERNELBUILD_CACHE_DIR=tmp_path / "empty", SOURCE_DATE_EPOCH=10**9)
    assert resumed.read_bytes() == fresh.read_bytes()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_there_are_no_warnings(python, tmp_path, compiler):
    flags = {"CC": tool(compiler, compiler), "CFLAGS": "-Wall -Wextra -Werror"}
    python("-m", "kernelbuild", "build", "--inplace", root := copy_of_example(tmp_path), **flags)
    assert python("-c", ERODE, PYTHONPATH=root / "src")


def test_a_compiler_without_openmp_gives_a_serial_build(python, project, build, install, tmp_path):
    (compiler := tmp_path / "serial-cc").write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    wheel, said = build(project(top=BASELINE), CC=compiler)
    assert "kernels will run on one thread" in said
    assert python("-c", USE, executable=install(wheel)) == "2000000.0\n"


def test_the_repaired_wheel_keeps_to_the_stable_abi(python, repaired):
    python("-m", "abi3audit", "--strict", repaired)


@pytest.mark.parametrize(("version", "numpy"), [("3.11", "1.26"), ("3.12", "1.26"), ("3.13", "2"), ("3.14", "2")])
def test_one_wheel_serves_each_python(python, repaired, tmp_path, version, numpy):
    executable = conda(f"python{version}", f"python={version}") / "bin" / "python"
    install = ["-m", "uv", "pip", "install", "--python", executable, "--target", tmp_path]
    python(*install, repaired, f"numpy=={numpy}.*", UV_SYSTEM_CERTS=1)
    assert python("-c", ERODE, executable=executable, PYTHONPATH=tmp_path).startswith(f"{numpy}.")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_another_openmp_library_shares_the_process(python, site, tmp_path, compiler):
    source = b"int team(void) { int n = 0;\n#pragma omp parallel reduction(+ : n)\nn++; return n; }"
    command = [tool(compiler, compiler), "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "other.so"]
    subprocess.run(command, input=source, check=True)
    start = "import ctypes, threadpoolctl; team = ctypes.CDLL('./other.so').team; team()"
    end = "print(team(), sum(one['user_api'] == 'openmp' for one in threadpoolctl.threadpool_info()))"
    said = python("-Wignore", "-c", start + ERODE + end, cwd=tmp_path, PYTHONPATH=site, OMP_NUM_THREADS=2)
    assert said.endswith("\n2 2\n")


def test_pyright_accepts_the_stubs(python, site, tmp_path):
    user = "import numpy as np\nfrom terrain._fast import erode\n"
    (tmp_path / "user.py").write_text(user + "erode(np.ones((3, 3)), 0.1, 1)\nerode(np.ones((3, 3)), 'fast', 1)\n")
    checked = ["--pythonpath", sys.executable, "user.py", *site.glob("terrain/_fast/*.pyi")]
    said = python("-m", "pyright", *checked, cwd=tmp_path, status=1, PYTHONPATH=site, PYRIGHT_PYTHON_IGNORE_WARNINGS=1)
    assert set(re.findall(r"(\w+\.pyi?:\d+):\d+ - ", said)) == {"user.py:4"}


@pytest.mark.parametrize("page", ["dask", "mpi"])
def test_the_pages_on_clusters_run(python, site, tmp_path, page):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    (script := tmp_path / "erode.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    program, *start = [TOOLS / "mpiexec", "-n", 3, sys.executable] if page == "mpi" else [sys.executable]
    assert "equal: True\n" in python(*start, script, executable=program, PYTHONPATH=site, OMP_NUM_THREADS=1)


def test_gdb_shows_the_kernel_and_its_python_line(python, project):
    source = "def scale(x, by):\n    for i in range(len(x)):\n        x[i] *= by\n    return x\n"
    for blank in (0, 2):
        root = project(source="\n" * blank + source, top=f"{BASELINE}\ndebug = true")
        python("-m", "kernelbuild", "build", "--inplace", root)
    steps = ["set debuginfod enabled off", "set breakpoint pending on", "break kernels.py:5", "run", "kill"]
    command = ["-nx", "-batch", *(f"--eval-command={step}" for step in steps), "--args", sys.executable, "-c", USE]
    said = python(*command, executable=tool("gdb", "gdb"), PYTHONPATH=root / "src")
    assert re.search(r"(?s)Breakpoint 1.*k0_scale.*kernels.py:5\n5\s+x\[i\] \*= by", said), said


@pytest.mark.parametrize(
    ("system", "platforms"),
    [
        ("linux", {"manylinux_x86_64", "musllinux_x86_64"}),
        ("macos", {"macosx_x86_64", "macosx_arm64"}),
        ("windows", {"win_amd64"}),
    ],
)
def test_cibuildwheel_reads_the_recipe(python, tmp_path, system, platforms):
    page = (ROOT / "docs" / "shipping.md").read_text(encoding="utf-8")
    root = copy_of_example(tmp_path)
    with (root / "pyproject.toml").open("a") as file:
        file.write(re.search(r"```toml(\n\[tool.cibuildwheel.*?)```", page, re.DOTALL)[1])
    machines = {"linux": "x86_64", "macos": "x86_64,arm64,universal2", "windows": "AMD64,x86,ARM64"}[system]
    said = python(
        "-m", "cibuildwheel", "--print-build-identifiers", "--platform", system, "--archs", machines, cwd=root
    )
    assert set(said.split()) == {f"cp3{minor}-{name}" for minor in range(11, 15) for name in platforms}
