"""docs/plugins.md works as it is written, and the plugins keep to the interface that it describes."""

import ast
import re
import shlex
import tomllib
from pathlib import Path

from kernelbuild import hooks, sdk

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")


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
    assert all(getattr(sdk, name) is not None for name in sdk.__all__)
    assert [name for name in sdk.__all__ if f"`{name}`" not in GUIDE] == []
    assert [name for name in vars(hooks) if name.startswith("kernelbuild_") and f"`{name}(" not in GUIDE] == []


def test_the_example_plugin_imports_only_the_public_interface():
    imported = set()
    for path in (ROOT / "example_plugin" / "kernelbuild_zig").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names}
    ours = {name for name in imported if name.partition(".")[0] == "kernelbuild"}
    assert ours and ours <= {"kernelbuild.sdk", *(f"kernelbuild.sdk.{name}" for name in sdk.__all__)}
