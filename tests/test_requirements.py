"""What kernelbuild requires, and how projects require it."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BY_NAME = re.compile(r"""["']kernelbuild(-zig)?(\[[\w, ]*\])?\s*([<>=~!;][^"']*)?["']""")


def test_nothing_asks_an_index_for_our_name():
    folders = ("benchmarks", "docs", "example_plugin", "example_project", "kernelbuild", "scripts", "tests")
    files = [*ROOT.glob("*"), *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    # That is a record of what users once wrote, and is never built in isolation.
    record = ROOT / "tests" / "released" / "first" / "pyproject.toml"
    for path in (path for path in files if path.suffix in (".md", ".py", ".toml") and path != record):
        text = path.read_text(encoding="utf-8")
        for listed in re.findall(r"(?ms)^(?:requires|dependencies) = \[.*?\]$", text):
            assert not BY_NAME.search(listed), path
        assert not re.search(r"""install [`"']?kernelbuild\[|pip install [`"']?kernelbuild""", text), path
    assert not BY_NAME.search(str(PROJECT["optional-dependencies"]))


def test_the_extra_for_tests_holds_those_that_they_use():
    extras = PROJECT["optional-dependencies"]
    assert {one for name in ("cmake", "llvm", "opencl", "stencil") for one in extras[name]} <= set(extras["test"])


def test_the_script_for_gpus_needs_no_more_than_it_says(python, project):
    root = project(top='isa = "baseline"')
    python(
        "-c",
        "import sys; sys.modules.update(platformdirs=None, tomlkit=None, mslex=None)\n"
        "import kernelbuild.build, kernelbuild.testing.conformance, kernelbuild.testing.fuzz.campaign, pkg.kernels\n"
        "assert kernelbuild.jit(pkg.kernels.scale)(2, 3) == 6",
        cwd=root / "src",
    )
