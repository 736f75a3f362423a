"""docs/plugins.md works as it is written, and the plugins keep to the interface that it describes."""

import ast
import os
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from kernelbuild import hooks, sdk
from kernelbuild.sdk import driver, linear
from kernelbuild.testing import require_target

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
OUTSIDE = ROOT / "tests" / "plugins" / "outside"


def install(directory):
    """What `pip install --editable` leaves for a directory on the path, with no need of an index."""
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    info = directory / f"{project['name']}-{project['version']}.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    points = [f"{name} = {value}" for name, value in project["entry-points"]["kernelbuild"].items()]
    (info / "entry_points.txt").write_text("\n".join(["[kernelbuild]", *points]))


def test_the_guide_runs_from_top_to_bottom(python, tmp_path):
    commands = 0
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL):
        if language != "console":
            path = tmp_path / re.match(r"# ([\w./]+)", text)[1]
            path.parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(text)
            continue
        install(tmp_path)
        for command, *expected in map(str.splitlines, text.split("$ ")[1:]):
            program, *arguments = shlex.split(command)
            start = [] if program == "python" else ["-m", program]
            output = python(*start, *arguments, cwd=tmp_path, status=int("error:" in expected[0]), PYTHONPATH=tmp_path)
            assert [line for line in expected if line not in output] == [], output
            commands += 1
    assert commands == GUIDE.count("\n$ ")


def test_the_guide_names_all_that_is_public():
    for module in (sdk, linear, driver):
        assert all(getattr(module, name) is not None for name in module.__all__)
        assert [name for name in module.__all__ if not re.search(rf"`{name}[`(]", GUIDE)] == []
    assert [name for name in vars(hooks) if name.startswith("kernelbuild_") and f"`{name}(" not in GUIDE] == []


def test_the_guide_names_all_that_a_prelude_must_define():
    """That is what both built-in preludes define, and all that they define for an option of the grid."""
    opencl, cuda = (
        set(re.findall(r"^(?:#define|KB_INLINE \w+) (kb_\w+)", path.read_text(), re.MULTILINE | re.IGNORECASE))
        for path in (
            *ROOT.glob("kernelbuild/plugins/opencl/prelude.*"),
            *ROOT.glob("kernelbuild/plugins/cuda/prelude.*"),
        )
    )
    shared = "".join(path.read_text() for path in ROOT.glob("kernelbuild/codegen/gpu/*.*"))
    needed = (opencl & cuda) | {name for name in opencl | cuda if re.search(rf"\b{name}\b", shared)}
    assert len(needed) > 30
    assert [name for name in needed if not re.search(rf"`{name}[`(]", GUIDE)] == []


@pytest.mark.parametrize(
    ("selected", "count"),
    [
        ("test_kernel or test_wheel", 6),
        pytest.param("TestMini and not test_operations", 3, marks=pytest.mark.slow),
    ],
)
def test_a_gpu_target_from_outside_gives_the_right_results(selected, count, python, tmp_path):
    require_target("opencl")
    install(shutil.copytree(OUTSIDE, tmp_path, dirs_exist_ok=True))
    environment = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)]),
        "KERNELBUILD_REQUIRE": "minicl",
        "POCL_CACHE_DIR": ROOT / "build" / "test-cache" / "pocl",
        "POCL_WORK_GROUP_SPECIALIZATION": 0,
        "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
    }
    output = python("-m", "pytest", "checks.py", "-k", selected, cwd=tmp_path, **environment)
    assert int(re.search(r"(\d+) passed", output)[1]) >= count


@pytest.mark.parametrize(
    "package", [ROOT / "example_plugin" / "kernelbuild_zig", OUTSIDE / "minicl"], ids=lambda path: path.name
)
def test_the_example_plugins_import_only_the_public_interface(package):
    imported = set()
    for path in package.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names}
    ours = {name for name in imported if name.partition(".")[0] == "kernelbuild"}
    public = {f"{module.__name__}.{name}" for module in (sdk, linear, driver) for name in module.__all__}
    assert ours and ours <= {"kernelbuild.sdk", *public}
