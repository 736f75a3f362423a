"""The build backend: sdists, wheels, editable installs, and what a failed build leaves on the screen."""

import shutil
import zipfile
from pathlib import Path

import pytest

from kernelbuild.testing import missing

EXAMPLE = Path(__file__).parents[2] / "example_project"
HOOK = "import kernelbuild.build as backend; backend.{}('dist')"
UNSUPPORTED = "import scipy.special\n\ndef scale(x, by):\n    return scipy.special.gamma(by)\n"


def test_the_example_builds_from_its_sdist_and_passes_its_tests(python, tmp_path):
    """Here nvcc is absent. `scripts/dev.py example` builds it with whatever is installed."""
    said = python("-m", "build", "--no-isolation", "--outdir", tmp_path, EXAMPLE, CUDACXX="no-such-nvcc")
    assert "skipping the optional target cuda" in said
    [wheel] = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, site := tmp_path / "site", "zip")
    assert " passed" in python("-m", "pytest", "-p", "no:cacheprovider", EXAMPLE / "tests", PYTHONPATH=site)

    user = tmp_path / "user.py"
    user.write_text(
        "import numpy as np\nfrom terrain._fast import erode\n"
        "erode(np.ones((3, 3)), 0.1, 1)\nerode(np.ones((3, 3)), 'fast', 1)\n"
    )
    findings = python("-m", "mypy", "--strict", "user.py", cwd=tmp_path, status=1, PYTHONPATH=site)
    assert "user.py:4: error" in findings and "Found 1 error" in findings


def test_a_wheel_holds_the_package_whatever_the_project_is_called(python, project, install):
    root = project()
    python("-m", "kernelbuild", "build", "--inplace", root)
    (root / "src/pkg/_fast/cpu_openmp.abi3.so").write_bytes(b"stale")
    python("-m", "kernelbuild", "build", root, CFLAGS="-ffast-math", LDFLAGS="-Ofast")
    [wheel] = root.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"pkg/kernels.py", "pkg/_fast/__init__.pyi", "pkg/_fast/cpu_openmp.abi3.so"} <= set(archive.namelist())
        assert "pkg/_fast/_inputs.json" not in archive.namelist()
    script = "import numpy as np; from pkg._fast.cpu_openmp import scale; print(scale(np.array([5e-324]), 2))"
    assert python("-c", script, executable=install(wheel)) == "[1.e-323]\n"


@pytest.mark.parametrize(
    ("changes", "place", "carets"),
    [
        ({"source": UNSUPPORTED}, "src/pkg/kernels.py:4:12, in scale(f64[:], float)", "scipy.special.gamma"),
        ({"kernels": 'scael = "f64[:], float"'}, "pyproject.toml:17:1", "scael"),
        ({"kernels": 'scale = "f64[:], flaot"'}, "pyproject.toml:17:18", "flaot"),
        ({"top": 'maths = "fast"'}, "pyproject.toml:10:1", "maths"),
        ({"top": 'targets = ["gpu"]'}, "pyproject.toml:10:12", '"gpu"'),
    ],
    ids=["source", "function", "signature", "key", "target"],
)
def test_an_error_is_the_last_thing_printed(python, project, changes, place, carets):
    output = python("-c", HOOK.format("build_wheel"), cwd=project(**changes), status=1)
    error, arrow, line, pointer, advice = output.splitlines()[-5:]
    assert error.startswith("error: ") and arrow == f"  --> {place}" and advice.startswith("help: ")
    assert line[pointer.index("^") : len(pointer)].startswith(carets)
    assert "Traceback" not in output


def test_the_compiler_that_cmake_chose_builds_the_kernels(python, project, install):
    if not shutil.which("clang"):
        missing("clang", "Clang is not installed")
    root = project()
    python("-m", "build", "--wheel", "--no-isolation", "-Cinstall.strip=false", root, CC="clang")
    [wheel] = root.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert b"clang version" in archive.read("pkg/_fast/cpu_openmp.abi3.so")
    script = "import numpy as np; from pkg._fast import scale; print(scale(np.ones(10**6), 2).sum())"
    assert python("-c", script, executable=install(wheel)) == "2000000.0\n"
