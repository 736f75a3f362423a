"""A scikit-build-core project with a C++ extension of its own adds kernels, and calls them."""

import shutil
import subprocess
import sysconfig

import pytest

from kernelbuild.testing import missing

SOURCE = """
def scale(x, default, *, int):
    x *= default
    return x[0, 0] + int

def größe(x, mode, flag):
    return x + flag if mode == "up" else x
"""
KERNELS = """
scale = "f64[:, :], float, int"
"größe" = ["f32, str, bool", "int, 'up', bool"]
"""
CMAKE = """
cmake_minimum_required(VERSION 3.26...4.0)
project(mixed LANGUAGES CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(own MODULE WITH_SOABI own.cpp)
target_compile_options(own PRIVATE -Wall -Wextra -Werror)
install(TARGETS own DESTINATION pkg)

find_package(kernelbuild REQUIRED)
kernelbuild_add_modules()
target_link_libraries(own PRIVATE kernelbuild::headers)
"""
EXTENSION = """
#include "pkg/_fast.h"

static PyObject *run(PyObject *, PyObject *) {
    double grid[6] = {1, 2, 3, 4, 5, 6};
    int64_t whole[] = {2, 3}, part[] = {2, 1}, backwards[] = {-3, 1};
    PyObject *first = pkg_fast_scale(grid, whole, nullptr, 2.0, 1);
    PyObject *second = pkg_fast_scale(grid + 5, part, backwards, 10.0, 0);
    return Py_BuildValue("NNddNN", first, second, grid[1], grid[2], pkg_fast_gru00f6u00dfe_0(1.5f, "up", 1),
                         pkg_fast_gru00f6u00dfe_1(4, 1));
}

static PyObject *fail(PyObject *, PyObject *) {
    int64_t empty[] = {0, 3};
    return pkg_fast_scale(nullptr, empty, nullptr, 2.0, 1);
}

static PyMethodDef methods[] = {{"run", run, METH_NOARGS, 0}, {"fail", fail, METH_NOARGS, 0}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "own", 0, -1, methods, 0, 0, 0, 0};
PyMODINIT_FUNC PyInit_own() { return PyModule_Create(&module); }
"""
BUILD = (
    "import scikit_build_core.build as b; b.build_wheel('dist', {'build-dir': 'build', 'wheel.packages': 'src/pkg'})"
)


@pytest.fixture
def mixed(project):
    if not shutil.which("c++"):
        missing("gcc", "there is no C++ compiler")
    root = project(KERNELS, SOURCE, 'isa = "baseline"')
    settings = root / "pyproject.toml"
    settings.write_bytes(settings.read_bytes().replace(b"kernelbuild.build", b"scikit_build_core.build"))
    (root / "CMakeLists.txt").write_text(CMAKE)
    (root / "own.cpp").write_text(EXTENSION)
    return root


def test_an_extension_calls_kernels_through_the_header(python, mixed, tmp_path):
    python("-c", BUILD, cwd=mixed)
    shutil.unpack_archive(*mixed.glob("dist/*.whl"), site := tmp_path / "site", "zip")
    run = "eval('own.run()', {'__builtins__': {}, 'own': own})"
    said = python("-c", f"from pkg import own; print(*{run}, flush=True); own.fail()", PYTHONPATH=site, status=1)
    assert said.startswith("3.0 120.0 4.0 60.0 2.5 5\n") and "\nIndexError: " in said

    made = mixed / "build/kernelbuild"
    assert "src/pkg/kernels.py" in (made / "manifest.d").read_text(encoding="utf-8")
    as_c = ["cc", "-std=c99", "-Wall", "-Werror", "-DPy_LIMITED_API=0x030B0000", "-fsyntax-only", "-xc", "-"]
    includes = ["-I", made / "include", "-isystem", sysconfig.get_path("include")]
    subprocess.run([*as_c, *includes], input=b'#include "pkg/_fast.h"\n', check=True)


@pytest.mark.shipping
def test_a_kept_build_directory_follows_the_kernels(python, mixed):
    python("-c", BUILD, cwd=mixed)
    [library] = mixed.glob("build/kernelbuild/linked/*/*.so")
    before = library.read_bytes()
    (mixed / "src/pkg/kernels.py").write_text(SOURCE.replace("+ int", "- int"), encoding="utf-8")
    python("-m", "cmake", "--build", mixed / "build")
    assert library.read_bytes() != before
